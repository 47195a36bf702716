package logctl

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/receipt"
)

// submitScene is a log, and a synthetic issuer's chain of ten receipts.
type submitScene struct {
	t       *testing.T
	log     *logtest.Log
	client  *client.Client
	url     string
	key     *chaintest.Key
	keyFlag string
	demo    *chaintest.Chain
}

func newSubmitScene(t *testing.T) *submitScene {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s := &submitScene{t: t, log: logtest.Start(t, logtest.Options{}), key: chaintest.NewKey()}
	s.url, s.keyFlag, s.demo = s.log.URL, "--issuer-key="+s.key.Write(t, t.TempDir(), "issuer.pub"), chaintest.New("demo", s.key).Add(10)
	var err error
	if s.client, err = client.New(client.Config{URL: s.url}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *submitScene) file(parts ...[]chaintest.Receipt) string {
	return write(s.t, s.t.TempDir(), "receipts.jsonl", chaintest.JSONL(slices.Concat(parts...)...))
}

// run requires an exit code, the log's size afterwards, and words in the output.
func (s *submitScene) run(args []string, code int, size uint64, words ...string) string {
	s.t.Helper()
	got, stdout, stderr := logctl(s.t, append(args, "--log-url", s.url)...)
	head, err := s.client.Head(s.t.Context())
	missing := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(stdout+stderr, word) })
	if err != nil || got != code || head.Tree.Size != size || missing {
		s.t.Fatalf("exit code %d and %d leaves (%v), want %d, %d and %q:\n%s%s", got, head.Tree.Size, err, code, size, words, stdout, stderr)
	}
	return stdout + stderr
}

func (s *submitScene) submit(path string, code int, size uint64, words ...string) {
	s.t.Helper()
	s.run([]string{"submit", path, s.keyFlag}, code, size, words...)
}

// race has a rival's file submitted just before the next append.
func (s *submitScene) race(rival string) {
	var once sync.Once
	s.front(func(http.ResponseWriter, *http.Request) bool {
		once.Do(func() { logctl(s.t, "submit", rival, s.keyFlag, "--log-url", s.log.URL) })
		return false
	})
}

// custodyIssuer makes the scene's key that of a new agent-custody issuer.
func (s *submitScene) custodyIssuer() *custodytest.Issuer {
	issuer := custodytest.NewIssuer()
	s.keyFlag = "--issuer-key=" + write(s.t, s.t.TempDir(), "issuer.pub", issuer.Key.Public().PEM())
	return issuer
}

func TestSubmitFillsAChainsSlotsOnce(t *testing.T) {
	s := newSubmitScene(t)
	all, proofs := s.file(s.demo.Receipts), t.TempDir()
	s.run([]string{"submit", all}, 1, 0, "chain demo: ", "--issuer-key")
	s.run([]string{"submit", all, "--issuer-key", chaintest.NewKey().Write(t, t.TempDir(), "k")}, 1, 0, "chain demo, sequence 1: receipt signatures")
	// A leaf that was logged without its slot is logged again with it.
	if _, err := s.client.Append(t.Context(), client.Entry{Leaf: s.demo.Receipts[1].Leaf()}); err != nil {
		t.Fatal(err)
	}
	s.submit(s.file(s.demo.Receipts[:6]), 0, 19, "logged   ", "(chain demo, sequence 1 to 6)")
	s.submit(all, 0, 31, "(chain demo, sequence 1 to 10, 4 new)\n1 logged, 0 already logged\n")
	s.run([]string{"submit", all, s.keyFlag, "--proofs", proofs}, 0, 31, "already  ", "(chain demo, sequence 1 to 10)")
	s.run([]string{"verify", all, s.keyFlag}, 0, 31)
	for _, r := range s.demo.Receipts {
		proof, err := proofdir.Dir(proofs).Read(r.Leaf())
		if head, _ := proof.Checkpoint.UnverifiedHead(); err != nil || head.Tree.VerifyInclusion(r.Leaf(), proof.Inclusion) != nil {
			t.Fatalf("a receipt has no sound proof: %v", err)
		}
	}
}

func TestSubmitNamesATornLineAndLogsTheRest(t *testing.T) {
	s := newSubmitScene(t)
	r := s.demo.Receipts
	torn := write(t, t.TempDir(), "live.jsonl", slices.Concat(chaintest.JSONL(r[:2]...), r[2][:200], []byte("\n"), chaintest.JSONL(r[2:]...)))
	s.submit(torn, 2, 30, "line 3", "(chain demo, sequence 1 to 10)", "1 logged, 0 already logged, 1 unreadable")
}

func TestSubmitPassesOverAReadmeButNoUnknownJSON(t *testing.T) {
	s, dir := newPackScene(t, 0), t.TempDir()
	write(t, dir, "README.md", []byte("text"))
	submit := []string{"submit", dir, s.issuerFlag, "--log-url", s.log.URL}
	s.run(2, "no files were found", submit...)
	write(t, dir, "c.jsonl", chaintest.JSONL(chaintest.New("demo", s.issuer).Add(2).Receipts...))
	s.run(0, "README.md: it is no receipt|1 logged, 0 already logged\n", submit...)
	write(t, dir, "more.json", []byte("{}"))
	s.run(1, "more.json: no issuer signed it", submit...)
}

func TestSubmitGivesASecondHistoryNoSlots(t *testing.T) {
	s := newSubmitScene(t)
	s.submit(s.file(s.demo.Receipts), 0, 30)
	second := s.demo.Fork(6).Add(9).Receipts
	around := slices.Concat(chaintest.New("a", s.key).Add(2).Receipts, chaintest.New("z", s.key).Add(3).Receipts)
	s.submit(s.file(second, around), 1, 63, "chain demo, sequence 7: the log holds another", "2 logged, 0 already logged, 1 refused")
	s.submit(s.file(second[6:]), 1, 63, "chain demo, sequence 7: the log holds another", "two hosts", "rewritten", "a key of its own")
	s.submit(s.file(second[10:]), 1, 63, "chain demo, sequence 10: ", "second history", "two hosts")
	s.submit(s.file(second[11:]), 1, 63, "the log has no sequence 11")
	s.run([]string{"verify", s.file(s.demo.Receipts), s.keyFlag}, 0, 63)
}

func TestSubmitGoesOnWhenARivalTakesASlotFirst(t *testing.T) {
	s := newSubmitScene(t)
	s.race(s.file(s.demo.Fork(3).Add(1).Receipts))
	s.submit(s.file(s.demo.Receipts, chaintest.New("z", s.key).Add(3).Receipts), 1, 35, "chain demo, sequence 4: the log holds another", "(chain z, sequence 1 to 3)")
}

func TestSubmitGivesASliceSlotsOnlyWhereItContinuesTheLog(t *testing.T) {
	s := newSubmitScene(t)
	next := chaintest.NewKey()
	all := s.demo.Rotate(next).Add(3).Receipts
	lone := func(sequence int) string { return write(t, t.TempDir(), "r.json", all[sequence-1]) }
	s.submit(s.file(all[3:6]), 1, 6, "chain demo, sequence 4: ", "the log has no sequence 3", "(3 receipts are logged without a slot)")
	s.submit(lone(1), 0, 9, "(chain demo, sequence 1)")
	s.submit(lone(3), 1, 11, "the log has no sequence 2")
	s.submit(lone(2), 0, 14)
	s.submit(chaintest.WriteDatabase(t, t.TempDir(), "receipts.db", all[2:6]...), 0, 22, "sequence 3 to 6")
	s.submit(s.file(all[4:12]), 0, 46, "sequence 5 to 12, 6 new") // with the record of the rotation
	// After a rotation, the key that signed a slice is not the one that its slots follow from.
	nextFile := next.Write(t, t.TempDir(), "issuer.pub")
	s.keyFlag = "--issuer-key=" + nextFile
	s.submit(s.file(all[12:]), 1, 50, "the key that signed its first receipt")
	s.key.WriteRotated(t, nextFile)
	s.submit(s.file(all[12:]), 0, 54)
	s.run([]string{"verify", s.file(all), s.keyFlag, "--complete"}, 0, 54)
}

func TestSubmitScreensUnpublishedFormatsByTheirChecks(t *testing.T) {
	const fingerprint = "--issuer-fingerprint=fb3472b6aa3efc15a6206e3b6b9644c8b71bd26cc3f9ca02316c2d1874da3f13"
	s, example := newSubmitScene(t), func(name string) string { return filepath.Join("..", "..", "..", "examples", name) }
	bundle, list := example("liyagent-bundle.json"), example("agentics-receipts.json")
	s.run([]string{"submit", bundle, "--issuer-fingerprint", strings.Repeat("0", 64)}, 1, 0, "manifest attestation")
	s.submit(bundle, 1, 0, "manifest attestation")
	s.run([]string{"submit", example("receipt.json"), fingerprint}, 1, 0, "--issuer-key")
	s.submit(list, 1, 0, "nothing shows that the named issuer made this")
	s.run([]string{"submit", bundle, list, fingerprint}, 1, 3, "1 logged, 0 already logged, 2 refused")
	s.run([]string{"submit", bundle, "--issuer-key", example("liyagent-audit-key.json")}, 0, 3, "\n0 logged")
	s.run([]string{"submit", list}, 0, 7)
	s.run([]string{"verify", bundle, fingerprint, "--allow-partial"}, 0, 7)
	s.run([]string{"verify", list, fingerprint, "--allow-partial"}, 1, 7)
}

func TestSubmitWarnsOfAHeadThatCanNeverVerify(t *testing.T) {
	s, issuer := newSubmitScene(t), custodytest.NewIssuer()
	for i, c := range []struct {
		log     custodytest.Log
		warning string
	}{
		{custodytest.Log{Key: issuer.Key}, ""},
		{custodytest.Log{Key: s.log.Key, ID: s.log.LogID}, ""},
		{custodytest.Log{Key: s.log.Key, ID: "elsewhere"}, "names another log, elsewhere"},
		{custodytest.Log{Key: checkpoint.GenerateKey(), ID: s.log.LogID}, "is not signed by the log's key"},
	} {
		issuer.Append = c.log.Append
		output := s.run([]string{"submit", issuer.SDKReceipt().Write(t, t.TempDir())}, 0, uint64(i+1), c.warning)
		if c.warning == "" && strings.Contains(output, "warning") {
			t.Errorf("case %d printed:\n%s", i, output)
		}
	}
}

func TestSubmitGivesAnIDToOneReceipt(t *testing.T) {
	s := newSubmitScene(t)
	issuer := s.custodyIssuer()
	pair := func() (first, second string) {
		b := issuer.SDKReceipt()
		return b.Write(t, t.TempDir()), issuer.Seal(issuer.SDK().Set("receiptId", b.ID).Set("tool.name", "other")).Write(t, t.TempDir())
	}
	first, second := pair()
	s.run([]string{"submit", second, first, first}, 1, 0, "a different receipt in "+first, "a different receipt in "+second, "3 refused")
	s.run([]string{"submit", first}, 0, 1)
	s.submit(first, 0, 4, "already  ", "(leaf 0, now in the slot of its id, now entered in the issuer's trail)")
	s.submit(first, 0, 4, "(leaf 0)")
	s.submit(second, 1, 6, "the log holds another receipt with the id", "used the id twice", "signed again", "logged all the same, as leaf 5")
	s.run([]string{"verify", second, s.keyFlag}, 1, 6)
	s.run([]string{"submit", second, first, s.keyFlag}, 1, 6, "already  "+first, "refused  "+second)

	first, second = pair()
	s.race(first)
	s.run([]string{"submit", second, issuer.SDKReceipt().Write(t, t.TempDir()), s.keyFlag}, 1, 14, "refused  "+second, "(leaf 11)\n1 logged")

	// An authorization shares its receipt's id, and takes no slot.
	dir := t.TempDir()
	bundle, authorization := issuer.GatewayReceipt()
	bundle.Write(t, dir)
	write(t, dir, bundle.ID+".authorization.json", authorization.JSON())
	s.submit(dir, 0, 19, "2 logged")

	// Both rivals are logged, so one must get the slot, or each would verify.
	first, second = pair()
	s.run([]string{"submit", first, second, second, s.keyFlag, "--proofs", t.TempDir()}, 1, 24, "1 logged", "2 refused")
	s.run([]string{"verify", first, s.keyFlag}, 0, 24)
	s.run([]string{"verify", second, s.keyFlag}, 1, 24)

	// Anyone can pad an envelope, so such a copy must not become an entry that the issuer's own receipts lack.
	text := errtest.Must(os.ReadFile(first))
	for _, member := range []string{`"payloadType"`, `"keyid"`} {
		s.submit(write(t, t.TempDir(), "padded.json", bytes.ReplaceAll(text, []byte(member), []byte(`"note":1,`+member))), 1, 24)
	}
}

func TestSubmitRecordsARotationAfterTheChains(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	rotated := s.demo.Rotate(next).Add(1).Receipts
	all := s.file(rotated, chaintest.New("z", s.key).Add(1).Receipts)
	s.submit(all, 0, 45)
	s.submit(all, 0, 45)
	from, to := s.key.Public(), next.Public()
	record, err := s.client.LeavesAt(t.Context(), []uint64{39, 40, 41, 42, 43, 44})
	marker := func(position uint64) checkpoint.Hash {
		return checkpoint.Marker{Trail: from.Trail(), Position: position, Slotted: true}.Hash()
	}
	if err != nil || record[39] != marker(13) || record[40] != receipt.PredecessorSlot(sha256.Sum256(to[:])) || record[41] != sha256.Sum256(from[:]) ||
		record[42] != marker(14) || record[43] != receipt.SuccessorSlot(sha256.Sum256(from[:])) || record[44] != sha256.Sum256(to[:]) {
		t.Errorf("the last leaves are %v: %v", record, err)
	}

	other := chaintest.NewKey()
	s.keyFlag = "--issuer-key=" + other.Write(t, t.TempDir(), "issuer.pub")
	s.submit(s.file(chaintest.New("b", other).Add(1).Rotate(next).Receipts), 1, 54, "(chain b, sequence 1 to 2)", "sequence 2: the receipt is logged, but its rotation", "two keys")
}
