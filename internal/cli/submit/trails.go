package submit

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/receipt"
)

const noTrails = "this log keeps no trails, so it cannot show that an issuer's receipts are all there. " +
	"Once it is served by a newer logd, submit them again to enter them"

// loggedLeaf is a leaf that the log has proved to be at an index, or will have once it is appended.
type loggedLeaf struct {
	hash  checkpoint.Hash
	index uint64
	// slot is the one that it fills, if any.
	slot *checkpoint.Hash
	// signer is the key in whose trail it belongs, or is. It is nil for a leaf that no issuer signed.
	signer *checkpoint.PublicKey
	// entered is the leaf's index as an entry of that trail, or zero if it has not been found there.
	entered uint64
}

// last is the index that a head must cover to hold all that the log has of the leaf.
func (l loggedLeaf) last() uint64 { return max(l.index, l.entered) }

// trails is what a submitter knows of its issuers' trails.
type trails struct {
	issuers *receipt.Issuers
	// ids spares hashing a key for each of its receipts.
	ids map[checkpoint.PublicKey]checkpoint.Trail
	// read has the parts of trails that were read in search of late entries.
	read map[checkpoint.Trail]*trailPart
	// closed has the keys whose trails the log does not let this token add to.
	closed map[checkpoint.PublicKey]bool
	// absent says that the log has shown itself to keep none.
	absent bool
}

// trailPart is the entries after one position, up to another: the index of each, by its leaf.
type trailPart struct {
	after, last uint64
	indexes     map[checkpoint.Hash]uint64
}

func newTrails() trails {
	return trails{
		ids: map[checkpoint.PublicKey]checkpoint.Trail{}, read: map[checkpoint.Trail]*trailPart{}, closed: map[checkpoint.PublicKey]bool{},
	}
}

// idFor is named in every append of a signed leaf, or a token that is bound to several keys would choose one.
func (t *trails) idFor(leaf *loggedLeaf) *checkpoint.Hash {
	if leaf.signer == nil || t.absent {
		return nil
	}
	return new(leaf.signer.TrailID())
}

// withTrails calls send, which appends leaves, and learns from a refusal. For a log that keeps no trails it calls it again.
func (s *Submitter) withTrails(leaves []*loggedLeaf, send func() error) error {
	err := send()
	if errors.Is(err, errors.ErrUnsupported) && s.forgoTrails(leaves...) {
		err = send()
	}
	if id := remote.Refusal(err).Trail; id != nil && remote.Status(err) == http.StatusForbidden {
		for _, leaf := range leaves {
			if leaf.signer != nil && s.trails.of(*leaf.signer) == checkpoint.TrailOf(*id) {
				s.trails.closed[*leaf.signer] = true
				return errTrailClosed
			}
		}
	}
	return err
}

// forgoTrails is for a log that keeps none. It reports whether any of leaves would have named one.
func (s *Submitter) forgoTrails(leaves ...*loggedLeaf) bool {
	named := slices.ContainsFunc(leaves, func(leaf *loggedLeaf) bool { return s.trails.idFor(leaf) != nil })
	if named {
		s.trails.absent = true
		s.note(noTrails)
	}
	return named
}

// errTrailClosed reports an append that should be made again, without the leaves for which [Submitter.refusal] gives an error.
var errTrailClosed = errors.New("the log refuses an entry in a trail")

func (t *trails) refuses(leaf *loggedLeaf) bool { return leaf.signer != nil && t.closed[*leaf.signer] }

// refusal is nil unless the log is known to refuse a leaf's trail.
func (s *Submitter) refusal(leaf *loggedLeaf) error {
	if !s.trails.refuses(leaf) {
		return nil
	}
	return remedy.Reword(errTrailClosed, "the log does not let this token add to the trail of %s (403): either that trail is bound to another token, "+
		"or this token is bound to other keys. Use a token for this key, which the log's operator makes with: logctl admin mint TENANT --issuer-key FILE",
		receipt.SignerName(s.issuers, *leaf.signer))
}

func (t *trails) of(key checkpoint.PublicKey) checkpoint.Trail {
	trail, known := t.ids[key]
	if !known {
		trail = key.Trail()
		t.ids[key] = trail
	}
	return trail
}

// keysFor returns the keys in whose trails a leaf counts as entered: all those of its signer's issuer.
func (t *trails) keysFor(leaf *loggedLeaf) []checkpoint.PublicKey {
	if issuer := t.issuers.Of(*leaf.signer); issuer != nil {
		return issuer.Keys
	}
	return []checkpoint.PublicKey{*leaf.signer}
}

// lacks reports a leaf that is not known to be in its trail, and could be entered.
func (t *trails) lacks(leaf *loggedLeaf) bool {
	return leaf.signer != nil && leaf.entered == 0 && !t.absent
}

func (t *trails) lacking(leaves []*loggedLeaf) []*loggedLeaf {
	return slices.DeleteFunc(slices.Clone(leaves), func(leaf *loggedLeaf) bool { return !t.lacks(leaf) })
}

// findEntries notes which of the logged leaves are in their trails. It asks for no token.
func (s *Submitter) findEntries(ctx context.Context, leaves []*loggedLeaf) error {
	return s.retry(func() error {
		rest, err := s.findMarkers(ctx, s.trails.lacking(leaves), func(leaf *loggedLeaf) uint64 { return leaf.index })
		if err != nil || len(rest) == 0 {
			return err
		}
		// A leaf may have been entered before it was given its slot.
		hashes := make([]checkpoint.Hash, len(rest))
		for i, leaf := range rest {
			hashes[i] = leaf.hash
		}
		found, err := s.client.Lookup(ctx, hashes)
		if err != nil {
			return err
		}
		rest, err = s.findMarkers(ctx, rest, func(leaf *loggedLeaf) uint64 { return found.Indexes[leaf.hash] })
		if err != nil || len(rest) == 0 {
			return err
		}
		return s.findLateEntries(ctx, rest, found)
	})
}

// findMarkers looks for a marker before each leaf, at the index that it is given. It returns those that have none.
func (s *Submitter) findMarkers(ctx context.Context, leaves []*loggedLeaf, indexOf func(*loggedLeaf) uint64) ([]*loggedLeaf, error) {
	if len(leaves) == 0 {
		return nil, nil
	}
	indexes := make([]uint64, len(leaves))
	for i, leaf := range leaves {
		indexes[i] = indexOf(leaf)
	}
	markers, err := s.trailLookup().Markers(ctx, indexes)
	if err != nil {
		return nil, err
	}
	s.trails.note(leaves, func(leaf *loggedLeaf, trail checkpoint.Trail) uint64 {
		if index := indexOf(leaf); markers[index].Trail == trail {
			return index
		}
		return 0
	})
	return s.trails.lacking(leaves), nil
}

// note asks where each leaf is in each trail that would do. Zero means that it is not.
func (t *trails) note(leaves []*loggedLeaf, indexIn func(*loggedLeaf, checkpoint.Trail) uint64) {
	for _, leaf := range leaves {
		keys := t.keysFor(leaf)
		for i := 0; i < len(keys) && leaf.entered == 0; i++ {
			if leaf.entered = indexIn(leaf, t.of(keys[i])); leaf.entered != 0 {
				leaf.signer = &keys[i]
			}
		}
	}
}

// findLateEntries is for leaves that may have been entered after they were first logged. A lookup gives
// only a first occurrence, so it reads their trails from the earliest of those on.
func (s *Submitter) findLateEntries(ctx context.Context, leaves []*loggedLeaf, found client.Found) error {
	var bounds []trust.TrailAt
	earliest, asked := uint64(math.MaxUint64), map[checkpoint.Trail]bool{}
	for _, leaf := range leaves {
		earliest = min(earliest, found.Indexes[leaf.hash])
	}
	for _, leaf := range leaves {
		for _, key := range s.trails.keysFor(leaf) {
			if trail := s.trails.of(key); !asked[trail] {
				asked[trail] = true
				bounds = append(bounds, trust.TrailAt{Trail: trail, Size: earliest}, trust.TrailAt{Trail: trail, Size: found.AsOf.Tree.Size})
			}
		}
	}
	lengths, err := s.trailLookup().Lengths(ctx, bounds...)
	for i := 0; err == nil && i < len(bounds); i += 2 {
		err = s.readTrail(ctx, bounds[i].Trail, lengths[i], lengths[i+1])
	}
	if err == nil {
		s.trails.note(leaves, func(leaf *loggedLeaf, trail checkpoint.Trail) uint64 { return s.trails.read[trail].indexes[leaf.hash] })
	}
	return err
}

// readTrail widens what has been read of a trail, so that no batch reads an entry again.
func (s *Submitter) readTrail(ctx context.Context, trail checkpoint.Trail, after, last uint64) error {
	part := s.trails.read[trail]
	if part == nil {
		part = &trailPart{after: after, last: after, indexes: map[checkpoint.Hash]uint64{}}
		s.trails.read[trail] = part
	}
	for _, span := range [][2]uint64{{after, part.after}, {part.last, last}} {
		for entries, err := range s.trailLookup().Entries(ctx, trail, span[0]+1, span[1]) {
			if err != nil {
				return err
			}
			for _, entry := range entries {
				part.indexes[entry.Leaf] = entry.Index
			}
		}
	}
	part.after, part.last = min(part.after, after), max(part.last, last)
	return nil
}

func (s *Submitter) trailLookup() trust.TrailLookup {
	return trust.TrailLookup{
		Find: func(ctx context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error) {
			found, err := s.client.Lookup(ctx, hashes)
			return found.Indexes, err
		},
		LeavesAt: s.client.LeavesAt,
	}
}
