package agentreceipts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// reading is what one pass over a file learns besides its receipts. Every core adds to it.
type reading struct {
	mu     sync.Mutex
	damage damage
	placed map[placement]bool
}

// parse parses a receipt and notes its container, or else notes its damage.
func (rd *reading) parse(raw rawReceipt, scratch *[]byte) (p parsed, ok bool) {
	p, err := raw.parse(scratch)
	rd.mu.Lock()
	defer rd.mu.Unlock()
	switch {
	case err != nil:
		rd.damage.add(raw.place(), err)
	case raw.in != nil && !rd.placed[placement{raw.in, p.chainID}]:
		if rd.placed == nil {
			rd.placed = map[placement]bool{}
		}
		rd.placed[placement{raw.in, strings.Clone(p.chainID)}] = true
	}
	return p, err == nil
}

// place is a line of a text or a row of a table.
type place struct {
	unit   string
	number int64
}

func (p place) String() string { return fmt.Sprint(p.unit, " ", p.number) }

func (raw rawReceipt) place() place {
	if raw.row != nil {
		return place{"row", raw.row.id}
	}
	return place{"line", int64(raw.at.Lines + 1)}
}

// damageError reports a part of a file that cannot be read, however long one waits.
type damageError struct{ cause error }

func damaged(cause error) error { return damageError{cause} }

func (e damageError) Error() string {
	return fmt.Sprintf("these Agent Receipts are damaged (%v): get a fresh copy from their issuer", e.cause)
}

func (e damageError) Unwrap() error { return e.cause }

// damage is the earliest places at which a file could not be read, and why at the first.
type damage struct {
	first  error
	places []place // sorted, and never changed in place
}

func (d *damage) add(at place, err error) {
	i, found := slices.BinarySearchFunc(d.places, at, func(a, b place) int { return cmp.Compare(a.number, b.number) })
	if found || i > maxNames {
		return
	}
	if d.places = slices.Insert(slices.Clip(d.places), i, at)[:min(len(d.places), maxNames)+1]; i == 0 {
		d.first = err
	}
}

func (d *damage) merge(other damage) {
	for _, at := range other.places {
		d.add(at, other.first) // only its first place can come first here
	}
}

func (d *damage) err() error {
	if len(d.places) <= 1 {
		return d.first
	}
	var others []string
	for _, at := range d.places[1:] {
		others = append(others, at.String())
	}
	return fmt.Errorf("%w. There is also damage at %s", d.first, listed(others, maxNames-1))
}
