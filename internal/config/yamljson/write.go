package yamljson

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
)

// YAML returns the value as YAML that any version reads alike. It escapes the
// characters that a terminal would hide or obey.
func (n *Node) YAML() []byte {
	var b strings.Builder
	writeYAML(&b, n, "", "")
	return []byte(b.String())
}

// writeYAML starts n's first line with lead, and its others with indent.
func writeYAML(b *strings.Builder, n *Node, lead, indent string) {
	const longestSimpleKey = 1000
	if len(n.Items) == 0 {
		b.WriteString(lead + inline(n, indent) + "\n")
		return
	}
	for i, item := range n.Items {
		if i > 0 {
			lead = indent
		}
		if n.Kind == List {
			writeYAML(b, item, lead+"- ", indent+"  ")
			continue
		}
		key := oneLine(n.Keys[i].Text)
		if len(key) > longestSimpleKey {
			key = "? " + key + "\n" + indent
		}
		if len(item.Items) == 0 {
			writeYAML(b, item, lead+key+": ", indent+"  ")
		} else {
			writeYAML(b, item, lead+key+":\n"+indent+"  ", indent+"  ")
		}
	}
}

func inline(n *Node, indent string) string {
	if n.Kind != String {
		return string(n.JSON())
	}
	body, endsLine := strings.CutSuffix(n.Text, "\n")
	if indent == "" || !strings.Contains(body, "\n") || strings.TrimSpace(body) != body || strings.ContainsFunc(body, text.Hidden) {
		return oneLine(n.Text)
	}
	block := "|"
	if !endsLine {
		block = "|-"
	}
	lines := []string{block}
	for line := range strings.SplitSeq(body, "\n") {
		if line != "" {
			line = indent + line
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

var (
	startsPlain = regexp.MustCompile(`^([\pL/$]|\d+[dhms][\dhms]*$)`)
	breaksPlain = regexp.MustCompile(`[\n\t]|: | #|[: ]$|^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

func oneLine(s string) string {
	if startsPlain.MatchString(s) && !breaksPlain.MatchString(s) && !strings.ContainsFunc(s, text.Hidden) {
		return s
	}
	var b strings.Builder
	for _, r := range string(appendString(nil, s)) {
		switch {
		case !text.Hidden(r):
			b.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(&b, `\u%04X`, r)
		default:
			fmt.Fprintf(&b, `\U%08X`, r)
		}
	}
	return b.String()
}
