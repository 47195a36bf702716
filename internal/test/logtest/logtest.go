// Package logtest starts a real log on loopback, for tests.
package logtest

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

// Options describes a log. Whatever is left out is made up.
type Options struct {
	LogID    string
	Key      *checkpoint.PrivateKey
	Dir      string
	Token    string
	Open     bool
	HashOnly bool
	// Policy names the witnesses to ask. They should know the log already.
	Policy *checkpoint.Policy
	Now    func() time.Time
	// TakesAnyTime has the log keep cosignatures from its future too, as one that lies about the time would.
	TakesAnyTime bool
	// Leaves, for a new log with a LogID, are put in its store as they are. So it can begin with markers that no honest log writes.
	Leaves []checkpoint.Hash
}

// Log is a running log. Two with the same Key and LogID make a fork.
type Log struct {
	URL     string
	Handler http.Handler
	Key     *checkpoint.PrivateKey
	LogID   string
	Dir     string
	Log     *tlog.Log
	// Witnesses is nil without a Policy.
	Witnesses *collect.Collector
	// Close stops the log and releases Dir. It may be called again.
	Close func() error
}

// Start returns a log that runs until the test ends.
func Start(t testing.TB, options Options) *Log {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	log, err := start(t, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := log.Close(); err != nil {
			t.Error(err)
		}
	})
	return log
}

func start(t testing.TB, options Options) (*Log, error) {
	if options.Key == nil {
		options.Key = checkpoint.GenerateKey()
	}
	logger := slog.New(slog.DiscardHandler)
	store, err := bolt.Open(options.Dir, logger)
	if err != nil {
		return nil, err
	}
	if err := plant(store, options); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	log, err := tlog.Open(context.Background(), tlog.Config{Store: store, Key: options.Key, LogID: options.LogID, Create: true, Now: options.Now, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	var witnesses *collect.Collector
	release := func() error {
		if witnesses != nil {
			witnesses.Close()
		}
		return errors.Join(log.Close(context.Background()), store.Close())
	}
	if options.Policy != nil {
		now := options.Now
		if options.TakesAnyTime {
			now = func() time.Time { return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC) }
		}
		if witnesses, err = collect.Start(context.Background(), collect.Config{Log: log, Policy: options.Policy, Logger: logger, Now: now}); err != nil {
			return nil, errors.Join(err, release())
		}
	}
	handler := api.New(api.Config{Log: log, Witnesses: witnesses, Token: options.Token, Open: options.Open, HashOnly: options.HashOnly, Logger: logger})
	url, stopServing := servetest.Start(t, handler)
	stop := sync.OnceValue(func() error {
		stopServing()
		return release()
	})
	return &Log{URL: url, Handler: handler, Key: options.Key, LogID: log.ID(), Dir: options.Dir, Log: log, Witnesses: witnesses, Close: stop}, nil
}
