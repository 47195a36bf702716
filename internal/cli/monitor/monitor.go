// Package monitor follows a log. It checks that each head extends the last,
// recomputes the root from the leaves, and compares with what witnesses saw.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// ErrLocal matches a fault in the monitor's own files, which asking the log again cannot mend.
var ErrLocal = errors.New("the monitor cannot go on")

func localf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrLocal, fmt.Errorf(format, args...))
}

// Config says which log to follow, and whom else to ask.
type Config struct {
	// Log needs its URL and its StateDir.
	Log client.Config
	// Policy may be nil. It names the log and witnesses; its quorum is not required.
	Policy      *checkpoint.Policy
	WitnessURLs []string
	// MirrorDir, if set, is where the leaves are kept.
	MirrorDir string
}

// Monitor follows one log. It is not safe for concurrent use.
type Monitor struct {
	config Config
	// logs are the policy's.
	logs []client.Identity
	// mirror is nil when no leaves are kept.
	mirror   *mirror
	progress *progress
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
		if _, err := client.New(client.Config{URL: address}); err != nil {
			return nil, errors.New("--witness-url must look like https://witness.example.com, with no user name, query or fragment")
		}
	}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok && config.Log.Transport == nil {
		shared := standard.Clone() // by the clients of all passes
		shared.MaxIdleConnsPerHost = parallelTiles
		config.Log.Transport = shared
	}
	m := &Monitor{config: config}
	if config.Policy != nil {
		if m.logs, err = quorum.Logs(config.Policy, config.Log); err != nil {
			return nil, err
		}
	}
	if config.MirrorDir != "" {
		m.mirror, m.progress, err = openMirror(ctx, config.MirrorDir)
	} else {
		m.progress, err = readProgress(logstate.At(config.Log.StateDir, logURL.String()).MonitorPath())
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Close releases the mirror.
func (m *Monitor) Close() error {
	if m.mirror == nil {
		return nil
	}
	return m.mirror.lock.Unlock()
}

// Pass checks the log once. An error that matches [client.ErrCheckFailed] is a
// finding; for a fork, the report then has the path of its evidence.
func (m *Monitor) Pass(ctx context.Context) (Report, error) {
	config, err := quorum.Choose(ctx, m.logs, m.config.Log)
	if err != nil {
		return Report{}, err
	}
	// A new client looks for handovers, and at what other runs have remembered.
	log, err := client.New(config)
	if err != nil {
		return Report{}, err
	}
	report, err := m.check(ctx, log)
	fork, ok := errors.AsType[*client.ForkError](err)
	if !ok {
		return report, err
	}
	if fork.Shrunk && fork.Known.Time.IsZero() {
		m.dateByWitness(ctx, log, fork)
	}
	path, unsaved := fork.Save(config.StateDir)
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
	witnesses, err := m.compareWitnesses(ctx, log)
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
	if head.Checkpoint == "" && m.mirror != nil {
		return Report{}, localf("the log speaks only agent-custody's protocol, which has no tiles to mirror: leave out --mirror")
	}
	if head.Checkpoint != "" {
		before := m.progress.Read.Size
		if err := m.readLeaves(ctx, log, identity, head); err != nil {
			return Report{}, err
		}
		report.Recomputed, report.NewLeaves = true, head.Tree.Size-before
	}
	return report, log.Remember(ctx)
}

// confirmProgress has the log stand by the heads whose leaves were read.
func (m *Monitor) confirmProgress(ctx context.Context, log *client.Client) error {
	identity, err := log.Identity(ctx)
	if err != nil {
		return err
	}
	heads := m.progress.heads()
	for _, head := range heads {
		_, _, err := identity.Open(head)
		if !errors.Is(err, checkpoint.ErrUnknownSigner) && !errors.Is(err, client.ErrOtherLog) {
			continue
		}
		if m.mirror != nil {
			return localf("%s mirrors another log, %q: give this one a directory of its own", m.mirror.dir, m.progress.LogID)
		}
		// The user has named another log at this URL. The client still remembers the first.
		m.progress = newProgress(m.progress.path)
		return nil
	}
	_, err = log.Confirm(ctx, heads...)
	return err
}

// readLeaves takes the progress up to head, and saves it after each run of leaves.
func (m *Monitor) readLeaves(ctx context.Context, log *client.Client, identity client.Identity, head checkpoint.SignedHead) error {
	p := m.progress
	if p.Read == head.Tree && p.Checkpoint != "" && p.Keys[0] == identity.Keys[0] {
		return nil
	}
	// The mirror needs whole tiles, so the last one is read again if it has grown.
	next := p.Read.Size - p.Read.Size%tileWidth
	for leaves, err := range log.Leaves(ctx, head.Tree, next) {
		if err != nil {
			return err
		}
		if m.mirror != nil {
			if err := m.mirror.write(next, leaves); err != nil {
				return localf("writing the mirror: %w", err)
			}
		}
		if p, err = p.with(leaves[p.Read.Size-next:]); err != nil {
			return err
		}
		if next += uint64(len(leaves)); next < head.Tree.Size {
			p.Reading = logstate.HeadOf(head)
			if err := m.commit(p, identity); err != nil {
				return err
			}
		}
	}
	// The log has proved its tiles and its history, so only our own record can be wrong.
	if p.Read != head.Tree {
		return localf("the leaves recorded in %s give %v, not the log's %v: move it aside to start afresh", p.path, p.Read, head.Tree)
	}
	done := *p
	done.Head, done.Reading = logstate.HeadOf(head), logstate.Head{}
	return m.commit(&done, identity)
}

// commit is the commit point. Tiles written before it are unused until then, and
// the partial tile that it outdates is removed only after it.
func (m *Monitor) commit(next *progress, identity client.Identity) error {
	if err := next.save(identity); err != nil {
		return localf("saving its progress: %w", err)
	}
	before := m.progress.whole()
	if m.progress = next; m.mirror != nil && next.whole() != before {
		m.mirror.dropPartial(before.Size)
	}
	return nil
}
