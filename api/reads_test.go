package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestAnEmptyLogAnswersWithEmptyLists(t *testing.T) {
	s := start(t, logtest.Options{})
	if head := s.open(decode[wire.Head](s.get("/head"))); head.Tree != checkpoint.EmptyTree() {
		t.Errorf("got %v", head.Tree)
	}
	s.get("/root").wantBody(encode(checkpoint.EmptyTree()))
	s.get("/consistency").wantBody(`{"oldSize":0,"newSize":0,"hashes":[]}`)
	s.get("/checkpoints").wantBody(`{"checkpoints":[]}`)
	s.get("/leaves").wantBody(`{"since":0,"size":0,"leaves":[]}`)
	s.get("/audit?limit=1000").wantBody(`{"entries":[]}`)
	s.get("/policies").wantBody(`{"policies":[]}`)
	s.get("/health").wantBody(`{"ok":true,"keyid":"` + s.Key.Public().ID() + `","checkpoints":true}`)
	s.get("/checkpoints/default/latest.json").wantError(404, "empty")
	document := decode[wire.KeyDocument](s.get(wire.KeyDocumentPath))
	if key := document.Keys[0]; document.Log != s.LogID || key.PublicKey != s.Key.Public() || key.KeyID != s.Key.Public().ID() {
		t.Errorf("got %+v", document)
	}
}

func TestReadsAgreeWithTheNaiveTree(t *testing.T) {
	s := start(t, logtest.Options{})
	leaves := naivetree.Range(0, 300)
	month := s.open(s.fill(leaves).Head).Time.Format("2006-01")
	for _, base := range []string{"", "/t/default"} {
		s.get(base + "/root?size=7").wantBody(encode(leaves[:7].Tree()))
		s.get(base + "/consistency?old=7").wantBody(encode(wire.Consistency{OldSize: 7, NewSize: 300, Hashes: leaves.Consistency(7)}))
		s.get(base + "/consistency?old=9&new=9").wantBody(`{"oldSize":9,"newSize":9,"hashes":[]}`)
		s.get(base + "/leaves?since=255&limit=2").wantBody(`{"since":255,"size":300,"leaves":` + encode(leaves[255:257]) + `}`)
		s.proved(s.get(base+"/proof/"+leaves[5].String()), leaves[5])
	}
	past := s.get("/proof/" + leaves[5].String() + "?size=6")
	if s.proved(past, leaves[5]).TreeSize != 6 || !s.open(decode[wire.Proof](past).Head).Superseded {
		t.Errorf("got %s", past.body)
	}
	if tree, _, err := checkpoint.Note(s.get("/checkpoint").body).Open(s.LogID, s.Key.Public()); err != nil || tree != leaves.Tree() {
		t.Errorf("the checkpoint is for %v: %v", tree, err)
	}
	s.get("/usage?month=" + month).wantBody(`{"month":"` + month + `","appends":300,"totalLeaves":300,"liveTokens":0,"plan":"enterprise","quota":null}`)
}

func TestBadReadsAreRefused(t *testing.T) {
	s := start(t, logtest.Options{})
	s.fill(naivetree.Range(0, 3))
	last := "/proof/" + naivetree.Leaf(2).String()
	for path, words := range map[string]string{
		"/root?size=4": "0 to 3", "/root?size=-1": "size", "/root?size=1e1": "size", "/root?size=1&size=2": "twice", "/root?size=%zz": "malformed",
		"/consistency?old=3&new=2": "old", "/consistency?new=4": "new", "/checkpoints?since=x": "since",
		"/leaves?since=4": "since", "/leaves?limit=0": "limit", "/leaves?limit=10001": "limit",
		"/usage?month=2026-13": "YYYY-MM", "/audit?limit=1001": "limit", "/proof/abc": "hex", last + "?size=4": "size",
	} {
		s.get(path).wantError(400, words)
	}
	for path, words := range map[string]string{
		"/proof/" + naivetree.Leaf(3).String(): "not among", last + "?size=2": "not among",
		"/append": "not found", "/x/head": "not found", "//head": "not found", "/t/default/x": "not found", "/t/acme/head": "unknown log",
		"/tile/0/000": "no such tile", "/tile/0/000.p/4": "no such tile", "/tile/1/000.p/1": "no such tile", "/tile/63/000": "no such tile",
		"/tile/0/x072/x057/x594/x037/x927/936.p/1": "no such tile", "/tile/0/0": "path", "/tile/entries/000.p/3": "no entry bundles",
		"/checkpoints/default/2.json": "was kept", "/checkpoints/acme/latest.json": "unknown log",
	} {
		a := s.get(path)
		if a.wantError(404, words); a.header.Get("Cache-Control") != "no-store" {
			t.Errorf("the 404 of %s may be cached", path)
		}
	}
}

func TestATileStaysServedAtEveryWidth(t *testing.T) {
	s := start(t, logtest.Options{})
	leaves := naivetree.Range(0, 300)
	s.fill(leaves)
	for path, hashes := range map[string]naivetree.Leaves{
		"0/000": leaves[:256], "0/000.p/17": leaves[:17], "0/001.p/44": leaves[256:], "1/000.p/1": {leaves[:256].Tree().Root},
	} {
		var want bytes.Buffer
		for _, hash := range hashes {
			want.Write(hash[:])
		}
		if a := s.get("/tile/" + path); a.body != want.String() || !strings.Contains(a.header.Get("Cache-Control"), "immutable") {
			t.Errorf("tile %s: %d, %d bytes, %v", path, a.status, len(a.body), a.header)
		}
	}
}

func TestALookupIsSigned(t *testing.T) {
	s := start(t, logtest.Options{})
	s.fill(naivetree.Range(0, 3))
	asked := naivetree.Range(2, 4)
	got := decode[wire.Lookup](s.call("POST /lookup", encode(wire.LookupRequest{LeafHashes: asked})))
	head := s.open(got.Head)
	payload, _, err := got.Signature.Open(s.Key.Public())
	want := fmt.Sprintf(`{"indexes":[2,null],"leafHashes":%s,"log":"%s","rootHash":"%s","timestamp":"%s","treeSize":3}`,
		encode(asked), s.LogID, head.Tree.Root, head.Time.Format(checkpoint.TimeLayout))
	if err != nil || string(payload) != want || got.Signature.PayloadType != wire.LookupType || encode(got.Indexes) != "[2,null]" {
		t.Errorf("got %s (%v), want %s", payload, err, want)
	}
}

func TestKeptCheckpointsAreListedAndPublished(t *testing.T) {
	type kept struct {
		checkpoint.Tree
		Tenant, LogID      string
		SignedAt           time.Time
		TreeHead, Envelope checkpoint.Envelope
		Checkpoint         checkpoint.Note
	}
	s := start(t, logtest.Options{})
	// Closing a log keeps its last head.
	for size := 1; size <= 3; size++ {
		s.fill(naivetree.Range(0, size))
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		s.Log = logtest.Start(t, logtest.Options{Dir: s.Dir, Key: s.Key})
	}
	for query, want := range map[string]string{"": "[1,2,3]", "?since=-1": "[1,2,3]", "?since=1": "[2,3]", "?since=1&limit=1": "[2]", "?since=9": "[]"} {
		sizes := []uint64{}
		for _, entry := range decode[struct{ Checkpoints []kept }](s.get("/checkpoints" + query)).Checkpoints {
			if head := s.open(wire.Head{TreeHead: entry.TreeHead, Checkpoint: entry.Checkpoint}); head.Tree == entry.Tree && head.Time.Equal(entry.SignedAt) {
				sizes = append(sizes, entry.Size)
			}
		}
		if got, _ := json.Marshal(sizes); string(got) != want {
			t.Errorf("%q lists %s, want %s", query, got, want)
		}
	}
	for file, size := range map[string]uint64{"2.json": 2, "latest.json": 3} {
		entry := decode[kept](s.get("/checkpoints/default/" + file))
		head := s.open(wire.Head{TreeHead: entry.Envelope, Checkpoint: entry.Checkpoint})
		if head.Tree != entry.Tree || entry.Size != size || entry.Tenant != "default" || entry.LogID != s.LogID || !head.Time.Equal(entry.SignedAt) {
			t.Errorf("%s is %+v", file, entry)
		}
	}
}

func TestAClosingLogIsNotReady(t *testing.T) {
	s := start(t, logtest.Options{})
	s.get("/ready").wantBody(`{"ready":true}`)
	if err := s.Log.Log.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.get("/ready").wantError(503, "shutting down")
	s.get("/health").wantError(503, "shutting down")
	a := s.call("POST /append", `{"leaf":"a"}`)
	if a.wantError(503, "shutting down"); a.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}
