package monitor

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

// These bound the search for witnesses' keys, which no check needs.
const (
	keysTimeout      = 3 * time.Second
	maxPublishedKeys = 16
)

// named returns the policy's witnesses, and those that were given only by URL.
func (m *Monitor) named() (witnesses []checkpoint.PolicyWitness) {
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

// compareWitnesses fails only for a checkpoint that the log signed and now contradicts.
func (m *Monitor) compareWitnesses(ctx context.Context, log *client.Client) ([]Witness, error) {
	witnesses := m.named()
	var urls []string
	for _, w := range witnesses {
		if w.URL != "" && !slices.Contains(urls, w.URL) {
			urls = append(urls, w.URL)
		}
	}
	sightings, err := log.Cosigned(ctx, urls...)
	if err != nil {
		return nil, err
	}
	for _, key := range listedKeys(ctx, log) {
		witnesses = withListed(witnesses, key, sightings)
	}
	if err := m.disowned(ctx, witnesses, sightings); err != nil {
		return nil, err
	}
	report := make([]Witness, len(witnesses))
	for i, w := range witnesses {
		report[i] = lastSeen(w, sightings)
	}
	return report, nil
}

// disowned fails if a witness cosigned what a key's handover leaves out.
func (m *Monitor) disowned(ctx context.Context, witnesses []checkpoint.PolicyWitness, sightings []client.Sighting) error {
	for _, seen := range sightings {
		if seen.Disowned == nil {
			continue
		}
		var keys []checkpoint.WitnessKey
		for _, w := range witnesses {
			if keys = append(keys, w.Key); w.Key.String() == "" && w.URL == seen.Witness {
				keys = append(keys, m.publishedKeys(ctx, w.URL, seen.Disowned.Known.Checkpoint)...)
			}
		}
		if err := seen.Accuses(keys...); err != nil {
			return err
		}
	}
	return nil
}

// listedKeys are the log's word, and only put names to cosignatures.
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
func lastSeen(w checkpoint.PolicyWitness, sightings []client.Sighting) Witness {
	result := Witness{Name: w.Name, URL: userInfo.ReplaceAllString(w.URL, ""), Problem: "it has no URL to ask"}
	for _, seen := range sightings {
		cosignature, cosigned := seen.Head.Checkpoint.Cosignature(w.Key)
		switch own := w.URL != "" && seen.Witness == w.URL; {
		case own && seen.Err != nil:
			result.Problem = seen.Err.Error()
		case own && !cosigned && w.Key.String() != "":
			result.Problem = "its checkpoint lacks a cosignature by the policy's key"
		case own:
			return Witness{Name: result.Name, URL: result.URL, Saw: &seen.Head.Tree, Asked: true, CosignedAt: cosignature.Time}
		case cosigned && (result.Saw == nil || seen.Head.Tree.Size > result.Saw.Size):
			result.Saw, result.CosignedAt = &seen.Head.Tree, cosignature.Time
		}
	}
	return result
}

// userInfo keeps a password in a policy's URL out of a report.
var userInfo = regexp.MustCompile(`[^/]*@`)

// dateByWitness completes the evidence that the log is smaller than a checkpoint.
// That has no time of its own, and its tiles cannot be had. So it takes a
// witness's key, and a head that the log signs after that witness did.
func (m *Monitor) dateByWitness(ctx context.Context, log *client.Client, fork *client.ForkError) {
	candidates := listedKeys(ctx, log)
	for _, w := range m.named() {
		if w.Key.String() != "" {
			candidates = append(candidates, w.Key)
		} else {
			candidates = append(candidates, m.publishedKeys(ctx, w.URL, fork.Known.Checkpoint)...)
		}
	}
	for _, key := range candidates {
		_, cosigned := fork.Known.Checkpoint.Cosignature(key)
		if cosigned && !slices.ContainsFunc(fork.Witnesses, func(had checkpoint.WitnessKey) bool { return had.String() == key.String() }) {
			fork.Witnesses = append(fork.Witnesses, key)
		}
	}
	select {
	case <-time.After(time.Second): // a cosignature's time is cut to the second
	case <-ctx.Done():
	}
	if head, err := log.Head(ctx); err == nil && head.Tree.Size < fork.Known.Tree.Size {
		fork.Shown = head
	}
}

// publishedKeys returns the keys of the witness at url, under each name on note.
func (m *Monitor) publishedKeys(ctx context.Context, url string, note checkpoint.Note) (keys []checkpoint.WitnessKey) {
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	published, _ := client.PublishedWitnessKeys(ctx, url, m.config.Log.Transport) // the evidence is saved without them
	_, signatures, _ := strings.Cut(string(note), "\n\n")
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
