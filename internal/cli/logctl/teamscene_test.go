package logctl

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/verify"
)

const (
	fourthOfMarch = "--since=2026-03-04 --until=2026-03-05"
	// patience only ends a test that would hang.
	patience = time.Minute
)

// team is two issuers who share a log under three witnesses, all on one clock.
type team struct {
	t     *testing.T
	clock *clocktest.Clock
	// logSkew and witnessSkew are how far the log's clock, and the third witness's, are from the true one.
	logSkew, witnessSkew atomic.Int64
	// away has each witness answer nobody.
	away [3]atomic.Bool
	log  *logtest.Log

	ci      *chaintest.Key
	gateway *custodytest.Issuer
	// trust has the quorum of two, and logsWord none.
	trust, logsWord string
	keys            string
	// files is what an honest team would hand over.
	files  map[string][]byte
	chains map[string]*chaintest.Chain
}

func march(day int, clock string) time.Time {
	return errtest.Must(time.Parse(time.DateTime, fmt.Sprintf("2026-03-%02d %s", day, clock)))
}

func newTeam(t *testing.T) *team {
	return newTeamOn(t, func(*team) []checkpoint.Hash { return nil })
}

// newTeamOn has a log that begins with the leaves that planted returns.
func newTeamOn(t *testing.T, planted func(*team) []checkpoint.Hash) *team {
	m := &team{
		t: t, clock: clocktest.At(march(3, "09:00:10")), ci: chaintest.NewKey(), gateway: custodytest.NewIssuer(),
		keys: t.TempDir(), files: map[string][]byte{}, chains: map[string]*chaintest.Chain{},
	}
	skewed := func(skew *atomic.Int64) func() time.Time {
		return func() time.Time { return m.clock.Now().Add(time.Duration(skew.Load())) }
	}
	key := checkpoint.GenerateKey()
	vkey := key.Public().VerifierKey("example.org/team")
	var witnesses string
	for i, now := range []func() time.Time{m.clock.Now, m.clock.Now, skewed(&m.witnessSkew)} {
		w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{vkey}, Now: now})
		url, stop := servetest.Start(t, http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			if m.away[i].Load() {
				panic(http.ErrAbortHandler)
			}
			w.Handler.ServeHTTP(answer, r)
		}))
		t.Cleanup(stop)
		witnesses += fmt.Sprintf("witness w%d %v %s\n", i+1, w.WitnessKey, url)
	}
	quorum := witnesses + "group two 2 w1 w2 w3\nquorum two\n"
	// The log waits for all three, so that no test depends on which two were the quicker.
	all := errtest.Must(checkpoint.ParsePolicy([]byte(witnesses + "group three all w1 w2 w3\nquorum three\n")))
	m.log = logtest.Start(t, logtest.Options{Key: key, LogID: "example.org/team", Policy: all, Now: skewed(&m.logSkew), TakesAnyTime: true, Leaves: planted(m)})
	named := fmt.Sprintf("log %s %s\nissuer ci %x\nissuer gateway %x\n", vkey, m.log.URL, m.ci.Public(), m.gateway.Key.Public())
	m.trust, m.logsWord = write(t, m.keys, "team.trust", []byte(named+quorum)), write(t, m.keys, "word.trust", []byte(named+"quorum none\n"))
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	return m
}

// newBusyTeam has worked on 3 and 4 March, with an idle night between, among others' files and receipts.
func newBusyTeam(t *testing.T) *team {
	m := newTeam(t)
	m.calls("build", 3)
	m.bundle("tuesday")
	m.stray()
	m.at(4, "09:12:05").calls("deploy", 1)
	m.stray()
	m.at(4, "09:13:40").calls("deploy", 1)
	m.calls("build", 2)
	m.at(4, "09:15:20").calls("deploy", 1)
	m.at(4, "14:30:00").bundle("refund")
	m.bundle("lookup")
	m.stray()
	m.at(5, "08:00:30")
	return m
}

func (m *team) at(day int, clock string) *team {
	m.clock.Advance(march(day, clock).Sub(m.clock.Now()))
	return m
}

func (m *team) logctl(args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(withClock(m.t.Context(), clocktest.At(m.clock.Now())), args, &out, &errs)
	return code, out.String(), errs.String()
}

// submit returns once all the witnesses have cosigned, unless one is away.
func (m *team) submit(name string, content []byte, flags ...string) {
	m.t.Helper()
	args := slices.Concat([]string{"submit", write(m.t, m.t.TempDir(), name, content)}, flags)
	if code, stdout, stderr := m.logctl(args...); code != exitOK {
		m.t.Fatalf("exit code %d:\n%s%s", code, stdout, stderr)
	}
	m.awaitWitnesses()
}

func (m *team) awaitWitnesses() {
	if m.away[0].Load() || m.away[1].Load() || m.away[2].Load() {
		return
	}
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	errtest.Must(m.log.Witnesses.Await(ctx, m.log.Log.View().Tree.Size))
}

// refresh does what the log does by itself each minute, which the test's clock does not bring about.
func (m *team) refresh() {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	for m.log != nil && m.log.Witnesses.Prompt(ctx, m.clock.Now()) {
		errtest.Must(0, ctx.Err())
	}
}

func (m *team) calls(id string, n int) {
	m.t.Helper()
	if m.chains[id] == nil {
		m.chains[id] = chaintest.New(id, m.ci)
	}
	m.chains[id].Time = m.clock.Now()
	m.files[id+".jsonl"] = chaintest.JSONL(m.chains[id].Add(n).Receipts...)
	m.submit(id+".jsonl", m.files[id+".jsonl"], "--trust", m.logsWord)
}

func (m *team) bundle(name string) {
	m.t.Helper()
	m.gateway.Now = m.clock.Now()
	m.files[name+".json"] = m.gateway.SDKReceipt().JSON()
	m.submit(name+".json", m.files[name+".json"], "--trust", m.logsWord)
}

// stray logs a plain file, and a chain of an issuer whom the team does not know.
func (m *team) stray() {
	m.t.Helper()
	stranger := chaintest.NewKey()
	m.submit("notes.txt", []byte(stranger.Fingerprint()), "--log-url", m.log.URL)
	m.submit("other.jsonl", chaintest.JSONL(chaintest.New("deploy", stranger).Add(2).Receipts...),
		"--log-url", m.log.URL, "--issuer-key", stranger.Write(m.t, m.t.TempDir(), "stranger.pub"))
}

// handOver writes the team's files but those named. A chain may be given in part, as "build 4-5".
func (m *team) handOver(changes ...string) string {
	dir := m.t.TempDir()
	for name, content := range m.files {
		stem, withheld := strings.TrimSuffix(name, filepath.Ext(name)), false
		for _, change := range changes {
			var first, last int
			if _, err := fmt.Sscanf(change, stem+" %d-%d", &first, &last); err == nil {
				content = chaintest.JSONL(m.chains[stem].Receipts[first-1 : last]...)
			}
			withheld = withheld || change == stem
		}
		if !withheld {
			write(m.t, dir, name, content)
		}
	}
	return dir
}

// pack returns the pack of dir, whether or not it verifies.
func (m *team) pack(dir, flags string) string {
	m.t.Helper()
	m.refresh()
	packed := filepath.Join(m.t.TempDir(), "audit.pack")
	if _, stdout, stderr := m.logctl(slices.Concat([]string{"pack", dir, "--out", packed}, strings.Fields(flags))...); !strings.Contains(stdout+stderr, "wrote ") {
		m.t.Fatalf("no pack was written:\n%s%s", stdout, stderr)
	}
	return packed
}

// expect asks the question online and of a pack, under the quorum.
func (m *team) expect(dir, question string, want verify.Verdict, phrases ...string) {
	m.t.Helper()
	flags := "--trust=" + m.trust + " " + question
	m.expectOf(dir, flags, want, phrases...)
	m.expectOf(m.pack(dir, flags), flags, want, phrases...)
}

// expectOf requires the verdict and its exit code in every output, and the phrases in the text.
func (m *team) expectOf(path, flags string, want verify.Verdict, phrases ...string) (text string) {
	m.t.Helper()
	m.refresh()
	wantCode := map[verify.Verdict]int{verify.NotVerified: exitFailed, verify.PartlyChecked: exitUnchecked, noVerdict: exitUnchecked}[want]
	askLibrary(m.t, m.clock.Now(), append(strings.Fields(flags), path), want)
	for output, verdictIn := range outputs {
		m.t.Setenv("XDG_STATE_HOME", m.t.TempDir())
		code, stdout, stderr := m.logctl(slices.Concat([]string{"verify", path, output}, strings.Fields(flags))...)
		got := cmp.Or(verdictIn(stdout), noVerdict)
		if output == "--markdown" && got == verify.NotVerified && want == noVerdict { // it has one heading for both
			got = noVerdict
		}
		lacks := func(phrase string) bool { return !strings.Contains(stdout+stderr, phrase) }
		if got != want || code != wantCode || output == "--json=false" && slices.ContainsFunc(phrases, lacks) {
			m.t.Fatalf("%s %s %s: got %q and exit code %d, want %q and %q:\n%s%s", filepath.Base(path), output, flags, got, code, want, phrases, stdout, stderr)
		}
		if output == "--json=false" {
			text = stdout
		}
	}
	return text
}
