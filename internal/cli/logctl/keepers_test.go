package logctl

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/verify"
)

// entrance is where a verifier reaches a server. It counts what it sends, and a test may change what is behind it.
type entrance struct {
	url     string
	handler atomic.Pointer[http.HandlerFunc]
}

func (f *entrance) serve(handler http.HandlerFunc) { f.handler.Store(&handler) }

func gone(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// keeperScene is a log among others' leaves, under three witnesses that keep them, of which two are a quorum.
type keeperScene struct {
	*packScene
	logFront entrance
	fronts   [3]entrance
	sent     atomic.Int64
	trust    string
	chain    *chaintest.Chain
	// whole has the chain's six receipts, and cut the first four.
	whole, cut string
}

const othersLeaves = 60_000

func newKeeperScene(t *testing.T, planted func(*chaintest.Key) []checkpoint.Hash) *keeperScene {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s := &keeperScene{packScene: &packScene{t: t, issuer: chaintest.NewKey()}}
	options := logtest.Options{Key: checkpoint.GenerateKey(), LogID: "acme", Leaves: planted(s.issuer)}
	vkey := options.Key.Public().VerifierKey(options.LogID)
	s.issuerFlag, s.keyFlag = "--issuer-key="+s.issuer.Write(t, t.TempDir(), "issuer.pub"), "--log-key="+vkey
	for range s.fronts {
		s.witnesses = append(s.witnesses, witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{vkey}, KeepLeaves: true}))
	}
	options.Policy = errtest.Must(checkpoint.ParsePolicy(s.policy("all", "")))
	s.log = logtest.Start(t, options)
	s.open(&s.logFront, s.log.Handler)
	text := fmt.Sprintf("log %s %s\nissuer ci %x\n", vkey, s.logFront.url, s.issuer.Public())
	for i, w := range s.witnesses {
		w.AddLogURL(s.log.URL)
		s.open(&s.fronts[i], w.Handler)
		text += fmt.Sprintf("witness w%d %v %s\n", i, w.WitnessKey, s.fronts[i].url)
	}
	s.trust = "--trust=" + s.file("team.trust", []byte(text+"group two 2 w0 w1 w2\nquorum two\n"))
	s.chain = chaintest.New("build", s.issuer).Add(6)
	s.whole, s.cut = s.submit(s.chain), s.file("chains.jsonl", chaintest.JSONL(s.chain.Receipts[:4]...))
	s.awaitCopies()
	return s
}

func others(*chaintest.Key) []checkpoint.Hash { return naivetree.Range(0, othersLeaves) }

func (s *keeperScene) open(f *entrance, handler http.Handler) {
	f.serve(handler.ServeHTTP)
	url, stop := servetest.Start(s.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		(*f.handler.Load())(answer, r)
		s.sent.Add(int64(answer.Body.Len()))
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	s.t.Cleanup(stop)
	f.url = url
}

func (s *keeperScene) copyURL(witness int) string {
	return s.fronts[witness].url + wire.WitnessedDirectory("acme")
}

// awaitCopies returns once each witness serves the newest tree, with all three cosignatures.
func (s *keeperScene) awaitCopies() {
	want := fmt.Sprintf(`"treeSize":%d,`, s.log.Log.View().Tree.Size)
	for _, w := range s.witnesses {
		for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
			answer := httptest.NewRecorder()
			w.Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, wire.WitnessedDirectory("acme")+"/witnesses", nil))
			if strings.Count(answer.Body.String(), want) == len(s.witnesses) {
				break
			} else if time.Now().After(deadline) {
				s.t.Fatalf("a witness's copy says %d %s", answer.Code, answer.Body)
			}
		}
	}
}

// judge verifies on a machine that remembers nothing, and returns how many bytes it was sent.
func (s *keeperScene) judge(code int, phrases string, args ...string) int64 {
	s.t.Helper()
	s.t.Setenv("XDG_STATE_HOME", s.t.TempDir())
	s.sent.Store(0)
	defer s.askLibrary(args)
	s.run(code, phrases, append([]string{"verify"}, args...)...)
	return s.sent.Load()
}

func (s *keeperScene) packed(code int, phrases string, args ...string) string {
	s.t.Helper()
	out := filepath.Join(s.t.TempDir(), "audit.pack")
	s.run(code, phrases, append([]string{"pack", "--out", out}, args...)...)
	return out
}

// hidesTail denies the chain's last two entries, each a marker, a slot and a leaf.
func hidesTail(index *uint64, size uint64) *uint64 {
	if index != nil && *index >= size-6 {
		return nil
	}
	return index
}

const (
	treeBytes = 32 * othersLeaves
	isCut     = "ends at 4 here; the log holds 6"
)

func TestAbsencesRestOnTheWitnessesThatKeepTheLeaves(t *testing.T) {
	s := newKeeperScene(t, others)
	wantLittle := func(sent int64) {
		t.Helper()
		if sent > treeBytes/10 {
			t.Errorf("%d bytes were fetched", sent)
		}
	}
	wantLittle(s.judge(0, "RESULT: VERIFIED|with a quorum's lookups", s.whole, s.trust, "--complete=issuer"))

	s.logFront.serve(logtest.Lying(s.log.Handler, s.log.Key, hidesTail))
	s.judge(0, "RESULT: VERIFIED", s.cut, s.issuerFlag, "--log-url", s.logFront.url) // so the lie is a good one
	s.fronts[0].serve(logtest.Lying(s.witnesses[0].Handler, s.witnesses[0].Key, hidesTail))
	wantLittle(s.judge(1, isCut, s.cut, s.trust))
	s.judge(0, `witness "w0" (key|the log (key|signed a lookup that the log's tree disproves`, s.whole, s.trust)

	// One proof outweighs a quorum of absences, and the tiles then decide.
	s.fronts[1].serve(logtest.Lying(s.witnesses[1].Handler, s.witnesses[1].Key, hidesTail))
	s.judge(1, isCut, s.cut, s.trust)

	// With the honest ones away, the liar is no quorum.
	for _, honest := range []int{1, 2} {
		s.fronts[honest].serve(gone)
	}
	if sent := s.judge(1, isCut, s.cut, s.trust); sent < treeBytes {
		t.Errorf("only %d bytes were fetched", sent)
	}

	// A false place fails no honest chain, and nor does a signature by another key count.
	s.logFront.serve(s.log.Handler.ServeHTTP)
	s.fronts[0].serve(logtest.Lying(s.witnesses[0].Handler, s.witnesses[0].Key, func(*uint64, uint64) *uint64 { return new(uint64(7)) }))
	s.fronts[1].serve(s.witnesses[1].Handler.ServeHTTP)
	s.fronts[2].serve(s.witnesses[2].Handler.ServeHTTP)
	wantLittle(s.judge(0, `RESULT: VERIFIED|witness "w0"`, s.whole, s.trust))
	s.fronts[1].serve(logtest.Lying(s.witnesses[1].Handler, checkpoint.GenerateKey(), func(index *uint64, _ uint64) *uint64 { return index }))
	if sent := s.judge(0, "RESULT: VERIFIED", s.whole, s.trust); sent < treeBytes {
		t.Errorf("only %d bytes were fetched", sent)
	}
}

func TestASmallPack(t *testing.T) {
	s := newKeeperScene(t, others)
	between := time.Now()
	s.fronts[0].serve(logtest.Lying(s.witnesses[0].Handler, s.witnesses[0].Key, hidesTail))
	small := s.packed(0, "witnesses' lookups in the tree", s.whole, s.trust)
	if size := len(s.content(small)); size > treeBytes/20 {
		t.Errorf("the pack has %d bytes", size)
	}
	cut := s.packed(1, isCut+"|witnesses' lookups", s.cut, s.trust)
	period := s.packed(0, "witnesses' lookups", s.whole, s.trust, "--until", between.Format(time.RFC3339Nano))
	for _, flag := range []string{"--scan", "--complete"} {
		s.packed(map[string]int{"--complete": 1}[flag], "the whole tree", s.whole, s.trust, flag)
	}
	s.fronts[1].serve(gone)
	whole := s.packed(0, "the whole tree|the witnesses that keep the leaves make no quorum", s.whole, s.trust)
	if manifest := s.unpack(whole).Get("receiptlog-pack.json"); string(manifest) != `{"version":1}`+"\n" {
		t.Errorf("a pack with the whole tree says %s", manifest)
	}

	for _, f := range []*entrance{&s.logFront, &s.fronts[0], &s.fronts[2]} {
		f.serve(gone)
	}
	for _, question := range []string{"--slice", "--complete=issuer", "--to=60009", "--since=2020-01-01"} {
		s.judge(0, "RESULT: VERIFIED", small, s.trust, question)
	}
	s.judge(0, "RESULT: VERIFIED", small, s.trust, "--complete=issuer", "--to=60009")
	s.judge(0, "RESULT: VERIFIED", period, s.trust, "--until", between.Format(time.RFC3339Nano))
	s.judge(0, "RESULT: VERIFIED", small, s.issuerFlag, s.keyFlag)
	s.judge(1, isCut, cut, s.trust)
	s.judge(2, "made with --scan", small, s.trust, "--complete")
	s.judge(2, "made with --scan", small, s.trust, "--issuer-key="+chaintest.NewKey().Write(t, t.TempDir(), "other.pub"))
	all := "--policy=" + s.file("policy", s.policy("all", ""))
	s.judge(2, "PARTLY CHECKED|no quorum of the policy signed them", small, s.issuerFlag, all)

	entries := s.unpack(small)
	const file = "files/chains.jsonl"
	spans, lookups := entries.Get("spans"), entries.Get("lookups.jsonl")
	spans[len(spans)-1] ^= 1
	s.judge(1, isCut, s.repack(entries.With(file, s.content(s.cut))), s.trust)
	s.judge(1, "NOT VERIFIED", s.repack(entries.Without(file)), s.trust, "--complete=issuer")
	s.judge(1, "not those of its signed tree", s.repack(entries.With("spans", spans)), s.trust)
	for line := range bytes.Lines(lookups) {
		// Whichever answer its maker withholds, the cut chain does not pass.
		fewer := entries.With(file, s.content(s.cut)).With("lookups.jsonl", bytes.Replace(lookups, line, nil, 1))
		var output strings.Builder
		if code := run(t.Context(), []string{"verify", s.repack(fewer), s.trust}, &output, &output); code == exitOK {
			t.Errorf("without one lookup:\n%s", &output)
		}
	}
}

func TestASmallPackJudgesNothingThatItLacks(t *testing.T) {
	s := newKeeperScene(t, others)
	// This machine remembers a head that the pack's maker has not seen.
	s.run(0, "", "submit", s.file("a.txt", []byte("a")), "--log-url", s.log.URL)
	remembers := os.Getenv("XDG_STATE_HOME")
	later := make([]tlog.Entry, 5000)
	for i := range later {
		later[i].Leaf = naivetree.Leaf(-1 - i)
	}
	_, _, err := s.log.Log.Append(t.Context(), later...)
	errtest.Must(0, err)
	s.t.Setenv("XDG_STATE_HOME", t.TempDir())
	plain := s.file("b.txt", []byte("b"))
	s.run(0, "", "submit", plain, "--log-url", s.log.URL)
	s.awaitCopies()
	policy := "--policy=" + s.file("no-issuers", regexp.MustCompile("issuer .*\n").ReplaceAll(s.content(strings.TrimPrefix(s.trust, "--trust=")), nil))
	small := s.packed(0, "witnesses' lookups", plain, policy)

	s.judge(0, "LOGGED", small, s.keyFlag)
	s.judge(2, "made with --scan", s.repack(s.unpack(small).With("files/b.txt", []byte("a"))), policy)
	s.t.Setenv("XDG_STATE_HOME", remembers)
	s.run(2, "PARTLY CHECKED|too little of the tree", "verify", small, s.keyFlag)
	s.run(0, "LOGGED", "verify", small, policy)
}

func TestALogGainsNothingByPosingAsACopy(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s, key := &keeperScene{packScene: &packScene{t: t}}, checkpoint.GenerateKey()
	keyFlag := "--log-key=" + key.Public().VerifierKey("acme")
	history := func(name string, others int) []string {
		log := logtest.Start(t, logtest.Options{Key: key, LogID: "acme", Leaves: naivetree.Range(0, others)})
		file, front, state := s.file(name, []byte(name)), new(entrance), os.Getenv("XDG_STATE_HOME")
		t.Setenv("XDG_STATE_HOME", t.TempDir())
		s.run(0, "", "submit", file, "--log-url", log.URL)
		t.Setenv("XDG_STATE_HOME", state)
		// Its head stands still, as a copy's does.
		head := httptest.NewRecorder()
		log.Handler.ServeHTTP(head, httptest.NewRequest(http.MethodGet, "/head", nil))
		s.open(front, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/head":
				_, _ = w.Write(head.Body.Bytes())
			case wire.KeyDocumentPath:
				document := httptest.NewRecorder()
				log.Handler.ServeHTTP(document, r)
				_, _ = w.Write(bytes.Replace(document.Body.Bytes(), []byte("{"), []byte(`{"copy":true,`), 1))
			default:
				log.Handler.ServeHTTP(w, r)
			}
		}))
		return []string{"verify", file, keyFlag, "--log-url", front.url}
	}
	smaller, first, rival := history("smaller", 3), history("first", 5), history("rival", 5)
	s.run(0, "LOGGED|by a copy", first...)
	s.run(1, "two histories", rival...)
	s.run(2, "PARTLY CHECKED|cannot be compared", smaller...)
}

func TestAWitnessStandsInForALogThatIsGone(t *testing.T) {
	s := newKeeperScene(t, others)
	s.run(0, "", "verify", s.whole, s.trust)
	errtest.Must(0, s.log.Close())
	s.logFront.serve(gone)
	at := "--log-url=" + s.copyURL(0)
	s.judge(2, "can stand in for it, at a URL like "+s.copyURL(0), s.whole, s.trust)
	s.run(0, "RESULT: VERIFIED|by a copy of it", "verify", s.whole, s.trust, at, "--complete=issuer")
	s.judge(1, isCut, s.cut, s.trust, at)
	s.judge(0, "RESULT: VERIFIED", s.whole, s.issuerFlag, at)
	s.judge(1, isCut, s.cut, s.issuerFlag, s.keyFlag, at)
	s.judge(1, "after this copy was made", s.file("late.txt", []byte("late")), s.keyFlag, at)
	s.judge(0, "RESULT: VERIFIED", s.packed(0, "witnesses' lookups", s.whole, s.trust, at), s.trust)
	s.run(2, "serves a copy of a log", "submit", s.whole, at)

	// One witness has the others' cosignatures too.
	s.fronts[1].serve(gone)
	s.fronts[2].serve(gone)
	s.judge(0, "RESULT: VERIFIED", s.whole, s.trust, at)
	s.judge(0, "RESULT: VERIFIED", s.packed(0, "the whole tree", s.whole, s.trust, at), s.trust)

	s.clock = clocktest.At(time.Now().Add(24 * time.Hour))
	s.judge(2, "this is a copy of the log as of", s.whole, s.trust, at)
	s.judge(0, "RESULT: VERIFIED", s.whole, s.trust, at, "--max-age=48h")
}

func TestAMirrorIsEvidenceByItself(t *testing.T) {
	s := newKeeperScene(t, func(*chaintest.Key) []checkpoint.Hash { return naivetree.Range(0, 300) })
	dir := filepath.Join(t.TempDir(), "mirror")
	from := "--mirror=" + dir
	s.run(0, "", "monitor", "--once", s.trust, from)
	old := t.TempDir()
	errtest.Must(0, os.CopyFS(old, os.DirFS(dir)))
	longer := s.submit(s.chain.Add(1))
	s.awaitCopies()
	s.run(0, "", "monitor", "--once", s.trust, from)

	// This machine knows of the seventh receipt, so the older mirror passes no cut chain, and is no fork.
	s.run(2, "the log has grown to 321 leaves since", "verify", s.whole, s.trust, "--mirror="+old)
	s.run(0, "RESULT: VERIFIED", "verify", s.whole, s.trust, "--mirror="+old, "--to=318")
	s.run(2, "the log has grown to 321 leaves since", "verify", s.whole, s.trust, "--mirror="+old, "--max-age=1h")
	s.run(2, "the log has grown to 321: use a newer copy", "verify", longer, s.trust, "--mirror="+old)
	s.run(2, "the log has grown to 321 leaves since", "verify", s.packed(0, "", s.whole, s.trust, "--mirror="+old), s.trust, "--mirror="+old)

	if s.judge(0, "RESULT: VERIFIED|by a copy of it|witnesses", longer, s.trust, from, "--complete=issuer") > 0 {
		t.Error("a server was asked")
	}
	s.judge(1, "ends at 6 here; the log holds 7", s.whole, s.trust, from)
	s.judge(0, "RESULT: VERIFIED", s.packed(0, "the whole tree", longer, s.trust, from), s.trust)
	s.run(0, "build", "list", longer, s.trust, from)
	s.judge(2, "no key inside it is trusted", longer, s.issuerFlag, from)
	s.judge(1, "does not sign with the key that was given", longer, s.issuerFlag, from, "--log-key="+checkpoint.GenerateKey().Public().VerifierKey("acme"))
	s.judge(2, "leave out --log-url", longer, s.trust, from, "--log-url", s.log.URL)
	s.judge(2, "is not a mirror", longer, s.trust, "--mirror="+t.TempDir())

	store, leaf := filepath.Join(dir, "store", "log.db"), naivetree.Leaf(5)
	errtest.Must(0, os.WriteFile(store, bytes.ReplaceAll(s.content(store), leaf[:], make([]byte, len(leaf))), 0o600))
	s.judge(2, dir+" is damaged", longer, s.trust, from)
}

func TestAMirrorKeepsTheHeadsThatBoundAPeriod(t *testing.T) {
	m := newBusyTeam(t)
	m.refresh()
	from := "--mirror=" + filepath.Join(t.TempDir(), "mirror")
	if code, stdout, stderr := m.logctl("monitor", "--once", "--trust", m.trust, from); code != exitOK {
		t.Fatal(stdout, stderr)
	}
	errtest.Must(0, m.log.Close())
	m.log = nil
	flags := strings.Join([]string{"--trust=" + m.trust, from, fourthOfMarch}, " ")
	m.expectOf(m.handOver("tuesday", "build 4-5"), flags, verify.Verified, "existed by 2026-03-04T", "by the witnesses")
	m.expectOf(m.handOver("refund"), flags, verify.NotVerified, "1 receipt of gateway is missing")
	m.expectOf(m.pack(m.handOver(), flags), "--trust="+m.trust+" "+fourthOfMarch, verify.Verified)
}

func TestAWitnessVouchesForNoBrokenTrail(t *testing.T) {
	s := newKeeperScene(t, func(issuer *chaintest.Key) []checkpoint.Hash {
		first := checkpoint.Marker{Trail: issuer.Public().Trail(), Position: 1}.Hash()
		return append(others(issuer), first, naivetree.Leaf(-1), first, naivetree.Leaf(-2))
	})
	s.judge(1, "position", s.whole, s.trust, "--complete=issuer", "--except=60001")
	s.packed(0, "the whole tree", s.whole, s.trust)
	answer := httptest.NewRecorder()
	s.witnesses[0].Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/default/ALARM.json", nil))
	if !strings.Contains(answer.Body.String(), `"kind":"trail"`) {
		t.Errorf("the witness's alarm is %s", answer.Body)
	}
}
