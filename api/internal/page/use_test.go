package page_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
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

const adminToken = "an-admin-token-for-this-test-only"

// startLogd runs the real program with the tenant acme, and returns its URL and that tenant's token.
func startLogd(t *testing.T) (host, token string, stop func()) {
	t.Helper()
	command := exec.Command("logd", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--admin-token-env", "ADMIN_TOKEN")
	command.Env = append(os.Environ(), "ADMIN_TOKEN="+adminToken)
	output := must(command.StdoutPipe())
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	t.Cleanup(stop)
	defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address := regexp.MustCompile(`listening on (\S+)`).FindStringSubmatch(lines.Text()); address != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			host = address[1]
			call[struct{}](t, host+"/admin/tenants", adminToken, []byte(`{"id":"acme","logId":"acme.example/log"}`))
			return host, call[struct{ Token string }](t, host+"/admin/tenants/acme/tokens", adminToken, []byte(`{"label":"test"}`)).Token, stop
		}
	}
	t.Fatal("logd did not start")
	return "", "", nil
}

func TestEachTenantHasItsOwnPageAlsoUnderAPrefix(t *testing.T) {
	b := newTab(t)
	host, token, _ := startLogd(t)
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
	b.open(prefixed + "/t/nobody/")
	if text := b.await("h1"); !strings.Contains(text, "no log") {
		t.Errorf("an unknown tenant's page says %q", text)
	}
	b.photograph()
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
			if got := evaluate[string](b, `document.activeElement.id || document.activeElement.hash || document.activeElement.localName`); got != want {
				t.Fatalf("Tab leads to %q, want %q", got, want)
			}
		}
	}
	tabTo("to-check", "to-status", "to-keys", "file", "folder", "hash")
	must(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: leavesOf(content)[0].String()}))
	b.do(chromedp.KeyEvent(kb.Enter))
	b.answer().want(logged)
	if !evaluate[bool](b, `document.activeElement.matches(".verdict[aria-label^='Logged. This hash is in the log']")`) {
		t.Error("the answer did not get the focus, with its sentence as its label")
	}
	tabTo("#keys", "download-proof", "copy-link", "copy-command")
	b.anew(func() { b.drop(chaintest.Write(t, t.TempDir(), "minutes.txt", content)) }).want(logged, "minutes.txt")
}

func (b *tab) useScheme(scheme string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
}

func TestThePageFitsAPhoneAndIsLegibleInLightAndDark(t *testing.T) {
	s, b := newSite(t, strings.Repeat("long", 30)), newTab(t)
	s.append(naivetree.Range(0, 9)...)
	chain := chaintest.New(strings.Repeat("chain", 20), chaintest.NewKey()).Add(3)
	s.submit(chain.Key.Public(), chaintest.JSONL(chain.Receipts...))
	cut := chaintest.Write(t, t.TempDir(), "cut.jsonl", chaintest.JSONL(chain.Receipts[:2]...))
	b.do(chromedp.EmulateViewport(320, 640))
	b.open(s.url)
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.useScheme(scheme)
		backgrounds[evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
		for view, show := range map[string]func(){
			"check":  func() { b.trust(""); b.paste(naivetree.Leaf(3).String()) },
			"set":    func() { b.trust(string(chain.Key.Public().PEM())); b.choose(cut); b.ask("whole", "", "") },
			"status": func() { b.trust(""); b.status() },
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
		b.read("main").want("This browser cannot check receipts", phrase, "!Logged", "!Drop receipts")
	}
	must(chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	b.open(s.url + "?no-script")
	if text := evaluate[string](b, `document.body.innerText`); !strings.Contains(text, "needs JavaScript") || strings.Contains(text, "Drop receipts") {
		t.Errorf("with scripts off, the page says:\n%s", text)
	}
}
