package agentreceipts

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// series is all receipts of one chain id: one chain, unless unrelated keys share the id.
type series struct {
	id string
	// records are assembled, in order; fresh have come since.
	records, fresh []*record
	// waiting have no signer, but are spooled.
	waiting []*record
	// rotations are the records that hand over, as they were found; handovers
	// are the same by position.
	rotations, handovers []*record
	likely               *key
	misses               int

	walks []*walk
	// stale says that an assembled record has changed.
	stale bool

	paths    pathSet
	miscount string
	byID     map[uint64]*record // of records, once another chain asks for its parent
}

// pathSet may hold repeats until it is listed.
type pathSet []string

func (p *pathSet) add(path string) {
	if n := len(*p); n == 0 || (*p)[n-1] != path {
		*p = append(*p, path)
	}
}

func (p *pathSet) list() []string {
	slices.Sort(*p)
	*p = slices.Compact(*p)
	return slices.Clone(*p)
}

func (s *series) pathsOf(w *walk) []string {
	if w.shared {
		return w.paths.list()
	}
	return s.paths.list()
}

func byPosition(r *record, position uint64) int { return cmp.Compare(r.position, position) }

func (s *series) addRotation(r *record) {
	at, _ := slices.BinarySearchFunc(s.handovers, r.position, byPosition)
	s.rotations, s.handovers = append(s.rotations, r), slices.Insert(s.handovers, at, r)
}

// nearRotations bounds the successor keys that are tried on a receipt. One would
// do, if unrelated chains never shared an id.
const nearRotations = 8

// candidates returns the keys that may have signed a position, the likeliest first.
func (s *series) candidates(ring *keyring, position uint64) []*key {
	if len(ring.given) <= 1 && len(s.rotations) == 0 {
		return ring.given
	}
	var keys []*key
	add := func(k *key) {
		if k != nil && !slices.Contains(keys, k) {
			keys = append(keys, k)
		}
	}
	add(s.likely)
	end, _ := slices.BinarySearchFunc(s.handovers, position, byPosition)
	for _, r := range slices.Backward(s.handovers[max(0, end-nearRotations):end]) {
		add(r.rotation.to)
	}
	for _, k := range ring.given {
		add(k)
	}
	return keys
}

// worthTrying reports that a key has turned up which the record was not tried with.
func (s *series) worthTrying(r *record) bool {
	return r.tried == untried || slices.ContainsFunc(s.rotations[r.tried:], func(rotation *record) bool { return rotation.position < r.position })
}

// findSigners tries the waiting records again. It goes up the chain, so that each
// rotation is known before the receipts after it.
func (c *Collector) findSigners(s *series) {
	if len(c.keys.given) == 0 {
		return
	}
	const maxBatch = 1024
	slices.SortFunc(s.waiting, func(a, b *record) int { return byPosition(a, b.position) })
	var batch []*record
	for _, r := range s.waiting {
		if !s.worthTrying(r) {
			continue
		}
		if batch = append(batch, r); r.rotation != nil || len(batch) == maxBatch {
			c.retry(s, batch)
			batch = batch[:0]
		}
	}
	c.retry(s, batch)
	s.waiting = slices.DeleteFunc(s.waiting, func(r *record) bool { return r.signer != nil })
}

func (c *Collector) retry(s *series, batch []*record) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(batch), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(batch)); i = next.Add(1) {
				r := batch[i-1]
				if signed, err := c.spool.get(r.spooled); err == nil { // otherwise it stays unverified, and fails
					r.findSigner(signed, s.candidates(c.keys, r.position))
					r.tried = int32(len(s.rotations))
				}
			}
		})
	}
	workers.Wait()
	for _, r := range batch {
		if r.signer != nil {
			s.stale = s.stale || r.traits&reported != 0
			r.traits &^= reported
			c.learn(s, r)
		}
	}
}

// remarks returns what is known of a chain from outside it.
func (s *series) remarks(c *Collector, w *walk) (remarks []string) {
	if s.miscount != "" {
		remarks = append(remarks, s.miscount)
	}
	link := w.first.delegation
	if link == nil {
		return remarks
	}
	var verdict string
	switch parent := c.series[link.parentChain].find(link.parentID); {
	case parent == nil:
		verdict = "cannot be checked: the parent receipt was not given"
	case parent.labels.Value().issuer != link.delegator:
		verdict = "does not hold: the parent receipt's issuer is not the delegator"
	case parent.labels.Value().principal != w.first.labels.Value().principal:
		verdict = "does not hold: the parent receipt has another principal"
	default:
		verdict = fmt.Sprintf("agrees with sequence %d of that chain", parent.position)
	}
	return append(remarks, fmt.Sprintf("its delegation from chain %s %s", format.Excerpt(link.parentChain), verdict))
}

// find returns the assembled record with a receipt id, if any. s may be nil.
func (s *series) find(id uint64) *record {
	if s == nil || id == 0 {
		return nil
	}
	if s.byID == nil {
		s.byID = make(map[uint64]*record, len(s.records))
		s.index(s.records)
	}
	return s.byID[id]
}

func (s *series) index(records []*record) {
	for _, r := range records {
		s.byID[r.id] = r
	}
}
