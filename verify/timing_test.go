package verify

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestMaxDelayOnTheLogsWord(t *testing.T) {
	s := newStage(t, 0)
	config := s.online(nil)
	dated := func(offset time.Duration) string {
		s.issuer.Now = time.Now().Add(offset)
		path, _ := s.receipt()
		return path
	}
	fresh, backdated, postdated := dated(0), dated(-100*time.Hour), dated(time.Hour)
	expect(t, config, backdated, Verified, "by its issuer; existed by", "on the word of the log")
	expect(t, config, postdated, Verified, "NOTE  the receipt is dated after it was logged")

	config.MaxDelay = 2 * time.Hour
	offline := config
	offline.Log = client.Config{Keys: []checkpoint.PublicKey{s.key.Public()}}
	for _, config := range []Config{config, offline} {
		expect(t, config, fresh, Verified, "PASS  "+checkDelay)
		expect(t, config, backdated, NotVerified, "4 days later", "or logged late)")
		expect(t, config, postdated, NotVerified, "after it existed")
	}
}

func TestNoTimeIsNeverAPass(t *testing.T) {
	s, local := newStage(t, 0), custodytest.NewIssuer()
	bundle, plain := local.SDKReceipt(), write(t, t.TempDir(), "plain", []byte("hello"))
	must(s.client.AppendBatch(t.Context(), []client.Entry{
		{Leaf: bundle.Leaf()}, {Leaf: checkpoint.LeafHash([]byte("sha256:2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"))},
	}))
	s.issuer = local
	path, noLog, noIssuer := bundle.Write(t, t.TempDir()), s.online(nil), s.online(nil)
	noLog.Log, noIssuer.Receipts.IssuerKeys = client.Config{}, nil
	for _, c := range []struct {
		config     Config
		path, says string
	}{
		{noLog, path, "no log is named"},
		{s.offline(s.policy("quorum none"), bundle.Leaf(), "log"), path, "no proof at hand has a time"},
		{noIssuer, plain, "states no time"},
	} {
		c.config.MaxDelay = time.Hour
		expect(t, c.config, c.path, PartlyChecked, "NOT CHECKED  "+checkDelay, c.says)
	}
}

func TestTheLastVoteOfTheQuorumGivesTheTime(t *testing.T) {
	s, now := newStage(t, 3), time.Now().Truncate(time.Second)
	s.issuer.Now = now.Add(-time.Hour)
	path, leaf := s.receipt()
	note := must(s.client.Head(t.Context())).Checkpoint
	cosigned := func(offsets ...time.Duration) Config {
		lines := []string{"log"}
		for i, offset := range offsets {
			lines = append(lines, s.cosign(i, note, now.Add(offset)))
		}
		config := s.offline(s.policy(twoOfThree), leaf, lines...)
		config.MaxDelay = 20 * time.Minute
		return config
	}
	report := expect(t, cosigned(0, -time.Hour, -50*time.Minute), path, Verified, "on the word of the witnesses")
	if !report.Timing.ExistedBy.Equal(now.Add(-50 * time.Minute)) {
		t.Errorf("got %v", report.Timing)
	}
	expect(t, cosigned(0, -time.Hour, 0), path, NotVerified, "FAIL  "+checkDelay, "stored long after") // one cannot backdate
	expect(t, cosigned(-time.Hour, time.Hour), path, NotVerified, "FAIL  "+checkQuorum, "from the future")
	expect(t, cosigned(-time.Hour, time.Hour, -time.Hour), path, Verified, "and 2 witnesses")
}

// withHistory gives a real log these kept heads, which would take it days to collect.
func withHistory(s *stage, config *Config, kept []checkpoint.SignedHead, down *atomic.Bool) {
	config.Log.URL = serve(s.t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/checkpoints":
			s.log.Handler.ServeHTTP(w, r)
			return
		case down.Load():
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		var page []wire.KeptHead
		for _, head := range kept {
			if head.Tree.Size > must(strconv.ParseUint(r.FormValue("since"), 10, 64)) && len(page) < must(strconv.Atoi(r.FormValue("limit"))) {
				page = append(page, wire.KeptHead{Tree: head.Tree, Head: wire.Head{TreeHead: head.TreeHead, Checkpoint: head.Checkpoint}})
			}
		}
		_ = json.NewEncoder(w).Encode(map[string][]wire.KeptHead{"checkpoints": page})
	})
}

func TestKeptHeadsDateOldReceipts(t *testing.T) {
	const count, unwitnessedFrom, unwitnessedTo = 300, 100, 140
	s, dir, local := newStage(t, 1), t.TempDir(), custodytest.NewIssuer()
	start := time.Now().Add(-48 * time.Hour).Truncate(time.Second)
	keptAt := func(i int) time.Time { return start.Add(time.Duration(i)*keptHeadInterval + 40*time.Second) }
	var leaves naivetree.Leaves
	var entries []client.Entry
	var kept []checkpoint.SignedHead
	var paths []string
	for i := range count {
		local.Now, local.Append = start.Add(time.Duration(i)*keptHeadInterval), (&custodytest.Log{Key: local.Key}).Append
		bundle := local.SDKReceipt()
		paths = append(paths, write(t, dir, strconv.Itoa(1000+i), bundle.JSON()))
		leaves, entries = append(leaves, bundle.Leaf()), append(entries, client.Entry{Leaf: bundle.Leaf()})
		head := must(s.key.Sign(checkpoint.Head{LogID: stageID, Tree: leaves.Tree(), Time: keptAt(i)}))
		if i < unwitnessedFrom || i >= unwitnessedTo {
			head.Checkpoint += checkpoint.Note(s.cosign(0, head.Checkpoint, keptAt(i).Add(time.Second)))
		}
		kept = append(kept, head)
	}
	must(s.client.AppendBatch(t.Context(), entries))
	s.issuer = local
	var down atomic.Bool
	byLog, byWitness := s.online(nil), s.online(s.policy("quorum w0"))
	for _, config := range []*Config{&byLog, &byWitness} {
		withHistory(s, config, kept, &down)
		requests := countRequests(config, "")
		all, summary, err := reports(t, *config, dir)
		if err != nil || summary.Verified != count || requests.Load() > 20 {
			t.Fatalf("%d requests, %v, %v", requests.Load(), summary, err)
		}
		for i, report := range all {
			want := keptAt(i)
			if config.Policy != nil {
				if i >= unwitnessedFrom {
					want = keptAt(max(i, unwitnessedTo))
				}
				want = want.Add(time.Second)
			}
			if !report.Timing.ExistedBy.Equal(want) || report.Timing.Witnessed != (config.Policy != nil) {
				t.Fatalf("receipt %d: %v, want %v", i, report.Timing, want)
			}
		}
	}

	byLog.MaxDelay, byWitness.MaxDelay = 10*time.Second, keptHeadInterval
	expect(t, byLog, paths[7], NotVerified, "40s later", "one head a minute")
	expect(t, byWitness, paths[7], Verified)
	expect(t, byWitness, paths[unwitnessedFrom], NotVerified, "40m41s later", "logged late. On the log's word alone")

	down.Store(true)
	expect(t, byLog, paths[7], "", "cannot be judged without the log's kept heads")
	down.Store(false)

	// An early time counts only for a head of this history.
	kept[7] = must(s.key.Sign(checkpoint.Head{LogID: stageID, Tree: naivetree.Range(0, 8).Tree(), Time: start}))
	expect(t, byLog, paths[7], NotVerified, "FAIL  "+checkHistory)
}
