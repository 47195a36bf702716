package page_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
	"github.com/receiptlog/receiptlog/internal/cli/logd"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
)

const patience = 30 * time.Second

// chromium is the one browser that all tests share. It starts at first use.
var chromium struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

type suite struct{ *testing.M }

func (s suite) Run() int {
	chromium.stop = func() {}
	code := s.M.Run()
	chromium.stop()
	return code
}

func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"logd": logd.Main, "logctl": func() { os.Exit(logctl.Main()) }})
}

func startChromium(path string) {
	// With no UserDataDir, chromedp makes an empty one and removes it.
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, name := range strings.Fields("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync") {
		options = append(options, chromedp.Flag(name, true))
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	chromium.ctx, chromium.err = ctx, chromedp.Do(ctx)
	chromium.stop = func() {
		cancel()
		release()
	}
}

// tab is a reader's tab. An uncaught exception or a breach of the page's policy fails the test.
type tab struct {
	t        *testing.T
	ctx      context.Context
	pictures int

	mu        sync.Mutex
	requested []string
}

func newTab(t *testing.T) *tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	if chromium.once.Do(func() { startChromium(path) }); chromium.err != nil {
		t.Fatal(chromium.err)
	}
	ctx, cancel := chromedp.NewContext(chromium.ctx)
	b := &tab{t: t, ctx: ctx}
	err = chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.requested = append(b.requested, sent.Request.URL)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	var console sync.WaitGroup
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || strings.Contains(message.String(), "Content Security Policy")) {
				t.Errorf("the console has: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		console.Wait()
	})
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

// evaluate awaits an expression, in which $1 and $2 are the arguments.
func evaluate[T any](b *tab, expression string, args ...any) T {
	b.t.Helper()
	script := "(($1, $2) => " + expression + ").apply(null, " + string(encode(args)) + ")"
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// open loads a page afresh, even if only its fragment differs.
func (b *tab) open(url string) {
	b.t.Helper()
	if at, _, _ := strings.Cut(run(b, chromedp.Location()), "#"); strings.HasPrefix(url, at) {
		b.do(chromedp.Navigate("about:blank"))
	}
	b.do(chromedp.Navigate(url))
}

// await returns an element's text, once it is there.
func (b *tab) await(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `new Promise((resolve) => {
		const look = () => { const node = document.querySelector($1); if (node) resolve(node.innerText); };
		new MutationObserver(look).observe(document, {childList: true, subtree: true});
		look();
	})`, selector)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	evaluate[bool](b, `(document.querySelector($1).click(), true)`, selector)
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	evaluate[string](b, `document.querySelector($1).value = $2`, selector, text)
}

func (b *tab) follow(view string) {
	b.t.Helper()
	evaluate[bool](b, `!document.getElementById($1 + "-view").hidden || new Promise((resolve) => {
		addEventListener("hashchange", () => resolve(true), {once: true});
		document.getElementById("to-" + $1).click();
	})`, view)
}

// awaitText waits until an element has a phrase.
func (b *tab) awaitText(selector, phrase string) {
	b.t.Helper()
	evaluate[bool](b, `new Promise((resolve) => {
		const look = () => document.querySelector($1)?.innerText.includes($2) && resolve(true);
		new MutationObserver(look).observe(document, {childList: true, subtree: true});
		look();
	})`, selector, phrase)
}

// hurry makes the page's short waits take no time, though its clock moves on by them.
func (b *tab) hurry() {
	b.t.Helper()
	evaluate[bool](b, `(() => {
		const [now, wait] = [Date.now, setTimeout];
		window.ahead ??= 0;
		Date.now = () => now() + ahead;
		window.setTimeout = (then, pause) => (pause === 250 || pause === 5000 ? wait(() => ((ahead += pause), then()), 20) : wait(then, pause));
		return true;
	})()`)
}

// isInView reports that all of an element is on the screen.
func (b *tab) isInView(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `((box) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight + 1)(document.querySelector($1).getBoundingClientRect())`, selector)
}

// shown is an answer as the reader sees it.
type shown struct {
	*tab
	title, sentence, text string
}

func (b *tab) read(region string) shown {
	b.t.Helper()
	answer := shown{b, b.await(region + " .verdict h2"), b.await(region + " .sentence"), b.await(region)}
	b.photograph()
	return answer
}

// photograph saves the whole page as a picture, if RECEIPTLOG_SCREENSHOTS names a directory.
func (b *tab) photograph() {
	if dir := os.Getenv("RECEIPTLOG_SCREENSHOTS"); dir != "" {
		b.pictures++
		chaintest.Write(b.t, dir, fmt.Sprintf("%s-%02d.png", b.t.Name(), b.pictures), run(b, chromedp.FullScreenshot(100)))
	}
}

func (b *tab) answer() shown {
	b.t.Helper()
	return b.read("#answer")
}

func (b *tab) paste(hash string) shown {
	b.t.Helper()
	b.follow("check")
	b.fill("#hash", hash)
	b.click("#hash-form button")
	return b.answer()
}

// anew does something that starts a check, and returns its answer.
func (b *tab) anew(action func()) shown {
	b.t.Helper()
	evaluate[bool](b, `(document.querySelector("#answer .verdict")?.classList.remove("verdict"), true)`)
	action()
	return b.answer()
}

func (b *tab) choose(paths ...string) shown {
	b.t.Helper()
	return b.anew(func() { b.do(chromedp.SetUploadFiles("#file", paths)) })
}

func (b *tab) drop(paths ...string) {
	for _, step := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		data := &input.DragData{Items: []*input.DragDataItem{}, Files: paths, DragOperationsMask: 1}
		must(chromedp.Call(b.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: step, X: 100, Y: 200, Data: data}))
	}
}

// pasteAnywhere pastes from the clipboard while no field has the focus.
func (b *tab) pasteAnywhere(text string) {
	b.t.Helper()
	evaluate[bool](b, `(() => {
		const clipboardData = new DataTransfer();
		clipboardData.setData("text/plain", $1);
		return document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
	})()`, text)
}

// ask fills in the question, and checks the same files again.
func (b *tab) ask(what, since, until string) shown {
	b.t.Helper()
	return b.anew(func() {
		b.fill("#ask", what)
		b.fill("#since", since)
		b.fill("#until", until)
		evaluate[bool](b, `document.getElementById("asking").open = true`)
		b.click("#ask-again")
	})
}

func (b *tab) status() shown {
	b.t.Helper()
	b.follow("check")
	b.follow("status")
	return b.read("#status")
}

// pin fills the settings form, presses one of its buttons and returns what the form says, with its tone as the title.
func (b *tab) pin(button, key, logID, trust string) shown {
	b.t.Helper()
	b.follow("keys")
	b.fill("#key", key)
	b.fill("#log-id", logID)
	b.fill("#trust", trust)
	b.click(button)
	return b.pinned()
}

func (b *tab) pinned() shown {
	b.t.Helper()
	text := b.await("#settings-result .notice")
	b.photograph()
	return shown{tab: b, title: evaluate[string](b, `document.querySelector("#settings-result .notice").classList[1]`), text: text}
}

// trust applies keys, and goes back to a check view that has nothing to check.
func (b *tab) trust(text string) {
	b.t.Helper()
	b.pin("#apply", "", "", text)
	evaluate[bool](b, `document.getElementById("hash").dispatchEvent(new Event("input"))`)
}

// downloading runs an action, and returns the path of the file that it saves into dir.
// The folder is a setting of the whole browser, so tests that download must not be parallel.
func (b *tab) downloading(dir, pattern string, action func()) string {
	b.t.Helper()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir})
	if err != nil {
		b.t.Fatal(err)
	}
	action()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if found, _ := filepath.Glob(filepath.Join(dir, pattern)); len(found) == 1 {
			if info, err := os.Stat(found[0]); err == nil && info.Size() > 0 {
				return found[0]
			}
		}
	}
	b.t.Fatalf("no %s was downloaded", pattern)
	return ""
}

// want checks the title, and that the text has each phrase. It must lack one that starts with "!".
func (s shown) want(title string, phrases ...string) shown {
	s.t.Helper()
	if s.title != title {
		s.t.Errorf("got %q, want %q:\n%s", s.title, title, s.text)
		return s
	}
	for _, phrase := range phrases {
		if text, lacks := strings.CutPrefix(phrase, "!"); strings.Contains(s.text, text) == lacks {
			s.t.Errorf("want %q in:\n%s", phrase, s.text)
		}
	}
	return s
}

// repeatIn runs the command that the page shows, which must give the verdict that the card's colour stands for.
func (s shown) repeatIn(dir string) {
	s.t.Helper()
	tone := evaluate[string](s.tab, `document.querySelector("#answer .verdict").classList[2]`)
	code := map[string]int{"good": 0, "bad": 1, "warn": 2, "quiet": 2}[tone]
	result := map[string]string{"good": "RESULT: " + strings.ToUpper(s.title), "bad": "RESULT: NOT VERIFIED", "warn": "RESULT: PARTLY CHECKED", "quiet": "NO VERDICT"}[tone]
	shellExits(s.t, code, dir, s.await("#command"), result)
}

const (
	verified    = "Verified"
	logged      = "Logged"
	partly      = "Partly checked"
	notVerified = "Not verified"
	notLogged   = "Not logged"
	unchecked   = "Could not check"
	refuted     = "Do not rely on this log’s answer"
)
