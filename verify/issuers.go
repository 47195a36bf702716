package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	// issuersNamed is how many issuers one sentence names, and issuersInResult how many with their missing receipts the first does.
	issuersNamed    = 5
	issuersInResult = 2
)

// trailFindings is the answer to whether these are all the issuers' receipts, in the making.
type trailFindings struct {
	Completeness
	// failures and doubts are sentences. undecided says why there is no answer yet.
	failures, doubts []error
	undecided        error
	// missing has a clause for each issuer that lacks receipts, and strays their leaves.
	missing []string
	strays  leafSet

	names    []string
	shown    uint64
	anyTrail bool
	// authorization says that one may be among the missing, and fromPack that only a pack's heads date them.
	authorization, fromPack bool
}

// judgeTrails is [judge] for the set as a whole, from the trusted issuers' trails in each log.
func judgeTrails(q *question, logs []logEvidence, given *givenLeaves) (*Completeness, error) {
	if failed := judgeFaults(q, logs...); failed != nil {
		return failed, nil
	}
	f := &trailFindings{Completeness: Completeness{Issuers: true}}
	for _, log := range logs {
		f.examineLog(log.trust, q, log.tree, given)
	}
	if !f.anyTrail {
		f.doubts = slices.Insert(f.doubts, 0, fmt.Errorf("no trusted key had a trail in the log by then, so it cannot show what they logged. "+
			"Either they had logged nothing yet, or their receipts were logged before trails or without the issuer's key: then %w with it", remedy.Submit))
	}
	if len(f.missing) > 0 {
		f.failures = slices.Insert(f.failures, 0, f.whyMissing())
	}
	switch {
	case len(f.failures) > 0:
		f.Check = newCheck(checkComplete, receipt.Fail, q.sentences(f.failures))
	case f.undecided != nil:
		return nil, f.undecided
	case len(f.doubts) > 0:
		f.Check = newCheck(checkComplete, receipt.NotChecked, q.sentences(f.doubts))
	case f.shown == 0:
		f.Check = newCheck(checkComplete, receipt.Pass, fmt.Sprintf("no receipt was logged by %s%s", listOf(f.names, "or"), q.when()))
	default:
		f.Check = newCheck(checkComplete, receipt.Pass, fmt.Sprintf("nothing is missing of what %s logged%s", listOf(f.names, "and"), q.when()))
	}
	slices.Sort(f.Excepted)
	return &f.Completeness, nil
}

func (f *trailFindings) examineLog(t *trusted, q *question, tree *treeView, given *givenLeaves) {
	asOf, stale := absenceAsOf(t, q, tree)
	if stale != nil {
		f.undecided = cmp.Or(f.undecided, fmt.Errorf("the set cannot be shown to be complete: %w", stale))
	}
	if f.AsOf == (Moment{}) || asOf.Time.Before(f.AsOf.Time) {
		f.From, f.To, f.AsOf = min(q.extent(tree.bounds).From, asOf.Size), asOf.Size, asOf
		f.Outside = max(tree.searched, asOf.Size) - (f.To - f.From)
	}
	for _, issuer := range tree.trails {
		f.examineIssuer(t, q, tree, issuer)
		f.authorization = f.authorization || issuer.missing.count > 0 && given.hasPrecommits(issuer.Issuer)
	}
	if doubt := cmp.Or(tree.unscanned, tree.uncompared, t.whyAnyHistory(*t.settled)); doubt != nil {
		f.doubts = append(f.doubts, doubt)
	}
	if tree.doubt != nil && !tree.doubt.isHarmless(t) {
		f.doubts = append(f.doubts, tree.doubt.cause())
	}
}

func (f *trailFindings) examineIssuer(t *trusted, q *question, tree *treeView, issuer *issuerTrails) {
	if !slices.Contains(f.names, issuer.Name) {
		f.names = append(f.names, issuer.Name)
	}
	f.shown, f.Excepted = f.shown+issuer.shown, append(f.Excepted, issuer.excepted...)
	f.anyTrail = f.anyTrail || slices.ContainsFunc(issuer.keys, func(trail keyTrail) bool { return trail.through > 0 })
	switch missing := issuer.missing; {
	case missing.count == 0:
	case q.cameMeanwhile(tree, missing.first[0]):
		f.undecided = cmp.Or(f.undecided, tree.errGrew("the log showed receipts of "+issuer.Name+" that were not given"))
	default:
		when := loggedWhen(loggedBy(t, q, tree, missing.first[0]), loggedBy(t, q, tree, missing.last), q.now)
		f.missing = append(f.missing, fmt.Sprintf("%s missing, %s", receiptsOf(missing.count, issuer.Name), when))
		f.Unexplained, f.fromPack = f.Unexplained+missing.count, tree.fromPack
		for _, index := range missing.first {
			f.strays.add(index)
		}
	}
	if issuer.broken != nil {
		f.failures = append(f.failures, fmt.Errorf("the log has numbered the receipts of %s wrongly, so it could be hiding some. Its %w", issuer.Name, issuer.broken))
	}
	if issuer.margin.count > 0 {
		f.doubts = append(f.doubts, fmt.Errorf("%s missing, logged %s. For a sure answer, %w", receiptsOf(issuer.margin.count, issuer.Name), marginCause, tree.marginRemedy()))
	}
	if issuer.outside > 0 {
		f.doubts = append(f.doubts, fmt.Errorf("%s outside its trail, so others may be too. "+
			"A token that is bound to its key prevents that", receiptsOf(issuer.outside, issuer.Name)))
	}
	if late := issuer.late; late.count > 0 {
		next := loggedBy(t, q, tree, late.last).Truncate(time.Minute).Add(time.Minute).UTC().Format(time.RFC3339)
		f.doubts = append(f.doubts, fmt.Errorf("%s in its trail only since a later time than their first logging, as in a log from before trails, "+
			"so others may never have been entered. To ask only about the time since then, %w %s", receiptsOf(late.count, issuer.Name), remedy.ChooseSince, next))
	}
	if issuer.successor > 0 {
		f.doubts = append(f.doubts, fmt.Errorf("%s has rotated to a key that is not at hand, whose trail could not be read. "+
			"Give the receipt of that rotation, or %w", issuer.Name, remedy.NameIssuerKeys))
	}
	if issuer.claimedSuccessor > 0 {
		f.doubts = append(f.doubts, fmt.Errorf("%s may have rotated to a key that is not at hand, by a record outside its trail. "+
			"Either that is from before trails: then give the receipt of that rotation, or %w. Or somebody else made it: if you know all its keys, %w %d",
			issuer.Name, remedy.NameIssuerKeys, remedy.Except, issuer.claimedSuccessor))
	}
}

func (f *trailFindings) whyMissing() error {
	text := strings.Join(f.missing[:min(len(f.missing), issuersNamed)], "; ")
	if len(f.missing) > issuersInResult {
		text = fmt.Sprintf("%d receipts of %d issuers are missing. Among them, %s", f.Unexplained, len(f.missing), text)
	}
	if f.authorization {
		text += ". An authorization counts as one"
	}
	if f.fromPack {
		text += ". A pack that was made for another question may show later times"
	}
	text += ". Either the set is not all of it, or somebody else has logged under that key"
	if f.Unexplained > lackingShown {
		return errors.New(text)
	}
	return fmt.Errorf("%s. To accept strays that you know, %w %s", text, remedy.Except, f.strays.list(","))
}

func receiptsOf(count uint64, issuer string) string {
	return printable.Count(count, "receipt of "+issuer+" is", "receipts of "+issuer+" are")
}

func listOf(names []string, conjunction string) string {
	switch last := len(names) - 1; {
	case last == 0:
		return names[0]
	case last >= issuersNamed:
		return fmt.Sprintf("the %d trusted issuers", len(names))
	default:
		return fmt.Sprintf("%s %s %s", strings.Join(names[:last], ", "), conjunction, names[last])
	}
}

// sentences joins the first few findings.
func (q *question) sentences(findings []error) string {
	if more := len(findings) - issuersNamed; more > 0 {
		findings = append(slices.Clip(findings[:issuersNamed]), errors.New(printable.Count(more, "more finding is", "more findings are")+" not shown"))
	}
	texts := make([]string, len(findings))
	for i, finding := range findings {
		texts[i] = q.explain(finding)
	}
	return strings.Join(texts, ". Also, ")
}

// loggedBy dates a leaf by the log's word if no quorum does.
func loggedBy(t *trusted, q *question, tree *treeView, index uint64) time.Time {
	known, by := existence(t, q, tree, &place{index: index})
	return cmp.Or(by, known.logged)
}

// toDate returns the leaves whose times a verdict on the trails gives.
func toDate(issuers []*issuerTrails) (indexes []uint64) {
	for _, issuer := range issuers {
		for _, set := range []leafSet{issuer.missing, issuer.late} {
			if set.count > 0 {
				indexes = append(indexes, set.first[0], set.last)
			}
		}
		for _, trail := range issuer.keys {
			if trail.last.Position > 0 {
				indexes = append(indexes, trail.first.Index, trail.last.Index)
			}
		}
	}
	return indexes
}

// coverageOf says how much of each issuer's trails the given receipts are. Of several
// logs, one in which an issuer has nothing is left out, unless that goes for all.
func coverageOf(q *question, logs []logEvidence, given *givenLeaves) (all []Coverage) {
	for _, issuer := range given.issuers.All() {
		var found []Coverage
		for _, log := range logs {
			if log.tree == nil || log.fault != nil {
				continue
			}
			for _, trails := range log.tree.trails {
				if trails.Issuer == issuer {
					found = append(found, trails.coverage(log.trust, q, log.tree, given.hasPrecommits(issuer)))
				}
			}
		}
		used := slices.DeleteFunc(slices.Clone(found), func(c Coverage) bool { return c.Logged+c.Outside+c.Later == 0 })
		for i := 0; len(used) > 1 && i < len(used); i++ {
			used[i].where = " in " + trust.LogName(used[i].LogID)
		}
		if all = append(all, used...); len(used) == 0 && len(found) > 0 && q.Issuers {
			all = append(all, found[0])
		}
	}
	return all
}

func (i *issuerTrails) coverage(t *trusted, q *question, tree *treeView, precommits bool) Coverage {
	c := Coverage{
		Issuer: i.Name, LogID: t.settled.LogID, Logged: max(i.entries(), i.shown+i.records) - i.records, Given: i.shown,
		Authorizations: precommits, Outside: i.outside, Broken: i.broken != nil, when: q.when(),
	}
	end := func(entry checkpoint.TrailEntry) TrailEnd {
		if entry.Position == 0 {
			return TrailEnd{}
		}
		return TrailEnd{entry.Position, loggedBy(t, q, tree, entry.Index)}
	}
	for _, trail := range i.keys {
		if c.Later += trail.length - trail.through; q.Issuers {
			c.Trails = append(c.Trails, Trail{Issuer: i.Name, KeyID: trail.key.ID(), First: end(trail.first), Last: end(trail.last)})
		}
	}
	c.Later -= min(c.Later, i.explainedLater)
	return c
}
