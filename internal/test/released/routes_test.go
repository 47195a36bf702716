package released_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// request gets a route, or posts the body to it if there is one.
func (p *process) request(route, token, body string) (status int, answer string) {
	p.w.t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(p.w.t.Context(), method, p.url+route, strings.NewReader(body))
	p.w.check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := httpClient.Do(request)
	p.w.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	p.w.check(err)
	return response.StatusCode, string(text)
}

func (p *process) want(status int, route, token, body string, texts ...string) string {
	p.w.t.Helper()
	got, answer := p.request(route, token, body)
	if got != status {
		p.w.t.Fatalf("%s of %s answered %d, want %d:\n%s", route, p.line, got, status, answer)
	}
	p.w.wantAll(route, answer, texts...)
	return answer
}

func (p *process) get(route string, texts ...string) string {
	p.w.t.Helper()
	return p.want(http.StatusOK, route, "", "", texts...)
}

func decode[T any](w *workspace, text string) (value T) {
	w.t.Helper()
	w.check(json.Unmarshal([]byte(text), &value))
	return value
}

func newLeaf() string { return fmt.Sprintf(`{"leaf": %q}`, rand.Text()) }

// wantHead checks the SIZE:ROOT of the log at a prefix: "" or /t/NAME.
func (p *process) wantHead(prefix, head string) {
	p.w.t.Helper()
	tree := decode[struct {
		TreeSize uint64
		RootHash string
	}](p.w, p.get(prefix+"/root"))
	if got := fmt.Sprint(tree.TreeSize, ":", tree.RootHash); got != head {
		p.w.t.Fatalf("%s/root of %s is %s, want %s", prefix, p.line, got, head)
	}
}

// wantSigning checks that a log is at a head, takes a new leaf, and then proves that it has only grown.
func (p *process) wantSigning(prefix, token, head string) {
	p.w.t.Helper()
	p.wantHead(prefix, head)
	p.w.write("older.json", p.get(prefix+"/head"))
	size, _, _ := strings.Cut(head, ":")
	p.w.write("newer.json", p.want(http.StatusOK, prefix+"/append", token, newLeaf(), `"leafIndex":`+size+`,`))
	p.w.run("logctl audit --older older.json --newer newer.json --log-url "+p.url+prefix, 0, "NEWER LOG EXTENDS OLDER LOG")
}

// wantStopped checks that a log serves a head, and waits for its operator.
func (p *process) wantStopped(prefix, token, head string) {
	p.w.t.Helper()
	p.want(http.StatusServiceUnavailable, prefix+"/ready", "", "")
	p.want(http.StatusServiceUnavailable, prefix+"/append", token, newLeaf(), `"stopped":true`)
	p.wantHead(prefix, head)
}

// wantWhole checks that the server says all that the release said of the installation in a folder:
// the leaves, roots, kept heads and keys of both logs, and the tenants with their tokens, history and usage.
func (p *process) wantWhole(folder string) {
	p.w.t.Helper()
	recorded := decode[map[string]any](p.w, p.w.read(folder+"/answers.json"))
	if len(recorded) == 0 {
		p.w.t.Fatal("no answer was recorded")
	}
	for route, want := range recorded {
		token := p.w.word(folder + "/acme.token")
		if strings.HasPrefix(route, "/admin/") {
			token = adminToken
		}
		got := decode[any](p.w, p.want(http.StatusOK, route, token, ""))
		if strings.HasSuffix(route, "/checkpoints") {
			got = withoutLaterHeads(got, want)
		}
		if err := includes(got, want); err != nil {
			p.w.t.Errorf("%s of %s: %v", route, p.line, err)
		}
	}
}

// withoutLaterHeads drops the heads that a log has kept since its answer was recorded.
func withoutLaterHeads(got, recorded any) any {
	list := func(answer any) []any { return answer.(map[string]any)["checkpoints"].([]any) }
	return map[string]any{"checkpoints": list(got)[:min(len(list(got)), len(list(recorded)))]}
}

// includes compares two JSON values. An object may have gained members.
func includes(got, want any) error {
	switch want := want.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		for name := range want {
			if err := includes(members[name], want[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	case []any:
		elements, _ := got.([]any)
		if len(elements) != len(want) {
			return fmt.Errorf("got %d elements, want %d", len(elements), len(want))
		}
		for i := range want {
			if err := includes(elements[i], want[i]); err != nil {
				return fmt.Errorf("%d: %w", i, err)
			}
		}
	default:
		if got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
	}
	return nil
}
