package verify

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
)

// This file has what text and Markdown both say of a run.

const (
	maxNamed  = 3
	maxBases  = 5
	maxCovers = 10
	maxListed = 20

	unprovable = "that what a receipt says is true, or that every call has a receipt"
)

// style says how one output shows text that is not this package's own.
type style struct {
	// name takes a signer's or a log's, and check a check's.
	name, check func(string) string
	// prose takes words that are safe to print, but may hold names.
	prose func(string) string
	path  func(string) string
	// nothing says that no file was found.
	nothing   string
	maxTrails int
}

var asText = style{
	name:  func(text string) string { return printable.Line(fmt.Sprintf("%.200s", text)) },
	check: func(name string) string { return `"` + name + `"` },
	prose: func(text string) string { return text },
	path:  printable.Line,

	nothing:   "No receipts were found",
	maxTrails: math.MaxInt, // they come below all that is read at a glance
}

// sentence says the result in words. It quotes no file's name, and nothing that a file says.
func (s Summary) sentence(in style, err error) string {
	var parts []string
	say := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)+".") }
	all, verdict, c := s.amount(worstFirst[:]...), s.Verdict(), s.Completeness
	if s.NotVerified > 0 {
		say("%s", s.whatFailed(in, all))
	}
	if open := s.amount(""); open.total() > 0 {
		say("%s could not be checked", open.of(all))
	}
	if partly := s.amount(PartlyChecked); verdict == PartlyChecked && partly.total() > 0 {
		say("Nothing failed, but %s could not be checked in full", partly.of(all))
	}
	if doubtful := s.doubtful(); verdict == PartlyChecked && doubtful > 0 {
		say("%s passed over, but could be taken for %s", printable.Count(doubtful, "path was", "paths were"), agree(doubtful, "a receipt", "receipts"))
	}
	if verdict.OK() && all.total() > 0 {
		say("%s", s.whatPassed(in, all))
	}
	if s.leaf != nil && s.Total() == 1 && s.NotVerified == 0 {
		say("Only a hash was checked, and not what leaf %s stands for", in.name(s.leaf.String()))
	}
	switch {
	case c == nil:
	case c.Check.Name != checkComplete:
		if s.NotVerified == 0 {
			say("The log's evidence fails the check %s", in.check(c.Check.Name))
		}
	case verdict.OK(), c.Check.Status == receipt.Fail, c.Check.Status == receipt.NotChecked && verdict == PartlyChecked:
		first, _, _ := strings.Cut(c.Check.Detail, ". ")
		say("%s", in.prose(s.capitalized(strings.TrimSuffix(first, "."))))
	}
	if c != nil && len(c.Excepted) > 0 {
		var leaves []string
		for _, index := range c.Excepted {
			leaves = append(leaves, fmt.Sprint(index))
		}
		say("%s excepted, at %s %s", printable.Count(len(leaves), "stray was", "strays were"), agree(len(leaves), "leaf", "leaves"), series(leaves, maxListed))
	}
	switch {
	case s.foundNothing(err):
		say("%s", in.nothing)
	case err != nil || !s.finished:
		say("The check could not be finished")
	}
	return strings.Join(parts, " ")
}

// foundNothing reports a run that had no file, and is none in which there was rightly none.
func (s Summary) foundNothing(err error) bool {
	return errors.Is(err, intake.ErrNoFiles) || err == nil && s.Total() == 0 && s.Verdict() == NotVerified
}

// checksOfTheLog fail every receipt, through no fault of any.
var checksOfTheLog = []string{checkHistory, checkLogKey, checkExpectedLog, checkKeysApart, checkWitnessKeys, checkPackTree, checkPackHeads, checkPackRecent}

func (s Summary) whatFailed(in style, all amount) string {
	failed := s.amount(NotVerified)
	count, subject := failed.total(), failed.of(all)
	switch failures := s.failures.entries; {
	case len(failures) != 1:
		return fmt.Sprintf("%s %s not verify", subject, agree(count, "does", "do"))
	case failures[0].text == checkHeld:
		return fmt.Sprintf("%s %s not shown to be in the log", subject, agree(count, "is", "are"))
	case failures[0].text == checkWhole: // nothing is wrong with the receipts that are there
		return printable.Count(s.NotVerified, "chain lacks", "chains lack") + " receipts that the log holds"
	case failures[0].text == checkFileWhole:
		return fmt.Sprintf("%s %s lines that the log holds", subject, agree(count, "lacks", "lack"))
	case slices.Contains(checksOfTheLog, failures[0].text):
		return fmt.Sprintf("The log's evidence fails the check %s, so %s %s not verify", in.check(failures[0].text), subject, agree(count, "does", "do"))
	default:
		return fmt.Sprintf("%s %s the check %s", subject, agree(count, "fails", "fail"), in.check(failures[0].text))
	}
}

func (s Summary) whatPassed(in style, all amount) string {
	var signers, logs []string
	for _, name := range s.signers {
		signers = append(signers, in.name(name))
	}
	for _, basis := range s.Bases {
		log := "log " + in.name(basis.LogID)
		if basis.LogID == "" {
			log = "a log with no id"
		}
		if !slices.Contains(logs, log) {
			logs = append(logs, log)
		}
	}
	are, signed := agree(all.total(), "is", "are"), "signed by "+cmp.Or(series(signers, maxNamed), "a given key")
	switch {
	case s.askedNoLog():
		return fmt.Sprintf("%v %s %s", all, are, signed)
	case all.files > 0:
		return fmt.Sprintf("%v %s in %s", all, are, series(logs, maxNamed))
	}
	return fmt.Sprintf("%v, %s, %s in %s", all, signed, are, series(logs, maxNamed))
}

// capitalized leaves an issuer's name as it is.
func (s Summary) capitalized(text string) string {
	if text == "" || text[0] < 'a' || text[0] > 'z' || slices.ContainsFunc(s.Coverage, func(c Coverage) bool { return strings.HasPrefix(text, c.Issuer+" ") }) {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// fact is a labelled line.
type fact struct{ label, text string }

// facts say how much the result covers, what it rests on, and as of when.
func (s Summary) facts(in style) []fact {
	facts := slices.Concat(s.covers(in), s.restsOn(in))
	var until time.Time
	if s.Period != nil {
		if until = s.Period.Until; !s.Period.Since.IsZero() {
			facts = append(facts, fact{"Period", in.prose(s.Period.String())})
		}
	}
	switch moment := s.asOf(); {
	case s.Verdict() == "":
	case !until.IsZero() && (moment.Time.IsZero() || !moment.Time.Before(until)):
		facts = append(facts, fact{"As of", exactTime(until) + ", as chosen"})
	case moment != Moment{}:
		facts = append(facts, fact{"As of", moment.inWords()})
	case !s.askedAt.IsZero():
		facts = append(facts, fact{"As of", longTime(s.askedAt) + ", when the log was asked"})
	}
	return facts
}

// covers puts first the issuers of which most is lacking, and sums up those that it has no room for.
func (s Summary) covers(in style) (facts []fact) {
	var rest Coverage
	var laterSaid uint64
	order := func(a, b Coverage) int {
		return cmp.Or(cmp.Compare(b.gaps(), a.gaps()), cmp.Compare(min(b.Logged, 1), min(a.Logged, 1)))
	}
	for i, c := range slices.SortedStableFunc(slices.Values(s.Coverage), order) {
		if i < maxCovers {
			facts, laterSaid = append(facts, fact{"Covers", in.prose(c.String())}), laterSaid+c.Later
			continue
		}
		rest.Given, rest.Logged, rest.Outside, rest.Later = rest.Given+c.Given, rest.Logged+c.Logged, rest.Outside+c.Outside, rest.Later+c.Later
		rest.Broken = rest.Broken || c.Broken
	}
	if more := len(s.Coverage) - maxCovers; more > 0 {
		text := fmt.Sprintf("%d of the %s of %s, which the JSON output names",
			rest.Given, printable.Count(rest.Logged, "logged receipt", "logged receipts"), printable.Count(more, "more issuer", "more issuers"))
		if rest.Logged+rest.Outside == 0 && !rest.Broken {
			text = printable.Count(more, "more issuer has", "more issuers have") + " logged nothing" + s.Coverage[0].when
		}
		if rest.Outside > 0 {
			text += fmt.Sprintf("; %s outside their trails", printable.Count(rest.Outside, "more is", "more are"))
		}
		if laterSaid += rest.Later; rest.Later > 0 {
			text += "; " + laterNotShown(rest.Later)
		}
		facts = append(facts, fact{"Covers", text})
	}
	if s.later > laterSaid { // as in a log with no trails
		facts = append(facts, fact{"Chains go on", laterNotShown(s.later)})
	}
	return facts
}

func laterNotShown(count uint64) string {
	return printable.Count(count, "later receipt was", "later receipts were") + " not shown"
}

func (s Summary) restsOn(in style) []fact {
	var lines []string
	add := func(lead string, basis Basis) {
		if basis.LogID != "" {
			basis.LogID = in.name(basis.LogID)
		}
		lines = append(lines, lead+basis.String())
	}
	for _, basis := range s.Bases {
		if s.NotVerified+s.Unchecked > 0 {
			add("for what did not fail, ", basis)
		} else {
			add("", basis)
		}
	}
	for _, basis := range s.trailBases {
		if s.Completeness != nil && !slices.ContainsFunc(s.Bases, func(b Basis) bool { return b.LogID == basis.LogID }) {
			add("", basis)
		}
	}
	return labelled("Rests on", lines, maxBases, printable.Count(len(lines)-maxBases, "more log or key", "more logs or keys"))
}

// timing has the receipt with the longest delay.
func (s Summary) timing(in style) []fact {
	switch timing := s.slowest.String(); {
	case timing == "":
		return nil
	case s.Total() == 1:
		return []fact{{"Time", timing}}
	default:
		return []fact{{"Time", fmt.Sprintf("%s %s: %s", s.slowestIs(), in.path(s.slowest.path), timing)}}
	}
}

// bounds has the signed heads that bound a period.
func (s Summary) bounds(in style) []fact {
	if s.Period == nil || s.Period.Bounds() == "" {
		return nil
	}
	return []fact{{"Bounds", in.prose(s.Period.Bounds())}}
}

// extent has the bounds, and the ends of each trail that had to be complete.
func (s Summary) extent(in style) []fact {
	var trails []string
	for _, c := range s.Coverage {
		for _, trail := range c.Trails {
			trails = append(trails, in.prose(trail.String()))
		}
	}
	return append(s.bounds(in), labelled("Trail", trails, in.maxTrails, fmt.Sprint(len(trails)-in.maxTrails, " more, which the JSON output has"))...)
}

// gaps counts what the set is known to lack. A broken trail could hide any number.
func (c Coverage) gaps() uint64 {
	if c.Broken {
		return math.MaxUint64
	}
	return c.Logged - min(c.Given, c.Logged) + c.Outside
}

// labelled gives at most limit texts a line each, and then one for the rest.
func labelled(label string, texts []string, limit int, rest string) (facts []fact) {
	if len(texts) > limit {
		texts = append(texts[:limit:limit], rest)
	}
	for _, text := range texts {
		facts = append(facts, fact{label, text})
	}
	return facts
}

// asOf returns the earliest moment at which something was shown to be absent or, failing that, at which the log was read.
func (s Summary) asOf() Moment {
	absent := s.wholeAsOf
	if s.Completeness != nil {
		absent = earlier(absent, s.Completeness.AsOf)
	}
	return cmp.Or(absent, s.seenAsOf)
}

// inWords puts the time before the size.
func (m Moment) inWords() string {
	if m.Time.IsZero() {
		return m.String()
	}
	return fmt.Sprintf("%s, by the %s (size %d)", longTime(m.Time), Timing{ExistedBy: m.Time, Witnessed: m.Witnessed}.attester(), m.Size)
}

func longTime(t time.Time) string { return exactTime(t.Truncate(time.Second)) }

// series joins items as in "a, b and c", or "a, b, c and 4 more" past the limit.
func series(items []string, limit int) string {
	if len(items) > limit {
		items = append(items[:limit:limit], fmt.Sprint(len(items)-limit, " more"))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// agree returns the form of a word that goes with a count.
func agree[N int | uint64](count N, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}
