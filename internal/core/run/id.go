package run

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The alphabet is in byte order, so that ids sort by time.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

var (
	runID      = regexp.MustCompile(`^run_[0-9a-z]{24}$`)
	approvalID = regexp.MustCompile(`^apr_([0-9a-z]{24})_(t[1-9][0-9]?c[1-9][0-9]{0,2}(?:\.[1-9][0-9]{0,3})?)$`)
	batchID    = regexp.MustCompile(`^bat_([0-9a-z]{24})_t([1-9][0-9]?)(?:c[1-9][0-9]{0,2}r[1-9][0-9]{0,2})?$`)
)

// NewID returns a run id: 48 bits of milliseconds, then 72 random ones.
func NewID(now time.Time) string {
	var id [17]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli()))
	rand.Read(id[8:])
	return "run_" + idEncoding.EncodeToString(id[2:])
}

// ValidID reports whether id has the form of a run id.
func ValidID(id string) bool { return runID.MatchString(id) }

// CallID names a call by its turn and its position there, both from 1.
func CallID(turn, position int) string {
	return "t" + strconv.Itoa(turn) + "c" + strconv.Itoa(position)
}

// ChildID names a program's call by its place among those, from 1.
func ChildID(program string, n int) string { return program + "." + strconv.Itoa(n) }

// ParseCallID is the reverse of CallID. A program's call has its program's position.
func ParseCallID(id string) (turn, position int, ok bool) {
	turn, position, _ = splitCallID(id)
	return turn, position, turn > 0
}

// splitCallID gives zeros for what is not an id. child is 0 for a call of the model's own.
func splitCallID(id string) (turn, position, child int) {
	own, n, isChild := strings.Cut(id, ".")
	t, c, _ := strings.Cut(strings.TrimPrefix(own, "t"), "c")
	turn, _ = strconv.Atoi(t)
	position, _ = strconv.Atoi(c)
	child, _ = strconv.Atoi(n)
	if turn < 1 || turn > 99 || position < 1 || own != CallID(turn, position) || isChild && (child < 1 || n != strconv.Itoa(child)) {
		return 0, 0, 0
	}
	return turn, position, child
}

// CompareCallIDs orders calls as they end, so a program comes after its own.
func CompareCallIDs(a, b string) int {
	turnA, positionA, childA := splitCallID(a)
	turnB, positionB, childB := splitCallID(b)
	return cmp.Or(turnA-turnB, positionA-positionB, cmp.Compare(cmp.Or(childA, math.MaxInt), cmp.Or(childB, math.MaxInt)))
}

// ParseArtifactID reads t1c1 or t1c1/stdout. The turn is 0 if id has neither form.
func ParseArtifactID(id string) (turn int, call, field string) {
	call, field, _ = strings.Cut(id, "/")
	turn, _, _ = ParseCallID(call)
	return turn, call, field
}

// ApprovalID names the approval of a call. It is not a secret.
func ApprovalID(run, call string) string {
	return "apr_" + strings.TrimPrefix(run, "run_") + "_" + call
}

// ParseApprovalID is the reverse of ApprovalID.
func ParseApprovalID(id string) (run, call string, ok bool) {
	m := approvalID.FindStringSubmatch(id)
	if m == nil {
		return "", "", false
	}
	return "run_" + m[1], m[2], true
}

// BatchID names the batch that a call came in: its turn's, or its program's round. It is not a secret.
func (c *Call) BatchID(run string) string {
	if run = strings.TrimPrefix(run, "run_"); c.Parent != "" {
		return fmt.Sprintf("bat_%s_%sr%d", run, c.Parent, c.Round)
	}
	return fmt.Sprintf("bat_%s_t%d", run, c.Turn)
}

// ParseBatchID says where to look for a batch.
func ParseBatchID(id string) (run string, turn int, ok bool) {
	m := batchID.FindStringSubmatch(id)
	if m == nil {
		return "", 0, false
	}
	turn, _ = strconv.Atoi(m[2])
	return "run_" + m[1], turn, true
}

func deliveryID(run string, n int) string {
	return fmt.Sprintf("msg_%s_%d", strings.TrimPrefix(run, "run_"), n)
}

// OfDelivery returns the id of a delivery's run.
func OfDelivery(id string) string {
	suffix, _, _ := strings.Cut(strings.TrimPrefix(id, "msg_"), "_")
	return "run_" + suffix
}
