package monitor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/receipt"
)

const grace = 5 * time.Minute

// watched is a site with a real log. The log and the monitor have one clock.
type watched struct {
	*site
	t     *testing.T
	log   *logtest.Log
	clock *clocktest.Clock
}

func newWatched(t *testing.T, planted ...checkpoint.Hash) *watched {
	w := &watched{t: t, clock: clocktest.At(chaintest.Epoch.Add(-24 * time.Hour))}
	w.log = logtest.Start(t, logtest.Options{LogID: logID, Now: w.clock.Now, Leaves: planted})
	w.site = newSite(t, w.log.Handler)
	w.config.Clock, w.config.Watch = w.clock, monitor.Watch{Grace: grace, Once: true, Announce: func(text string) { t.Log(text) }}
	return w
}

// withAndWithoutMirror is for what a monitor gets from its own tiles if it has them, and otherwise from the log.
func withAndWithoutMirror(t *testing.T, planted []checkpoint.Hash, test func(*testing.T, *watched)) {
	t.Run("no mirror", func(t *testing.T) { test(t, newWatched(t, planted...)) })
	t.Run("mirror", func(t *testing.T) {
		w := newWatched(t, planted...)
		w.config.MirrorDir = t.TempDir()
		test(t, w)
	})
}

func (w *watched) watch(name string, keys ...checkpoint.PublicKey) {
	w.config.Watch.Issuers = receipt.WithIssuers(w.config.Watch.Issuers, &checkpoint.Policy{Issuers: []checkpoint.PolicyIssuer{{Name: name, Keys: keys}}})
}

func (w *watched) receiptsDir() string {
	w.config.Watch.Paths = []string{w.t.TempDir()}
	return w.config.Watch.Paths[0]
}

func (w *watched) enter(key checkpoint.PublicKey, leaves ...checkpoint.Hash) {
	w.t.Helper()
	entries := make([]client.Entry, len(leaves))
	for i, leaf := range leaves {
		entries[i] = client.Entry{Leaf: leaf, Trail: new(key.TrailID())}
	}
	check(w.t, errOf(dial(w.t, w.log.URL).AppendBatch(w.t.Context(), entries)))
}

// later moves the clock, and has the log keep its last head, as its own timer would.
func (w *watched) later(d time.Duration) {
	w.clock.Advance(d)
	grow(w.t, w.log, naivetree.Leaves{naivetree.Leaf(-int(w.clock.Elapsed().Seconds()))})
}

// issuer returns an agent-custody issuer that logs in its trail.
func (w *watched) issuer(name string) *custodytest.Issuer {
	issuer := custodytest.NewIssuer()
	issuer.Append = func(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
		proof, err := dial(w.t, w.log.URL).Append(w.t.Context(), client.Entry{Leaf: leaf, Trail: new(issuer.Key.Public().TrailID())})
		check(w.t, err)
		return proof.Head.TreeHead, proof.Inclusion
	}
	w.watch(name, issuer.Key.Public())
	return issuer
}

// run is one run of a new monitor, which shows its report.
func (w *watched) run() monitor.Report {
	w.t.Helper()
	m := w.open()
	defer m.Close()
	return w.next(m)
}

func (w *watched) open() *monitor.Monitor {
	w.t.Helper()
	m, err := monitor.Open(w.t.Context(), w.config)
	check(w.t, err)
	return m
}

func (w *watched) next(m *monitor.Monitor) monitor.Report {
	w.t.Helper()
	report, err := m.Pass(w.t.Context())
	check(w.t, err)
	check(w.t, m.Reported())
	return report
}

// stateFile returns the one file of the monitor's whose name ends so.
func (w *watched) stateFile(ending string) string {
	w.t.Helper()
	pattern := filepath.Join(w.config.Log.StateDir, "*", "*-monitor"+ending)
	if w.config.MirrorDir != "" {
		pattern = filepath.Join(w.config.MirrorDir, "mirror"+ending)
	}
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		w.t.Fatalf("%s matches %q", pattern, paths)
	}
	return paths[0]
}

// wantEntries takes each entry as the issuer's name and the position, as in "ci1 ci2".
func wantEntries(t *testing.T, entries []monitor.Entry, want string) {
	t.Helper()
	var got []string
	for _, e := range entries {
		got = append(got, fmt.Sprint(e.Issuer, e.Position))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got entries %q, want %q", got, want)
	}
}

// wantFinding expects none if there are no words.
func wantFinding(t *testing.T, report monitor.Report, words ...string) {
	t.Helper()
	err := report.Finding()
	if errors.Is(err, client.ErrCheckFailed) != (len(words) > 0) {
		t.Fatalf("got finding %v, want %q:\n%v", err, words, report)
	}
	for _, each := range words {
		if text := fmt.Sprint(report, err); !strings.Contains(text, each) {
			t.Errorf("%q is not in:\n%s", each, text)
		}
	}
}

func newKey() checkpoint.PublicKey { return checkpoint.GenerateKey().Public() }

func TestEachEntryIsReportedOnce(t *testing.T) {
	withAndWithoutMirror(t, nil, func(t *testing.T, w *watched) {
		ci, laptop := newKey(), newKey()
		w.watch("ci", ci)
		if report := w.run(); !strings.Contains(report.String(), "no entries: ci") {
			t.Errorf("an empty trail gave:\n%v", report)
		}
		first := w.clock.Now()
		w.enter(ci, naivetree.Leaf(1))
		w.enter(laptop, naivetree.Leaf(2))
		w.clock.Advance(time.Hour)
		w.enter(ci, naivetree.Leaf(3))
		grow(t, w.log, naivetree.Range(10, 600))
		w.clock.Advance(time.Hour)

		// A report that was never shown is made again.
		check(t, errOf(w.pass(t)))
		got := w.run().Trails.New
		wantEntries(t, got, "ci1 ci2")
		if e := got[1]; e.Index != 5 || e.Leaf != naivetree.Leaf(3) || got[0].LoggedBy.Sub(first).Abs() > time.Minute || e.LoggedBy.Sub(first.Add(time.Hour)).Abs() > time.Minute {
			t.Errorf("got %+v, logged from %v on", got, first)
		}

		w.serve(divert(w.log.Handler, "tile/0/000", refuse))
		wantEntries(t, w.run().Trails.New, "")
		w.enter(laptop, naivetree.Leaf(4))
		w.enter(ci, naivetree.Leaf(5))
		wantEntries(t, w.run().Trails.New, "ci3")

		w.watch("laptop", laptop)
		if w.config.MirrorDir == "" {
			w.wantUnchecked(t, "403")
			w.serve(w.log.Handler)
		}
		wantEntries(t, w.run().Trails.New, "laptop1 laptop2")

		// A run with no keys takes nothing away from the next that has them.
		watch := w.config.Watch
		w.config.Watch = monitor.Watch{}
		w.enter(ci, naivetree.Leaf(6))
		wantEntries(t, w.run().Trails.New, "")
		w.config.Watch = watch
		w.enter(ci, naivetree.Leaf(7))
		wantEntries(t, w.run().Trails.New, "ci4 ci5")
	})
}

func TestAnEntryMaySpanTwoRunsOfLeaves(t *testing.T) {
	ci := newKey()
	marker := checkpoint.Marker{Trail: ci.Trail(), Position: 1, Slotted: true}.Hash()
	w := newWatched(t, slices.Concat(naivetree.Range(0, 1<<16-1), naivetree.Leaves{marker}, naivetree.Range(1<<16, 1<<16+600))...)
	w.watch("ci", ci)
	w.serve(divert(w.log.Handler, "tile/0/257", refuse))
	w.wantUnchecked(t, "403")
	w.serve(divert(w.log.Handler, "tile/0/1", refuse))
	if got := w.run().Trails.New; len(got) != 1 || got[0].Leaf != naivetree.Leaf(1<<16+1) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAFirstReportOfALongTrailIsShortened(t *testing.T) {
	w, ci := newWatched(t), newKey()
	w.watch("ci", ci)
	w.enter(ci, naivetree.Range(0, 500)...)
	report := w.run()
	if text := report.String(); strings.Count(text, "new: ") != 21 || !strings.Contains(text, "ci, positions 1 to 480, logged from") || !strings.Contains(text, "ci, position 481,") {
		t.Errorf("the first report is:\n%s", text)
	}
	var parsed struct{ Entries []struct{ Position int } }
	if check(t, json.Unmarshal(errtest.Must(json.Marshal(report)), &parsed)); len(parsed.Entries) != 500 {
		t.Errorf("the JSON has %d entries", len(parsed.Entries))
	}
	w.enter(ci, naivetree.Range(500, 600)...)
	if lines := strings.Count(w.run().String(), "new: "); lines != 100 {
		t.Errorf("the second report has %d of 100 entries", lines)
	}
}

func TestOnlyTheIssuersOwnReceiptExplainsAnEntry(t *testing.T) {
	w := newWatched(t)
	ci, laptop, stranger, dir := w.issuer("ci"), w.issuer("laptop"), custodytest.NewIssuer(), w.receiptsDir()
	precommitted, _ := ci.GatewayReceipt()
	precommitted.Write(t, dir)
	withheld, laptops, forged := ci.SDKReceipt(), laptop.SDKReceipt(), stranger.SDKReceipt()
	laptops.Write(t, dir)
	forged.Envelope.Signatures[0].KeyID = withheld.Envelope.Signatures[0].KeyID
	forged.Write(t, dir)
	plain := errtest.Must(receipt.Read(chaintest.Write(t, dir, "notes.txt", []byte("synthetic"))))[0]
	w.enter(ci.Key.Public(), laptops.Leaf(), forged.Leaf(), plain.OwnLeaf().Hash)
	w.later(time.Hour)

	for range 2 {
		report := w.run()
		wantEntries(t, report.Trails.Unexplained, "ci3 ci4 ci5 ci6")
		wantFinding(t, report, "RESULT: NOT EXPLAINED", "entry 3 of ci", "4 entries", "someone else logged it", "not among those given", "holds on 1 given receipt:", "--except 5")
	}
	withheld.Write(t, dir)
	wantEntries(t, w.run().Trails.Unexplained, "ci4 ci5 ci6")
	w.config.Watch.Except = []uint64{8, 11} // a marker and a leaf
	wantEntries(t, w.run().Trails.Unexplained, "ci6")
	w.config.Watch.Except = append(w.config.Watch.Except, 13)
	report := w.run()
	if wantFinding(t, report); !slices.Equal(report.Trails.Excepted, []uint64{9, 11, 13}) {
		t.Errorf("it accepted %v", report.Trails.Excepted)
	}

	// Entries that were reported before the receipts were given are judged too.
	w.config.Watch.Except, w.config.Watch.Paths = nil, nil
	wantFinding(t, w.run())
	w.config.Watch.Paths = []string{chaintest.Write(t, t.TempDir(), "cut.json", withheld.JSON()[:200])}
	wantFinding(t, w.run(), "NOT READ", "cut.json", "a file that could not be read", "7 entries")
	w.config.Watch.Paths = []string{filepath.Join(dir, "mistyped")}
	w.wantUnchecked(t, "mistyped")
}

func TestAReceiptMayFollowItsEntry(t *testing.T) {
	w := newWatched(t)
	ci, dir := w.issuer("ci"), w.receiptsDir()
	call, _ := ci.GatewayReceipt()
	wantFinding(t, w.run(), "someone else logged it", "still being written", "less than 5m0s ago")

	w.config.Watch.Once = false
	m := w.open()
	defer m.Close()
	waiting := w.next(m)
	if wantFinding(t, waiting); strings.Count(waiting.String(), "NOT EXPLAINED YET") != 2 {
		t.Errorf("within the grace:\n%v", waiting)
	}
	w.clock.Advance(grace - time.Minute)
	if report := w.next(m); !report.Repeats(waiting) {
		t.Errorf("still within the grace:\n%v", report)
	}
	call.Write(t, dir)
	w.clock.Advance(time.Hour)
	explained := w.next(m)
	if wantFinding(t, explained); explained.Repeats(waiting) {
		t.Error("it does not tell that the entries are explained")
	}

	ci.SDKReceipt()
	wantFinding(t, w.next(m))
	w.later(grace + time.Second)
	wantFinding(t, w.next(m), "entry 3 of ci")

	// A new run gives an old entry no new grace.
	wantFinding(t, w.run(), "entry 3 of ci")
}

func TestPrunedReceiptsAreNotAskedFor(t *testing.T) {
	w := newWatched(t)
	ci, dir := w.issuer("ci"), w.receiptsDir()
	ci.SDKReceipt()
	w.later(time.Hour)
	w.config.Watch.Since = w.clock.Now().Add(-time.Minute)
	ci.SDKReceipt().Write(t, dir)
	report := w.run()
	if wantFinding(t, report); !strings.Contains(report.String(), "0 unexplained; 1 from before") {
		t.Errorf("it does not say what it left out:\n%v", report)
	}
	ci.SDKReceipt()
	wantEntries(t, w.run().Trails.Unexplained, "ci3")

	// Under a policy the log's own time excuses nothing.
	witness := errtest.Must(newKey().WitnessKey("w"))
	w.config.Policy = errtest.Must(checkpoint.ParsePolicy(fmt.Appendf(nil, "log %s\nwitness w %s\nquorum w\n", w.log.Key.Public().VerifierKey(logID), witness)))
	wantEntries(t, w.run().Trails.Unexplained, "ci1 ci3")
}

func TestALogCannotStretchTheGrace(t *testing.T) {
	w := newWatched(t)
	own := clocktest.At(w.clock.Now().Add(-time.Hour))
	w.config.Clock, w.config.Watch.Once = own, false
	w.receiptsDir()
	w.issuer("ci").SDKReceipt()
	m := w.open()
	defer m.Close()
	wantFinding(t, w.next(m))
	own.Advance(grace)
	wantFinding(t, w.next(m), "entry 1 of ci")
}

func TestChainsAreReadAsTheyGrowAndRotate(t *testing.T) {
	w, first, next := newWatched(t), chaintest.NewKey(), chaintest.NewKey()
	w.watch("ci", first.Public())
	db := chaintest.OpenDatabase(t, filepath.Join(w.receiptsDir(), "receipts.db"))
	m := w.open()
	defer m.Close()
	record := func(key *chaintest.Key, receipts ...chaintest.Receipt) {
		db.Append(t, receipts...)
		for _, r := range receipts {
			w.enter(key.Public(), r.Leaf())
		}
	}
	wantFinding(t, w.next(m))
	monday := chaintest.New("monday", first).Add(2).Rotate(next).Add(1)
	record(first, monday.Receipts[:2]...)
	w.enter(next.Public(), naivetree.Leaf(1)) // before anything leads to that key
	report := w.next(m)
	wantFinding(t, report)
	wantEntries(t, report.Trails.New, "ci1 ci2")

	record(first, monday.Receipts[2])
	w.enter(first.Public(), next.Public().Fingerprint())
	record(next, monday.Receipts[3])
	record(next, chaintest.New("tuesday", next).Add(1).Receipts...)
	report = w.next(m)
	wantEntries(t, report.Trails.New, "ci1 ci3 ci4 ci2 ci3")
	wantEntries(t, report.Trails.Unexplained, "ci1")
	wantFinding(t, report, "entry 1 of ci (key "+next.Public().ID()[:8])

	report = w.run()
	wantEntries(t, report.Trails.New, "")
	wantEntries(t, report.Trails.Unexplained, "ci1")
}

func numbered(key checkpoint.PublicKey, positions ...uint64) (leaves []checkpoint.Hash) {
	for i, position := range positions {
		leaves = append(leaves, checkpoint.Marker{Trail: key.Trail(), Position: position}.Hash(), naivetree.Leaf(i))
	}
	return leaves
}

func TestAGapOrARepeatFails(t *testing.T) {
	ci := newKey()
	for word, positions := range map[string][]uint64{"skips": {1, 3, 4}, "repeats": {1, 1, 2}} {
		withAndWithoutMirror(t, numbered(ci, positions...), func(t *testing.T, w *watched) {
			for range 2 {
				wantFinding(t, w.run(), "RESULT: NOT CONSISTENT", word+" a position: leaf 2")
			}
			w.watch("ci", ci)
			report := w.run()
			wantFinding(t, report, "It is the trail of ci")
			wantEntries(t, report.Trails.New, fmt.Sprintf("ci%d ci%d ci%d", positions[0], positions[1], positions[2]))
			w.config.Watch.Except = []uint64{2}
			wantFinding(t, w.run())
		})
	}
}

func TestLostStateOfTrailsIsDerivedAgain(t *testing.T) {
	ci := newKey()
	withAndWithoutMirror(t, slices.Concat(numbered(ci, 1, 2, 3), numbered(newKey(), 2)[:1], naivetree.Range(10, 300)), func(t *testing.T, w *watched) {
		w.watch("ci", ci)
		wantEntries(t, w.run().Trails.New, "ci1 ci2 ci3")

		path := w.stateFile("-*.trail")
		entries := errtest.Must(os.ReadFile(path))
		entries[len(entries)-100] ^= 1
		check(t, os.WriteFile(path, entries, 0o600))
		wantEntries(t, w.run().Trails.New, "ci2 ci3")
		wantEntries(t, w.run().Trails.New, "")

		// An earlier release wrote no such member. The others are damaged, and a later release's.
		for _, trails := range []string{"", `{"version":1,"state":"AAAAAAAA"}`, `{"version":2}`} {
			var progress map[string]json.RawMessage
			path = w.stateFile(".json")
			check(t, json.Unmarshal(errtest.Must(os.ReadFile(path)), &progress))
			if progress["trails"] = json.RawMessage(trails); trails == "" {
				delete(progress, "trails")
			}
			check(t, os.WriteFile(path, errtest.Must(json.Marshal(progress)), 0o600))
			report := w.run()
			wantFinding(t, report, "leaf 6 has position 2", "signed root; 0 new")
			wantEntries(t, report.Trails.New, "ci1 ci2 ci3")
			wantEntries(t, w.run().Trails.New, "")
		}
	})
}

func TestAnotherLogAtTheURLHasItsOwnEntries(t *testing.T) {
	w, ci := newWatched(t), newKey()
	w.watch("ci", ci)
	w.enter(ci, naivetree.Range(0, 3)...)
	wantEntries(t, w.run().Trails.New, "ci1 ci2 ci3")
	w.log = startLog(t, nil, nil)
	w.serve(w.log.Handler)
	w.config.Log.Keys = []checkpoint.PublicKey{w.log.Key.Public()}
	w.enter(ci, naivetree.Leaf(9))
	wantEntries(t, w.run().Trails.New, "ci1")
}
