package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// rotating is a site whose log can change its key. key stays the first one.
type rotating struct {
	*site
	real *logtest.Log
}

func newRotating(t *testing.T, size int) rotating {
	t.Helper()
	s := newSite(t, 0)
	r := rotating{s, logtest.Start(t, logtest.Options{LogID: logID, Key: s.key})}
	s.log = r.real.Handler
	s.serve(s.log)
	r.grow(t, 0, size)
	return r
}

func (r rotating) grow(t *testing.T, from, to int) {
	t.Helper()
	check(t, errOf(newClient(t, client.Config{URL: r.real.URL}).AppendBatch(t.Context(), entries(naivetree.Range(from, to)))))
}

func (r rotating) rotate(t *testing.T) *checkpoint.PrivateKey {
	t.Helper()
	next := checkpoint.GenerateKey()
	check(t, r.real.Log.Overlap(t.Context(), next))
	check(t, r.real.Log.HandOver(t.Context()))
	return next
}

func public(keys ...*checkpoint.PrivateKey) (list []checkpoint.PublicKey) {
	for _, key := range keys {
		list = append(list, key.Public())
	}
	return list
}

func headAt(leaves naivetree.Leaves) checkpoint.Head {
	return checkpoint.Head{LogID: logID, Tree: leaves.Tree()}
}

func wantRetired(t *testing.T, err error) {
	t.Helper()
	wantCaught(t, err, "the key was retired")
	if _, fork := errors.AsType[*client.ForkError](err); fork || !errors.Is(err, client.ErrRetiredKey) {
		t.Errorf("got %v, want ErrRetiredKey and no fork", err)
	}
}

func TestEveryKindOfTrustFollowsHandovers(t *testing.T) {
	r, ctx := newRotating(t, 3), t.Context()
	remembering, pinnedBeside := client.Config{StateDir: t.TempDir()}, client.Config{StateDir: t.TempDir(), Keys: public(r.key)}
	early := r.connect(t, remembering)
	r.connect(t, pinnedBeside)
	oldHead, err := early.Head(ctx)
	check(t, err)
	r.grow(t, 3, 5)
	second := r.rotate(t)
	r.grow(t, 5, 9)
	third := r.rotate(t)

	clients := []*client.Client{early}
	for _, config := range []client.Config{{}, remembering, remembering, pinnedBeside, pinnedBeside} {
		clients = append(clients, r.connect(t, config))
		check(t, clients[len(clients)-1].Remember(ctx))
	}
	check(t, early.Remember(ctx)) // it finds a later key in the state directory
	for _, key := range public(r.key, second, third) {
		clients = append(clients, r.connect(t, client.Config{Keys: []checkpoint.PublicKey{key}}),
			r.connect(t, client.Config{Pin: key.ID()}), r.connect(t, client.Config{Pin: key.ID(), StateDir: remembering.StateDir}))
	}
	for i, c := range clients {
		head, err := c.Confirm(ctx, oldHead)
		identity, _ := c.Identity(ctx)
		if err != nil || head.Tree.Size != 9 || !slices.Equal(identity.Keys, public(third, second, r.key)) || identity.Handovers[0].Tree.Size != 5 {
			t.Errorf("client %d: %v, %d keys, %v", i, head.Tree, len(identity.Keys), err)
		}
	}
}

func TestNoCallFailsDuringRotations(t *testing.T) {
	r, ctx := newRotating(t, 1), t.Context()
	state := t.TempDir()
	clients := []*client.Client{r.connect(t, client.Config{StateDir: state}), r.connect(t, client.Config{StateDir: state, Keys: public(r.key)})}
	const calls = 600
	var next atomic.Int64
	due := make(chan struct{}, calls)
	var workers sync.WaitGroup
	for worker := range 12 {
		workers.Go(func() {
			for n := int(next.Add(1)); n <= calls; n = int(next.Add(1)) {
				c := clients[worker%2]
				if n%10 == 0 {
					c = newClient(t, client.Config{URL: r.url, StateDir: state, Keys: public(r.key)})
				}
				proof, err := c.Append(ctx, entry(n))
				if err == nil && n%5 == 0 {
					leaves := []checkpoint.Hash{naivetree.Leaf(n)}
					err = errors.Join(errOf(c.Lookup(ctx, leaves)), errOf(c.Proof(ctx, leaves[0])), errOf(c.Confirm(ctx, proof.Head)), c.Remember(ctx))
				}
				if err != nil {
					t.Errorf("call %d: %v", n, err)
				}
				if n%60 == 0 {
					due <- struct{}{}
				}
			}
		})
	}
	var last *checkpoint.PrivateKey
	for range 4 {
		<-due
		last = checkpoint.GenerateKey()
		check(t, r.real.Log.Overlap(ctx, last))
		if len(due)%2 == 0 {
			<-due
		}
		check(t, r.real.Log.HandOver(ctx))
	}
	workers.Wait()
	check(t, errOf(clients[0].Head(ctx)))
	if identity, _ := clients[0].Identity(ctx); identity.Keys[0] != last.Public() {
		t.Error("the client did not reach the last key")
	}
}

func TestAHandoverMayOvertakeTheFirstHead(t *testing.T) {
	r := newRotating(t, 3)
	check(t, r.real.Log.Overlap(t.Context(), checkpoint.GenerateKey()))
	handOver := sync.OnceValue(func() error {
		return errors.Join(errOf(newClient(t, client.Config{URL: r.real.URL}).Append(t.Context(), entry(3))), r.real.Log.HandOver(t.Context()))
	})
	r.serve(divert(r.log, ".well-known", func(w http.ResponseWriter, request *http.Request) {
		_ = handOver() // checked below
		r.log.ServeHTTP(w, request)
	}))
	r.connect(t, client.Config{})
	check(t, handOver())
}

func TestARetiredKeysHeads(t *testing.T) {
	r, ctx := newRotating(t, 6), t.Context()
	unaware := r.connect(t, client.Config{})
	r.rotate(t)
	r.grow(t, 6, 12)
	for _, forged := range []naivetree.Leaves{naivetree.Range(0, 8), naivetree.Range(0, 20), rewritten(6), rewritten(4)} {
		head := r.sign(t, headAt(forged))
		c := r.connect(t, client.Config{Keys: public(r.key)})
		wantRetired(t, errOf(c.Confirm(ctx, head)))
		wantRetired(t, errOf(c.Consistency(ctx, head, head)))
		wantRetired(t, errOf(c.Confirm(ctx, checkpoint.SignedHead{Checkpoint: head.Checkpoint})))
	}
	wantRetired(t, errOf(unaware.Confirm(ctx, r.sign(t, headAt(naivetree.Range(0, 8))))))
	check(t, errOf(unaware.Confirm(ctx, r.sign(t, headAt(naivetree.Range(0, 4))), r.sign(t, headAt(naivetree.Range(0, 6))))))
}

func TestAStandInWithTheRetiredKey(t *testing.T) {
	for _, size := range []int{6, 9} {
		r, ctx := newRotating(t, 6), t.Context()
		config := client.Config{URL: r.url, Keys: public(r.key), LogID: logID, StateDir: t.TempDir()}
		running := r.connect(t, config)
		r.rotate(t)
		check(t, errOf(running.Head(ctx)))
		standIn := startLog(t, logID, r.key, naivetree.Range(0, size))

		r.serve(standIn)
		wantRetired(t, errOf(running.Head(ctx)))
		wantRetired(t, errOf(running.Append(ctx, entry(0))))
		wantRetired(t, errOf(newClient(t, config).Head(ctx)))
		elsewhere := newSite(t, 0)
		elsewhere.serve(standIn)
		wantRetired(t, errOf(newClient(t, client.Config{URL: elsewhere.url, StateDir: config.StateDir}).Head(ctx)))

		// With nothing remembered, the key document alone gives it away.
		fresh := client.Config{URL: r.url, Keys: config.Keys, Attempts: 1}
		r.serve(divert(standIn, ".well-known", r.log.ServeHTTP))
		wantRetired(t, errOf(newClient(t, fresh).Head(ctx)))
		r.serve(divert(standIn, ".well-known", reply(http.StatusBadGateway, "")))
		wantUnchecked(t, errOf(newClient(t, fresh).Head(ctx)), "Bad Gateway")

		// The thief hands over a second time, to a key of their own.
		thief := rotating{r.site, logtest.Start(t, logtest.Options{LogID: logID, Key: r.key})}
		thief.grow(t, 0, size)
		thief.rotate(t)
		r.serve(thief.real.Handler)
		wantCaught(t, errOf(running.Head(ctx)), "a second handover")
		wantCaught(t, errOf(newClient(t, config).Head(ctx)), "a second handover")

		r.serve(r.log)
		check(t, errOf(newClient(t, config).Head(ctx)))
		check(t, errOf(logstate.Forget(ctx, config.StateDir, r.url)))
		r.serve(standIn)
		check(t, errOf(newClient(t, config).Head(ctx)))
	}
}

func TestAHandoverMustExtendWhatItsKeySigned(t *testing.T) {
	for name, seen := range map[string]naivetree.Leaves{"larger": naivetree.Range(0, 8), "same size": rewritten(6), "smaller": rewritten(3)} {
		t.Run(name, func(t *testing.T) {
			r := newRotating(t, 6)
			r.rotate(t)
			r.grow(t, 6, 12)
			r.serve(startLog(t, logID, r.key, seen))
			config := client.Config{URL: r.url, StateDir: t.TempDir()}
			running := r.connect(t, config)
			r.serve(r.log)
			for _, c := range []*client.Client{running, newClient(t, config)} {
				err := errOf(c.Head(t.Context()))
				wantFork(t, err, uint64(len(seen)), 6)
				wantCaught(t, err, "was retired at size 6")
			}
		})
	}
}

func TestFalseHandovers(t *testing.T) {
	old, next, at := checkpoint.GenerateKey(), checkpoint.GenerateKey(), headAt(naivetree.Range(0, 4))
	sound := errtest.Must(old.HandOver(next, at)).Envelope
	oneSided := sound
	oneSided.Signatures = sound.Signatures[1:]
	s, log := newSite(t, 0), startLog(t, logID, next, naivetree.Range(0, 6))
	for _, c := range []struct {
		handovers []checkpoint.Envelope
		words     string
	}{
		{nil, "does not sign with the key"},
		{[]checkpoint.Envelope{oneSided}, "does not sign with the key"},
		{[]checkpoint.Envelope{errtest.Must(old.HandOver(next, checkpoint.Head{LogID: "other", Tree: at.Tree})).Envelope}, "does not sign with the key"},
		{[]checkpoint.Envelope{errtest.Must(checkpoint.GenerateKey().HandOver(next, at)).Envelope}, "does not sign with the key"},
		{[]checkpoint.Envelope{sound, errtest.Must(old.HandOver(next, headAt(naivetree.Range(0, 5)))).Envelope}, "a second handover"},
		{[]checkpoint.Envelope{sound, errtest.Must(checkpoint.GenerateKey().HandOver(next, at)).Envelope}, "one line of keys"},
		{[]checkpoint.Envelope{sound, errtest.Must(next.HandOver(old, at)).Envelope}, "leads back"},
		{[]checkpoint.Envelope{sound, errtest.Must(checkpoint.GenerateKey().HandOver(old, headAt(naivetree.Range(0, 5)))).Envelope}, "at the smaller"},
		{[]checkpoint.Envelope{errtest.Must(old.HandOver(next, headAt(rewritten(4)))).Envelope}, "two histories"},
		{[]checkpoint.Envelope{errtest.Must(old.HandOver(next, headAt(naivetree.Range(0, 7)))).Envelope}, "has shrunk"},
		{slices.Repeat([]checkpoint.Envelope{sound}, 101), "at most 100"},
		{[]checkpoint.Envelope{oneSided, sound, sound}, ""},
	} {
		t.Run(fmt.Sprint(len(c.handovers), c.words), func(t *testing.T) {
			s.serve(alter(t, log, ".well-known", func(d *wire.KeyDocument) {
				d.Keys, d.Handovers = append(d.Keys, wire.PublishedKey{KeyID: old.Public().ID(), PublicKey: old.Public()}), c.handovers
			}))
			if err := errOf(newClient(t, client.Config{URL: s.url, Keys: public(old)}).Head(t.Context())); c.words == "" {
				check(t, err)
			} else {
				wantCaught(t, err, c.words)
			}
		})
	}
}
