package collect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/tlog"
)

// A store may be a restored copy, which only the witnesses can tell. So a log that has been cosigned
// signs nothing while those that have not answered could make a quorum, of its policy or of the one that it remembers.

const (
	holdReason = "it has been cosigned, and its witnesses may have seen more than its store holds, as after restoring a backup. "
	holdRemedy = "If you are sure that the store is the newest, start logd once with --forget-witnesses"
)

// holds reports whether a log that remembers w must hear from witnesses before it signs.
func (config Config) holds(w tlog.Witnesses) bool {
	return (w.Cosigned || config.PresumeCosigned) && !config.Memory.cleared
}

// rememberedPolicy returns the policy in what a log remembers, or nil.
func rememberedPolicy(w tlog.Witnesses) (policy *checkpoint.Policy, err error) {
	if len(w.Members) == 0 {
		return nil, nil
	}
	policy = checkpoint.MajorityOf(make([]checkpoint.PolicyWitness, len(w.Members))...)
	if w.Policy != "" {
		if policy, err = checkpoint.ParsePolicy([]byte(w.Policy)); err != nil || len(policy.Witnesses) != len(w.Members) {
			return nil, errors.Join(errors.New("the policy that the log remembers cannot be read"), err)
		}
	}
	for i, m := range w.Members {
		key, _ := checkpoint.ParseWitnessKey(m.VerifierKey) // one that was never learnt is zero
		policy.Witnesses[i] = checkpoint.PolicyWitness{Name: m.Name, Key: key, URL: m.URL}
	}
	return policy, nil
}

func storedURL(url string) string { return serverurl.WithoutUser(strings.TrimRight(url, "/")) }

// policyText is empty while a key is unknown.
func policyText(policy *checkpoint.Policy) string {
	if slices.ContainsFunc(policy.Witnesses, func(w checkpoint.PolicyWitness) bool { return w.Key.String() == "" }) {
		return ""
	}
	return policy.WitnessesOnly().Text()
}

// remembers reports whether a log's memory is of this policy, whose keys may be unknown.
func remembers(w tlog.Witnesses, policy *checkpoint.Policy) bool {
	text := policyText(policy)
	return (text == "" || w.Policy == "" || text == w.Policy) && slices.EqualFunc(w.Members, policy.Witnesses, func(m tlog.Witness, given checkpoint.PolicyWitness) bool {
		return m.URL == storedURL(given.URL) && (given.Key.String() == "" || given.Key.String() == m.VerifierKey)
	})
}

// recall reads what the log remembers, or has it forget.
func (config Config) recall(ctx context.Context) (w tlog.Witnesses, err error) {
	if config.Memory.checkpoint != "" {
		_ = config.Log.CheckSeen(ctx, "this node", config.Memory.checkpoint) // a store that has gone back since stops the log
	}
	w, err = config.Log.Witnesses(ctx)
	switch stopped := config.Log.Ready() != nil; {
	case stopped && (err != nil || config.Forget):
		return tlog.Witnesses{}, nil //nolint:nilerr // it serves what it can
	case config.Forget && !config.Memory.cleared && (err != nil || w.Cosigned):
		return tlog.Witnesses{}, config.Log.SetWitnesses(ctx, tlog.Witnesses{})
	}
	return w, err
}

// is reports whether m is that witness of a remembered policy.
func (m *member) is(w checkpoint.PolicyWitness) bool {
	if w.Key.String() == "" {
		return storedURL(m.url) == w.URL
	}
	return m.key.Same(w.Key)
}

// askedAs returns the one of members through which w is asked, or nil.
func askedAs(members []*member, w checkpoint.PolicyWitness) *member {
	for _, m := range members {
		if m.url != "" && (m.is(w) || storedURL(m.url) == storedURL(w.URL)) {
			return m
		}
	}
	return nil
}

// addFormer adds the remembered witnesses that the policy has no way to ask.
func (c *Collector) addFormer() error {
	for i := 0; c.held && c.earlier != nil && i < len(c.earlier.Witnesses); i++ {
		w := c.earlier.Witnesses[i]
		if w.URL == "" || askedAs(c.members, w) != nil {
			continue
		}
		m, err := newMember(c.config, w, c.transport)
		if err != nil {
			return err
		}
		c.former = append(c.former, m)
	}
	return nil
}

// hasCosigned reports whether m has ever cosigned the log, as far as the log knows.
func (c *Collector) hasCosigned(m *member) bool {
	return !m.cosignedAt.IsZero() || slices.ContainsFunc(c.remembered.Members, func(w tlog.Witness) bool {
		return w.Cosigned && (w.VerifierKey == m.key.String() || m.key.String() == "" && w.URL == storedURL(m.url))
	})
}

// sawNoMore reports whether an exchange shows that a witness has cosigned nothing that the store lacks.
// One that is known to have cosigned the log cannot fail to know it: that 404 is a proxy's.
func (c *Collector) sawNoMore(m *member, err error) bool {
	// On a shared store, a witness may always be a round ahead.
	return err == nil || errors.Is(err, errSpent) || errors.Is(err, errPast) && c.config.Log.Shared() || remote.Status(err) == http.StatusNotFound && !errors.Is(err, errKeyUnknown) && !c.hasCosigned(m)
}

// unheard returns the witnesses that the hold waits for, or none if the silent ones make no quorum.
// One with no URL may have seen more too, but only the others can be waited for.
func (c *Collector) unheard() (awaited []*member) {
	everyone := slices.Concat(c.members, c.former)
	add := func(policy *checkpoint.Policy, heard func(i int) bool) {
		for i := 0; policy.Met(func(i int) bool { return !heard(i) }) && i < len(policy.Witnesses); i++ {
			if m := askedAs(everyone, policy.Witnesses[i]); m != nil && !heard(i) && !slices.Contains(awaited, m) {
				awaited = append(awaited, m)
			}
		}
	}
	add(c.config.Policy, func(i int) bool { return c.members[i].sawNoMore })
	if c.earlier != nil {
		add(c.earlier, func(i int) bool {
			return slices.ContainsFunc(everyone, func(m *member) bool { return m.sawNoMore && m.is(c.earlier.Witnesses[i]) })
		})
	}
	return awaited
}

func (c *Collector) explainHold(awaited []*member) string {
	names, advice := make([]string, len(awaited)), holdRemedy
	for i, m := range awaited {
		why := m.publicFailure()
		switch {
		case m.sawNoMore:
			why = "it answers with another key than the one that cosigned"
		case m.disputes():
			advice = "Put back the newest copy of the store, unless you know that claim to be false"
		case c.lostBehindProxy(m, m.failure):
			why = "its URL gives 404, and so does not lead to the witness that cosigned"
		}
		if names[i] = printable.Line(m.name); why != "" {
			names[i] += " (" + why + ")"
		}
	}
	return fmt.Sprintf("%sIt waits to hear from %s. %s", holdReason, strings.Join(names, ", "), advice)
}

// lostBehindProxy reports a 404 that keeps the log from signing, and cannot be the witness's own.
func (c *Collector) lostBehindProxy(m *member, failure error) bool {
	return c.held && remote.Status(failure) == http.StatusNotFound && c.hasCosigned(m)
}

// updateHold lets the log sign once enough witnesses have answered.
func (c *Collector) updateHold() {
	if !c.held {
		return
	}
	if awaited := c.unheard(); len(awaited) > 0 {
		c.config.Log.Hold(c.explainHold(awaited))
		return
	}
	c.config.Log.Release()
	if c.held, c.former = false, nil; c.holdReported && !c.stopped() {
		c.config.Logger.Info("the log signs again: its witnesses have seen no more than it has")
	}
}

// toRemember returns what the log should remember now, and whether that is new.
func (c *Collector) toRemember() (w tlog.Witnesses, isNew bool) {
	for _, m := range c.members {
		w.Members = append(w.Members, tlog.Witness{Name: m.name, VerifierKey: m.key.String(), URL: storedURL(m.url), Cosigned: c.hasCosigned(m)})
		w.Cosigned = w.Cosigned || c.hasCosigned(m)
	}
	if w.Version, w.Policy = c.remembered.Version, c.remembered.Policy; c.held || !w.Cosigned || c.policyKept && reflect.DeepEqual(w, c.remembered) {
		return w, false
	}
	w.Policy = policyText(c.knownPolicy())
	return w, true
}

// remember stores the policy once a witness has cosigned. A failure is made good at a later step.
func (c *Collector) remember(ctx context.Context) {
	if !c.rememberDue {
		return
	}
	c.mu.Lock()
	w, isNew := c.toRemember()
	c.rememberDue = isNew || c.held
	c.mu.Unlock()
	if !isNew || c.config.Log.Ready() != nil || c.config.Log.SetWitnesses(ctx, w) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remembered, c.policyKept = w, true
	c.announceProgress()
}
