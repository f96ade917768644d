package run

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The alphabet is in byte order, so that ids sort by time.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

var (
	runID      = regexp.MustCompile(`^run_[0-9a-z]{24}$`)
	approvalID = regexp.MustCompile(`^apr_([0-9a-z]{24})_(t[1-9][0-9]?c[1-9][0-9]{0,2})$`)
	batchID    = regexp.MustCompile(`^bat_([0-9a-z]{24})_t([1-9][0-9]?)$`)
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

// ParseCallID is the reverse of CallID.
func ParseCallID(id string) (turn, position int, ok bool) {
	t, c, _ := strings.Cut(strings.TrimPrefix(id, "t"), "c")
	turn, _ = strconv.Atoi(t)
	position, _ = strconv.Atoi(c)
	if turn < 1 || turn > 99 || position < 1 || id != CallID(turn, position) {
		return 0, 0, false
	}
	return turn, position, true
}

// CompareCallIDs orders calls as they were made.
func CompareCallIDs(a, b string) int {
	turnA, positionA, _ := ParseCallID(a)
	turnB, positionB, _ := ParseCallID(b)
	return cmp.Or(turnA-turnB, positionA-positionB)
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

// BatchID names a turn's batch. It is not a secret.
func BatchID(run string, turn int) string {
	return fmt.Sprintf("bat_%s_t%d", strings.TrimPrefix(run, "run_"), turn)
}

// ParseBatchID is the reverse of BatchID.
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
