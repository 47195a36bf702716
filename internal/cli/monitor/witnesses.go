package monitor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// These bound the search for witnesses' keys, which no check needs.
const (
	keysTimeout      = 3 * time.Second
	maxPublishedKeys = 16
)

// witnesses returns the policy's witnesses, and those that were given only by URL.
func (m *Monitor) witnesses() (witnesses []checkpoint.PolicyWitness) {
	if m.config.Policy != nil {
		witnesses = slices.Clone(m.config.Policy.Witnesses)
	}
	for _, url := range m.config.WitnessURLs {
		if !slices.ContainsFunc(witnesses, func(w checkpoint.PolicyWitness) bool { return w.URL == url }) {
			witnesses = append(witnesses, checkpoint.PolicyWitness{URL: url})
		}
	}
	return witnesses
}

// cosigned is what a pass has seen from witnesses, and the keys that it knows for them.
type cosigned struct {
	keys        []checkpoint.WitnessKey
	checkpoints []checkpoint.Note
}

// compareWitnesses fails only for a checkpoint that the log signed and now contradicts.
func (m *Monitor) compareWitnesses(ctx context.Context, log *client.Client) (_ []Witness, seen cosigned, _ error) {
	witnesses := m.witnesses()
	var urls []string
	for _, w := range witnesses {
		if w.URL != "" && !slices.Contains(urls, w.URL) {
			urls = append(urls, w.URL)
		}
	}
	sightings, err := log.Cosigned(ctx, urls...)
	if err != nil {
		return nil, seen, err
	}
	for _, key := range listedKeys(ctx, log) {
		witnesses = withListed(witnesses, key, sightings)
	}
	identity, err := log.Identity(ctx) // the sightings may have led to a handover
	if err != nil {
		return nil, seen, err
	}
	if err := m.checkLeftOut(ctx, witnesses, sightings); err != nil {
		return nil, seen, err
	}
	report := make([]Witness, len(witnesses))
	for i, w := range witnesses {
		report[i] = lastSeen(w, m.quorumOf(w.Key, identity), sightings)
		if !slices.ContainsFunc(seen.keys, w.Key.SameName) {
			seen.keys = append(seen.keys, w.Key)
		}
	}
	for _, sighting := range sightings {
		seen.checkpoints = append(seen.checkpoints, sighting.Head.Checkpoint)
	}
	return report, seen, nil
}

// quorumOf returns the quorum that one witness meets alone, if its cosignature counts.
func (m *Monitor) quorumOf(key checkpoint.WitnessKey, log client.Identity) *trust.Quorum {
	return trust.AnyOf([]checkpoint.WitnessKey{key}, log.Keys, m.clock.Now)
}

// cosigners returns those of keys that have a cosignature that counts on a fork's first head, each once.
func (m *Monitor) cosigners(fork *client.ForkError, keys []checkpoint.WitnessKey) (counted []checkpoint.WitnessKey) {
	for _, key := range keys {
		if !slices.ContainsFunc(counted, key.Same) && m.quorumOf(key, fork.Log).MetBy(fork.Known.Checkpoint) {
			counted = append(counted, key)
		}
	}
	return counted
}

// checkLeftOut fails if a witness cosigned what a key's handover leaves out.
func (m *Monitor) checkLeftOut(ctx context.Context, witnesses []checkpoint.PolicyWitness, sightings []client.Sighting) error {
	for _, seen := range sightings {
		if seen.OutsideHandover == nil {
			continue
		}
		var keys []checkpoint.WitnessKey
		for _, w := range witnesses {
			if keys = append(keys, w.Key); w.Key.String() == "" && w.URL == seen.Witness {
				keys = append(keys, m.publishedKeys(ctx, w.URL, seen.OutsideHandover.Known.Checkpoint)...)
			}
		}
		if err := seen.CheckHandover(keys...); err != nil {
			return err
		}
	}
	return nil
}

// listedKeys returns the keys that the log gives for its witnesses. They only put names to cosignatures.
func listedKeys(ctx context.Context, log *client.Client) []checkpoint.WitnessKey {
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	keys, _ := log.WitnessKeys(ctx) // a log need not list any
	return slices.DeleteFunc(keys, func(key checkpoint.WitnessKey) bool { return key.String() == "" })
}

// withListed adds a witness that the log lists, unless it is among witnesses.
func withListed(witnesses []checkpoint.PolicyWitness, key checkpoint.WitnessKey, sightings []client.Sighting) []checkpoint.PolicyWitness {
	name, _, _ := strings.Cut(key.String(), "+")
	for i, w := range witnesses {
		if w.Key.String() == key.String() {
			return witnesses
		}
		for _, seen := range sightings {
			if w.Key.String() != "" || seen.Witness != w.URL {
				continue
			}
			if _, cosigned := seen.Head.Checkpoint.Cosignature(key); cosigned {
				witnesses[i].Name, witnesses[i].Key = name, key
				return witnesses
			}
		}
	}
	return append(witnesses, checkpoint.PolicyWitness{Name: name, Key: key})
}

// lastSeen prefers the witness's own answer to what the log passes on from it.
func lastSeen(w checkpoint.PolicyWitness, alone *trust.Quorum, sightings []client.Sighting) Witness {
	result := Witness{Name: w.Name, URL: serverurl.WithoutUser(w.URL), Problem: "it has no URL to ask"}
	for _, seen := range sightings {
		found := alone.On(seen.Head.Checkpoint)
		cosigned, at := alone.Met(found), alone.FirstMet(found)
		switch own := w.URL != "" && seen.Witness == w.URL; {
		case own && seen.Err != nil:
			result.Problem = seen.Err.Error()
		case own && !cosigned && w.Key.String() != "":
			result.Problem = whyUncounted(alone, seen.Head.Checkpoint, w.Key)
		case own:
			return Witness{Name: result.Name, URL: result.URL, Saw: &seen.Head.Tree, Asked: true, CosignedAt: at}
		case cosigned && (result.Saw == nil || seen.Head.Tree.Size > result.Saw.Size):
			result.Saw, result.CosignedAt = &seen.Head.Tree, at
		}
	}
	return result
}

func whyUncounted(alone *trust.Quorum, signed checkpoint.Note, key checkpoint.WitnessKey) string {
	if _, valid := signed.Cosignature(key); !valid {
		return "its checkpoint lacks a cosignature by the policy's key"
	}
	if alone.Excludes(0) || alone.On(signed)[0].IsZero() {
		return "its key is one of the log's own"
	}
	return "its cosignature is from the future, so check its clock and this machine's"
}

// dateByWitness completes the evidence that the log has shrunk below a checkpoint.
// A checkpoint has no time of its own, so the evidence needs the key of a witness
// that cosigned it, and a smaller head that the log signs later.
func (m *Monitor) dateByWitness(ctx context.Context, log *client.Client, fork *client.ForkError) {
	candidates := listedKeys(ctx, log)
	for _, w := range m.witnesses() {
		if w.Key.String() != "" {
			candidates = append(candidates, w.Key)
		} else {
			candidates = append(candidates, m.publishedKeys(ctx, w.URL, fork.Known.Checkpoint)...)
		}
	}
	fork.Witnesses = m.cosigners(fork, candidates)
	_ = m.clock.Sleep(ctx, time.Second) // a cosignature's time is cut to the second
	if head, err := log.Head(ctx); err == nil && head.Tree.Size < fork.Known.Tree.Size {
		fork.Shown = head
	}
}

// publishedKeys returns the keys of the witness at url, under each name on signed.
func (m *Monitor) publishedKeys(ctx context.Context, url string, signed checkpoint.Note) (keys []checkpoint.WitnessKey) {
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	published, _ := client.PublishedWitnessKeys(ctx, url, m.config.Log.Transport) // the evidence is saved without them
	_, signatures, _ := strings.Cut(string(signed), "\n\n")
	for line := range strings.Lines(signatures) {
		name, _, _ := strings.Cut(strings.TrimPrefix(line, "— "), " ")
		for _, public := range published[:min(len(published), maxPublishedKeys)] {
			if key, err := public.WitnessKey(name); err == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
