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
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/receipt"
)

// Config says whom to trust and where the evidence is.
type Config struct {
	// Receipts holds what a receipt's own checks need. Its TrustHead and Slice are not used.
	Receipts receipt.Options
	// Log names the log, by URL, Keys or both. With a URL the log is asked;
	// without, nothing is contacted. Evidence of a fork goes under its StateDir.
	Log client.Config
	// ProofsDir holds proofs as `logctl submit --proofs` writes them.
	ProofsDir string
	// Policy names the witnesses that must have cosigned. If it has log lines,
	// the log must be one of them. Its witnesses are asked only if the log is.
	Policy *checkpoint.Policy
	// WitnessURLs are more witnesses to ask for what they have seen, which trusts
	// none of them. [Audit] instead trusts the keys that they publish.
	WitnessURLs []string
	// WitnessKeys is for [Audit]: one of them must have signed the newer head.
	WitnessKeys []checkpoint.WitnessKey
	// Scope says whether chains must be whole, and the set complete.
	Scope Scope
	// MaxDelay, if not 0, is the longest that a receipt's own time may lie before
	// the time by which it provably existed.
	MaxDelay time.Duration
	// Skipped, if not nil, is told of what is passed over in a directory.
	Skipped func(path, reason string)

	// sift, if not nil, drops and amends files between reading and checking them.
	// They are then under review, so a lone receipt does not make the question a slice.
	sift func([]intake.File) []intake.File
	// pack is nil unless the one path is a pack.
	pack *packed
}

// Paths verifies files, and all files under directories. It calls each, in
// order, with a report for every receipt, plain file and unreadable file, and
// then for every chain. It holds a batch of files in memory, and a small record
// of each chained receipt.
//
// A pack that is named alone stands for its files and for the log. Nothing is
// then contacted, unless config has the log's URL: the pack's head must then be in its history.
//
// An error means that the work could not be finished: a bad config, no files,
// an unreachable log, or each's own error. A failed check is no error.
func Paths(ctx context.Context, config Config, paths []string, each func(Report) error) (Summary, error) {
	var err error
	if config.pack, err = openPack(paths); err != nil {
		return Summary{}, err
	}
	files := intake.Walk(paths, config.Skipped)
	if config.pack != nil {
		defer config.pack.file.Close()
		files, config.pack.underReview = config.pack.files(), config.sift != nil
	}
	v, err := newVerifier(ctx, config)
	if err != nil {
		return Summary{}, err
	}
	v.slice = v.slice || (len(paths) == 1 && config.sift == nil && !config.Scope.Complete && config.Scope.To == nil && receipt.IsLone(paths[0]))
	var summary Summary
	for batch := range intake.Batches(files, receipt.NewReader(v.options), nil) {
		if config.sift != nil {
			batch = config.sift(batch)
		}
		subjects, err := v.check(ctx, batch)
		for i := 0; err == nil && i < len(subjects); i++ {
			summary.add(subjects[i].Report)
			err = each(subjects[i].Report)
		}
		if err != nil {
			return summary, err
		}
	}
	if err := v.conclude(ctx, &summary); err != nil {
		return summary, err
	}
	// With every receipt deleted, the leaves that nothing explains are the finding.
	if summary.Total() == 0 && summary.Verdict() != NotVerified {
		return summary, intake.ErrNoFiles
	}
	summary.finished = true
	return summary, nil
}

// conclude judges the set as a whole, if that was asked.
func (v *verifier) conclude(ctx context.Context, summary *Summary) (err error) {
	if v.explained == nil {
		return nil
	}
	if v.unkeyed && summary.NotVerified == 0 {
		return errors.New("--complete cannot tell a chain's slots from other leaves without its issuer's key: give --issuer-key")
	}
	if v.log.fault == nil {
		summary.Completeness, err = v.log.checkComplete(ctx, v.explained)
		err = v.log.blame(checkComplete, err)
	}
	if v.log.fault != nil {
		summary.Completeness, summary.Evidence = &Completeness{Check: *v.log.fault}, v.log.evidence
	}
	return err
}

type verifier struct {
	options receipt.Options
	// log is nil when none is named.
	log      *namedLog
	proofs   proofdir.Dir
	opener   *proofdir.Opener
	maxDelay time.Duration
	slice    bool
	// explained is nil unless the set must be complete.
	explained accounts
	// unkeyed says that there is a chain, and no issuer key.
	unkeyed bool
}

func newVerifier(ctx context.Context, config Config) (*verifier, error) {
	validate, name := Config.validate, nameAnyLog
	if config.pack != nil {
		validate, name = Config.validateForPack, config.pack.nameLog
		config.Scope.Scan = true
	}
	if err := validate(config); err != nil {
		return nil, err
	}
	v := &verifier{options: config.Receipts, proofs: proofdir.Dir(config.ProofsDir), opener: proofdir.NewOpener(), maxDelay: config.MaxDelay}
	v.options.TrustHead = nil
	var err error
	v.log, err = name(ctx, config)
	if v.slice = config.Scope.Slice; config.Scope.Complete {
		v.explained = accounts{}
	}
	if v.log == nil || err != nil {
		return v, err
	}
	v.log.scope, v.log.seen = config.Scope, sightings{}
	if v.log.client == nil || v.log.fault != nil || config.pack != nil {
		return v, nil
	}
	head, err := v.log.client.Head(ctx)
	v.log.panel, v.log.began = newPanel(config), head.Tree.Size
	return v, v.log.blame(checkHistory, err)
}

func nameAnyLog(ctx context.Context, config Config) (*namedLog, error) {
	if config.Policy != nil {
		return namePolicyLog(ctx, config)
	}
	return nameLog(ctx, config.Log, config.Receipts.IssuerKeys)
}

func (c Config) validate() error {
	named := c.Log.URL != "" || len(c.Log.Keys) > 0 || (c.Policy != nil && len(c.Policy.Logs) > 0)
	switch {
	case c.Policy != nil && !named:
		return errors.New("the policy has no log line, so nothing says which log its witnesses must cosign: give --log-url or --log-key")
	case c.ProofsDir != "" && !named:
		return errors.New("stored proofs show nothing without the log's key: give --log-key, --policy or --log-url")
	case len(c.WitnessURLs) > 0 && c.Log.URL == "":
		return errors.New("only the log can join what a witness has seen to a receipt: give --log-url with --witness-url")
	case len(c.WitnessKeys) > 0:
		return errors.New("witness keys are for an audit: to require witnesses here, give a policy")
	case c.MaxDelay < 0:
		return errors.New("the longest delay must not be negative")
	}
	for _, address := range c.WitnessURLs {
		if _, err := client.New(client.Config{URL: address}); err != nil {
			return errors.New("--witness-url must look like https://witness.example.com, with no user name, query or fragment")
		}
	}
	if info, err := os.Stat(c.ProofsDir); c.ProofsDir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("%s is not a directory of proofs: name the one that `logctl submit --proofs` wrote", c.ProofsDir)
	}
	return c.Scope.validate(c.Log.URL != "")
}

// check does all that needs no network on every core, then asks the log once for the batch.
func (v *verifier) check(ctx context.Context, batch []intake.File) ([]*subject, error) {
	var subjects []*subject
	for _, file := range batch {
		if file.Err != nil {
			subjects = append(subjects, &subject{Report: Report{Path: file.Path, Err: file.Err}})
		}
		for _, item := range file.Items {
			subjects = append(subjects, &subject{
				Report: Report{Path: file.Path, Format: item.Format, ID: item.ID, Chain: chainOf(item)},
				item:   item, places: make([]place, len(item.Leaves)), slice: v.slice,
			})
		}
	}
	intake.InParallel(len(subjects), func(i int) {
		if subjects[i].Err == nil {
			v.checkOffline(subjects[i])
		}
	})
	if v.log != nil {
		if err := v.log.testify(ctx, subjects); err != nil {
			return nil, err
		}
	}
	for _, s := range subjects {
		s.judgeTime(v.maxDelay)
		s.conclude()
		if v.explained != nil {
			v.explained.enter(s)
			v.unkeyed = v.unkeyed || (s.Chain != nil && len(v.options.IssuerKeys) == 0)
		}
	}
	return subjects, context.Cause(ctx)
}
