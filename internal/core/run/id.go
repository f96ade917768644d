package run

import (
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
	callID     = regexp.MustCompile(`^t([1-9][0-9]?)c([1-9][0-9]{0,5})$`)
	approvalID = regexp.MustCompile(`^apr_([0-9a-z]{24})_(t[1-9][0-9]?c[1-9][0-9]?)$`)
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
func CallID(turn, position int) string { return fmt.Sprintf("t%dc%d", turn, position) }

// ParseCallID is the reverse of CallID.
func ParseCallID(id string) (turn, position int, ok bool) {
	m := callID.FindStringSubmatch(id)
	if m == nil {
		return 0, 0, false
	}
	turn, _ = strconv.Atoi(m[1])
	position, _ = strconv.Atoi(m[2])
	return turn, position, true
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

func deliveryID(run string, n int) string {
	return fmt.Sprintf("msg_%s_%d", strings.TrimPrefix(run, "run_"), n)
}
