package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// KeySource is a string that says why a log's key is trusted.
type KeySource = trust.KeySource

// The sources of a key, strongest first.
const (
	KeyPinned     = trust.KeyPinned
	KeyRemembered = trust.KeyRemembered
	KeyFirstSeen  = trust.KeyFirstSeen
)

// Identity is a log's LogID with the Keys that may sign for it, the current one first.
// They are trusted only as a pair, since one key may sign for many logs. It also has the
// log's Handovers, oldest first, and the Source of the key from which they were followed.
// Its methods are Open, which checks a head's signatures, Follow and Retired.
type Identity = trust.Identity

// Identity returns the id and the keys that the client now trusts for the log.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return Identity{}, err
	}
	identity := s.identity
	identity.Keys, identity.Handovers = slices.Clone(identity.Keys), slices.Clone(identity.Handovers)
	return identity, nil
}

func (c Config) expected() trust.Expected {
	return trust.Expected{LogID: c.LogID, Keys: c.Keys, Pin: c.Pin}
}

// URLIn returns the one URL that policy gives for the logs that agree with c's
// LogID, Keys and Pin. It is empty if there is none, or more than one.
func (c Config) URLIn(policy *checkpoint.Policy) string { return c.expected().URLIn(policy) }

// ForPolicy returns c with the id and keys of a log in policy, which may be nil or list
// none. If several agree with c, the log at c.URL is asked which of them it claims to
// be. The [Client] that is made from the result checks that claim.
func (c Config) ForPolicy(ctx context.Context, policy *checkpoint.Policy) (Config, error) {
	if policy == nil {
		return c, nil
	}
	logs, err := c.expected().LogsIn(policy)
	if err != nil || len(logs) == 0 {
		return c, err
	}
	chosen := 0
	if len(logs) > 1 {
		claimed, err := c.claimedID(ctx, trust.KeysOf(logs))
		if err != nil {
			return c, err
		}
		if chosen = slices.IndexFunc(logs, func(log trust.Identity) bool { return log.LogID == claimed }); chosen < 0 {
			return c, fmt.Errorf("%w: %w: the policy has no log %.300q", ErrCheckFailed, ErrOtherLog, claimed)
		}
	}
	c.LogID, c.Keys = logs[chosen].LogID, logs[chosen].Keys
	return c, nil
}

// claimedID returns the id under which the log at c.URL signs with one of keys.
func (c Config) claimedID(ctx context.Context, keys []checkpoint.PublicKey) (string, error) {
	probe, err := New(Config{URL: c.URL, Keys: keys, AcceptCopy: c.AcceptCopy, Attempts: c.Attempts, Transport: c.Transport})
	if err != nil {
		return "", err
	}
	claimed, err := probe.Identity(ctx)
	if errors.Is(err, checkpoint.ErrUnknownSigner) {
		err = fmt.Errorf("%w: it signs with the key of none of the policy's logs", ErrCheckFailed)
	}
	return claimed.LogID, err
}
