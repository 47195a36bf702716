package agentreceipts

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// group is all receipts of one chain id: one chain, unless unrelated keys share the id.
type group struct {
	id string
	// records are assembled, in order. unassembled have come since.
	records, unassembled []*record
	// waiting have no signer, but are spooled.
	waiting []*record
	// rotations are the valid ones, as they were found, and sortedRotations the same by position.
	rotations, sortedRotations []*record
	// likelyKey verified the last receipt that found a signer, and misses counts those since.
	likelyKey *key
	misses    int

	walks []*walk
	// stale says that an assembled record has changed.
	stale bool
	// queued says that it is among the collector's changed groups, and revised that a verdict may differ.
	queued, revised bool

	paths map[string]bool
	// around is the unsigned content of the exports and tables that held its receipts.
	around unsigned
	byID   map[uint64]*record // of records, once another chain asks for its parent
}

func byPosition(r *record, position uint64) int { return cmp.Compare(r.position, position) }

func (g *group) addRotation(r *record) {
	at, _ := slices.BinarySearchFunc(g.sortedRotations, r.position, byPosition)
	g.rotations, g.sortedRotations = append(g.rotations, r), slices.Insert(g.sortedRotations, at, r)
}

// nearRotations bounds the successor keys that are tried on a receipt. One would
// do, if unrelated chains never shared an id.
const nearRotations = 8

// candidates returns the keys that may have signed a position, the likeliest first.
func (g *group) candidates(ring *keyring, position uint64) []*key {
	if len(ring.given) <= 1 && len(g.rotations) == 0 {
		return ring.given
	}
	var keys []*key
	add := func(k *key) {
		if k != nil && !slices.Contains(keys, k) {
			keys = append(keys, k)
		}
	}
	add(g.likelyKey)
	end, _ := slices.BinarySearchFunc(g.sortedRotations, position, byPosition)
	for _, r := range slices.Backward(g.sortedRotations[max(0, end-nearRotations):end]) {
		add(r.rotation.to)
	}
	for _, k := range ring.given {
		add(k)
	}
	return keys
}

// hasUntriedKey reports that a key is known which the record was not tried with.
func (g *group) hasUntriedKey(r *record) bool {
	return r.tried == untried || slices.ContainsFunc(g.rotations[r.tried:], func(rotation *record) bool { return rotation.position < r.position })
}

// remarks returns what is known of a chain from outside it.
func (g *group) remarks(c *Collector, w *walk) (remarks []string) {
	link := w.first.delegation
	if link == nil {
		return nil
	}
	var verdict string
	switch parent := c.groups[link.parentChain].find(link.parentID); {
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

// find returns the assembled record with a receipt id, if any. g may be nil.
func (g *group) find(id uint64) *record {
	if g == nil || id == 0 {
		return nil
	}
	if g.byID == nil {
		g.byID = make(map[uint64]*record, len(g.records))
		g.index(g.records)
	}
	return g.byID[id]
}

func (g *group) index(records []*record) {
	for _, r := range records {
		g.byID[r.id] = r
	}
}

// byPositionAndHash puts, among copies of one receipt, those with a signer first.
func byPositionAndHash(a, b *record) int {
	if a.position != b.position || a.hash != b.hash {
		return cmp.Or(cmp.Compare(a.position, b.position), bytes.Compare(a.hash[:], b.hash[:]))
	}
	rank := func(r *record) string {
		if r.signer == nil {
			return "~" + r.labels.Value().badProof
		}
		return r.signer.fingerprint.String()
	}
	return cmp.Compare(rank(a), rank(b))
}

// assemble brings the group's walks up to date. Unless maySplit, all records make one chain.
func (g *group) assemble(ring *keyring, maySplit bool) {
	unassembled := g.unassembled
	g.unassembled = nil
	slices.SortFunc(unassembled, byPositionAndHash)
	g.records = append(g.records, unassembled...)
	if g.byID != nil {
		g.index(unassembled)
	}
	if !g.stale && len(g.walks) == 1 && g.walks[0].continuedBy(unassembled) {
		g.walks[0].extend(unassembled)
		return
	}
	slices.SortFunc(g.records, byPositionAndHash)
	if chooseForms(g.records) {
		slices.SortFunc(g.records, byPositionAndHash)
	}
	chains := [][]*record{g.records}
	if maySplit {
		chains = splitByKey(g.records)
	}
	g.walks, g.stale = nil, false
	for _, records := range chains {
		w := &walk{id: g.id, keys: ring, paths: g.paths}
		if len(chains) > 1 {
			w.paths = map[string]bool{}
		}
		w.extend(records)
		g.walks = append(g.walks, w)
	}
}

// locate returns the index of the first of the sorted records with a position and hash.
func locate(records []*record, position uint64, hash checkpoint.Hash) (int, bool) {
	return slices.BinarySearchFunc(records, hash, func(r *record, hash checkpoint.Hash) int {
		if r.position != position {
			return cmp.Compare(r.position, position)
		}
		return bytes.Compare(r.hash[:], hash[:])
	})
}

// keySets is a union-find over keys: those with one root belong to one chain.
type keySets map[*key]*key

func (sets keySets) root(k *key) *key {
	for sets[k] != nil {
		if above := sets[sets[k]]; above != nil {
			sets[k] = above
		}
		k = sets[k]
	}
	return k
}

func (sets keySets) join(a, b *key) {
	if a, b = sets.root(a), sets.root(b); a != b {
		sets[b] = a
	}
}

// relatedKeys joins keys that a rotation connects, or a link from one's receipt to the other's.
func relatedKeys(records []*record) keySets {
	sets := keySets{}
	for i, r := range records {
		if r.isValidRotation() {
			sets.join(r.signer, r.rotation.to)
		}
		if r.signer == nil || i > 0 && records[i-1].hash == r.previous && records[i-1].signer == r.signer {
			continue
		}
		var linked *key
		at, _ := locate(records, r.position-1, r.previous)
		for ; at < i && records[at].hash == r.previous && records[at].signer != nil && linked != r.signer; at++ {
			linked = records[at].signer
		}
		if linked != nil {
			sets.join(linked, r.signer)
		}
	}
	return sets
}

// splitByKey splits sorted records into one chain for each set of related keys. A receipt
// that no key verifies goes where it fits, so that its chain fails at that place.
// Those that fit nowhere, such as another issuer's, make a last chain.
func splitByKey(records []*record) [][]*record {
	sets := relatedKeys(records)
	chainOf, numbers := make([]int, len(records)), map[*key]int{}
	for i, r := range records {
		if r.signer != nil {
			root := sets.root(r.signer)
			if _, seen := numbers[root]; !seen {
				numbers[root] = len(numbers)
			}
			chainOf[i] = numbers[root]
		}
	}
	chains := make([][]*record, len(numbers)+1)
	reached := make([]uint64, len(numbers)) // the last position that each chain's keys signed
	ahead := 0
	for i, r := range records {
		for ; ahead < len(records) && records[ahead].position == r.position; ahead++ {
			if records[ahead].signer != nil {
				reached[chainOf[ahead]] = r.position
			}
		}
		if r.signer == nil {
			chainOf[i] = chainFor(records[:i], r, chainOf, reached)
		}
		chains[chainOf[i]] = append(chains[chainOf[i]], r)
	}
	return slices.DeleteFunc(chains, func(chain []*record) bool { return len(chain) == 0 })
}

// chainFor places an unverified receipt: with its copy, else after the receipt that it
// links to, else in the first chain that lacks its position.
func chainFor(before []*record, r *record, chainOf []int, reached []uint64) int {
	if last := len(before) - 1; last >= 0 && before[last].hash == r.hash {
		return chainOf[last]
	}
	if at, found := locate(before, r.position-1, r.previous); found {
		return chainOf[at]
	}
	if open := slices.IndexFunc(reached, func(position uint64) bool { return position != r.position }); open >= 0 {
		return open
	}
	return len(reached)
}
