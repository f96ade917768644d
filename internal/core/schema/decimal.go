package schema

import (
	"strconv"
	"strings"
)

// Decimal is Digits × 10^Exponent, with no zero at either end of Digits, so
// that each number has one form.
type Decimal struct {
	Digits   string // with its sign
	Exponent int
}

// ParseDecimal reads a number as JSON writes it.
func ParseDecimal(s string) (Decimal, bool) {
	rest, negative := strings.CutPrefix(s, "-")
	whole, rest := cutDigits(rest)
	if whole == "" || whole[0] == '0' && whole != "0" {
		return Decimal{}, false
	}
	var fraction string
	if after, ok := strings.CutPrefix(rest, "."); ok {
		if fraction, rest = cutDigits(after); fraction == "" {
			return Decimal{}, false
		}
	}
	var exponent int64
	if rest != "" {
		var err error
		if exponent, err = strconv.ParseInt(rest[1:], 10, 24); err != nil || rest[0] != 'e' && rest[0] != 'E' {
			return Decimal{}, false
		}
	}
	all := strings.TrimLeft(whole+fraction, "0")
	d := Decimal{Digits: strings.TrimRight(all, "0")}
	if d.Digits == "" {
		return Decimal{Digits: "0"}, true
	}
	d.Exponent = int(exponent) - len(fraction) + len(all) - len(d.Digits)
	if negative {
		d.Digits = "-" + d.Digits
	}
	return d, true
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && '0' <= s[i] && s[i] <= '9' {
		i++
	}
	return s[:i], s[i:]
}
