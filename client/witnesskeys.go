package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// PublishedWitnessKeys returns the keys that the witness at url says are its
// own. They are fetched only over HTTPS or loopback. transport may be nil.
func PublishedWitnessKeys(ctx context.Context, url string, transport http.RoundTripper) ([]checkpoint.PublicKey, error) {
	base, err := serverurl.Canonical(url)
	if err != nil {
		return nil, errWitnessURL
	}
	witness := newServer(base, "", defaultAttempts, transport)
	if !serverurl.Authentic(base) {
		return nil, fmt.Errorf("a key is not learnt over plain HTTP, where anyone on the way could swap it: "+
			"use HTTPS for %s, or give --witness-key", base)
	}
	document, err := ask[wire.KeyDocument](ctx, witness, request{route: "." + wire.WitnessKeysPath})
	// agent-custody's witness has it only at the origin's root.
	if len(document.Keys) == 0 && base.Path != "/" && (err == nil || notServed(err)) {
		document, err = ask[wire.KeyDocument](ctx, witness, request{route: wire.WitnessKeysPath})
	}
	if err != nil {
		return nil, fmt.Errorf("fetching the witness's key: %w", ofWitness(err))
	}
	if len(document.Keys) == 0 {
		return nil, fmt.Errorf("%s publishes no witness key: give it with --witness-key", base)
	}
	keys := make([]checkpoint.PublicKey, len(document.Keys))
	for i, published := range document.Keys {
		if keys[i] = published.PublicKey; keys[i].ID() != published.KeyID {
			return nil, fmt.Errorf("%s publishes a key under another key's id", base)
		}
	}
	return keys, nil
}
