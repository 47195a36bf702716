package agentreceipts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// Collector joins the receipts of files that belong together into chains. It is safe
// for concurrent use.
type Collector struct {
	keysComeLater bool
	spool         *spool

	mu      sync.Mutex // guards the rest, and every series and record in it
	keys    *keyring
	files   map[string]*file
	series  map[string]*series
	known   map[identity]*record
	changed []*series
	// likely is the given key that last verified a receipt.
	likely *key
}

// NewCollector returns a collector that checks signatures as it reads, under the keys
// of options. With keysComeLater it keeps the signed bytes for each chain's Check instead.
func NewCollector(options format.Options, keysComeLater bool) *Collector {
	return &Collector{
		keysComeLater: keysComeLater,
		spool:         &spool{},
		keys:          newKeyring(options),
		files:         map[string]*file{},
		series:        map[string]*series{},
		known:         map[identity]*record{},
	}
}

func (c *Collector) file(path string) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files[path] == nil {
		c.files[path] = &file{}
	}
	return c.files[path]
}

// take checks a receipt's signature, outside the lock, and files its record.
func (c *Collector) take(p parsed) (err error) {
	s, candidates, isNew := c.admit(p)
	if !isNew {
		return nil
	}
	if len(candidates) > 0 {
		p.findSigner(p.signed, candidates)
	}
	if p.signer == nil && p.signed != nil && (c.keysComeLater || len(c.keys.given) > 0) {
		if p.spooled, err = c.spool.put(p.signed); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isCopy(s, p) { // another core may have been quicker
		c.known[p.identity] = p.record
		c.add(s, p.record)
	}
	return nil
}

// maxMisses is how many receipts in a row may fail before the rest of a chain is
// put off: read newest first, its key is not known until the rotation comes.
const maxMisses = 8

// admit returns a receipt's series and the keys to try now.
func (c *Collector) admit(p parsed) (s *series, candidates []*key, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s = c.series[p.chainID]; s == nil {
		s = &series{id: strings.Clone(p.chainID), likely: c.likely}
		c.series[s.id] = s
	}
	s.paths.add(*p.path)
	if c.isCopy(s, p) {
		return s, nil, false
	}
	if p.signed != nil && (s.misses < maxMisses || p.rotation != nil) {
		candidates, p.tried = s.candidates(c.keys, p.position), int32(len(s.rotations))
	}
	return s, candidates, true
}

func (c *Collector) isCopy(s *series, p parsed) bool {
	first := c.known[p.identity]
	if first != nil && first.columns|p.columns != first.columns {
		first.columns, s.stale = first.columns|p.columns, true
	}
	return first != nil
}

func (c *Collector) add(s *series, r *record) {
	if len(s.fresh) == 0 {
		c.changed = append(c.changed, s)
	}
	s.fresh = append(s.fresh, r)
	if r.signer != nil {
		c.learn(s, r)
		return
	}
	if r.spooled.size > 0 {
		s.waiting = append(s.waiting, r)
	}
	if int(r.tried) == len(s.rotations) {
		s.misses++
	}
}

// learn records a receipt that has found its signer.
func (c *Collector) learn(s *series, r *record) {
	s.likely, s.misses = r.signer, 0
	if slices.Contains(c.keys.given, r.signer) {
		c.likely = r.signer
	}
	if r.handsOver() {
		r.rotation = &rotation{from: r.rotation.from, to: c.keys.intern(r.rotation.to)}
		s.addRotation(r)
	}
}

func (c *Collector) recordExports(path string, exports []export) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range exports {
		if s := c.series[e.chainID]; s != nil {
			s.miscount = fmt.Sprintf("%s says that it holds %d receipts, but holds %d", path, e.claimed, e.held)
		}
	}
}

// Chains returns the chains that have gained receipts since the last call.
func (c *Collector) Chains() []format.Item {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changed
	c.changed = nil
	slices.SortFunc(changed, func(a, b *series) int { return cmp.Compare(a.id, b.id) })
	for _, s := range changed {
		c.findSigners(s)
		s.assemble(c.keys, true)
	}
	items := make([]format.Item, 0, len(changed))
	for _, s := range changed { // after all are assembled, since one may be another's parent
		for _, w := range s.walks {
			if w.gained {
				w.gained = false
				items = append(items, c.item(s, w))
			}
		}
	}
	return items
}

func (c *Collector) item(s *series, w *walk) format.Item {
	report := w.report(c.keys, s.remarks(c, w))
	item := format.Item{
		Format: Format,
		ID:     s.id,
		Time:   w.first.time(),
		Leaves: slices.Clip(w.leaves),
		Chain: &format.Chain{
			Paths:               s.pathsOf(w),
			Slots:               w.slotCandidates(c.keys),
			SlotsUnderOtherKeys: w.slotsUnderOtherKeys(c.keys),
			Ending:              report.ending(),
		},
		Check: report.result,
	}
	if !w.first.linksToNull() {
		item.Chain.Previous = format.DigestLeaf(w.first.previous).Hash
	}
	if c.keysComeLater {
		records := slices.Clone(s.records)
		item.Check = func(options format.Options) format.Result {
			return c.recheck(s.id, records, options, report.inputRemarks)
		}
	}
	return item
}

// recheck checks copies of a chain's records under keys that were not known when
// they were read.
func (c *Collector) recheck(id string, records []*record, options format.Options, remarks []string) format.Result {
	again, s := NewCollector(options, false), &series{id: id}
	again.spool = c.spool
	for _, original := range records {
		r := *original
		r.tried = untried
		again.add(s, &r)
	}
	again.findSigners(s)
	s.assemble(again.keys, false)
	return s.walks[0].report(again.keys, remarks).result(options)
}
