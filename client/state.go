package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// Remember writes the newest head to [Config.StateDir], for later clients to
// hold the log to. Call it when done, or now and then: no append waits for the
// disk. A key or log id that is first seen is remembered without it.
func (c *Client) Remember(ctx context.Context) error {
	if s := c.session.Load(); s != nil {
		return s.remember(ctx)
	}
	return nil
}

func (c *Client) state() logstate.State {
	return logstate.At(c.config.StateDir, c.server.Base.String())
}

// expectedLog returns the log that was at the URL before, or nil.
func (c *Client) expectedLog() (*logstate.Log, error) {
	if c.config.StateDir == "" {
		return nil, nil
	}
	return c.state().Log()
}

// recall returns the last head that was seen from each of the log's keys, at any URL.
func (s *session) recall() (heads []checkpoint.SignedHead, records map[checkpoint.PublicKey]*logstate.Record, err error) {
	if s.client.config.StateDir == "" {
		return nil, nil, nil
	}
	records = map[checkpoint.PublicKey]*logstate.Record{}
	for _, key := range s.identity.Keys {
		record, err := s.client.state().Record(logstate.Log{LogID: s.identity.LogID, Key: key})
		if err != nil {
			return nil, nil, err
		}
		if record == nil {
			continue
		}
		head, _, err := s.identity.OpenByAnyKey(record.Signed())
		if err != nil {
			return nil, nil, fmt.Errorf("the remembered head: %w", err)
		}
		heads, records[key] = append(heads, head), record
	}
	return heads, records, nil
}

func (s *session) remember(ctx context.Context) error {
	if s.client.config.StateDir == "" {
		return nil
	}
	for _, keep := range []func(*session, context.Context) (bool, error){(*session).keepURL, (*session).keepHead} {
		for done := false; !done; {
			var err error
			if done, err = keep(s.latest(), ctx); err != nil {
				return explainUnwritable(err)
			}
		}
	}
	return nil
}

func explainUnwritable(err error) error {
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return fmt.Errorf("cannot remember the log (%w): %w that can be written", err, remedy.NameStateDir)
	}
	return err
}

// keepURL records which log is at the URL, and reports false if another process
// got there first. It never replaces another log, or naming a new key or id once
// would have it trusted from then on.
func (s *session) keepURL(ctx context.Context) (done bool, err error) {
	if s.copy != nil && s.identity.Source == KeyPinned {
		return true, nil // all mirrors share one URL
	}
	c := s.client
	expected, err := c.expectedLog()
	if err == nil {
		err = s.keepKeys(ctx) // before the URL's key, which may need them
	}
	if err != nil {
		return false, err
	}
	// Another process may have followed a handover first.
	known, err := s.follow(wire.KeyDocument{})
	if err != nil {
		return false, err
	}
	current := logstate.Log{LogID: s.identity.LogID, Key: known.identity.Keys[0]}
	if len(s.identity.Keys) > len(s.identity.Handovers)+1 { // of several given keys, only the signer is this log's
		_, current.Key, _ = known.identity.OpenByAnyKey(s.seen.newest()) // it was opened before it was kept
	}
	switch {
	case expected == nil:
	case *expected == current:
		return true, nil
	case expected.LogID == current.LogID && slices.Contains(known.identity.Keys, expected.Key):
	case c.namedOtherThan(*expected, known.identity):
		return true, nil
	default:
		return false, trust.Failedf("%s showed another process a different key or log id. Someone may be posing as the log. "+
			"If its operator confirms a change, run `logctl forget %[1]s`", s.server.Base)
	}
	return c.state().SwapLog(ctx, expected, current)
}

// namedOtherThan reports whether the caller named whatever differs from expected.
func (c *Client) namedOtherThan(expected logstate.Log, trusted trust.Identity) bool {
	if slices.Contains(trusted.Keys, expected.Key) {
		return c.config.LogID != ""
	}
	return trusted.Source == KeyPinned
}

// keepHead is keepURL for the newest head. To overwrite another process's head
// unchecked would hide a log that shows each process its own history.
func (s *session) keepHead(ctx context.Context) (done bool, err error) {
	known, err := s.follow(wire.KeyDocument{})
	if err == nil && len(known.identity.Handovers) > len(s.identity.Handovers) {
		s, err = s.rotate(ctx)
	}
	if err != nil {
		return false, err
	}
	seen, records, err := s.recall()
	tip := s.seen.newest()
	if slices.ContainsFunc(seen, func(other checkpoint.SignedHead) bool { return s.passOver(other, tip) }) {
		return true, nil
	}
	if err == nil {
		err = s.checkRemembered(ctx, seen)
	}
	if err != nil {
		return false, err
	}
	tip = s.seen.newest()
	if s.latest() != s {
		return false, nil // a new key has a record of its own
	}
	newest, signer, err := s.identity.Open(tip)
	if err == nil {
		err = s.keepKeys(ctx)
	}
	if err != nil {
		return false, err
	}
	old := records[signer]
	if old != nil {
		if theirs, _ := old.TreeHead.UnverifiedHead(); theirs.Tree == newest.Tree { // recall has opened it
			return true, nil
		}
	}
	next := logstate.Record{Log: logstate.Log{LogID: newest.LogID, Key: signer}, Head: wire.HeadOf(newest)}
	return s.client.state().SwapRecord(ctx, old, next)
}

// checkRemembered holds the log to remembered heads.
func (s *session) checkRemembered(ctx context.Context, seen []checkpoint.SignedHead) error {
	return parallel.Each(ctx, len(seen), func(ctx context.Context, i int) error {
		if err := s.history().CheckSeenBefore(ctx, seen[i]); err != nil {
			return s.public(err)
		}
		return s.record(ctx, seen[i], nil)
	})
}

// markShown lets `logctl forget` find the log by this URL.
func (s *session) markShown(ctx context.Context) error {
	if s.client.config.StateDir == "" {
		return nil
	}
	for _, key := range s.identity.Keys {
		if err := s.client.state().MarkShown(ctx, logstate.Log{LogID: s.identity.LogID, Key: key}); err != nil {
			return err
		}
	}
	return nil
}

// keepKeys remembers the handovers, so that a key is retired at every URL.
func (s *session) keepKeys(ctx context.Context) error {
	if s.client.config.StateDir == "" {
		return nil
	}
	err := s.markShown(ctx)
	for i := 0; err == nil && i < len(s.identity.Handovers); i++ {
		err = s.client.state().KeepHandover(ctx, s.identity.Handovers[i])
	}
	return err
}
