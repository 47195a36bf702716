package js_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// stage runs real logs and witnesses as test/installed/stage.js orders. Their clocks stand still.
type stage struct {
	t     *testing.T
	now   time.Time
	sites sync.Map // by URL
}

type site struct {
	*logtest.Log
	witnesses []*witnesstest.Witness
	trust     string
}

type order struct {
	URL, Key, ID, Token string
	Witnesses           int
	KeepLeaves          bool
	Planted             []checkpoint.Hash
}

func (o order) key() *checkpoint.PrivateKey {
	return errtest.Must(checkpoint.ParsePrivateKey([]byte(o.Key)))
}

func (s *stage) start(o order) *site {
	now := func() time.Time { return s.now }
	options := logtest.Options{Key: o.key(), LogID: o.ID, Token: o.Token, Leaves: o.Planted, Now: now}
	vkey := options.Key.Public().VerifierKey(o.ID)
	started := &site{trust: "quorum none\n"}
	var members []checkpoint.PolicyWitness
	for i := range o.Witnesses {
		w := witnesstest.Start(s.t, witnesstest.Options{Name: fmt.Sprint("w", i), LogVKeys: []string{vkey}, KeepLeaves: o.KeepLeaves, Now: now})
		started.witnesses = append(started.witnesses, w)
		members = append(members, checkpoint.PolicyWitness{Name: w.Name, Key: w.WitnessKey, URL: w.URL})
	}
	if members != nil {
		options.Policy = checkpoint.MajorityOf(members...)
		started.trust = options.Policy.Text()
	}
	started.Log = logtest.Start(s.t, options)
	started.trust = fmt.Sprintf("log %s %s\n%s", vkey, started.URL, started.trust)
	for _, w := range started.witnesses {
		if o.KeepLeaves {
			w.AddLogURL(started.URL)
		}
	}
	s.sites.Store(started.URL, started)
	return started
}

// awaitCopies returns once each witness that keeps the leaves has all of them.
func (s *site) awaitCopies(ctx context.Context) error {
	route := fmt.Sprintf("%s/lookup?size=%d", wire.WitnessedDirectory(s.LogID), s.Log.Log.View().Tree.Size)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, w := range s.witnesses {
		for ; ; time.Sleep(5 * time.Millisecond) {
			answer := httptest.NewRecorder()
			w.Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, route, strings.NewReader(`{"leafHashes": ["`+naivetree.Leaf(0).String()+`"]}`)))
			if answer.Code == http.StatusOK {
				break
			} else if ctx.Err() != nil {
				return fmt.Errorf("a witness's copy says %d %s", answer.Code, answer.Body)
			}
		}
	}
	return nil
}

func (s *stage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	err := json.NewDecoder(r.Body).Decode(&o)
	known, _ := s.sites.Load(o.URL)
	at, _ := known.(*site)
	switch r.URL.Path {
	case "/start":
		at = s.start(o)
	case "/overlap":
		err = at.Log.Log.Overlap(r.Context(), o.key())
	case "/handover":
		err = at.Log.Log.HandOver(r.Context())
	case "/copy":
		err = at.awaitCopies(r.Context())
	case "/silence":
		for _, witness := range at.witnesses[:o.Witnesses] {
			err = errors.Join(err, witness.Close())
		}
	case "/stop":
		// A log stops when it is shown a checkpoint of its own that its store lacks.
		lost := errtest.Must(at.Key.Sign(checkpoint.Head{LogID: at.LogID, Tree: checkpoint.Tree{Size: 1 << 40, Root: naivetree.Leaf(0)}, Time: s.now}))
		_ = at.Log.Log.CheckSeen(r.Context(), "a witness", lost.Checkpoint)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"url": at.URL, "trust": at.trust, "vkey": at.Log.Log.Keys().Current.VerifierKey(at.LogID)})
}
