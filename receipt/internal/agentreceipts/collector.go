package agentreceipts

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// Collector joins the receipts of files that belong together into chains. It is safe
// for concurrent use.
type Collector struct {
	keysComeLater bool
	spool         *spool

	mu      sync.Mutex // guards the rest, and every group and record in it
	keys    *keyring
	files   map[string]*file
	facts   map[string]fileFacts
	groups  map[string]*group
	known   map[identity]bool
	changed []*group
	// likelyKey is the given key that last verified a receipt. A new chain tries it first.
	likelyKey *key
}

// NewCollector returns a collector that checks signatures as it reads, under the keys
// of options. With keysComeLater it keeps the signed bytes for each chain's Check instead.
func NewCollector(options format.Options, keysComeLater bool) *Collector {
	return &Collector{
		keysComeLater: keysComeLater,
		spool:         &spool{},
		keys:          newKeyring(options),
		files:         map[string]*file{},
		groups:        map[string]*group{},
		facts:         map[string]fileFacts{},
		known:         map[identity]bool{},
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

// addBatch adds every receipt that it can. rd notes those that are damaged.
func (c *Collector) addBatch(path *string, rd *reading, batch []rawReceipt) (first error) {
	var scratch []byte
	for _, raw := range batch {
		if receipt, ok := rd.parse(raw, &scratch); ok {
			receipt.path = path
			first = cmp.Or(first, c.addReceipt(receipt))
		}
	}
	return first
}

// addReceipt checks a receipt's signature, outside the lock, and keeps its record.
func (c *Collector) addReceipt(p parsed) (err error) {
	g, candidates, isNew := c.keysToTry(p)
	if !isNew {
		return nil
	}
	p.findSigner(p.signed, candidates)
	if p.signer == nil && p.signed != nil && (c.keysComeLater || c.keys.hasIssuer()) {
		if p.spooled, err = c.spool.put(p.signed); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.known[p.identity] { // another core may have added it meanwhile
		c.known[p.identity] = true
		c.addRecord(g, p.record)
	}
	return nil
}

// maxMisses is how many receipts in a row may find no signer before the rest of their
// chain is left for later. In a file with the newest first, a chain's key is not known
// until its rotation is read.
const maxMisses = 8

// keysToTry returns a receipt's group and, unless it is a copy, the keys to try on it now.
func (c *Collector) keysToTry(p parsed) (g *group, candidates []*key, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g = c.groups[p.chainID]; g == nil {
		g = &group{id: strings.Clone(p.chainID), likelyKey: c.likelyKey, paths: map[string]bool{}}
		c.groups[g.id] = g
	}
	g.paths[*p.path] = true
	if c.known[p.identity] {
		return g, nil, false
	}
	if p.signed != nil && (g.misses < maxMisses || p.rotation != nil) {
		candidates, p.tried = g.candidates(c.keys, p.position), int32(len(g.rotations))
	}
	return g, candidates, true
}

// queue has the next call of Chains look at a group.
func (c *Collector) queue(g *group) {
	if !g.queued {
		g.queued, c.changed = true, append(c.changed, g)
	}
}

// revise has it return the group's chains too, though they may have gained no receipt.
func (c *Collector) revise(g *group) {
	g.revised = true
	c.queue(g)
}

func (c *Collector) addRecord(g *group, r *record) {
	c.queue(g)
	g.unassembled = append(g.unassembled, r)
	if r.signer != nil {
		c.signerFound(g, r)
		return
	}
	if r.spooled.size > 0 {
		g.waiting = append(g.waiting, r)
	}
	if int(r.tried) == len(g.rotations) {
		g.misses++
	}
}

// signerFound makes a record's key the first to try next, and adds its rotation, if any.
func (c *Collector) signerFound(g *group, r *record) {
	g.likelyKey, g.misses = r.signer, 0
	if slices.Contains(c.keys.given, r.signer) {
		c.likelyKey = r.signer
	}
	if r.isValidRotation() {
		r.rotation = &rotation{from: r.rotation.from, to: c.keys.intern(r.rotation.to)}
		g.addRotation(r)
	}
}

// addContainers gives each chain the unsigned content that lay around its receipts.
func (c *Collector) addContainers(placed map[placement]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for at := range placed {
		if g := c.groups[at.chainID]; g.around.merge(at.in.about(at.chainID)) {
			c.revise(g)
		}
	}
}

// Chains returns the chains that have gained receipts since the last call.
func (c *Collector) Chains() []format.Item {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changed
	c.changed = nil
	slices.SortFunc(changed, func(a, b *group) int { return cmp.Compare(a.id, b.id) })
	for _, g := range changed {
		c.findSigners(g)
		g.assemble(c.keys, true)
	}
	items := make([]format.Item, 0, len(changed))
	for _, g := range changed { // after all are assembled, since one may be another's parent
		for _, w := range g.walks {
			if w.gained || g.revised {
				w.gained = false
				items = append(items, c.item(g, w))
			}
		}
		g.queued, g.revised = false, false
	}
	return items
}

func (c *Collector) item(g *group, w *walk) format.Item {
	outside, lone := circumstances{remarks: g.remarks(c, w), around: g.around}, len(w.leaves) == 1
	for path := range w.paths {
		outside.damaged, lone = outside.damaged || c.facts[path].damaged, lone && c.facts[path].lone
	}
	report := w.report(outside)
	item := format.Item{
		Format: Format,
		ID:     g.id,
		Time:   w.first.issued.time(),
		Leaves: slices.Clip(w.leaves),
		Chain: &format.Chain{
			Paths:               slices.Sorted(maps.Keys(w.paths)),
			Slots:               w.slotCandidates(),
			SlotsUnderOtherKeys: w.slotsUnderOtherKeys(),
			Ending:              report.ending(),
			Rotations:           slices.Clip(w.rotations),
			Lone:                lone,
			Damaged:             outside.damaged,
		},
		Check: report.result,
	}
	if len(w.keyRuns) > 0 {
		item.Chain.Key = w.keyRuns[0].key.fingerprint
	}
	if !w.first.linksToNull() {
		item.Chain.Previous = format.DigestLeaf(w.first.previous).Hash
	}
	if c.keysComeLater {
		records := slices.Clone(g.records)
		item.Check = func(options format.Options) format.Result {
			return c.recheck(g.id, records, options, outside)
		}
	}
	return item
}

// recheck checks copies of a chain's records under keys that were not known when
// they were read.
func (c *Collector) recheck(id string, records []*record, options format.Options, outside circumstances) format.Result {
	again, g := NewCollector(options, false), &group{id: id, paths: map[string]bool{}}
	again.spool = c.spool
	for _, original := range records {
		r := *original
		r.tried = untried
		again.addRecord(g, &r)
	}
	again.findSigners(g)
	g.assemble(again.keys, false)
	return g.walks[0].report(outside).result(options)
}

// findSigners tries the waiting records again. It goes up the chain, so that each
// rotation is known before the receipts after it.
func (c *Collector) findSigners(g *group) {
	if !c.keys.hasIssuer() {
		return
	}
	const maxBatch = 1024
	slices.SortFunc(g.waiting, func(a, b *record) int { return byPosition(a, b.position) })
	var batch []*record
	for _, r := range g.waiting {
		if !g.hasUntriedKey(r) {
			continue
		}
		if batch = append(batch, r); r.rotation != nil || len(batch) == maxBatch {
			c.retry(g, batch)
			batch = batch[:0]
		}
	}
	c.retry(g, batch)
	g.waiting = slices.DeleteFunc(g.waiting, func(r *record) bool { return r.signer != nil })
}

func (c *Collector) retry(g *group, batch []*record) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(batch), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(batch)); i = next.Add(1) {
				r := batch[i-1]
				if signed, err := c.spool.get(r.spooled); err == nil { // otherwise it stays unverified, and fails
					r.findSigner(signed, g.candidates(c.keys, r.position))
					r.tried = int32(len(g.rotations))
				}
			}
		})
	}
	workers.Wait()
	for _, r := range batch {
		if r.signer != nil {
			g.stale = g.stale || r.flags&reported != 0
			r.flags &^= reported
			c.signerFound(g, r)
		}
	}
}
