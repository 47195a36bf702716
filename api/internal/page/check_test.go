package page_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestEachFormatIsCheckedAndLogctlRepeatsTheCheck(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Range(0, 5)...)
	b.open(s.url)
	issuer := custodytest.NewIssuer()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(3)
	for _, c := range []struct {
		name              string
		content           []byte
		sentence, verdict string
		proofs            string
	}{
		{"custody.json", issuer.SDKReceipt().JSON(), "This receipt was", "PARTLY CHECKED", "*.tlog-proof"},
		{"chain.jsonl", chaintest.JSONL(chain.Receipts...), "All 3 receipts were", "PARTLY CHECKED", "proofs.zip"},
		{"liyagent.json", example("liyagent-bundle.json"), "All 3 receipts were", "PARTLY CHECKED", "proofs.zip"},
		{"agentics.json", example("agentics-receipts.json"), "All 2 receipts were", "PARTLY CHECKED", "proofs.zip"},
		{`-O'Brien’s <b>"$(echo x)" \ ;.txt`, []byte("minutes"), "This file was", "LOGGED", "*.tlog-proof"},
	} {
		dir := t.TempDir()
		path := chaintest.Write(t, dir, c.name, c.content)
		b.choose(path).want(notLogged, "by the log’s own signed word")
		s.append(leavesOf(c.content)...)
		b.choose(path).want(logged, c.sentence, "the log and 1 witness: “north.example”", "never changes its past", "who they are is the log’s word", "only as honest as the log")

		proofs := b.downloading(dir, c.proofs, func() { b.click("#download-proof") })
		if c.proofs == "proofs.zip" {
			archive := must(zip.OpenReader(proofs))
			if err := os.CopyFS(dir, archive); err != nil {
				t.Fatal(err)
			}
			archive.Close()
		}
		policy := filepath.Base(b.downloading(dir, "receiptlog-policy.txt", func() { b.click("#download-policy") }))
		command := b.await("#command")
		shell(t, dir, command, c.verdict)
		shell(t, dir, strings.Replace(command, "--log-url "+s.url, "--proofs . --policy "+policy, 1), "1 witness")
	}
}

func TestMarkersChangeNoAnswer(t *testing.T) {
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(90) // its entries cross the edge of a tile
	chain.Key.Write(t, dir, "issuer.pub")
	s.append(chain.Receipts[0].Leaf()) // it is entered later, so the log holds it twice
	path := chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(chain.Receipts...))
	shell(t, dir, "logctl submit chain.jsonl --issuer-key issuer.pub --log-url "+s.url, "sequence 1 to 90")
	b.open(s.url)
	b.choose(path).want(logged, "All 90 receipts were", "271 entries")
	shell(t, dir, b.await("#command"), "PARTLY CHECKED")
	b.choose(chaintest.Write(t, dir, "longer.jsonl", chaintest.JSONL(chain.Add(1).Receipts[89:]...))).want("Not all logged", "1 of these 2 receipts is not in the log")
}

func TestAHashIsTakenAsPeopleCopyItAndCanBeShared(t *testing.T) {
	s, b := newSite(t), newTab(t)
	content := []byte("minutes")
	own, leaf := fmt.Sprintf("%x", sha256.Sum256(content)), leavesOf(content)[0].String()
	b.open(s.url + "/")
	b.paste(own).want(notLogged, "covers 0 entries")
	s.append(leavesOf(content)...)
	for text, want := range map[string]string{
		"sha256:" + own: own, `"0x` + own + `",`: own, "“SHA-256: " + own + "”.": own, own + "  my minutes.txt": own, s.url + "/#hash=" + own: own,
		own + "0": "", own + "  " + leaf: "", "md5:" + own: "", own + "…": "",
	} {
		if got := evaluate[string](b, `copiedDigest($1) ?? ""`, text); got != want {
			t.Errorf("%q is read as %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"  SHA256: " + strings.ToUpper(own) + "\u00a0\u200b", leaf} {
		b.paste(text).want(logged, "by the log alone", "The time is the log’s own word", "What the hash stands for", "!hash of this hash")
	}
	link := b.await("#link")
	b.paste(own[1:]).want(unchecked, "64 characters")
	b.paste(naivetree.Leaf(1).String()).want(notLogged, "choose that instead")
	if link != s.url+"/#hash="+leaf {
		t.Errorf("the link is %s", link)
	}
	b.open(link)
	b.answer().want(logged, leaf)
}

func TestOnlyLeafHashesLeaveTheBrowser(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	content := example("agentics-receipts.json")
	leaves := leavesOf(content)
	s.append(slices.Concat(naivetree.Range(0, 3), leaves)...)
	b.open(s.url)
	b.choose(chaintest.Write(t, t.TempDir(), "secret-name.json", content)).want(logged)

	var names []string
	for _, leaf := range leaves {
		names = append(names, leaf.String())
	}
	leaf := "(" + strings.Join(names, "|") + ")"
	allowed := regexp.MustCompile(`^(GET /audit/log(/(\.well-known/agent-custody-log\.json|ready|witnesses|checkpoint|tile/0/000\.p/7|proof/` + leaf + `\?size=\d+|` +
		`checkpoints\?since=\d+&limit=\d+|consistency\?old=\d+&new=\d+))? HTTP/1.1\r\n(.+\r\n)+\r\n|` +
		`POST /audit/log/lookup HTTP/1.1\r\n(.+\r\n)+\r\n\{"leafHashes":\[("` + leaf + `",?)+\]\})$`)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if !allowed.MatchString(request) || strings.Contains(request, "secret") || strings.Contains(request, "synthetic") {
			t.Errorf("the log was sent:\n%s", request)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	asked := slices.DeleteFunc(b.requested, func(url string) bool { return strings.HasPrefix(url, "data:") })
	if len(asked) < 5 || slices.ContainsFunc(asked, func(url string) bool { return !strings.HasPrefix(url, s.url) }) {
		t.Errorf("the browser asked for %q", asked)
	}
}

// events returns Agentics receipts, one on each line.
func events(from, to int) (lines []byte) {
	for i := from; i < to; i++ {
		lines = fmt.Appendf(lines, `{"event_id":"e%d","event_hash":"%s","hash_version":4,"amount_usd":10}`+"\n", i, naivetree.Leaf(i))
	}
	return lines
}

func TestFilesOfManyReceiptsAlteredOnesAndThosePastALimit(t *testing.T) {
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	choose := func(content []byte) shown { return b.choose(chaintest.Write(t, dir, "file", content)) }
	s.append(naivetree.Leaf(-1))
	s.append(leavesOf(events(0, 300))...)
	b.open(s.url)
	choose(events(0, 300)).want(logged, "All 300 receipts were", "may have been there sooner")
	choose(events(290, 330)).want("Not all logged", "30 of these 40 receipts are not", "“e300”", "!“e299”", "And 10 more", "!Download")
	choose(bytes.Replace(events(0, 1), []byte(":10}"), []byte(":11}"), 1)).want("Not logged in this form")
	choose(bytes.ReplaceAll(events(299, 301), []byte(":10}"), []byte(":11}"))).want(notLogged, "1 receipt may have been changed")
	choose(nil).want(notLogged, "which is empty", "!issuer’s signature")

	choose(events(0, 5001)).want(unchecked, "5,001 receipts", "up to 5,000")
	choose(example("receipt.json")[:400]).want(unchecked, "agent-custody receipt", "it ends too early")
	chain := chaintest.New("demo", chaintest.NewKey()).Add(1)
	b.choose(chaintest.WriteDatabase(t, dir, "receipts.db", chain.Receipts...)).want(unchecked, "database of receipts")
	b.choose(must(filepath.Abs("../../../internal/files/pack/testdata/synthetic-v1.pack"))).want(unchecked, "This is a pack")
	huge := chaintest.Write(t, dir, "huge", nil)
	if err := os.Truncate(huge, 256<<20+1); err != nil {
		t.Fatal(err)
	}
	b.choose(huge).want(unchecked, "larger than the 256 MiB")
}

func TestAStoppedLogProvesWhatItHoldsAndDeniesNothing(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Range(0, 3)...)
	s.stop()
	b.open(s.url)
	b.paste(naivetree.Leaf(1).String()).want(logged, "This log has stopped", "“north.example”")
	b.paste(naivetree.Leaf(9).String()).want(unchecked, "has stopped")
	b.status().want("Stopped", "signing would fork the log")
	s.tell(lies{"/ready": respond(200, `{"ready":true}`)})
	b.paste(naivetree.Leaf(9).String()).want(unchecked, "error 503")
}

func TestOutsideTextStaysText(t *testing.T) {
	const markup = `<img/src=x>'$(x)`
	s, b := newSite(t, markup), newTab(t)
	content := bytes.Replace(events(0, 1), []byte(`"e0"`), []byte(`"<script>x</script>\u202e”"`), 1)
	s.append(append(leavesOf(content), checkpoint.Hash{})...)
	b.open(s.url)
	b.choose(chaintest.Write(t, t.TempDir(), "a\u202eb\n.json", content)).want(logged, markup, `“<script>x</script>\u{202e}"”`, `a\u{202e}b\u{a}.json`, "logctl verify FILE ")
	b.status().want("Running", markup)
	s.tell(lies{"/lookup": respond(500, `{"error":"<img src=x>"}`)})
	b.paste(naivetree.Leaf(0).String()).want(unchecked, "<img src=x>")
	if n := evaluate[int](b, `document.querySelectorAll("img, main script").length`); n != 0 {
		t.Errorf("%d elements came from outside text", n)
	}
}

func TestAFileThatIsLoggedByLinesIsLeftToLogctl(t *testing.T) {
	const byLines, first, rest = "Check it with logctl", "{\"n\":\"é\"}\n", "{\"n\":2}\n{\"n\":3}\n"
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	b.open(s.url)
	choose := func(name, content string) shown { return b.choose(chaintest.Write(t, dir, name, []byte(content))) }
	choose("a.jsonl", first+rest).want(notLogged)
	s.append(leavesOf([]byte(first + "{}\n"))...)
	shell(t, dir, "logctl submit a.jsonl --log-url "+s.url, "lines 1 to 3")
	choose("earlier.jsonl", first+"{}\n").want(logged)
	choose("a.jsonl", first+rest).want(byLines, "one by one")
	shell(t, dir, b.await("#command"), "RESULT: LOGGED")

	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first))
	for name, content := range map[string]string{
		"cut.jsonl": first, "cut.txt": "\ufeff \r\n" + strings.ReplaceAll(first, "\n", "\r\n"), "utf16.txt": utf16, "headless.NDJSON": rest, "edited.jsonl": "{}\n" + rest,
	} {
		choose(name, content).want(byLines)
		s.append(leavesOf([]byte(content))...)
		choose(name, content).want(byLines)
	}
	choose("emptied.jsonl", "").want("Could not check", "no lines")
}
