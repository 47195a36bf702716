// Package witnesstest starts a real witness on loopback, for tests.
package witnesstest

import (
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/cli/keeper"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/witness"
)

// poll is short, so that no test waits for it.
const poll = 25 * time.Millisecond

// Options describes a witness. Whatever is left out is made up.
type Options struct {
	Name       string
	Key        *checkpoint.PrivateKey
	Dir        string
	LogVKeys   []string
	LogURLs    []string
	KeepLeaves bool
	Now        func() time.Time
}

// Witness is a running witness. One with the same Key and another Dir has lost its state.
type Witness struct {
	URL        string
	Handler    http.Handler
	Name       string
	Key        *checkpoint.PrivateKey
	WitnessKey checkpoint.WitnessKey
	Dir        string
	// Close stops the witness and releases Dir. It may be called again.
	Close func() error

	t testing.TB
}

// Start returns a witness that runs until the test ends.
func Start(t testing.TB, options Options) *Witness {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	if options.Key == nil {
		options.Key = checkpoint.GenerateKey()
	}
	config := witness.Config{
		Dir: options.Dir, Key: options.Key, Name: options.Name, Poll: poll, Now: options.Now, Logger: slog.New(slog.DiscardHandler),
		Logs: witness.Logs{VerifierKeys: options.LogVKeys, URLs: options.LogURLs},
	}
	if options.KeepLeaves {
		config.Keeper = keeper.New(options.Dir, options.Key, config.Logger)
	}
	w, err := witness.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	url, stopServing := servetest.Start(t, w)
	stop := sync.OnceValue(func() error {
		stopServing()
		return w.Close()
	})
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return &Witness{URL: url, Handler: w, Name: w.Name(), Key: options.Key, WitnessKey: w.Key(), Dir: options.Dir, Close: stop, t: t}
}

// Meets reports whether the cosignatures on a checkpoint meet a policy.
func Meets(policy *checkpoint.Policy, signed checkpoint.Note) bool {
	quorum, err := trust.NewQuorum(policy, nil, time.Now)
	return err == nil && quorum.MetBy(signed)
}

// AddLog lets the log with this verifier key push, from the next request on.
func (w *Witness) AddLog(vkey string) {
	w.t.Helper()
	w.add(witness.Logs{VerifierKeys: []string{vkey}})
}

// AddLogURL has the witness poll a log.
func (w *Witness) AddLogURL(url string) {
	w.t.Helper()
	w.add(witness.Logs{URLs: []string{url}})
}

func (w *Witness) add(logs witness.Logs) {
	w.t.Helper()
	if err := witness.Add(w.Dir, logs); err != nil {
		w.t.Fatal(err)
	}
}
