package remote

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/singleflight"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

// maxProofHashes is the most that c2sp.org/tlog-witness allows in a consistency proof.
const maxProofHashes = 63

var tenantPath = regexp.MustCompile(`/t/([A-Za-z0-9_.-]+)/$`)

// Tenant returns the name of the tenant whose log is at Base, or "".
func (s Server) Tenant() string {
	if match := tenantPath.FindStringSubmatch(s.Base.Path); match != nil {
		return match[1]
	}
	return ""
}

// KeyDocument reads the keys that a log or a witness publishes at path, such as
// [wire.KeyDocumentPath]. It looks under Base, then under the server that a tenant
// is on, and then at the origin's root, the only place where agent-custody has it.
func (s Server) KeyDocument(ctx context.Context, path string) (document wire.KeyDocument, err error) {
	own := s.Base.EscapedPath()
	for _, prefix := range slices.Compact([]string{own, tenantPath.ReplaceAllString(own, "/"), "/"}) {
		// A cached one may lack a handover.
		document, err = Ask[wire.KeyDocument](ctx, s, Request{Route: prefix + path[1:], Uncached: true})
		// A passing failure is no reason to take the keys of whatever lives further up.
		if len(document.Keys) > 0 || (err != nil && !NotServed(err)) {
			break
		}
	}
	return document, err
}

// Tile is a [tiles.Source].
func (s Server) Tile(ctx context.Context, tile tlog.Tile) ([]byte, error) {
	hashes, err := s.Fetch(ctx, Request{Route: wire.TilePath(tile)})
	if !NotServed(err) || tile.W == tiles.Width {
		return hashes, err
	}
	// A log may delete a partial tile once it is full.
	full := tile
	full.W = tiles.Width
	if hashes, fullErr := s.Fetch(ctx, Request{Route: wire.TilePath(full)}); fullErr == nil && len(hashes) == full.W*tlog.HashSize {
		return hashes[:tile.W*tlog.HashSize], nil
	}
	return nil, err
}

// Spans is a [tiles.Spans].
func (s Server) Spans(ctx context.Context, spans []tlog.Tile) (hashes [][]byte, _ error) {
	for some := range slices.Chunk(spans, wire.MaxSpans) {
		var request wire.SpansRequest
		var want int
		for _, span := range some {
			request.Spans, want = append(request.Spans, wire.SpanOf(span)), want+span.W*tlog.HashSize
		}
		joined, err := s.Fetch(ctx, Request{Route: "spans", JSON: request, Idempotent: true})
		if err == nil && len(joined) != want {
			err = s.BadAnswer("spans", "it has another number of hashes")
		}
		if NotServed(err) {
			return nil, errors.Join(err, errors.ErrUnsupported)
		} else if err != nil {
			return nil, err
		}
		for _, span := range some {
			hashes, joined = append(hashes, joined[:span.W*tlog.HashSize]), joined[span.W*tlog.HashSize:]
		}
	}
	return hashes, nil
}

// Prover gets consistency proofs from a log that has the consistency route.
// For a log that has only tiles, use [tiles.Reader.Prove]. It is safe for concurrent use.
type Prover struct {
	Server Server
	// Tiles is nil for a log that has none.
	Tiles *tiles.Reader
	// requests lets the appends of one commit share a request.
	requests singleflight.Group
}

// Prove returns the log's proof that larger begins with smaller, for the caller to
// check. If that is false it returns, where it can, one in which [trust.Compare] finds the fork.
func (p *Prover) Prove(ctx context.Context, smaller, larger checkpoint.Tree) ([]checkpoint.Hash, error) {
	offered, refusal := p.ask(ctx, smaller.Size, larger.Size)
	if refusal == nil && larger.VerifyExtends(smaller, offered) == nil {
		return offered, nil
	}
	// A log that has forked has no reason to help, but its tiles hold the proof too.
	if p.Tiles != nil && ctx.Err() == nil {
		built, err := p.Tiles.Prove(ctx, smaller, larger)
		relation, _ := trust.Compare(smaller, larger, built)
		// Tiles stand in for a missing answer, but do not excuse a false one.
		if missing := refusal != nil && !errors.Is(refusal, trust.ErrCheckFailed); err == nil && (missing || relation == trust.Forked) {
			return built, nil
		}
	}
	if refusal != nil || !trust.OmitsOldRoot(smaller.Size) {
		return offered, refusal
	}
	// The root that the log claims is unsigned, and is used only if the proof ties it to larger.
	claimed, err := Ask[checkpoint.Tree](ctx, p.Server, Request{Route: fmt.Sprintf("root?size=%d", smaller.Size)})
	if claimed.Size = smaller.Size; err == nil && larger.VerifyExtends(claimed, offered) == nil {
		return trust.WithOldRoot(claimed, offered), nil
	}
	return offered, nil
}

func (p *Prover) ask(ctx context.Context, oldSize, newSize uint64) ([]checkpoint.Hash, error) {
	route := fmt.Sprintf("consistency?old=%d&new=%d", oldSize, newSize)
	shared := p.requests.DoChan(route, func() (any, error) {
		// One caller's cancellation must not fail the others. The server's timeout still ends it.
		answer, err := Ask[wire.Consistency](context.WithoutCancel(ctx), p.Server, Request{Route: route})
		switch {
		case err != nil:
			return nil, err
		case answer.Hashes == nil || len(answer.Hashes) > maxProofHashes:
			return nil, p.Server.BadAnswer(route, fmt.Sprintf("a proof is a list of at most %d hashes", maxProofHashes))
		case answer.OldSize != oldSize || answer.NewSize != newSize:
			return nil, trust.Failedf("asked to join sizes %d and %d, the log answered for %d and %d", oldSize, newSize, answer.OldSize, answer.NewSize)
		}
		return answer.Hashes, nil
	})
	select {
	case result := <-shared:
		hashes, _ := result.Val.([]checkpoint.Hash)
		return hashes, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
