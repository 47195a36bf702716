package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

// rotationsAtOnce is how many handovers may overtake one attempt to catch up.
const rotationsAtOnce = 3

// latest returns the session that has followed the most handovers.
func (s *session) latest() *session {
	if newer := s.client.session.Load(); newer != nil {
		return newer
	}
	return s
}

// follow returns a copy of s that also trusts what the key document and the
// state directory tie to its keys.
func (s *session) follow(document wire.KeyDocument) (*session, error) {
	remembered, err := logstate.Handovers(s.client.config.StateDir)
	if err != nil {
		return nil, err
	}
	published, err := trust.OpenHandovers(document.Handovers)
	if err != nil {
		return nil, trust.Failedf("the log's key document: %w", err)
	}
	next := *s
	if next.identity, err = s.identity.Follow(slices.Concat(remembered, published)); err != nil {
		return nil, err
	}
	return &next, nil
}

func (s *session) followPublished(ctx context.Context) (*session, error) {
	document, err := s.server.KeyDocument(ctx, wire.KeyDocumentPath)
	if err != nil && !remote.NotServed(err) {
		return nil, fmt.Errorf("looking for key handovers: %w", err)
	}
	return s.follow(document)
}

// catchUp returns a head by the log's current key, and the session that knows
// that key. answer may have been sent before a handover that s knows of.
func (s *session) catchUp(ctx context.Context, answer wire.Head) (*session, checkpoint.SignedHead, error) {
	for tries := 0; ; tries++ {
		head, err := s.openWithKnownKeys(answer)
		if errors.Is(err, checkpoint.ErrUnknownSigner) {
			if s, err = s.followPublished(ctx); err != nil {
				return nil, head, err
			}
			head, err = s.openWithKnownKeys(answer)
		}
		if err != nil {
			return nil, head, err
		}
		_, retired := s.identity.RetiredSigner(head)
		overtaken := slices.ContainsFunc(s.identity.Handovers, func(h checkpoint.Handover) bool { return h.Tree.Size > head.Tree.Size })
		if s.copy != nil && (retired || overtaken) {
			return nil, head, errBehind("it is from before the log's key was replaced, which a thief of that key could imitate")
		}
		if !retired && (!overtaken || tries == rotationsAtOnce) {
			return s, head, nil
		}
		if tries == rotationsAtOnce {
			return nil, head, s.identity.CheckCurrent(head)
		}
		if answer, err = s.askHead(ctx); err != nil {
			return nil, head, err
		}
	}
}

// checkHandovers holds the last head seen, and the current one, to the handovers.
func (s *session) checkHandovers(ctx context.Context, seen, current checkpoint.SignedHead) error {
	err := s.history().CheckSeenBefore(ctx, seen)
	if err == nil {
		err = s.history().CheckHandovers(ctx, current)
	}
	return s.public(err)
}

// rotate looks for the handovers that s lacks, and returns the latest session.
// All callers share one search, which outlives any one of them.
func (s *session) rotate(ctx context.Context) (*session, error) {
	if s.client.session.Load() == nil {
		return s, nil // first contact follows handovers by itself
	}
	search := s.client.rotating.DoChan(fmt.Sprint(len(s.identity.Handovers)), func() (any, error) {
		s.client.adopting.Lock()
		defer s.client.adopting.Unlock()
		if s.latest() != s {
			return nil, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), remote.RetryWindow)
		defer cancel()
		return nil, s.adoptHandovers(ctx)
	})
	select {
	case result := <-search:
		return s.latest(), result.Err
	case <-ctx.Done():
		return s.latest(), context.Cause(ctx)
	}
}

func (s *session) adoptHandovers(ctx context.Context) error {
	next, err := s.followPublished(ctx)
	if err != nil || len(next.identity.Handovers) == len(s.identity.Handovers) {
		return err
	}
	floor := s.seen.newest()
	answer, err := s.askHead(ctx)
	if err != nil {
		return err
	}
	next, head, err := next.catchUp(ctx, answer)
	if err != nil {
		return err
	}
	if err := next.checkHandovers(ctx, floor, head); err != nil {
		return err
	}
	s.client.session.Store(next)
	_ = next.keepKeys(ctx) // no call fails for the disk: Remember tries again, and reports it
	return next.recordCurrent(ctx, head, floor, nil)
}
