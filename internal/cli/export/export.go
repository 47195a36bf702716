// Package export copies verified receipts into a repository: each chain as JSON
// Lines in a file of its own, and any other receipts byte for byte.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/verify"
)

// Outcome is what became of a file, as a word to print.
type Outcome string

// The values of [Outcome].
const (
	Copied  Outcome = "copied"
	Refused Outcome = "refused"
	Skipped Outcome = "skipped"
)

// Result is about one file or chain. Its text comes from outside: escape it before showing it.
type Result struct {
	// Name is that of the copy, or else of the file that was left.
	Name string
	// What describes the content, unless it is one agent-custody receipt or no receipt.
	What    string
	Outcome Outcome
	Why     string
}

// Job copies the receipts in the file From, or at the top of the directory From, into To.
type Job struct {
	From, To string
	Trust    verify.Config
	// Since, if not zero, leaves out a file or chain whose receipts all state an earlier time.
	Since time.Time
	// AllowClear turns the privacy check off.
	AllowClear bool
}

// candidate is staged, under its Name, while it has no Outcome.
type candidate struct {
	Result
	// newest is the latest time that its receipts state, or zero.
	newest time.Time
	// chain is nil for a file that is copied as it is.
	chain *receipt.Item
}

func (c *candidate) staged() bool { return c.Outcome == "" }

// Run tells each of every file, in name order, and then of every chain. It verifies and publishes
// private copies, so a file that changes meanwhile cannot slip through. It decides about all
// before it publishes any, so a run that cannot reach the log leaves nothing behind.
func (j Job) Run(ctx context.Context, each func(Result)) error {
	dir, err := os.MkdirTemp("", "logctl-export-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	all, err := j.stage(ctx, dir)
	for again := true; again && err == nil; {
		again, err = j.judge(ctx, dir, all)
	}
	if err != nil {
		return err
	}
	for _, c := range all {
		if c.staged() {
			if err := j.publish(dir, c); err != nil {
				return err
			}
		}
		c.Why = strings.ReplaceAll(c.Why, dir+string(filepath.Separator), "")
		each(c.Result)
	}
	return nil
}

// judge verifies the staged files together, as a reviewer will, and drops those that may not be copied.
// It must run again if one of those had a rotation, on which another chain's key may rest.
func (j Job) judge(ctx context.Context, dir string, all []*candidate) (again bool, err error) {
	staged, seen := map[string]*candidate{}, map[string]bool{}
	for _, c := range all {
		if c.staged() {
			staged[c.Name] = c
		}
	}
	if len(staged) == 0 {
		return false, nil
	}
	_, err = verify.Paths(ctx, j.Trust, []string{dir}, func(r verify.Report) error {
		if r.Err != nil {
			return errors.New(strings.ReplaceAll(r.Err.Error(), dir+string(filepath.Separator), ""))
		}
		if c := staged[filepath.Base(r.Path)]; c.staged() {
			// Only a complete set needs an authorization, and its call may be the one that runs this export.
			if c.Outcome, c.Why = j.decide(c, r); c.Outcome == Refused && r.Format == receipt.CustodyAuthorization {
				c.Outcome, c.Why = Skipped, c.Why+". A complete set needs it"
			}
			seen[c.Name] = true
		}
		return nil
	})
	if errors.Is(err, intake.ErrNoFiles) { // each is refused below
		err = nil
	}
	for name, c := range staged {
		if !seen[name] {
			c.Outcome, c.Why = Refused, "verify would pass over a file of this name: rename it"
		}
		if !c.staged() {
			again = again || c.rotates()
			err = cmp.Or(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return again, err
}

// decide returns no outcome for what may be copied.
func (j Job) decide(c *candidate, r verify.Report) (Outcome, string) {
	unpublished := r.Verdict == verify.PartlyChecked && (r.Format == receipt.Liyagent || r.Format == receipt.Agentics)
	switch {
	case r.Verdict != verify.Verified && !unpublished:
		return Refused, whyNotVerified(r.Result)
	case r.Format == receipt.Custody && c.Name != r.ID+".json":
		return Refused, fmt.Sprintf("the file name does not match the receipt id: name it %.80s.json", r.ID)
	case c.chain == nil && !j.Since.IsZero() && c.newest.IsZero():
		return Refused, "it has no time to compare with --since"
	case c.chain == nil && c.newest.Before(j.Since):
		return Skipped, j.tooEarly()
	case len(r.Summary.InClear) > 0 && !j.AllowClear:
		return Refused, fmt.Sprintf("it holds %.200s in clear: have the issuer withhold values, or give --allow-clear", strings.Join(r.Summary.InClear, ", "))
	case unpublished:
		return "", "its format is partly checked at best, so verify needs --allow-partial. Values in clear were looked for only by their likely names"
	}
	return "", ""
}

func (j Job) tooEarly() string { return "issued before " + j.Since.UTC().Format(time.RFC3339Nano) }

// remedies replace the details of failed checks, where those name flags that export lacks or leave out one that it has.
var remedies = map[string]string{
	"chain is whole":             "the log holds later receipts of it. Its tail was cut, or it has grown since: export again, from the issuer's own file",
	"chain starts at sequence 1": "its start is missing: export from the issuer's own file, or give --slice",
}

func whyNotVerified(r receipt.Result) string {
	lead, status := "it does not verify", r.Status()
	if status == receipt.NotChecked {
		lead = "it is only partly checked"
	}
	at := slices.IndexFunc(r.Checks, func(check receipt.Check) bool { return check.Status == status })
	if at < 0 || status == receipt.Pass {
		return lead
	}
	check := r.Checks[at]
	if status == receipt.Fail {
		check.Detail = cmp.Or(remedies[check.Name], check.Detail)
	}
	return fmt.Sprintf("%s: %s (%s)", lead, check.Name, check.Detail)
}
