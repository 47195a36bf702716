// Package verify joins a receipt's own checks to a log's evidence, and says
// what the verdict rests on.
//
// With no log named, a verdict rests on the issuer's key alone. Once one is
// named, the issuer's key proves nothing about the log: every tree head in a
// receipt must be that log's, unless it names no log at all. Such a head is set
// aside, and the log itself or a stored proof must show that the leaf is logged.
//
// With a policy, a quorum of its witnesses must also have cosigned checkpoints
// of that log that cover the leaf.
//
// # How a verdict is reached
//
// The verifier chooses whom to trust (trust.go) and what to ask (question.go).
// The evidence (evidence.go) is the receipts, and what one source gathers for
// them: a live log or a copy of it, a pack or stored proofs. One function, which does no I/O,
// gives the verdict from those three (judge.go). Text, JSON and Markdown only
// render its reports.
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/receipt"
)

// Config says whom to trust, what to ask, and where the evidence is.
type Config struct {
	// Receipts holds the issuers' keys, and whatever else a receipt's own checks
	// need. Its TrustHead and Slice are not used.
	Receipts receipt.Options
	// Log names the log, by URL, Keys or both. With a URL the log is asked;
	// without, nothing is contacted. Evidence of a fork goes under its StateDir.
	Log client.Config
	// Mirror says that Log's URL and Transport lead to a monitor's mirror on this machine.
	Mirror bool
	// Policy names the witnesses that must have cosigned. If it has log lines,
	// the log must be one of them. Its witnesses are asked only if the log is.
	Policy *checkpoint.Policy
	// AskPolicyLogs has each log of the policy asked at its URL, if Log has no URL and they all have one.
	AskPolicyLogs bool
	// WitnessKeys is for [Audit]: one of them must have signed the newer head.
	WitnessKeys []checkpoint.WitnessKey

	// Scope says whether chains must be whole, and the set complete.
	Scope Scope
	// MaxDelay, if not 0, is the longest that a receipt's own time may lie before
	// the time by which it provably existed.
	MaxDelay time.Duration

	// ProofsDir holds a .tlog-proof file for each leaf, named for its hash in hex.
	ProofsDir string
	// WitnessURLs are more witnesses to ask for what they have seen, which trusts
	// none of them. [Audit] instead trusts the keys that they publish.
	WitnessURLs []string

	// Clock tells the time and waits for a quorum; nil means the system's.
	Clock Clock
	// Skipped, if not nil, is told at once of each entry of a [Summary]'s PassedOver.
	Skipped func(path, reason string)
	// Explain, if not nil, words the errors that become part of a report. A
	// command uses it to name its own flags.
	Explain func(error) string

	// scanLimit, if not 0, replaces maxScannedUnasked in a test.
	scanLimit uint64
}

// Clock is the verifier's time.
type Clock interface {
	Now() time.Time
	// Sleep returns after d, or earlier with the cause that ended ctx.
	Sleep(ctx context.Context, d time.Duration) error
}

func (c Config) withDefaults() Config {
	c.Clock, c.Receipts.TrustHead, c.Log.AcceptCopy = clock.OrSystem(c.Clock), nil, true
	c.Receipts = receipt.WithIssuers(c.Receipts, c.Policy)
	c.Scope.Issuers = c.Scope.Issuers || !c.Scope.Since.IsZero()
	if c.Explain == nil {
		c.Explain = error.Error
	}
	if c.Skipped == nil {
		c.Skipped = func(string, string) {}
	}
	return c
}

// ValidateForPack says why no pack that is made now could pass under these settings, if none could.
func (c Config) ValidateForPack() error {
	if c = c.withDefaults(); c.Scope.Until.After(c.Clock.Now()) {
		return errNotYet(c.Scope.Until)
	}
	return c.validate(true)
}

// validate refuses settings that would check less than they seem to.
func (c Config) validate(packed bool) error {
	named := c.Log.URL != "" || len(c.Log.Keys) > 0 || (c.Policy != nil && len(c.Policy.Logs) > 0) || (packed && c.Log.Pin != "")
	switch {
	case packed && (c.ProofsDir != "" || len(c.WitnessURLs) > 0):
		return fmt.Errorf("a pack brings its own proofs and cosignatures: %w", remedy.DropOtherEvidence)
	case packed && !named:
		return fmt.Errorf("a pack shows nothing without the log's key, and no key inside it is trusted: %w. "+
			"Get it from the log's operator, not from whoever made the pack", remedy.NamePackLog)
	case c.Policy != nil && !named:
		return fmt.Errorf("the policy has no log line, so nothing says which log its witnesses must cosign: %w", remedy.NameLog)
	case c.ProofsDir != "" && !named:
		return fmt.Errorf("stored proofs show nothing without the log's key: %w", remedy.NameLogOrPolicy)
	case len(c.WitnessURLs) > 0 && c.Log.URL == "":
		return fmt.Errorf("only the log can join what a witness has seen to a receipt: %w", remedy.AskLog)
	case len(c.WitnessKeys) > 0:
		return errors.New("witness keys are for an audit: to require witnesses here, give a policy")
	case c.Scope.Issuers && len(c.Receipts.IssuerKeys) == 0:
		return fmt.Errorf("the question is about the trusted issuers' keys, and there are none: %w", remedy.NameIssuer)
	case c.MaxDelay < 0:
		return errors.New("the longest delay must not be negative")
	}
	for _, address := range c.WitnessURLs {
		if _, err := serverurl.OfWitness(address); err != nil {
			return err
		}
	}
	if info, err := os.Stat(c.ProofsDir); c.ProofsDir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("%s is not a directory of proofs: %w", c.ProofsDir, remedy.NameProofsDir)
	}
	return c.Scope.validate(packed || c.Log.URL != "")
}

// Paths verifies files, and all files under directories. It calls each, in
// order, with a report for every receipt, plain file and unreadable file, and
// then for every chain. It holds a batch of files in memory, and a small record
// of each chained receipt.
//
// A proof file that is named outright is checked for the leaf whose hash is in its
// name or, failing that, which the log has at its index. See also [Hash].
//
// A pack that is named alone stands for its files and for the log. Nothing is
// then contacted, unless config has the log's URL. The pack's head must then be in
// its history and, unless the scope names a moment, a log that has grown is asked in its place.
//
// An error means that the work could not be finished: a bad config, no files,
// an unreachable log, or each's own error. A failed check is no error.
func Paths(ctx context.Context, config Config, paths []string, each func(Report) error) (Summary, error) {
	config = config.withDefaults()
	in := &inputs{paths: paths, scope: config.Scope, issuers: config.Receipts, skipped: config.Skipped}
	if len(paths) == 1 && pack.Is(paths[0]) {
		var err error
		if in.pack, err = pack.Open(paths[0]); err != nil {
			return Summary{}, err
		}
		defer in.pack.Close()
	}
	return runOn(ctx, config, in, each)
}

func runOn(ctx context.Context, config Config, in *inputs, each func(Report) error) (Summary, error) {
	r, err := newRun(ctx, config, in.pack)
	if err != nil {
		return Summary{}, err
	}
	err = r.verify(ctx, in, each)
	r.summary.PassedOver, r.summary.finished = in.passedOver, err == nil
	return r.summary, err
}
