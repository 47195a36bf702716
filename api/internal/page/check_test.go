package page_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"golang.org/x/text/encoding/unicode"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestTheColourIsTheVerdictAndTheCommandGivesTheSame(t *testing.T) {
	s, b, dir := newSite(t, "north.example"), newTab(t), t.TempDir()
	chain, custody := chaintest.New("demo", chaintest.NewKey()).Add(6), custodytest.NewIssuer()
	all, again, bundle := chain.Receipts, chain.Fork(2).Add(4), custody.SDKReceipt()
	granted, _ := custody.GatewayReceipt()
	s.submit(chain.Key.Public(), chaintest.JSONL(all...))
	s.submit(custody.Key.Public(), bundle.JSON())
	s.submit(custody.Key.Public(), granted.JSON())
	s.append(slices.Concat(leavesOf(chaintest.JSONL(again.Receipts...)), leavesOf([]byte("minutes")), leavesOf(example("liyagent-bundle.json")), leavesOf(example("agentics-receipts.json")))...)
	unsigned := regexp.MustCompile(`,"proof":\{[^}]*\}`).ReplaceAll(all[2], nil)
	keys := string(chain.Key.Public().PEM()) + string(custody.Key.Public().PEM())
	b.do(chromedp.EmulateViewport(360, 640))
	b.open(s.url)
	trusted := ""
	for _, c := range []struct {
		trust, name     string
		content         []byte
		title, sentence string
	}{
		{"", "whole.jsonl", chaintest.JSONL(all...), partly, "Who signed it was not checked"},
		{"", "cut.jsonl", chaintest.JSONL(all[:4]...), partly, "Who signed it was not checked"},
		{"", "gapped.jsonl", chaintest.JSONL(all[0], all[1], all[3], all[4], all[5]), notVerified, "There is a gap: this copy lacks receipt 3"},
		{"", "unsigned.json", unsigned, notVerified, "The signature is missing"},
		{"", "bundle.json", bundle.JSON(), partly, "Who signed it was not checked"},
		{"", "liyagent.json", example("liyagent-bundle.json"), partly, "No signature is known"},
		{"", "agentics.json", example("agentics-receipts.json"), partly, "Agentics has published no rule"},
		{"", `-O'Brien’s <b>"$(echo x)" \ ;.txt`, []byte("minutes"), logged, "This file is in the log"},
		{"", "other.txt", []byte("Minutes"), notLogged, "The log does not hold this file"},
		{keys, "whole.jsonl", chaintest.JSONL(all...), verified, "6 receipts, signed by key"},
		{keys, "cut.jsonl", chaintest.JSONL(all[:4]...), notVerified, "is cut short: it has 4 receipts here, and the log holds 6"},
		{keys, "headless.jsonl", chaintest.JSONL(all[2:]...), notVerified, "The start is cut off"},
		{keys, "again.jsonl", chaintest.JSONL(again.Receipts...), notVerified, "not the version of the chain “demo” that was logged"},
		{keys, "edited.jsonl", bytes.Replace(chaintest.JSONL(all...), []byte("success"), []byte("failure"), 1), notVerified, "No trusted key signed receipt 1"},
		{keys, "unsigned.json", unsigned, notVerified, "The signature is missing"},
		{keys, "third.json", all[2], partly, "one receipt of a longer chain"},
		{keys, "approved.json", bytes.Replace(bundle.JSON(), []byte("{"), []byte(`{"approved_by":"the board",`), 1), partly, "No signature covers “approved_by”"},
		{keys, "bundle.json", bundle.JSON(), verified, "This receipt, signed by key"},
		{keys, "granted.json", granted.JSON(), partly, "Only logctl checks its grant"},
		{keys, "forged.json", custodytest.NewIssuer().SDKReceipt().JSON(), notVerified, "No trusted key signed this receipt"},
		{keys, "minutes.txt", []byte("minutes"), notVerified, "no known receipt format"},
	} {
		if c.trust != trusted {
			trusted = c.trust
			b.trust(trusted)
		}
		evaluate[bool](b, `(scrollTo(0, 0), true)`)
		answer := b.choose(chaintest.Write(t, dir, c.name, c.content)).want(c.title)
		if !strings.Contains(answer.sentence, c.sentence) || !b.isInView("#answer .sentence") {
			t.Errorf("%s: want %q on the screen, in %q", c.name, c.sentence, answer.sentence)
		}
		answer.repeatIn(dir)
	}

	b.choose(filepath.Join(dir, "cut.jsonl"))
	b.ask("whole", "", "2020-01-01").want(verified, "was whole as of 1 January 2020", "has gone on since", "!is whole").repeatIn(dir)
	b.ask("whole", "", "")
	b.trust("")
	b.choose(chaintest.Write(t, dir, "grown.jsonl", chaintest.JSONL(chain.Add(2).Receipts...))).want(partly, "ties 6 of the 8", "The last of the 6 that the log holds")
}

func TestWhatWasNotShownIsCountedAndCanBeAskedFor(t *testing.T) {
	s, b, dir, key := newSite(t), newTab(t), t.TempDir(), chaintest.NewKey()
	shown, withheld := chaintest.New("shown", key).Add(90), chaintest.New("withheld", key).Add(2)
	s.submit(key.Public(), chaintest.JSONL(shown.Receipts...))
	s.submit(key.Public(), chaintest.JSONL(withheld.Receipts...))
	b.open(s.url)
	b.trust(fmt.Sprintf("issuer ci %x", key.Public()))
	b.choose(chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(shown.Receipts...))).want(verified, "90 of the 92 receipts that ci has logged").repeatIn(dir)
	b.anew(func() { b.click("#ask-all") }).want(notVerified, "2 receipts of ci are missing", "--complete=issuer").repeatIn(dir)
	b.choose(chaintest.Write(t, dir, "part.jsonl", chaintest.JSONL(shown.Receipts[3:9]...)))
	b.ask("slice", "", "").want(verified, "--slice", "not whether their chains are whole").repeatIn(dir)
}

func TestAHashIsFoundInWhatIsPastedAndItsCheckCanBeShared(t *testing.T) {
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	content := []byte("minutes")
	own, leaf, other := fmt.Sprintf("%x", sha256.Sum256(content)), leavesOf(content)[0].String(), naivetree.Leaf(1).String()
	b.open(s.url + "/")
	b.paste(own).want(notLogged).repeatIn(dir)
	s.append(leavesOf(content)...)
	for _, text := range []string{
		"Hash: " + own, "> " + own, "SHA256 (f) = " + own, `"0x` + own + `",`, own + "  my minutes.txt", s.url + "/#hash=" + own,
		"  SHA256: " + strings.ToUpper(own) + "\u00a0\u200b", "Here: " + own[:30] + " > " + own[30:] + ".", own + " is " + own,
	} {
		b.paste(text).want(logged, "Checked: "+own, s.url+"/#hash="+own, "What the hash stands for")
	}
	for text, phrase := range map[string]string{own + "0": "no hash", own[1:]: "64 characters", own + "  " + leaf: "2 different hashes"} {
		b.paste(text).want(unchecked, phrase)
	}
	b.paste(leaf).want(logged, s.url+"/#hash="+leaf).repeatIn(dir)
	b.anew(func() { b.pasteAnywhere("Hash:\n> " + own + "\n") }).want(logged).repeatIn(dir)

	b.follow("status")
	b.follow("check")
	b.do(chromedp.Reload())
	if b.answer().want(logged, "Checked: "+own); evaluate[string](b, `document.getElementById("hash").value`) != own {
		t.Error("the field does not have the hash")
	}
	b.anew(func() { evaluate[string](b, `location.hash = "hash=" + $1`, other) }).want(notLogged, other, "choose that instead")
	b.anew(func() { evaluate[bool](b, `(history.back(), true)`) }).want(logged, own)
	evaluate[bool](b, `(document.getElementById("hash").focus(), true)`)
	must(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: "0"}))
	if text := b.await("#answer"); text != "" || strings.Contains(run(b, chromedp.Location()), own) {
		t.Errorf("under another hash there is still:\n%s", text)
	}

	b.trust(string(checkpoint.GenerateKey().Public().PEM()))
	b.paste(own).want(partly, "A hash shows no signature").repeatIn(dir)
}

func TestOnlyLeafHashesLeaveTheBrowser(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	content := example("agentics-receipts.json")
	leaves := leavesOf(content)
	s.append(slices.Concat(naivetree.Range(0, 3), leaves)...)
	b.open(s.url)
	b.choose(chaintest.Write(t, t.TempDir(), "secret-name.json", content)).want(partly, "was logged by")

	allowed := regexp.MustCompile(`^(GET /audit/log(/(\.well-known/agent-custody-log\.json|witnesses|checkpoint|checkpoints\?since=\d+&limit=\d+))? HTTP/1.1\r\n(.+\r\n)+\r\n|` +
		`POST /audit/log/(lookup(\?size=7)?|spans) HTTP/1.1\r\n(.+\r\n)+\r\n\{("leafHashes":\[("[0-9a-f]{64}",?)+\]|"spans":[][0-9,]+)\})$`)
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
	choose(events(0, 300)).want(partly, "300 partly checked", "Show more")
	choose(events(290, 330)).want(notVerified, "does not hold receipts 11 to 40", "!Download")
	choose(bytes.Replace(events(0, 1), []byte(":10}"), []byte(":11}"), 1)).want(notVerified, "but not these contents")
	choose(example("receipt.json")[:400]).want(unchecked, "agent-custody receipt", "it ends too early")
	huge := chaintest.Write(t, dir, "huge", nil)
	if err := os.Truncate(huge, 256<<20+1); err != nil {
		t.Fatal(err)
	}
	b.choose(huge).want(unchecked, "larger than the 256 MiB")
}

func TestAStoppedLogProvesWhatItHoldsAndCallsNoChainWhole(t *testing.T) {
	s, b, dir := newSite(t, "north.example"), newTab(t), t.TempDir()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(2)
	s.submit(chain.Key.Public(), chaintest.JSONL(chain.Receipts...))
	s.append(naivetree.Range(0, 3)...)
	s.stop()
	b.open(s.url)
	b.paste(naivetree.Leaf(1).String()).want(logged, "This log has stopped", "“north.example”")
	b.paste(naivetree.Leaf(9).String()).want(unchecked, "cannot say that something is not in it").repeatIn(dir)
	b.trust(string(chain.Key.Public().PEM()))
	b.choose(chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(chain.Receipts...))).want(unchecked, "may have lost entries").repeatIn(dir)
}

func TestOutsideTextStaysText(t *testing.T) {
	const markup = `<img/src=x>'$(x)`
	s, b := newSite(t, markup), newTab(t)
	chain := chaintest.New("<script>x</script>\u202e”", chaintest.NewKey()).Add(2, chaintest.Set("credentialSubject.action.tool_name", "<img src=x>\n"))
	s.append(leavesOf(chaintest.JSONL(chain.Receipts...))...)
	b.open(s.url)
	b.choose(chaintest.Write(t, t.TempDir(), "a\u202eb\n.json", chaintest.JSONL(chain.Receipts...))).
		want(partly, markup, `<script>x</script>\u{202e}`, `<img src=x>\u{a}`, `a\u{202e}b\u{a}.json`, "logctl verify FILE ")
	b.status().want("Running", markup)
	s.tell(lies{"/spans": respond(400, `{"error":"<img src=x>"}`)})
	b.paste(chain.Receipts[0].Leaf().String()).want(unchecked, "<img src=x>")
	if n := evaluate[int](b, `document.querySelectorAll("img, main script").length`); n != 0 {
		t.Errorf("%d elements came from outside text", n)
	}
}

func TestAFileThatIsLoggedByLines(t *testing.T) {
	const first, rest = "{\"n\":\"é\"}\n", "{\"n\":2}\n{\"n\":3}\n"
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	b.open(s.url)
	choose := func(name, content string) shown { return b.choose(chaintest.Write(t, dir, name, []byte(content))) }
	choose("a.jsonl", first+rest).want(notLogged)
	shell(t, dir, "logctl submit a.jsonl --log-url "+s.url, "lines 1 to 3")
	choose("utf16.txt", must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first+rest))).want(logged, "The file is whole").repeatIn(dir)
	choose("cut.jsonl", first).want(notVerified, "cut short").repeatIn(dir)
}
