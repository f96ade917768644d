package run

import (
	"encoding/base64"
	"errors"
	"io"
	"unicode/utf8"
)

// WriteWhole is Whole for data that copy produces a piece at a time.
func WriteWhole(w io.Writer, form Form, copy func(io.Writer) error) error {
	var open, end string
	var encoder io.WriteCloser
	switch form {
	case JSONForm:
		return copy(w)
	case TextForm:
		open, encoder, end = `"`, &quoter{w: w}, `"`
	default:
		open, encoder, end = `{"base64":"`, base64.NewEncoder(base64.StdEncoding, w), `"}`
	}
	_, err := io.WriteString(w, open)
	if err = errors.Join(err, copy(encoder), encoder.Close()); err == nil {
		_, err = io.WriteString(w, end)
	}
	return err
}

// quoter writes text as the inside of a JSON string.
type quoter struct {
	w    io.Writer
	last []byte // the last character, whose end may be in the next piece
}

func (q *quoter) Write(p []byte) (int, error) {
	text := append(q.last, p...)
	cut := max(len(text)-1, 0)
	for cut > 0 && cut > len(text)-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
		cut--
	}
	q.last = append([]byte(nil), text[cut:]...)
	return len(p), q.flush(text[:cut])
}

func (q *quoter) Close() error { return q.flush(q.last) }

func (q *quoter) flush(text []byte) error {
	quoted := JSON(string(text))
	_, err := q.w.Write(quoted[1 : len(quoted)-1])
	return err
}
