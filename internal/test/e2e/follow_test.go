package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/judge"
)

// followScene is a log behind a proxy, whose address outlasts the log's restarts.
type followScene struct {
	*workspace
	key   *chaintest.Key
	log   *process
	front string
	// target is nil while the proxy hangs up, and busy has it answer 503.
	target atomic.Pointer[url.URL]
	busy   atomic.Bool
	// While holding is set, each append waits in held for its turn: see duringAppend.
	holding atomic.Bool
	held    chan chan struct{}
	// requests and sent count what came through the proxy.
	requests, sent atomic.Int64
}

func newFollowScene(t *testing.T) *followScene {
	s := &followScene{workspace: newWorkspace(t), key: chaintest.NewKey(), held: make(chan chan struct{})}
	s.key.Write(t, s.dir, "issuer.pub")
	hangUp := func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.sent.Add(r.ContentLength)
		if s.holding.Load() && strings.HasPrefix(r.URL.Path, "/append") {
			resume := make(chan struct{})
			select {
			case s.held <- resume:
				<-resume
			case <-t.Context().Done():
			}
		}
		switch target := s.target.Load(); {
		case s.busy.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case target == nil:
			hangUp(w, r, nil)
		default:
			relay := proxyTo(target)
			relay.ErrorHandler = hangUp
			relay.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	s.front = proxy.URL
	return s
}

// duringAppend acts while the follower waits for its next append, and so between two of its polls.
func (s *followScene) duringAppend(act func()) {
	s.t.Helper()
	select {
	case resume := <-s.held:
		defer close(resume)
		act()
	case <-time.After(patience):
		s.t.Fatal("the follower did not append")
	}
}

func (s *followScene) startLog(flags string) {
	s.log = s.serve("logd %s", flags)
	target, err := url.Parse(s.log.url)
	check(s.t, err)
	s.target.Store(target)
}

func (s *followScene) killLog() {
	s.target.Store(nil)
	s.log.kill()
}

func (s *followScene) follow(args string) *process {
	return s.spawn("logctl submit --follow --log-url %s %s", s.front, args)
}

func (s *followScene) awaitLeaf(leaf checkpoint.Hash) {
	s.t.Helper()
	eventually(s.t, "the leaf is logged", func() bool { return slices.Contains(s.log.leaves(), leaf) })
}

// wantExactly requires that the log is these receipts, each once, in order and after its marker and its slot.
func (s *followScene) wantExactly(receipts []chaintest.Receipt) {
	s.t.Helper()
	promises, leaves := judge.New(), s.log.leaves()
	for i, r := range receipts {
		promises.Acknowledged(r.Leaf(), uint64(3*i+2))
	}
	rotations := bytes.Count(chaintest.JSONL(receipts...), []byte(`"keyRotation"`)) // each has two records, which these tests log last
	if check(s.t, promises.Verdict(leaves)); len(leaves) != 3*len(receipts)+6*rotations {
		s.t.Fatalf("the log has %d leaves for %d receipts", len(leaves), len(receipts))
	}
}

func (p *process) wantPrinted(times int, text string) {
	p.t.Helper()
	if got := strings.Count(p.output.String(), text); got != times {
		p.t.Fatalf("%q was printed %d times, want %d:\n%s", text, got, times, &p.output)
	}
}

func (p *process) terminate(code int, words ...string) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.wait(code, words...)
}

func TestFollowLosesAndDoublesNothingAcrossKills(t *testing.T) {
	s := newFollowScene(t)
	const args = "receipts.db --issuer-key issuer.pub"
	s.startLog("")
	follower := s.follow(args)
	follower.await("waiting for receipts.db")
	chain, db := chaintest.New("demo", s.key), chaintest.OpenDatabase(t, s.path("receipts.db"))
	write := func() {
		chain.Add(1)
		db.Append(t, chain.Receipts[len(chain.Receipts)-1])
	}
	// writeUntil keeps the writer busy, so that each kill lands in mid-work.
	writeUntil := func(done func() bool) {
		eventually(t, "the follower moves on", func() bool {
			if len(chain.Receipts) < 3000 {
				write()
			}
			return done()
		})
	}
	for round := range 6 {
		before := s.requests.Load()
		write()
		writeUntil(func() bool { return s.requests.Load() > before+int64(round%3) })
		if round%2 == 0 {
			follower.kill()
			follower = s.follow(args)
		} else {
			s.killLog()
			s.startLog("")
		}
	}
	// A writer that closes folds its -wal file in, and the next starts another.
	db.Close(t)
	db = chaintest.OpenDatabase(t, s.path("receipts.db"))
	chain.Rotate(chaintest.NewKey()).Add(1)
	last := chain.Receipts[len(chain.Receipts)-2:]
	db.Append(t, last...)
	s.awaitLeaf(last[1].Leaf())
	follower.stop()
	s.wantExactly(chain.Receipts)
	s.run("logctl verify --complete --log-url "+s.front+" "+args, 0)
}

func TestFollowWaitsOutAnOutageWithOneMessage(t *testing.T) {
	s := newFollowScene(t)
	chain := chaintest.New("demo", s.key).Add(3)
	s.write("chain.jsonl", chaintest.JSONL(chain.Receipts...))
	awaitRetries := func() {
		before := s.requests.Load()
		eventually(t, "it has tried again", func() bool { return s.requests.Load() > before+5 })
	}
	follower := s.follow("chain.jsonl --issuer-key issuer.pub --listen 127.0.0.1:0")
	awaitRetries()
	follower.url = follower.await(`/ready at (\S+)\n`)
	follower.wantRefusal("/ready", "", http.StatusServiceUnavailable, "the log does not answer")
	s.startLog("")
	follower.await("following")
	follower.wantPrinted(1, "cannot reach the log")

	s.busy.Store(true)
	s.write("chain.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))
	awaitRetries()
	s.busy.Store(false)
	follower.await(`chain demo, sequence 4\)`)
	follower.wantPrinted(1, "answered 503")
	follower.wantPrinted(2, "the log answers again")

	s.busy.Store(true)
	s.write("chain.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))
	follower.terminate(0, "stopped before everything was logged")
	s.wantExactly(chain.Receipts[:4])
}

func TestFollowEndsWhenWaitingCannotHelp(t *testing.T) {
	for name, c := range map[string]struct {
		flags, words string
		code         int
	}{
		"a token":   {"--data log --token-env TOKEN", "401", 2},
		"a new key": {"--data other", "key", 1},
		"a fork":    {"--data backup", "Both signed heads are in", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFollowScene(t)
			s.env = append(s.env, "TOKEN=synthetic-token-0123456789abcdef")
			s.startLog("--data log")
			s.log.stop()
			s.copyDir("backup", "log")
			s.startLog("--data log")
			chain := chaintest.New("demo", s.key).Add(3)
			s.write("chain.jsonl", chaintest.JSONL(chain.Receipts...))
			follower := s.follow("chain.jsonl --issuer-key issuer.pub")
			follower.await("following")
			s.killLog()
			s.startLog(c.flags)
			s.write("chain.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))
			follower.wait(c.code, c.words)
		})
	}
}

func TestFollowWaitsForHalfWrittenFiles(t *testing.T) {
	s := newFollowScene(t)
	s.startLog("")
	follower := s.follow("in --proofs in/proofs")
	follower.await("following")
	check(t, os.MkdirAll(s.path("first/deep"), 0o700))
	issuer := custodytest.NewIssuer()
	bundle, text := issuer.SDKReceipt(), strings.Repeat("x", 1000)
	want := []checkpoint.Hash{bundle.Leaf(), checkpoint.LeafHash(fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(text))))}
	s.write("first/empty", nil)
	// A marker's append shows that a poll has seen the files at that length. They grow
	// before the next poll, so they never settle, however slow the machine is.
	growTo := func(dir string, length int) {
		s.write(dir+"/deep/r.json", bundle.JSON()[:length])
		s.write(dir+"/plain.txt", []byte(text[:length]))
		marker := issuer.SDKReceipt()
		marker.Write(t, s.path(dir))
		want = append(want, marker.Leaf())
	}
	s.holding.Store(true)
	growTo("first", 1)
	check(t, os.Rename(s.path("first"), s.path("in")))
	s.duringAppend(func() { growTo("in", 20) })
	s.duringAppend(func() { growTo("in", 500) })
	s.duringAppend(func() {
		s.write("in/deep/r.json", bundle.JSON())
		s.write("in/plain.txt", []byte(text))
		s.holding.Store(false)
	})
	follower.await(`logged +in.plain.txt`)
	follower.await(`logged +in.deep.r.json`)
	follower.stop()
	if leaves := s.log.leaves(); len(leaves) != len(want) {
		t.Fatalf("%d leaves, want %d:\n%s", len(leaves), len(want), &follower.output)
	}
	for _, leaf := range want {
		_, err := proofdir.Dir(s.path("in/proofs")).Read(leaf)
		check(t, err)
	}
}

func TestFollowLogsAndReportsASecondHistory(t *testing.T) {
	s := newFollowScene(t)
	s.startLog("")
	demo, other := chaintest.New("demo", s.key).Add(8), chaintest.New("other", s.key)
	s.write("first.jsonl", chaintest.JSONL(demo.Receipts...))
	s.run("logctl submit first.jsonl --issuer-key issuer.pub --log-url "+s.front, 0)
	rewritten, db := demo.Fork(6).Add(400), chaintest.OpenDatabase(t, s.path("receipts.db"))
	db.Append(t, rewritten.Receipts...)
	follower := s.follow("receipts.db --issuer-key issuer.pub")
	follower.await("(?s)chain demo, sequence 7: the log holds another.*following")
	db.Append(t, other.Add(400).Receipts...)
	follower.await("chain other, sequence 1 to 400")

	before := s.sent.Load()
	db.Append(t, rewritten.Add(1).Receipts[406], other.Add(1).Receipts[400])
	follower.await(`chain other, sequence 401\)`)
	if sent := s.sent.Load() - before; sent > 1500 {
		t.Errorf("two new receipts cost %d bytes of requests", sent)
	}
	follower.terminate(1, "(chain demo, sequence 407, 1 without a slot)", "401 receipts are logged without a slot", "2 refused")
	if got, want := len(s.log.leaves()), 3*(8+401)+2*401; got != want {
		t.Errorf("the log has %d leaves, want %d", got, want)
	}
	s.run("logctl verify first.jsonl --issuer-key issuer.pub --log-url "+s.front, 0)
}

func TestFollowJoinsFilesThatComeOutOfOrder(t *testing.T) {
	s := newFollowScene(t)
	s.startLog("")
	chain := chaintest.New("demo", s.key).Add(6)
	check(t, os.Mkdir(s.path("in"), 0o700))
	deliver := func(sequences ...int) {
		for _, n := range sequences {
			s.write(fmt.Sprintf("in/%d.json", n), chain.Receipts[n-1])
		}
	}
	deliver(1, 3)
	s.holding.Store(true)
	follower := s.follow("in --issuer-key issuer.pub")
	s.duringAppend(func() {
		deliver(2)
		s.holding.Store(false)
	})
	follower.await("sequence 2 to 3")
	deliver(5)
	follower.await("refused .*chain demo, sequence 4: receipts are missing")
	deliver(4, 6) // the last pass logs these, if no earlier one has
	follower.terminate(1)
	follower.wantPrinted(1, "receipts are missing")
	s.run("logctl verify in --complete --issuer-key issuer.pub --log-url "+s.front, 0)
}

func TestFollowKeepsWitnessedProofsAfterTheWitnessesReturn(t *testing.T) {
	n := newNetwork(t)
	log := n.serve("%s", logCommand("data", "policy"))
	chain := chaintest.New("demo", chaintest.NewKey()).Add(3)
	chain.Key.Write(t, n.dir, "issuer.pub")
	n.write("chain.jsonl", chaintest.JSONL(chain.Receipts...))
	follower := n.spawn("logctl submit chain.jsonl --follow --issuer-key issuer.pub --policy policy --proofs proofs --log-url %s", log.url)
	follower.await("following")
	n.witnesses[0].stop()
	n.witnesses[1].stop()
	n.write("chain.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))
	follower.await("not witnessed")
	n.write("chain.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))
	follower.await(`sequence 5\)`)
	n.startWitness(0, n.witnesses[0].address())
	follower.await("the witnesses have caught up")
	follower.stop()
	for _, r := range chain.Receipts {
		proof, err := proofdir.Dir(n.path("proofs")).Read(r.Leaf())
		if check(t, err); !n.meetsPolicy(proof.Checkpoint) {
			t.Errorf("a proof has the checkpoint %s", proof.Checkpoint)
		}
	}
}
