// Package monitor follows a log. It checks that each head extends the last,
// recomputes the root from the leaves, and compares with what witnesses saw.
// It checks how every trail is numbered, and reports the entries under issuers' keys.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/installation/mirror"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// ErrLocal matches a fault in the monitor's own files, which asking the log again cannot cure.
var ErrLocal = errors.New("the monitor cannot go on")

// local marks an error as the monitor's own, unless the mirror says that it is the log's.
func local(err error) error {
	if _, ofLog := errors.AsType[mirror.LogError](err); err == nil || ofLog {
		return err
	}
	return fmt.Errorf("%w: %w", ErrLocal, err)
}

// Config says which log to follow, and whom else to ask.
type Config struct {
	// Log needs its URL. Without a StateDir, what is seen is remembered until Close.
	Log client.Config
	// Policy may be nil. It names the log and witnesses; its quorum is not required.
	Policy      *checkpoint.Policy
	WitnessURLs []string
	// MirrorDir, if set, is where the leaves are kept.
	MirrorDir string
	Watch     Watch
	// Clock may be nil, for the system's.
	Clock clock.Clock
}

// Monitor follows one log. It is not safe for concurrent use.
type Monitor struct {
	config  Config
	clock   clock.Clock
	server  remote.Server
	mirror  *mirror.Mirror
	watcher *watcher
	// scratchDir stands in for a missing StateDir, so that each pass is held to the last.
	scratchDir string
}

// Open reads where the last run stopped, and checks the mirror. It contacts nobody.
func Open(ctx context.Context, config Config) (*Monitor, error) {
	if _, err := client.New(config.Log); err != nil {
		return nil, err
	}
	logURL, err := serverurl.Canonical(config.Log.URL)
	if err != nil {
		return nil, err
	}
	for _, address := range config.WitnessURLs {
		if _, err := serverurl.OfWitness(address); err != nil {
			return nil, fmt.Errorf("--witness-url: %w", err)
		}
	}
	if config.Policy != nil { // no later pass would get past this
		expected := trust.Expected{LogID: config.Log.LogID, Keys: config.Log.Keys, Pin: config.Log.Pin}
		if _, err := expected.LogsIn(config.Policy); err != nil {
			return nil, err
		}
	}
	if config.Log.Transport == nil {
		config.Log.Transport = remote.NewTransport() // one for the clients of all passes
	}
	m := &Monitor{config: config, clock: clock.OrSystem(config.Clock)}
	m.server = remote.Server{Base: logURL, Timeout: remote.RetryWindow, Transport: config.Log.Transport}
	if m.watcher, err = newWatcher(config.Watch); err != nil {
		return nil, err
	}
	if config.Log.StateDir == "" {
		if m.scratchDir, err = os.MkdirTemp("", "receiptlog-monitor-"); err != nil {
			return nil, fmt.Errorf("there is no place to remember the log (%w): %w", err, remedy.NameStateDir)
		}
	}
	if config.MirrorDir != "" {
		m.mirror, err = openMirror(ctx, config.MirrorDir)
	} else {
		m.mirror, err = mirror.OpenProgress(logstate.At(m.stateDir(), logURL.String()).MonitorPath())
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(m.scratchDir))
	}
	return m, nil
}

func openMirror(ctx context.Context, dir string) (*mirror.Mirror, error) {
	m, err := mirror.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(m.Check(ctx), m.Rest()); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Monitor) stateDir() string { return cmp.Or(m.config.Log.StateDir, m.scratchDir) }

// Close releases the mirror.
func (m *Monitor) Close() error { return errors.Join(m.mirror.Close(), os.RemoveAll(m.scratchDir)) }

// Pass checks the log once. An error that matches [client.ErrCheckFailed] is a
// finding; for a fork, the report then has the path of its evidence. A finding
// in the trails is the report's own, since the rest of that report holds.
func (m *Monitor) Pass(ctx context.Context) (Report, error) {
	config, err := m.config.Log.ForPolicy(ctx, m.config.Policy)
	if err != nil {
		return Report{}, err
	}
	// A new client looks for handovers, and at what other runs have remembered.
	config.StateDir = m.stateDir()
	log, err := client.New(config)
	if err != nil {
		return Report{}, err
	}
	report, err := m.check(ctx, log)
	err = cmp.Or(err, local(m.mirror.Rest()))
	fork, ok := errors.AsType[*client.ForkError](err)
	if !ok {
		return report, err
	}
	if fork.Shrunk && fork.Known.Time.IsZero() {
		m.dateByWitness(ctx, log, fork)
	}
	path, unsaved := fork.Save(m.config.Log.StateDir) // not in scratchDir, which it must outlast
	if unsaved != nil {
		return Report{}, fmt.Errorf("%w. The evidence could not be saved: %w", err, unsaved)
	}
	return Report{Evidence: path}, err
}

func (m *Monitor) check(ctx context.Context, log *client.Client) (Report, error) {
	err := m.confirmProgress(ctx, log)
	if err == nil {
		err = log.Remember(ctx)
	}
	if err != nil {
		return Report{}, err
	}
	witnesses, cosigned, err := m.compareWitnesses(ctx, log)
	if err != nil {
		return Report{}, err
	}
	head, err := log.Head(ctx)
	if err != nil {
		return Report{}, err
	}
	identity, err := log.Identity(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Log: identity, Head: head.Head, Witnesses: witnesses, Mirror: m.config.MirrorDir}
	switch {
	case head.Checkpoint != "":
		before := m.mirror.Size()
		if report.Trails, err = m.readTrails(ctx, log, identity, head); err != nil {
			return Report{}, err
		}
		if err := m.keepHeads(ctx, cosigned); err != nil {
			return Report{}, err
		}
		report.Recomputed, report.NewLeaves, report.finding = true, head.Tree.Size-before, report.Trails.finding(m.config.Watch.Once)
	case m.config.MirrorDir != "":
		return Report{}, local(errors.New("the log speaks only agent-custody's protocol, which has no tiles to mirror: leave out --mirror"))
	case len(m.watcher.issuers.All()) > 0:
		return Report{}, local(errors.New("the log speaks only agent-custody's protocol, which has no trails to watch: leave out the issuers' keys"))
	}
	return report, log.Remember(ctx)
}

// readTrails reads the new leaves, and judges the trails as far as head.
func (m *Monitor) readTrails(ctx context.Context, log *client.Client, identity client.Identity, head checkpoint.SignedHead) (Trails, error) {
	err := m.refresh(ctx, log, head.Tree)
	if err == nil {
		err = local(m.mirror.Follow(ctx, identity, head, leavesOf(ctx, log, head.Tree)))
	}
	if err == nil { // receipts were written while the leaves were read
		err = m.refresh(ctx, log, head.Tree)
	}
	if err != nil {
		return Trails{}, err
	}
	return m.judgeTrails(ctx, log, identity, head.Head)
}

// confirmProgress checks that the log still extends the heads whose leaves were read.
func (m *Monitor) confirmProgress(ctx context.Context, log *client.Client) error {
	identity, err := log.Identity(ctx)
	if err != nil {
		return err
	}
	heads := m.mirror.Heads()
	for _, head := range heads {
		_, _, err := identity.Open(head)
		if !errors.Is(err, checkpoint.ErrUnknownSigner) && !errors.Is(err, client.ErrOtherLog) {
			continue
		}
		// The user has named another log at this URL. The client still remembers the first.
		return local(m.mirror.Restart())
	}
	_, err = log.Confirm(ctx, heads...)
	return err
}

func leavesOf(ctx context.Context, log *client.Client, tree checkpoint.Tree) mirror.Fetch {
	return func(from uint64) iter.Seq2[[]checkpoint.Hash, error] { return log.Leaves(ctx, tree, from) }
}

// keepHeads has a mirror keep what dates its leaves, so that it is evidence by itself.
func (m *Monitor) keepHeads(ctx context.Context, seen cosigned) error {
	if m.config.MirrorDir == "" {
		return nil
	}
	if err := m.mirror.Cosigned(ctx, seen.keys, seen.checkpoints...); err != nil {
		return local(err)
	}
	return local(m.mirror.FetchHeads(ctx, m.server, seen.keys))
}
