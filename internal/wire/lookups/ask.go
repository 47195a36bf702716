package lookups

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// timeout leaves a witness time to fetch the newest leaves first.
const timeout = 8 * time.Second

// Servers are a log and the witnesses that may keep its leaves. One that fails is not asked again.
type Servers struct{ all []remote.Server }

// At returns the servers at a log's URL and at its witnesses'. A URL that cannot be used is left out.
func At(logURL, logID string, witnessURLs []string, transport http.RoundTripper) *Servers {
	s := new(Servers)
	for i, address := range append([]string{logURL}, witnessURLs...) {
		base, err := serverurl.Canonical(address)
		if err != nil {
			continue
		}
		if i > 0 {
			base = base.JoinPath(wire.WitnessedDirectory(logID) + "/")
		}
		s.all = append(s.all, remote.Server{Base: base, Timeout: timeout, Transport: transport})
	}
	return s
}

// Ask has all the servers look up at most [wire.MaxAsked] hashes in tree. Its Finding's question
// ends with a random hash, so that no answer can be an old one.
func (s *Servers) Ask(ctx context.Context, tree Tree, hashes []checkpoint.Hash) (Finding, error) {
	var fresh checkpoint.Hash
	rand.Read(fresh[:])
	question := append(slices.Clip(hashes), fresh)
	request := remote.Request{Route: fmt.Sprintf("lookup?size=%d", tree.Size), JSON: wire.LookupRequest{LeafHashes: question}, Idempotent: true}
	answers := make([]checkpoint.Envelope, len(s.all))
	var asking sync.WaitGroup
	for i, server := range s.all {
		asking.Go(func() {
			answer, _ := remote.Ask[wire.Lookup](ctx, server, request) // most witnesses have no such route
			answers[i] = answer.Signature
		})
	}
	asking.Wait()
	var answering []remote.Server
	for i, server := range s.all {
		if answers[i].Payload != "" {
			answering = append(answering, server)
		}
	}
	if s.all = answering; ctx.Err() != nil {
		return Finding{}, context.Cause(ctx)
	}
	return tree.Weigh(ctx, question, answers)
}
