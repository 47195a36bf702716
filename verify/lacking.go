package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/trust"
)

// lackingShown is how many of the leaves that a set lacks are named.
const lackingShown = 5

// lacking is what a log holds in a question's extent beyond the given receipts.
type lacking struct {
	// missing is surely in the extent, and margin perhaps.
	missing, margin leafSet
	// excepted are the strays that the verifier accepts, as the verifier named them.
	excepted []uint64
}

func (l *lacking) add(e trust.Extent, index uint64) {
	if e.Holds(index) {
		l.missing.add(index)
	} else {
		l.margin.add(index)
	}
}

// accept reports whether the verifier excepts the stray that takes up the leaves from first to last.
func (l *lacking) accept(s Scope, first, last uint64) bool {
	at := slices.IndexFunc(s.Except, func(index uint64) bool { return first <= index && index <= last })
	if at >= 0 && !slices.Contains(l.excepted, s.Except[at]) {
		l.excepted = append(l.excepted, s.Except[at])
	}
	return at >= 0
}

// leafSet counts leaves, and keeps the lowest few indexes and the highest.
type leafSet struct {
	count uint64
	first []uint64
	last  uint64
}

func (s *leafSet) add(index uint64) {
	s.count, s.last = s.count+1, max(s.last, index)
	if at, _ := slices.BinarySearch(s.first, index); at < lackingShown {
		s.first = slices.Insert(s.first, at, index)
		s.first = s.first[:min(len(s.first), lackingShown)]
	}
}

// list names the first few, with a separator.
func (s leafSet) list(separator string) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.first), "[]"), " ", separator)
	if s.count > uint64(len(s.first)) {
		list += " and more"
	}
	return list
}
