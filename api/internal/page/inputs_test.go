package page_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// zipOf writes dir's files to a zip beside it.
func zipOf(t *testing.T, dir string) string {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	if err := archive.AddFS(os.DirFS(dir)); err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	return chaintest.Write(t, filepath.Dir(dir), filepath.Base(dir)+".zip", content.Bytes())
}

func folder(t *testing.T, parent, name string) string {
	if err := os.MkdirAll(filepath.Join(parent, name), 0o700); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(parent, name)
}

func (b *tab) rows() []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll("#calls tbody tr")].map((row) => row.innerText.replace(/\s+/g, " "))`)
}

func TestFilesAFolderAndAZipAreOneSet(t *testing.T) {
	s, b, dir := newSite(t, "north.example"), newTab(t), t.TempDir()
	key, custody := chaintest.NewKey(), custodytest.NewIssuer()
	build, deploy, bundle := chaintest.New("build", key).Add(5), chaintest.New("deploy", key).Add(3), custody.SDKReceipt()
	s.submit(key.Public(), chaintest.JSONL(slices.Concat(build.Receipts, deploy.Receipts)...))
	s.submit(custody.Key.Public(), bundle.JSON())
	set := folder(t, dir, "March audit")
	paths := []string{
		chaintest.Write(t, set, "build.jsonl", chaintest.JSONL(build.Receipts...)),
		chaintest.Write(t, set, "deploy.json", chaintest.List(deploy.Receipts...)),
		chaintest.Write(t, set, "refund.json", bundle.JSON()),
	}
	chaintest.Write(t, folder(t, set, "notes"), "README.md", []byte("Receipts."))
	b.do(chromedp.EmulateViewport(1000, 800))
	b.open(s.url)
	b.trust(fmt.Sprintf("issuer ci %x\nissuer gateway %x\n%s", key.Public(), custody.Key.Public(), s.witnessLine(0)))

	const sentence = "9 receipts, signed by gateway and ci, are in the log"
	b.choose(paths...).want(verified, sentence, "Both chains are whole").repeatIn(set)
	b.anew(func() { b.drop(set) }).want(verified, sentence, "“March audit/notes/README.md”: it is no receipt").repeatIn(dir)
	b.anew(func() { b.do(chromedp.SetUploadFiles("#folder", []string{set})) }).want(verified, sentence).repeatIn(dir)
	b.choose(zipOf(t, set)).want(verified, sentence).repeatIn(dir)
	if rows := b.rows(); len(rows) != 9 || !strings.Contains(strings.Join(rows, "\n"), " success ci build, no. 5 ") {
		t.Errorf("the table is %q", rows)
	}
	if lanes := b.await("#timeline"); !strings.Contains(lanes, "build") || !strings.Contains(lanes, "gateway") {
		t.Errorf("the timeline has %q", lanes)
	}

	chaintest.Write(t, set, ".hidden.json", custodytest.NewIssuer().SDKReceipt().JSON())
	b.choose(zipOf(t, set)).want(partly, ".hidden.json” was passed over").repeatIn(dir)
	deploy.Receipts[2] = deploy.Receipts[2].With(chaintest.Set("credentialSubject.action.tool_name", "forged_tool"))
	chaintest.Write(t, set, "deploy.json", chaintest.List(deploy.Receipts...))
	b.anew(func() { b.drop(set) }).want(notVerified, "3 not verified, 6 verified", "!forged_tool").repeatIn(dir)
	if rows := b.rows(); len(rows) != 9 || !strings.HasPrefix(rows[0], "Not verified It fails here deploy, no. 3") || !strings.HasPrefix(rows[3], "Verified") {
		t.Errorf("the table is %q", rows)
	}

	whole := must(os.ReadFile(zipOf(t, set)))
	b.choose(chaintest.Write(t, dir, "cut.zip", whole[:len(whole)/2])).want(unchecked, "cut short")
	b.choose(chaintest.WriteDatabase(t, dir, "receipts.db", build.Receipts...)).want(unchecked, "database of receipts", "Ask whoever sent it for a pack")

	// A zip of other files may have been logged as it is.
	b.trust("")
	plain := zipOf(t, filepath.Join(set, "notes"))
	b.choose(plain).want(notLogged).repeatIn(set)
	s.append(leavesOf(must(os.ReadFile(plain)))...)
	b.choose(plain).want(logged, "read as a plain file").repeatIn(set)
}

func TestThePageTakesItsOwnProofsAlsoWhenTheLogIsGone(t *testing.T) {
	s, b, dir := newSite(t, "north.example"), newTab(t), t.TempDir()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(3)
	s.submit(chain.Key.Public(), chaintest.JSONL(chain.Receipts...))
	s.append(leavesOf([]byte("minutes"))...)
	file := chaintest.Write(t, dir, "minutes.txt", []byte("minutes"))
	b.open(s.url)
	b.trust(s.vkey() + "\n" + s.witnessLine(0))
	b.choose(file).want(logged)
	proof := b.downloading(dir, "*.tlog-proof", func() { b.click("#download-proof") })
	b.choose(chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(chain.Receipts...))).want(partly)
	proofs := b.downloading(dir, "proofs.zip", func() { b.click("#download-proof") })

	text := must(os.ReadFile(proof))
	b.choose(chaintest.Write(t, dir, "renamed.tlog-proof", bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))).want(logged).repeatIn(dir)
	b.choose(chaintest.Write(t, dir, naivetree.Leaf(0).String()+".tlog-proof", text)).want(notVerified, "another leaf’s").repeatIn(dir)
	b.choose(chaintest.Write(t, dir, "cut.tlog-proof", text[:60])).want(unchecked, "damaged")
	for _, told := range []lies{nil, {"": respond(502, "")}} {
		s.tell(told)
		asked := map[bool]string{true: "--log-url", false: "!--log-url"}[told == nil]
		b.choose(proof).want(logged, "What the hash stands for", asked).repeatIn(dir)
		b.choose(proofs).want(logged, "3 proofs’ entries are in the log", asked).repeatIn(dir)
		b.choose(file, proof).want(logged, "This file is in the log", "--proofs .", asked).repeatIn(dir)
	}
	b.choose(file).want(unchecked, "error 502")
	b.choose(proofs)
	b.ask("issuer", "", "").want(logged, "was not asked")
}

func TestASavedCopyChecksAPackForAPeriodWithNoNetwork(t *testing.T) {
	s, b, dir, key := newSiteAt(t, march(2, 9)), newTab(t), t.TempDir(), chaintest.NewKey()
	all, some := folder(t, dir, "all"), folder(t, dir, "some")
	for _, id := range []string{"monday", "tuesday", "wednesday"} {
		content := chaintest.JSONL(chaintest.New(id, key).Add(2).Receipts...)
		s.submit(key.Public(), content)
		s.clock.Advance(24 * time.Hour)
		if chaintest.Write(t, all, id+".jsonl", content); id != "tuesday" {
			chaintest.Write(t, some, id+".jsonl", content)
		}
	}
	s.append(naivetree.Leaf(0))
	trust := fmt.Sprintf("log %s %s\nissuer ci %x\nquorum none\n", s.vkey(), s.url, key.Public())
	chaintest.Write(t, dir, "team.trust", []byte(trust))
	for _, name := range []string{"all", "some"} {
		shell(t, dir, fmt.Sprintf("logctl pack %s --out %[1]s.pack --trust team.trust --since 2020-03-01 --until 2020-03-05 || true", name), "wrote")
	}
	whole, lacking := filepath.Join(dir, "all.pack"), filepath.Join(dir, "some.pack")
	b.open(s.url)
	b.trust(trust)
	b.choose(whole).want(verified, "a pack of 6 receipts", "--log-url").repeatIn(dir)
	saved := b.downloading(t.TempDir(), "receiptlog.html", func() { b.pin("#save", "", "", trust) })

	b = newTab(t)
	b.open("file://" + saved)
	b.choose(lacking).want(unchecked, "which its maker chose").repeatIn(dir)
	b.anew(func() { b.click("#accept-moment") }).want(verified, "Both chains were whole as of 5 March 2020", "4 of the 6 receipts that ci has logged", "--to ").repeatIn(dir)
	b.ask("whole", "2020-03-02", "2020/3/5").want(notVerified, "2 receipts of ci are missing, logged by 3 March 2020").repeatIn(dir)
	b.ask("whole", "2020-03-04", "2020-03-04 23:30").want(verified, "Nothing is missing of what ci logged from 4 March 2020").repeatIn(dir)
	b.ask("whole", "2020-03-02", "2020-04-01").want(notVerified, "Ask for a newer one").repeatIn(dir)
	b.ask("whole", "03/02/2020", "").want(unchecked, "Write the year first")
	b.ask("whole", "2020-03-02", "2020-03-05")
	b.choose(whole).want(verified, "6 receipts, signed by ci", "the key that is pinned in this copy").repeatIn(dir)
	content := must(os.ReadFile(whole))
	content[len(content)/2] ^= 1
	b.choose(chaintest.Write(t, dir, "altered.pack", content)).want(unchecked, "damaged or was altered")

	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.ContainsFunc(b.requested, func(url string) bool { return strings.HasPrefix(url, "http") }) {
		t.Errorf("the copy asked for %q", b.requested)
	}
}
