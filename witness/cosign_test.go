package witness

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// lastLine is a note's last signature. spoilt changes that signature, but not its name or key id.
func lastLine(n checkpoint.Note) checkpoint.Note { return n[strings.LastIndex(string(n), "— "):] }

func spoilt(n checkpoint.Note) checkpoint.Note {
	text := []byte(n)
	if at := len(text) - 20; text[at] == 'A' {
		text[at] = 'B'
	} else {
		text[at] = 'A'
	}
	return checkpoint.Note(text)
}

func TestStatuses(t *testing.T) {
	t.Parallel()
	log, unlisted := newSigner(origin), newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	at := func(size int) checkpoint.Note { return log.sign(honest(size).Tree()).Checkpoint }
	proof, right := honest(9).Consistency(5), log.request(5, honest(9))
	for _, step := range []struct {
		name   string
		status int
		body   string
	}{
		{"a size before the first", 409, right},
		{"size 0 with another root", 422, request(0, nil, log.sign(checkpoint.Tree{}).Checkpoint)},
		{"the empty tree", 200, log.request(0, nil)},
		{"a proof from size 0", 422, request(0, proof, at(5))},
		{"the first tree", 200, log.request(0, honest(5))},
		{"an unknown origin", 404, newSigner("example.com/other").request(0, honest(1))},
		{"an unknown key", 403, unlisted.request(5, honest(9))},
		{"a bad signature", 403, request(5, proof, spoilt(at(9)))},
		{"a bad signature after a good one", 403, request(5, proof, at(9)+lastLine(spoilt(at(9))))},
		{"an old size above the new", 400, request(10, nil, at(9))},
		{"an old size that is too small", 409, log.request(4, honest(9))},
		{"an old size that is too large", 409, log.request(6, honest(9))},
		{"a replay of an earlier tree", 409, log.request(0, honest(3))},
		{"no proof", 422, request(5, nil, at(9))},
		{"another proof", 422, request(5, forked(9).Consistency(5), at(9))},
		{"a proof for the same size", 422, request(5, proof, at(5))},
		{"63 proof lines", 422, request(5, honest(63), at(9))},
		{"64 proof lines", 400, request(5, honest(64), at(9))},
		{"a leading zero", 400, strings.Replace(right, "old 5", "old 05", 1)},
		{"a sign", 400, strings.Replace(right, "old 5", "old +5", 1)},
		{"a size past 64 bits", 400, strings.Replace(right, "old 5", "old 18446744073709551621", 1)},
		{"no old line", 400, strings.TrimPrefix(right, "old 5\n")},
		{"a short hash", 400, strings.Replace(right, "old 5\n", "old 5\nAAAA\n", 1)},
		{"CRLF", 400, strings.ReplaceAll(right, "\n", "\r\n")},
		{"no last newline", 400, strings.TrimSpace(right)},
		{"no checkpoint", 400, "old 5\n\n"},
		{"too much", 413, right + strings.Repeat("x", maxBodyBytes)},
		{"an unknown key beside the log's", 200, unlisted.and(log).request(5, honest(9))},
	} {
		t.Log(step.name)
		f.push(step.status, step.body)
	}
	conflict := f.do(wire.AddCheckpointPath, log.request(0, honest(9)))
	if kind := conflict.Header().Get("Content-Type"); conflict.Code != 409 || conflict.Body.String() != "9\n" || kind != "text/x.tlog.size" {
		t.Errorf("got %d, %q as %s", conflict.Code, conflict.Body, kind)
	}
	f.want(405, wire.AddCheckpointPath, "")
	f.wantNoAlarm()
	f.wantMetric(`requests_total{code="409"} 5`)
}

func TestMonitoringRouteHasTheCosignatureThatWasGiven(t *testing.T) {
	t.Parallel()
	log, path := newSigner(origin), wire.WitnessedCheckpointPath(origin)
	f := start(t, Config{Logs: log.logs()})
	f.want(404, path, "")
	given := f.push(200, log.and(newSigner(origin)).request(0, honest(3)))
	want := string(log.sign(honest(3).Tree()).Checkpoint) + given.Line
	f = f.restart(Logs{})
	f.skew.Store(int64(time.Hour))
	if got := f.want(200, path, ""); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	f.want(404, wire.WitnessedCheckpointPath("example.com/other"), "")
}

func TestAnUnchangedTreeGetsANewTimeThatNeverGoesBack(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	first := f.push(200, log.request(0, honest(3))).Time
	f.skew.Store(int64(time.Hour))
	later := f.push(200, log.request(3, honest(3))).Time
	if later.Sub(first) != time.Hour {
		t.Fatalf("an hour after %v it signed %v", first, later)
	}
	f = f.restart(Logs{}) // and the clock is an hour back
	for _, leaves := range []naivetree.Leaves{honest(3), honest(4)} {
		if got := f.push(200, log.request(3, leaves)).Time; !got.Equal(later) {
			t.Errorf("after %v it signed %v", later, got)
		}
	}
}

func (f *fixture) commits() (id int) {
	check(f.t, f.store.file.View(func(tx *bbolt.Tx) error { id = tx.ID(); return nil }))
	return id
}

func TestAPushCostsOneCommitAndARepeatNone(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	before := f.commits()
	f.push(200, log.request(0, honest(3)))
	f.push(200, log.request(3, honest(3)))
	f.push(409, log.request(0, honest(3)))
	if got := f.commits() - before; got != 1 {
		t.Errorf("%d commits", got)
	}
}

func TestNothingIsSignedThatWasNotStored(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	check(t, f.store.file.Close())
	f.push(500, log.request(0, honest(3)))
	f.want(404, wire.WitnessedCheckpointPath(origin), "")
	f.restart(Logs{}).push(200, log.request(0, forked(3)))
}

func TestOfTwoRacingForksOneIsCosigned(t *testing.T) {
	t.Parallel()
	for _, slower := range []naivetree.Leaves{forked(6), forked(7), honest(4)} {
		log, other := newSigner(origin), newSigner("example.com/other")
		var armed atomic.Bool
		stalled, release := make(chan struct{}), make(chan struct{})
		f := start(t, Config{Logs: Logs{VerifierKeys: []string{log.vkey(), other.vkey()}}, stall: func() {
			if armed.CompareAndSwap(true, false) {
				close(stalled)
				<-release
			}
		}})
		f.push(200, log.request(0, honest(2)))
		armed.Store(true)
		answer := make(chan string)
		go func() {
			got := f.do(wire.AddCheckpointPath, log.request(2, slower))
			answer <- fmt.Sprint(got.Code, " ", got.Body)
		}()
		<-stalled
		f.push(200, other.request(0, honest(1)))
		f.push(200, log.request(2, honest(6)))
		close(release)
		if got := <-answer; got != "409 6\n" {
			t.Errorf("the overtaken request got %q", got)
		}
		if got := read[stateFile](f, fmt.Sprintf("/%v/state.json", originHash(origin))); got.Tree != honest(6).Tree() {
			t.Errorf("the witness is at %v", got.Tree)
		}
		if len(slower) == 6 {
			f.wantProven(originAlarm, "the fork is confirmed")
		} else {
			f.wantNoAlarm()
		}
	}
}

func TestTwoHundredRequestsOverTenLogs(t *testing.T) {
	t.Parallel()
	const logs, perLog = 10, 20
	f := start(t, Config{})
	var requests sync.WaitGroup
	var winners [logs][perLog]naivetree.Leaves
	begin := make(chan struct{})
	for l := range logs {
		log := newSigner(fmt.Sprint(origin, l))
		check(t, Add(f.config.Dir, log.logs()))
		f.push(200, log.request(0, honest(2)))
		for r := range perLog {
			leaves := append(honest(2), naivetree.Range(100*(r+1), 101*(r+1))...)
			body := log.request(2, leaves)
			requests.Go(func() {
				<-begin
				switch got := f.do(wire.AddCheckpointPath, body); got.Code {
				case http.StatusOK:
					winners[l][r] = leaves
				case http.StatusConflict:
				default:
					t.Errorf("got %d: %s", got.Code, got.Body)
				}
			})
		}
	}
	close(begin)
	requests.Wait()
	f = f.restart(Logs{})
	for l, results := range winners {
		var cosigned []checkpoint.Tree
		for _, leaves := range results {
			if leaves != nil {
				cosigned = append(cosigned, leaves.Tree())
			}
		}
		stored := read[stateFile](f, fmt.Sprintf("/%v/state.json", originHash(fmt.Sprint(origin, l))))
		if len(cosigned) != 1 || cosigned[0] != stored.Tree {
			t.Errorf("log %d: cosigned %v and stored %v", l, cosigned, stored.Tree)
		}
	}
}

func TestAlarmsAreEvidenceAndAreBounded(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	f.push(200, log.request(0, honest(5)))
	for range 3 {
		f.push(422, log.request(5, forked(5)))
	}
	f.wantProven(originAlarm, "the fork is confirmed")
	f.wantMetric(`alarms{log="example.com/log"} 1`)
	f.wantMetric(`conflicts_total{log="example.com/log"} 3`)
	for size := 6; size < 30; size++ {
		f.push(422, log.request(5, forked(size)))
	}
	if got := f.logged.count("msg=ALARM"); got != maxAlarms {
		t.Errorf("%d log lines", got)
	}
	f = f.restart(Logs{})
	f.push(200, log.request(5, honest(6)))
	f.wantMetric(fmt.Sprintf(`alarms{log="example.com/log"} %d`, maxAlarms))
	files := read[alarm](f, originAlarm).Files
	if len(files) != maxAlarms {
		t.Fatalf("the alarms are %v", files)
	}
	for _, file := range files {
		f.wantProven(fmt.Sprintf("/%v/%s", originHash(origin), file), "the fork is confirmed")
	}
}

// Anyone can send any of a log's checkpoints with any of its proofs.
func TestReplaysRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for _, tip := range []int{1, 4, 5} {
		log := newSigner(origin)
		f := start(t, Config{Logs: log.logs()})
		f.push(200, log.request(0, honest(tip)))
		for size := range 10 {
			signed := log.sign(honest(size).Tree()).Checkpoint
			for from := range size {
				f.do(wire.AddCheckpointPath, request(tip, append(honest(size).Consistency(from), naivetree.Leaf(0)), signed))
				f.do(wire.AddCheckpointPath, request(tip+1, honest(size).Consistency(from), signed))
				f.do(wire.AddCheckpointPath, request(tip+1, forked(max(size, 2)).Consistency(from), signed))
			}
		}
		f.wantNoAlarm()
	}
}

func FuzzParseAddRequest(f *testing.F) {
	log := newSigner(origin)
	f.Add(log.request(0, nil))
	f.Add(log.and(newSigner(origin)).request(5, honest(9)))
	f.Fuzz(func(t *testing.T, body string) {
		r, err := parseAddRequest(body)
		if err != nil {
			if statusOf(err) != http.StatusBadRequest {
				t.Fatalf("%v is no 400", err)
			}
			return
		}
		again := fmt.Sprintf("old %d", r.oldSize) + strings.TrimPrefix(request(0, r.proof, checkpoint.Note(r.note.text)), "old 0")
		if !strings.HasPrefix(body, again) || len(r.proof) > maxProofLines {
			t.Fatalf("read %q as %q", body, again)
		}
	})
}
