package ledger

import "testing"

func TestNoBarredWriteIsMissed(t *testing.T) {
	b := newBench(t)
	b.change(b.fresh(), addWrites(2))
	b.change(b.fresh(), approveAllBut("t1c2"))
	r, err := b.Ledger.Run(b.Context(), b.id)
	b.check(err)
	b.spy.hide("barred/", 1)
	if barred, err := b.Barred(b.Context(), r); err == nil {
		t.Errorf("a query that saw part of a transaction gave %v", barred)
	}
	barred, err := b.Barred(b.Context(), r)
	if b.check(err); len(barred) != 1 || !barred[write("t1c2", "").Fingerprint] {
		t.Errorf("the barred writes are %v", barred)
	}
}
