package verify

import (
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// amount counts receipts, of which a report may have many, and files that hold none. Among those are the bare hashes.
type amount struct{ receipts, files, hashes int }

func (r Report) amount() amount {
	if isBare(r.Format) {
		return amount{files: 1, hashes: 1}
	}
	if r.calls.count == 0 {
		return amount{files: 1}
	}
	return amount{receipts: r.calls.count}
}

// amount returns what got one of the verdicts.
func (s Summary) amount(verdicts ...Verdict) (sum amount) {
	for i, verdict := range worstFirst {
		if slices.Contains(verdicts, verdict) {
			sum.add(s.amounts[i])
		}
	}
	return sum
}

func (a *amount) add(more amount) {
	*a = amount{a.receipts + more.receipts, a.files + more.files, a.hashes + more.hashes}
}

func (a amount) total() int { return a.receipts + a.files }

func (a amount) String() string { return a.of(a) }

// of words a part of all, as in "2 of 6 receipts and 1 other file".
func (a amount) of(all amount) string {
	share := func(part, all int, one, many string) string {
		if part < all {
			return fmt.Sprintf("%d of %d %s", part, all, many)
		}
		return printable.Count(part, one, many)
	}
	switch {
	case a.files == 0:
		return share(a.receipts, all.receipts, "receipt", "receipts")
	case all.hashes == all.total():
		return share(a.hashes, all.hashes, "hash", "hashes")
	case all.receipts == 0:
		return share(a.files, all.files, "file", "files")
	case a.receipts == 0:
		return printable.Count(a.files, "file", "files")
	}
	return share(a.receipts, all.receipts, "receipt", "receipts") + " and " + printable.Count(a.files, "other file", "other files")
}

// Remarks quote receipts, so there is no end to the different ones.
const maxTallied = 20

// tally counts how much each text is about.
type tally struct {
	entries []tallied
	more    bool
}

type tallied struct {
	// path is the first report's.
	text, path string
	reports    int
	amount     amount
}

func (t *tally) add(text string, r Report) {
	switch at := slices.IndexFunc(t.entries, func(entry tallied) bool { return entry.text == text }); {
	case at >= 0:
		t.entries[at].reports++
		t.entries[at].amount.add(r.amount())
	case len(t.entries) < maxTallied:
		t.entries = append(t.entries, tallied{text, r.Path, 1, r.amount()})
	default:
		t.more = true
	}
}
