package verify

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
)

// Values of a [Scope]'s MaxAge.
const (
	DefaultMaxAge = 10 * time.Minute
	// AnyAge also accepts a pack that the log has outgrown.
	AnyAge time.Duration = math.MaxInt64
)

// Scope says which question is asked of a set of receipts. The zero value asks
// that each is in the log, and that each chain is whole.
type Scope struct {
	// Slice asks only that a chain's receipts are logged, each in its slot if it has one.
	Slice bool
	// Complete also asks that each leaf from From up to To belongs to a given receipt.
	Complete bool
	From     uint64
	// To, if not nil, is the size of the log as of which absence is judged. It
	// fixes the moment, so no age limit applies by default.
	To *uint64
	// Issuers asks that the given receipts are all that the trusted issuers' trails hold.
	Issuers bool
	// Since, if not zero, asks that only of the entries logged from then on, and implies Issuers.
	// A chain may then begin and end outside the period.
	Since time.Time
	// Until, if not zero, is the time as of which absence is judged, as To is the size.
	Until time.Time
	// Except lists known strays that a complete set may lack, each by the index of its leaf.
	Except []uint64
	// Scan reads every leaf from the log's tiles, and trusts no lookup.
	Scan bool
	// MaxAge is how old the head may be that shows an absence; 0 means
	// [DefaultMaxAge]. A pack that is older than a given MaxAge fails.
	MaxAge time.Duration
	// Repository applies agent-custody's rules for a repository under review. A
	// bundle must be named <receipt id>.json, and a file named *.json must be a receipt.
	// A true authorization is passed over unless Complete needs it. A pack shows an
	// absence only with To or MaxAge, since its maker chose its moment.
	Repository bool
}

// validate refuses a question that contradicts itself, or that needs a tree which is not at hand.
func (s Scope) validate(hasTree bool) error {
	switch {
	case s.Slice && (s.asksAll() || s.namesEnd()):
		return fmt.Errorf("a slice claims no completeness: %w", remedy.AskOneQuestion)
	case s.Complete && s.Issuers:
		return fmt.Errorf("a set is complete either for a range of the log, or for issuers and a period: %w", remedy.AskIssuers)
	case s.To != nil && !s.Until.IsZero():
		return fmt.Errorf("%w and %w both say as of when to judge: give one", remedy.To, remedy.Until)
	case !s.Until.IsZero() && !s.Since.Before(s.Until):
		return fmt.Errorf("the period is empty, so any set would be complete: %w must lie before %w, and a date means the start of its day", remedy.Since, remedy.Until)
	case len(s.Except) > 0 && !s.asksAll():
		return fmt.Errorf("a stray is excepted only from a complete set: %w", remedy.AskAll)
	case s.From > 0 && !s.Complete:
		return fmt.Errorf("%w is used only for a complete set: %w", remedy.From, remedy.AskComplete)
	case s.To != nil && s.From > *s.To:
		return fmt.Errorf("%w, %d, lies after %w, %d", remedy.From, s.From, remedy.To, *s.To)
	case s.Complete && s.To != nil && s.From == *s.To:
		return errEmptyRange(s.From)
	case s.MaxAge < 0:
		return errors.New("the greatest age must not be negative")
	case !hasTree && (s.asksAll() || s.namesEnd() || s.Scan || s.MaxAge != 0):
		return fmt.Errorf("%w all need the log's leaves: %w", remedy.Absences, remedy.AskLogOrPack)
	}
	return nil
}

// asksAll reports whether the set as a whole must be complete.
func (s Scope) asksAll() bool { return s.Complete || s.Issuers }

// namesEnd reports whether the verifier has chosen the size or the time as of which to judge.
func (s Scope) namesEnd() bool { return s.To != nil || !s.Until.IsZero() }

// allowsPart reports whether a chain may start late and have gaps, as far as its own checks go.
func (s Scope) allowsPart() bool { return s.Slice || !s.Since.IsZero() }

// cameMeanwhile reports a leaf that a live issuer may have logged after the files were read.
func (s Scope) cameMeanwhile(tree *treeView, index uint64) bool {
	return !s.namesEnd() && index >= tree.sizeAtStart
}

// period is nil unless the question names a time.
func (s Scope) period() *Period {
	if s.Since.IsZero() && s.Until.IsZero() {
		return nil
	}
	return &Period{Since: s.Since, Until: s.Until}
}

// when words the period or the chosen size, as it follows "logged". It is empty if there is neither.
func (s Scope) when() (text string) {
	if period := s.period(); period != nil {
		text = " " + period.String()
	}
	if s.To != nil {
		text += fmt.Sprintf(" up to size %d", *s.To)
	}
	return text
}

func errEmptyRange(at uint64) error {
	return fmt.Errorf("the range from %d up to %[1]d has no leaves, so any set would be complete: %w must lie before its end", at, remedy.From)
}

// size returns the size of the log that the question is about, or else fallback.
func (s Scope) size(fallback uint64) uint64 {
	if s.To != nil {
		return *s.To
	}
	return fallback
}

// takesAsLone reports one receipt by itself, which is partly checked, rather than failed, if its chain is longer.
func (s Scope) takesAsLone(it *item) bool {
	return it.Chain != nil && it.Chain.Lone && !s.Slice && !s.asksAll() && !s.namesEnd() && !s.Repository
}

// namesMoment reports whether the verifier has said how old the evidence of an absence may be.
func (s Scope) namesMoment() bool { return s.namesEnd() || s.MaxAge != 0 }

// wantsWhole reports whether a chain must be whole, and its slots are known.
func (s Scope) wantsWhole(chain *item) bool { return !s.allowsPart() && chain.startIsKnown() }

// question is what the verifier asks. No evidence changes it.
type question struct {
	Scope
	maxDelay time.Duration
	// now is when the evidence had been gathered.
	now time.Time
	// explain words the causes and remedies in the answer.
	explain func(error) string
}
