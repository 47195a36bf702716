package page_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// startLogd runs the real program, and returns its URL.
func startLogd(t *testing.T, adminToken string) string {
	t.Helper()
	command := exec.Command("logd", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--admin-token-env", "ADMIN_TOKEN")
	command.Env = append(os.Environ(), "ADMIN_TOKEN="+adminToken)
	output := must(command.StdoutPipe())
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address := regexp.MustCompile(`listening on (\S+)`).FindStringSubmatch(lines.Text()); address != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return address[1]
		}
	}
	t.Fatal("logd did not start")
	return ""
}

func TestEachTenantHasItsOwnPageAlsoUnderAPrefix(t *testing.T) {
	const adminToken = "an-admin-token-for-this-test-only"
	b, host := newTab(t), startLogd(t, adminToken)
	call[struct{}](t, host+"/admin/tenants", adminToken, []byte(`{"id":"acme","logId":"acme.example/log"}`))
	token := call[struct{ Token string }](t, host+"/admin/tenants/acme/tokens", adminToken, []byte(`{"label":"test"}`)).Token
	leaf := naivetree.Leaf(0)
	call[wire.Proof](t, host+"/t/acme/append", token, encode(wire.Entry{LeafHash: leaf}))
	prefixed := servePrefixed(t, httputil.NewSingleHostReverseProxy(must(url.Parse(host))))
	for address, title := range map[string]string{
		host + "/t/acme": logged, host + "/t/acme/": logged, prefixed + "/t/acme": logged, prefixed + "/t/acme/": logged,
		host + "/": notLogged, prefixed: notLogged, prefixed + "/": notLogged,
	} {
		base := strings.TrimSuffix(address, "/")
		b.open(address + "#hash=" + leaf.String())
		b.answer().want(title, "--log-url "+base+" ")
		if got := call[struct{ Verified bool }](t, base+"/api/proof/verify?hash="+leaf.String(), "", nil); got.Verified != (title == logged) {
			t.Errorf("%s: %+v", base, got)
		}
	}
}

func TestTheStatusViewShowsLagGrowthAndTrouble(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	b.open(s.url)
	b.status().want("Running", logID, "The log is empty", s.vkey(), s.Key.Public().ID())
	leaves := naivetree.Range(0, 60)
	s.append(leaves[:3]...)
	b.status().want("Running", "north.example", "Up to date", "at 3 entries")
	s.tell(lies{
		"/ready":     respond(503, `{"error":"the disk is full"}`),
		"/witnesses": edit(func(w *wire.Witnesses) { w.Quorum, w.Witnesses[0].Error = false, "it is away" }),
	})
	b.status().want("Not taking entries", "the disk is full", "Too few", "Not signing", "!Up to date")
	s.tell(nil)

	if err := s.witnesses[0].Close(); err != nil {
		t.Fatal(err)
	}
	s.witnesses = nil
	s.append(leaves[3:]...)
	for deadline := time.Now().Add(patience); call[wire.Witnesses](t, s.URL+"/witnesses", "", nil).Quorum && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	b.status().want("No quorum of witnesses", "57 entries behind", "cannot be reached")
	b.paste(leaves[59].String()).want(logged, "by the log alone", "Too few of the log’s witnesses")

	var history []wire.Head
	for size := 1; size < len(leaves); size++ {
		history = append(history, s.sign(s.Key, leaves[:size].Tree(), time.Date(2020, 3, size, 0, 0, 0, 0, time.UTC)))
	}
	s.tell(lies{"/checkpoints": keeps(history...), "/witnesses": edit(func(w *wire.Witnesses) { w.Witnesses[0].Alarm = true })})
	b.status().want("A witness disagrees", "Disagrees", "1 March 2020")
}

func TestThePageWorksByKeyboardAndByDropping(t *testing.T) {
	s, b := newSite(t), newTab(t)
	content := []byte("minutes")
	s.append(leavesOf(content)...)
	b.open(s.url)
	tabTo := func(wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			b.do(chromedp.KeyEvent(kb.Tab))
			if got := evaluate[string](b, `document.activeElement.id || document.activeElement.hash`); got != want {
				t.Fatalf("Tab leads to %q, want %q", got, want)
			}
		}
	}
	tabTo("#check", "#status", "#keys", "file", "hash")
	must(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: leavesOf(content)[0].String()}))
	b.do(chromedp.KeyEvent(kb.Enter))
	b.answer().want(logged)
	if !evaluate[bool](b, `document.activeElement.matches(".verdict[aria-label^='Logged. This hash was in the log by']")`) {
		t.Error("the answer did not get the focus, with its sentence as its label")
	}
	tabTo("#keys", "download-proof", "copy-link", "copy-command")

	path := chaintest.Write(t, t.TempDir(), "minutes.txt", content)
	drop := func(paths ...string) shown {
		b.clearAnswer()
		for _, step := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
			data := &input.DragData{Items: []*input.DragDataItem{}, Files: paths, DragOperationsMask: 1}
			must(chromedp.Call(b.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: step, X: 100, Y: 200, Data: data}))
		}
		return b.answer()
	}
	drop(path).want(logged, "minutes.txt")
	drop(path, path).want(unchecked, "one file at a time")
	drop(filepath.Dir(path)).want(unchecked, "If it is a folder")
}

func (b *tab) useScheme(scheme string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
}

func TestThePageFitsAPhoneAndIsLegibleInLightAndDark(t *testing.T) {
	s, b := newSite(t, strings.Repeat("long", 30)), newTab(t)
	s.append(naivetree.Range(0, 9)...)
	b.do(chromedp.EmulateViewport(320, 640))
	b.open(s.url)
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.useScheme(scheme)
		backgrounds[evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
		for view, show := range map[string]func(){
			"check":  func() { b.paste(naivetree.Leaf(3).String()) },
			"status": func() { b.status() },
			"keys":   func() { b.pin("#apply", "wrong", "", "") },
		} {
			show()
			if over := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
				t.Errorf("the %s view is %d pixels too wide", view, over)
			}
			// WCAG 2 asks for a contrast of 4.5.
			faint := evaluate[[]string](b, `(() => {
				const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
				const light = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, w, i) => sum + w * linear(colour.match(/\d+/g)[i] / 255), 0.05);
				const behind = (node) => (getComputedStyle(node).backgroundColor.startsWith("rgba") ? behind(node.parentNode) : getComputedStyle(node).backgroundColor);
				const words = (node) => node.innerText || node.placeholder;
				const contrast = (node) => Math.abs(Math.log(light(getComputedStyle(node, node.placeholder && "::placeholder").color) / light(behind(node))));
				return [...document.querySelectorAll("body *")].filter((node) => node.offsetParent && words(node) && contrast(node) < Math.log(4.5)).map(words);
			})()`)
			if len(faint) > 0 {
				t.Errorf("faint in the %s %s view: %q", scheme, view, faint)
			}
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v", backgrounds)
	}
}

func TestABrowserThatCannotVerifyIsToldSo(t *testing.T) {
	s, b := newSite(t), newTab(t)
	s.append(naivetree.Leaf(0))
	for phrase, script := range map[string]string{
		"has no WebCrypto":       `delete Crypto.prototype.subtle`,
		"only to pages on HTTPS": `delete Crypto.prototype.subtle; Object.defineProperty(window, "isSecureContext", {value: false})`,
		"cannot check Ed25519":   `SubtleCrypto.prototype.importKey = () => Promise.reject(new DOMException("", "NotSupportedError"))`,
	} {
		// Each script stays in the tab, so it acts only on an address of its own.
		query := "?" + url.QueryEscape(phrase)
		source := fmt.Sprintf("if (location.search === %q) { %s }", query, script)
		must(chromedp.Call(b.ctx, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{Source: source}))
		b.open(s.url + query + "#hash=" + naivetree.Leaf(0).String())
		b.read("main").want("This browser cannot check receipts", phrase, "!Logged", "!Choose a receipt")
	}
	must(chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	b.open(s.url + "?no-script")
	if text := evaluate[string](b, `document.body.innerText`); !strings.Contains(text, "needs JavaScript") || strings.Contains(text, "Choose a receipt") {
		t.Errorf("with scripts off, the page says:\n%s", text)
	}
}
