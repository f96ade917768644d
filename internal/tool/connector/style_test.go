package connector

import (
	"testing"

	"github.com/cordon/cordon/internal/tool/outbound"
)

func TestStyles(t *testing.T) {
	values := []any{"a b", []any{"x", "y"}, outbound.Object{{Name: "w", Value: "2"}, {Name: "h", Value: "1"}}}
	for _, c := range []struct {
		in    string
		style Style
		want  [3]string
	}{
		{InPath, Style{"simple", false}, [3]string{"a%20b", "x,y", "w,2,h,1"}},
		{InPath, Style{"simple", true}, [3]string{"a%20b", "x,y", "w=2,h=1"}},
		{InPath, Style{"label", false}, [3]string{".a%20b", ".x,y", ".w,2,h,1"}},
		{InPath, Style{"label", true}, [3]string{".a%20b", ".x.y", ".w=2.h=1"}},
		{InPath, Style{"matrix", false}, [3]string{";p=a%20b", ";p=x,y", ";p=w,2,h,1"}},
		{InPath, Style{"matrix", true}, [3]string{";p=a%20b", ";p=x;p=y", ";w=2;h=1"}},
		{InQuery, Style{"form", false}, [3]string{"p=a%20b", "p=x,y", "p=w,2,h,1"}},
		{InQuery, Style{"form", true}, [3]string{"p=a%20b", "p=x&p=y", "w=2&h=1"}},
		{InQuery, Style{"spaceDelimited", false}, [3]string{"p=a%20b", "p=x%20y", "p=w%202%20h%201"}},
		{InQuery, Style{"pipeDelimited", false}, [3]string{"p=a%20b", "p=x%7Cy", "p=w%7C2%7Ch%7C1"}},
		{InQuery, Style{"deepObject", true}, [3]string{"p=a%20b", "p[0]=x&p[1]=y", "p[w]=2&p[h]=1"}},
		{InQuery, Style{AsJSON, false}, [3]string{"p=%22a%20b%22", "p=%5B%22x%22,%22y%22%5D", "p=%7B%22w%22%3A%222%22,%22h%22%3A%221%22%7D"}},
	} {
		for i, value := range values {
			got := outbound.EncodeForm(c.style.fields("p", value))
			if c.in == InPath {
				got = c.style.text("p", value, outbound.Escape)
			}
			if got != c.want[i] {
				t.Errorf("%v in %v: got %s, want %s", value, c.style, got, c.want[i])
			}
		}
	}
}
