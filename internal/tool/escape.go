package tool

import (
	"strconv"
	"strings"
)

// MaxDecodings is more proxies, each undoing escapes, than a request will meet.
const MaxDecodings = 4

// Unescape undoes as many layers of percent-encoding as a request may meet.
func Unescape(s string) string {
	for i := 0; i < MaxDecodings && strings.Contains(s, "%"); i++ {
		s = UnescapeOnce(s)
	}
	return s
}

// UnescapeOnce decodes each valid %XX, and leaves any other percent sign alone.
func UnescapeOnce(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}
