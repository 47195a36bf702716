package witness

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const latestPath, defaultAlarm = "/default/latest.json", "/default/ALARM.json"

func TestTheWitnessHost(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ prefix, id, tenant string }{{"", "", "default"}, {"", "main", "default"}, {"/t/acme", "acme 2", "acme"}} {
		log, dir := newSigner(c.id), "/"+c.tenant+"/"
		standIn := startStandIn(t, c.prefix, log, nil)
		f := standIn.watch(t)
		f.want(404, dir+"latest.json", "")
		standIn.show(t, honest(3))
		f = f.restart(Logs{})
		standIn.show(t, honest(8))
		f.wantCountersigned(dir+"latest.json", log, honest(8))
		f.wantCountersigned(dir+"8.json", log, honest(8))
		f.wantCountersigned(dir+"3.json", log, honest(3))
		if got := read[stateFile](f, dir+"state.json"); got != (stateFile{c.id, honest(8).Tree()}) {
			t.Errorf("state.json is %v", got)
		}
		for _, path := range []string{dir + "ALARM.json", dir + "ALARM-1.json", dir + "4.json", dir + "03.json", dir + "checkpoint", dir, "/other/ALARM.json", "/"} {
			f.want(404, path, "")
		}
	}
}

func TestAPolledConflictLeavesEvidence(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		known, shown naivetree.Leaves
		finding      string
	}{
		"the same size":       {honest(5), forked(5), "the fork is confirmed"},
		"a larger tree":       {honest(5), forked(9), "the fork is confirmed"},
		"from a power of two": {honest(4), forked(9), "the fork is confirmed"},
		"a smaller tree":      {honest(5), honest(3), "the loss is confirmed"},
		"an emptied log":      {honest(5), nil, "the loss is confirmed"},
	} {
		t.Run(name, func(t *testing.T) {
			log := newSigner("")
			standIn := startStandIn(t, "", log, c.known)
			f := standIn.watch(t)
			standIn.show(t, c.shown)
			f.wantCountersigned(latestPath, log, c.known)
			standIn.show(t, honest(12))
			f.wantCountersigned(latestPath, log, honest(12))
			f = f.restart(Logs{})
			f.wantProven(defaultAlarm, c.finding)
			got := read[alarm](f, defaultAlarm)
			offending, _ := got.Offending.UnverifiedHead()
			file := "ALARM-" + strings.NewReplacer(":", "-", ".", "-").Replace(got.At) + ".json"
			if got.Tenant != "default" || got.Reason == "" || offending.Tree != c.shown.Tree() || fmt.Sprint(got.Files) != "["+file+"]" {
				t.Errorf("the alarm is %+v", got)
			}
		})
	}
}

func TestAnUnavailableLogRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	standIn := startStandIn(t, "", log, honest(3))
	f := standIn.watch(t)
	superseded := must(log.keys[0].SignTreeHead(checkpoint.Head{LogID: origin, Tree: honest(2).Tree(), Time: time.Now().Add(time.Hour * 1e4), Superseded: true}))
	cached := must(log.keys[0].SignTreeHead(checkpoint.Head{LogID: origin, Tree: honest(2).Tree(), Time: time.Now().Add(-time.Hour)}))
	for _, fault := range []struct {
		route, member string
		value         any
		status        int
	}{
		{route: "head", status: 503},
		{route: "head", member: "treeHead", value: "junk"},
		{route: "head", member: "treeHead", value: superseded},
		{route: "head", member: "treeHead", value: cached},
		{route: "head", member: "padding", value: strings.Repeat("x", maxBodyBytes)},
		{route: "consistency", status: 500},
		{route: "consistency", member: "hashes"},
	} {
		standIn.set(t, func() {
			standIn.leaves, standIn.edit = honest(7), func(route string, answer map[string]any) int {
				if route != fault.route {
					return 0
				}
				answer[fault.member] = fault.value
				return fault.status
			}
		})
		f.wantCountersigned(latestPath, log, honest(3))
		f.want(404, defaultAlarm, "")
	}
	f.wantMetric(fmt.Sprintf(`poll_up{url="%s/"} 0`, standIn.url))
}

func TestAFailedPollIsLoggedOnceForEachCause(t *testing.T) {
	t.Parallel()
	standIn := startStandIn(t, "", newSigner(origin), honest(3))
	f := standIn.watch(t)
	for i, status := range []int{503, 500} {
		standIn.set(t, func() { standIn.edit = func(string, map[string]any) int { return status } })
		if got := f.logged.count("a poll failed"); got != i+1 {
			t.Errorf("after status %d, %d failures are logged", status, got)
		}
	}
}

func TestAFalseProofFromAMirrorRaisesNoLastingAlarm(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	own, mirror := startStandIn(t, "", log, honest(3)), startStandIn(t, "", log, honest(3))
	f := own.watch(t)
	check(t, Add(f.config.Dir, Logs{URLs: []string{mirror.url}}))
	falseProof := func(_ string, answer map[string]any) int { answer["hashes"] = honest(2); return 0 }
	mirror.set(t, func() { mirror.leaves, mirror.edit = honest(7), falseProof })
	f.want(200, defaultAlarm, "")
	mirror.set(t, func() { mirror.leaves, mirror.edit = honest(3), nil })
	f.want(404, defaultAlarm, "")
	own.set(t, func() { own.leaves, own.edit = honest(7), falseProof })
	own.set(t, func() { own.leaves, own.edit = honest(3), nil })
	f.want(200, defaultAlarm, "")
}

func TestBothFormsShareOneState(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	standIn := startStandIn(t, "", log, honest(3))
	f := standIn.watch(t)
	f.push(409, log.request(0, forked(4)))
	f.push(422, log.request(3, forked(4)))
	f.wantProven(defaultAlarm, "the fork is confirmed")

	standIn = startStandIn(t, "", log, honest(2))
	f = standIn.watch(t)
	standIn.set(t, func() { standIn.edit = func(string, map[string]any) int { return 503 } })
	f.push(200, log.request(2, honest(5)))
	standIn.set(t, func() { standIn.leaves, standIn.edit = forked(7), nil })
	f.wantCountersigned(latestPath, log, honest(2))
	f.wantProven(defaultAlarm, "the fork is confirmed")
}

func TestAPushMayOvertakeAPoll(t *testing.T) {
	t.Parallel()
	for _, during := range []string{"head", "consistency"} {
		log := newSigner(origin)
		standIn := startStandIn(t, "", log, honest(3))
		f := standIn.watch(t)
		standIn.set(t, func() {
			standIn.leaves, standIn.edit = honest(5), func(route string, _ map[string]any) int {
				if route == during {
					standIn.leaves, standIn.edit = honest(9), nil
					f.do(wire.AddCheckpointPath, log.request(3, honest(9)))
				}
				return 0
			}
		})
		f.wantCountersigned("/default/5.json", log, honest(5))
		f.wantMetric(`tree_size{log="example.com/log"} 9`)
		f.want(404, defaultAlarm, "")
	}
}

func TestAPushedForkMayOvertakeAPoll(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	standIn := startStandIn(t, "", log, honest(2))
	f := standIn.watch(t)
	standIn.set(t, func() {
		standIn.leaves, standIn.edit = honest(9), func(route string, _ map[string]any) int {
			if route == "consistency" {
				standIn.edit = nil
				f.do(wire.AddCheckpointPath, log.request(2, forked(5)))
			}
			return 0
		}
	})
	f.wantCountersigned(latestPath, log, honest(2))
	f.wantProven(defaultAlarm, "the fork is confirmed")
}

func TestStorageIsBounded(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	standIn := startStandIn(t, "", log, honest(1))
	f := standIn.watch(t)
	before := f.commits()
	standIn.show(t, honest(1))
	if got := f.commits() - before; got != 0 {
		t.Errorf("polls of an idle log made %d commits", got)
	}
	standIn.set(t, func() { standIn.edit = func(string, map[string]any) int { return 503 } })
	_, err := f.update(f.logs.inDirectory("default"), func(s *state) (change, error) {
		c := change{next: s.clone()}
		for size := range uint64(keptSizes + 1) {
			shown := head{Tree: checkpoint.Tree{Size: size + 2}}
			shown.TreeHead = s.Tip.TreeHead
			c.countersign(shown, time.Now())
		}
		return c, nil
	})
	check(t, err)
	f.want(404, "/default/2.json", "")
	f.want(200, "/default/3.json", "")
	f.want(200, fmt.Sprintf("/default/%d.json", keptSizes+2), "")
}

func appendLeaves(t *testing.T, log *logtest.Log, leaves naivetree.Leaves) {
	t.Helper()
	var entries []string
	for _, leaf := range leaves {
		entries = append(entries, fmt.Sprintf(`{"leafHash":"%v"}`, leaf))
	}
	answer, err := http.Post(log.URL+"/append-batch", jsonType, strings.NewReader(`{"leaves":[`+strings.Join(entries, ",")+`]}`))
	check(t, err)
	if check(t, answer.Body.Close()); answer.StatusCode != http.StatusOK {
		t.Fatal(answer.Status)
	}
}

// awaitCosigned returns the time of the cosignature, once the monitoring route has the tree.
func (f *fixture) awaitCosigned(t *testing.T, leaves naivetree.Leaves, after time.Time) (at time.Time) {
	t.Helper()
	eventually(t, "the tree is cosigned", func() bool {
		signed := checkpoint.Note(f.do(wire.WitnessedCheckpointPath(origin), "").Body.String())
		head, _ := signed.UnverifiedHead()
		cosignature, _ := signed.Cosignature(f.Key())
		at = cosignature.Time
		return head.Tree == leaves.Tree() && at.After(after)
	})
	return at
}

func TestPollingOurLogUnderAPrefixSignsBothForms(t *testing.T) {
	t.Parallel()
	log := logtest.Start(t, logtest.Options{LogID: origin})
	proxy := httptest.NewServer(http.StripPrefix("/logs/one", log.Handler))
	t.Cleanup(proxy.Close)
	f := start(t, Config{Logs: Logs{URLs: []string{proxy.URL + "/logs/one"}}})
	appendLeaves(t, log, honest(3))
	f.awaitCosigned(t, honest(3), time.Time{})
	appendLeaves(t, log, honest(9)[3:])
	first := f.awaitCosigned(t, honest(9), time.Time{})
	f.wantCountersigned(latestPath, signer{origin, []*checkpoint.PrivateKey{log.Key}}, honest(9))
	f.skew.Store(int64(refreshInterval))
	f.awaitCosigned(t, honest(9), first)
}

func TestPollingAPlainTiledLog(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	one, fork := logtest.Start(t, logtest.Options{LogID: origin, Key: log.keys[0]}), logtest.Start(t, logtest.Options{LogID: origin, Key: log.keys[0]})
	var shown atomic.Pointer[logtest.Log]
	shown.Store(one)
	static := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/checkpoint" && !strings.HasPrefix(r.URL.Path, "/tile/") {
			http.NotFound(w, r)
			return
		}
		shown.Load().Handler.ServeHTTP(w, r)
	}))
	t.Cleanup(static.Close)
	appendLeaves(t, one, honest(5))
	appendLeaves(t, fork, forked(700))
	f := start(t, Config{Logs: Logs{URLs: []string{static.URL}}})
	eventually(t, "it asks for the key", func() bool { return f.logged.count("add its verifier key") > 0 })
	check(t, Add(f.config.Dir, log.logs()))
	f.awaitCosigned(t, honest(5), time.Time{})
	appendLeaves(t, one, honest(512)[5:])
	f.awaitCosigned(t, honest(512), time.Time{})
	shown.Store(fork)
	eventually(t, "there is an alarm", func() bool { return f.do(defaultAlarm, "").Code == 200 })
	f.wantProven(defaultAlarm, "the fork is confirmed")
}
