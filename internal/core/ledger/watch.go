package ledger

import "sync"

// watchers tell a held reply at once of what this process did. What other
// processes do is found by looking again.
type watchers struct {
	mu    sync.Mutex
	byRun map[string]map[chan struct{}]bool
}

// Watch returns a channel that gets a value when this process ends or pauses the run.
func (l *Ledger) Watch(id string) (_ <-chan struct{}, stop func()) {
	w, halted := &l.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byRun == nil {
		w.byRun = map[string]map[chan struct{}]bool{}
	}
	if w.byRun[id] == nil {
		w.byRun[id] = map[chan struct{}]bool{}
	}
	w.byRun[id][halted] = true
	return halted, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byRun[id], halted); len(w.byRun[id]) == 0 {
			delete(w.byRun, id)
		}
	}
}

func (w *watchers) tell(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for halted := range w.byRun[id] {
		select {
		case halted <- struct{}{}:
		default:
		}
	}
}
