package monitor_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/verify"
)

func startWitnesses(t *testing.T, key *checkpoint.PrivateKey, n int) (witnesses []checkpoint.PolicyWitness) {
	for i := range n {
		w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{key.Public().VerifierKey(logID)}})
		witnesses = append(witnesses, checkpoint.PolicyWitness{Name: fmt.Sprint("w", i), Key: w.WitnessKey, URL: w.URL})
	}
	return witnesses
}

// witnessedLog returns once the witnesses, one or two, have all cosigned the leaves.
func witnessedLog(t *testing.T, key *checkpoint.PrivateKey, leaves naivetree.Leaves, witnesses ...checkpoint.PolicyWitness) *logtest.Log {
	policy := checkpoint.MajorityOf(witnesses...)
	log := logtest.Start(t, logtest.Options{LogID: logID, Key: key, Policy: policy})
	grow(t, log, leaves)
	check(t, errOf(dial(t, log.URL).AppendWitnessed(t.Context(), client.Entry{Leaf: leaves[0]}, policy)))
	return log
}

func TestASplitViewIsCaughtFromEitherSide(t *testing.T) {
	for _, sizes := range [][2]int{{6, 6}, {9, 4}, {5, 8}} {
		t.Run(fmt.Sprint(sizes), func(t *testing.T) {
			t.Parallel()
			key := checkpoint.GenerateKey()
			witnesses := startWitnesses(t, key, 3)
			logs := []*logtest.Log{
				witnessedLog(t, key, naivetree.Range(0, sizes[0]), witnesses[:2]...),
				witnessedLog(t, key, rewritten(sizes[1]), witnesses[2]),
			}
			for side, log := range logs {
				byPolicy, byURL := newSite(t, divert(log.Handler, "consistency", refuse)), newSite(t, log.Handler)
				byPolicy.config.Policy = checkpoint.MajorityOf(witnesses...)
				byURL.config.WitnessURLs = []string{witnesses[0].URL, witnesses[2].URL}
				for _, s := range []*site{byPolicy, byURL} {
					if sizes[side] >= sizes[1-side] {
						wantAudit(t, s.wantFork(t, "the fork is confirmed"), verify.NotConsistent, "the fork is confirmed", key.Public())
						continue
					}
					// Anyone can make a witness key, so the file's own prove nothing against a named log.
					evidence := s.wantFork(t, "the loss is confirmed, by the clocks of the log and of witness")
					wantAudit(t, evidence, verify.Unproven, "a witness's", key.Public())
					audit, err := verify.AuditEvidence(t.Context(), verify.Config{
						Log:         client.Config{Keys: []checkpoint.PublicKey{key.Public()}},
						WitnessKeys: []checkpoint.WitnessKey{witnesses[0].Key, witnesses[1].Key, witnesses[2].Key},
					}, evidence)
					if err != nil || audit.Verdict != verify.NotConsistent {
						t.Errorf("with the witnesses' keys: %v%v", audit, err)
					}
				}
			}
		})
	}
}

func TestAFaultyWitnessIsOnlyReported(t *testing.T) {
	t.Parallel()
	key, leaves := checkpoint.GenerateKey(), naivetree.Range(0, 5)
	witnesses := startWitnesses(t, key, 2)
	s := newSite(t, witnessedLog(t, key, leaves, witnesses...).Handler)
	forged, err := checkpoint.GenerateKey().Sign(checkpoint.Head{LogID: logID, Tree: rewritten(5).Tree()})
	check(t, err)
	says := func(text string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(text)) })
	}
	witnesses[1].URL = serve(t, http.NotFound) // it has no monitoring route
	s.config.Policy = checkpoint.MajorityOf(witnesses...)
	s.config.WitnessURLs = []string{
		says("\x1b[2Jgarbage"), says(string(forged.Checkpoint)),
		serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
	}
	report := s.wantTree(t, leaves, 5)
	lines := strings.Split(strings.TrimSpace(report.String()), "\n")[2:]
	want := []string{"w0: agrees at size 5", "404 Not Found). The log shows its cosignature at size 5", "no checkpoint of this log", "no trusted key", "did not answer"}
	if len(lines) != len(want) {
		t.Fatalf("got %v", report)
	}
	for i, words := range want {
		if !strings.Contains(lines[i], words) || strings.Contains(lines[i], "NOT CHECKED") != (i > 0) {
			t.Errorf("got %q, want %q", lines[i], words)
		}
	}
}

func TestTheLogsOwnListOfWitnessesIsCompared(t *testing.T) {
	key := checkpoint.GenerateKey()
	witnessed := witnessedLog(t, key, naivetree.Range(0, 5), startWitnesses(t, key, 1)...)
	report := newSite(t, witnessed.Handler).wantTree(t, naivetree.Range(0, 5), 5)
	if w := report.Witnesses; len(w) != 1 || w[0].Asked || w[0].Saw == nil || w[0].Saw.Size != 5 || w[0].CosignedAt.IsZero() {
		t.Errorf("got %v", report)
	}
	newSite(t, divert(startLog(t, key, rewritten(7)).Handler, "witnesses", witnessed.Handler.ServeHTTP)).wantFork(t, "the fork is confirmed")
}

// showing is a witness that shows a checkpoint, which it has cosigned with key at the given time.
func showing(t *testing.T, signed checkpoint.Note, key *checkpoint.PrivateKey, at time.Time) *checkpoint.Policy {
	signed += checkpoint.Note(errtest.Must(key.Cosign("w", signed, at)).Line)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(signed)) })
	return checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", Key: errtest.Must(key.Public().WitnessKey("w")), URL: url})
}

func TestOnlyCosignaturesThatCountAreReported(t *testing.T) {
	t.Parallel()
	leaves := naivetree.Range(0, 5)
	log := startLog(t, nil, leaves)
	current, next, now := rotate(t, log), checkpoint.GenerateKey(), time.Now()
	check(t, log.Log.Overlap(t.Context(), next))
	for name, c := range map[string]struct {
		key   *checkpoint.PrivateKey
		at    time.Time
		words string
	}{
		"its own key":     {checkpoint.GenerateKey(), now, "agrees at size 5"},
		"the future":      {checkpoint.GenerateKey(), now.Add(time.Hour), "NOT CHECKED (its cosignature is from the future"},
		"the retired key": {log.Key, now, "NOT CHECKED (its key is one of the log's own)\n"},
		"the current key": {current, now, "NOT CHECKED (its key is one of the log's own)\n"},
		"the next key":    {next, now, "NOT CHECKED (its key is one of the log's own)\n"},
	} {
		s := newSite(t, log.Handler)
		s.config.Policy = showing(t, log.Log.View().Checkpoint, c.key, c.at)
		if report := s.wantTree(t, leaves, 5); !strings.Contains(report.String(), c.words) {
			t.Errorf("%s: got %v", name, report)
		}
	}
}

func TestOnlyAWitnessShowsThatAHandoverDroppedLeaves(t *testing.T) {
	t.Parallel()
	leaves := naivetree.Range(0, 5)
	log := startLog(t, nil, leaves)
	rotate(t, log)
	beyond := errtest.Must(log.Key.Sign(checkpoint.Head{LogID: logID, Tree: naivetree.Range(0, 9).Tree()})).Checkpoint
	s := newSite(t, log.Handler)
	s.wantTree(t, leaves, 5)
	// A thief of the retired key could make this one alone.
	s.config.Policy = showing(t, beyond, log.Key, time.Now())
	s.wantTree(t, leaves, 0)
	for _, fast := range []time.Duration{0, time.Hour} {
		s.config.Policy = showing(t, beyond, checkpoint.GenerateKey(), time.Now().Add(fast))
		if _, err := s.pass(t); !errors.Is(err, client.ErrCheckFailed) || !strings.Contains(err.Error(), `"w" cosigned that head`) {
			t.Errorf("with the witness's clock %v fast: %v", fast, err)
		}
	}
}
