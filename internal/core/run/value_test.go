package run

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomJSON(random *rand.Rand, depth int) any {
	width := 1 << random.IntN(3*depth+1)
	switch kind := random.IntN(4); {
	case depth > 0 && kind == 0:
		list := make([]any, width)
		for i := range list {
			list[i] = randomJSON(random, depth/2)
		}
		return list
	case depth > 0 && kind == 1:
		members := map[string]any{}
		for i := range width {
			members[fmt.Sprint(strings.Repeat("k", random.IntN(40)), i)] = randomJSON(random, depth/2)
		}
		return members
	case kind == 2:
		return strings.Repeat("é\"\x01", 1<<random.IntN(3*depth+4))
	}
	return random.Int64()
}

func TestSampleIsSmallJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 60 {
		data := JSON(randomJSON(random, 3))
		if shown := NewValue(data, JSONForm).Show(JSONForm); !json.Valid(shown) || len(shown) > MaxInline {
			t.Fatalf("value %d, of %d bytes, is shown in %d: %.200s", i, len(data), len(shown), shown)
		}
	}
}

func TestSampleKeepsTopLevelScalars(t *testing.T) {
	data := `{"data":[` + strings.Repeat(`{"id":1},`, 9000) + `2],"has_more":true,"next":"cur_9","total":12345678901234567890}`
	shown := string(NewValue([]byte(data), JSONForm).Show(JSONForm))
	for _, want := range []string{`"has_more":true`, `"next":"cur_9"`, `"total":12345678901234567890`, `{"id":1}`, "more items"} {
		if !strings.Contains(shown, want) {
			t.Errorf("%s is not in %s", want, shown)
		}
	}
}

func TestAValueIsTheSameInPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	data := []byte(strings.Repeat("aé\"€\n😀<", 20))
	for i := range 300 {
		form, data := []Form{JSONForm, TextForm, BytesForm}[i%3], data[:len(data)/20*random.IntN(21)]
		var got bytes.Buffer
		err := WriteWhole(&got, form, func(w io.Writer) (err error) {
			for piece := range slices.Chunk(data, 1+random.IntN(9)) {
				_, err = w.Write(piece)
			}
			return err
		})
		if want := Whole(data, form); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Fatalf("got %s and %v, want %s", got.Bytes(), err, want)
		}
	}
}

func TestAResultOfFormat1IsShownShallow(t *testing.T) {
	c := Call{Result: Result{Shown: []byte(`{"status":200,"body":` + strings.Repeat("[", 490) + strings.Repeat("]", 490) + `}`)}}
	if got := string(c.Record("", "").Result); !strings.HasPrefix(got, `{"status":200,"body":{"size":980,`) {
		t.Errorf("got %.100s", got)
	}
}
