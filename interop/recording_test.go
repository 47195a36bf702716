package interop

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"
)

// recording is one issuer's key and file of receipts. It reads them with none of the product's code.
type recording struct {
	t   *testing.T
	dir string
	// The test asks the log at logURL, and recorders reach it at recordURL.
	logURL, recordURL string
}

func newRecording(t *testing.T, logURL string) *recording {
	t.Helper()
	r := &recording{t: t, dir: t.TempDir(), logURL: logURL, recordURL: logURL}
	r.mustRun(r.logctl("keygen", "--dir", ".", "--name", "agent"))
	return r
}

const receiptsFile = "receipts.jsonl"

func (r *recording) logctl(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), logctlProgram, args...)
	// The race detector would hold up each exit for a second.
	cmd.Dir, cmd.Env = r.dir, []string{"HOME=" + r.dir, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (r *recording) recorder(args ...string) *exec.Cmd {
	return r.logctl(append([]string{"record", "--key", "agent.key", "--out", receiptsFile, "--log-url", r.recordURL, "--timeout", "2m"}, args...)...)
}

func (r *recording) mustRun(cmd *exec.Cmd) {
	r.t.Helper()
	if said, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %v\n%s", cmd.Args[1:], err, said)
	}
}

// hash is by another implementation of RFC 8785 than the product's.
func hash(t *testing.T, text []byte) string {
	t.Helper()
	value := jsontext.Value(bytes.Clone(text))
	if err := value.Canonicalize(); err != nil {
		t.Errorf("%.200q: %v", text, err)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(value))
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Error(err)
	}
	return text
}

// receipt is a receipt's credentialSubject, and the receipt's hash.
type receipt struct {
	CorrelationID string `json:"correlation_id"`
	Action        struct {
		ID         string
		Target     struct{ Resource string }
		Parameters string `json:"parameters_hash"`
	}
	Outcome struct {
		Status   string
		Response string `json:"response_hash"`
	}
	Chain struct {
		ID       string `json:"chain_id"`
		Sequence int
		Previous string `json:"previous_receipt_hash"`
	}
	hash string
}

// receipts leaves out a line that is still being written. Any goroutine may call it.
func (r *recording) receipts() (all []receipt) {
	text, err := os.ReadFile(filepath.Join(r.dir, receiptsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.t.Error(err)
	}
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var members map[string]json.RawMessage
		var one receipt
		if err := errors.Join(json.Unmarshal(line, &members), json.Unmarshal(members["credentialSubject"], &one)); err != nil {
			r.t.Errorf("%q: %v", line, err)
		}
		delete(members, "proof")
		one.hash = hash(r.t, encode(r.t, members))
		all = append(all, one)
	}
	return all
}

func (r *recording) logged(one receipt) bool {
	leaf := tlog.RecordHash([]byte(one.hash))
	resp, err := http.Get(fmt.Sprintf("%s/proof/%x", r.logURL, leaf[:]))
	if err != nil {
		r.t.Error(err)
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// of returns the receipts of the calls with those arguments.
func (r *recording) of(args []byte) []receipt {
	want := hash(r.t, args)
	return slices.DeleteFunc(r.receipts(), func(one receipt) bool { return one.Action.Parameters != want })
}

// checkMayRun is the promise: the log holds the pending receipt of a call that runs.
func (r *recording) checkMayRun(args []byte) {
	pending := slices.DeleteFunc(r.of(args), func(one receipt) bool { return one.Outcome.Status != "pending" })
	if len(pending) == 0 || !r.logged(pending[len(pending)-1]) {
		r.t.Errorf("a call ran without its receipt in the log (the file has %d): %s", len(pending), args)
	}
}

// checkOutcomes wants a call's receipts to be a pending one, and then these.
func (r *recording) checkOutcomes(tool, text string, outcomes ...string) {
	r.t.Helper()
	r.checkCallReceipts(r.of(encode(r.t, argumentsFor(text))), tool, outcomes...)
}

func (r *recording) checkCallReceipts(got []receipt, tool string, outcomes ...string) {
	r.t.Helper()
	want := append([]string{"pending"}, outcomes...)
	if !slices.EqualFunc(got, want, func(one receipt, status string) bool {
		return one.Outcome.Status == status && one.Action.Target.Resource == tool &&
			one.Action == got[0].Action && one.CorrelationID == got[0].CorrelationID && one.CorrelationID != ""
	}) {
		r.t.Errorf("want %v for one call of %s, got %+v", want, tool, got)
	}
}

// checkWhole wants one unbroken chain, which is all that the log has under the key.
func (r *recording) checkWhole() {
	r.t.Helper()
	all, previous := r.receipts(), ""
	for i, one := range all {
		if one.Chain.ID != all[0].Chain.ID || one.Chain.Sequence != i+1 || one.Chain.Previous != previous {
			r.t.Fatalf("line %d does not go on with the chain %s: %+v", i+1, all[0].Chain.ID, one.Chain)
		}
		previous = one.hash
	}
	r.mustRun(r.logctl("verify", receiptsFile, "--issuer-key", "agent.pub", "--log-url", r.logURL, "--complete=issuer"))
}
