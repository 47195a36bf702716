package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt"
)

const keptReceipts = 100

// kept measures what a verifier fetches, and how large a pack is, when the witnesses keep a large log's leaves.
func (h *harness) kept(ctx context.Context) error {
	var witnesses []server
	var flags []string
	for range witnessCount {
		w, err := h.startWitness(ctx, "--keep-leaves")
		if err != nil {
			return err
		}
		defer w.discard()
		witnesses, flags = append(witnesses, w), append(flags, "--witness", w.url())
	}
	l, err := h.startLogd(ctx, h.newDir(), nil, flags...)
	if err != nil {
		return err
	}
	defer l.discard()
	for _, w := range witnesses {
		if _, err := h.output(ctx, "logd", "witness", "add", "--data", w.dir, "--log-url", l.url()); err != nil {
			return err
		}
	}
	key := chaintest.NewKey()
	chain, file := chaintest.New("kept", key).Add(keptReceipts), l.dir+".jsonl"
	if err := os.WriteFile(file, chaintest.JSONL(chain.Receipts...), 0o600); err != nil {
		return err
	}
	if err := h.spread(ctx, l, chain, witnesses); err != nil {
		return err
	}
	var sent atomic.Int64
	trust, closeProxies, err := trustThroughProxies(ctx, l, witnesses, key.Public(), &sent)
	defer closeProxies()
	if err != nil {
		return err
	}
	return h.measureKept(ctx, file, trust, &sent)
}

func (h *harness) startWitness(ctx context.Context, flags ...string) (server, error) {
	dir := h.newDir()
	return h.start(ctx, dir, nil, "logd", append([]string{"witness", "--data", dir, "--listen", "127.0.0.1:0"}, flags...)...)
}

// output runs a program that must succeed, on a machine that remembers nothing.
func (h *harness) output(ctx context.Context, name string, args ...string) (string, error) {
	state := h.newDir()
	defer os.RemoveAll(state)
	cmd := exec.CommandContext(ctx, h.program(name), args...)
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+filepath.Join(state, "state"))
	said, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %w: %s", errWrongAnswer, err, said)
	}
	return string(said), nil
}

// spread logs a chain's receipts evenly among other leaves, and waits until the witnesses have them all.
func (h *harness) spread(ctx context.Context, l *logd, chain *chaintest.Chain, witnesses []server) error {
	h.say("%s: appending %s leaves", h.section.Name, report.Count(int(h.leaves)))
	log, err := client.New(client.Config{URL: l.url()})
	others, trail, sent := newLeaves(), chain.Key.Public().TrailID(), uint64(0)
	for i := 0; err == nil && i < len(chain.Receipts); i++ {
		slot := receipt.ChainSlots(chain.Key.Public().Fingerprint(), chain.ID)(uint64(i + 1))
		entries := []client.Entry{{Leaf: chain.Receipts[i].Leaf(), Slot: &slot, Trail: &trail}}
		for n := uint64(leavesPerReceipt); n < h.leaves/keptReceipts; n++ {
			sent, entries = sent+1, append(entries, client.Entry{Leaf: others.at(sent)})
		}
		for ; err == nil && len(entries) > 0; entries = entries[min(len(entries), wire.MaxBatch):] {
			_, err = log.AppendBatch(ctx, entries[:min(len(entries), wire.MaxBatch)])
		}
	}
	size, sizeErr := l.size(ctx)
	for i := 0; err == nil && sizeErr == nil && i < len(witnesses); i++ {
		err = h.await(ctx, "a witness has the leaves", func() bool {
			tree, _ := callJSON[checkpoint.Tree](ctx, http.MethodGet, witnesses[i].url()+"/default/root", "", "") // it may have none yet
			return tree.Size == size
		})
	}
	return errors.Join(err, sizeErr)
}

// trustThroughProxies writes a trust file whose URLs count the bytes that they send, headers included.
func trustThroughProxies(ctx context.Context, l *logd, witnesses []server, issuer checkpoint.PublicKey, sent *atomic.Int64) (file string, closeAll func(), err error) {
	var proxies []*httptest.Server
	closeAll = func() {
		for _, proxy := range proxies {
			proxy.Close()
		}
	}
	before := func(s server) string {
		proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address}))
		proxy.Listener, proxies = counting{proxy.Listener, sent}, append(proxies, proxy)
		proxy.Start()
		return proxy.URL
	}
	document, err := callJSON[wire.KeyDocument](ctx, http.MethodGet, l.url()+wire.KeyDocumentPath, "", "")
	if err != nil {
		return "", closeAll, err
	}
	text := fmt.Sprintf("log %s %s\nissuer ci %x\n", document.Keys[0].VerifierKey, before(l.server), issuer)
	for i, w := range witnesses {
		key, err := fetchWitnessKey(ctx, w.url())
		if err != nil {
			return "", closeAll, err
		}
		text += fmt.Sprintf("witness w%d %v %s\n", i, key, before(w))
	}
	file = l.dir + ".trust"
	return file, closeAll, os.WriteFile(file, []byte(text+"group two 2 w0 w1 w2\nquorum two\n"), 0o600)
}

type counting struct {
	net.Listener
	sent *atomic.Int64
}

func (c counting) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	return countedConn{conn, c.sent}, err
}

type countedConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.sent.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (h *harness) measureKept(ctx context.Context, file, trust string, sent *atomic.Int64) error {
	rows := [][]string{{"Absences rest on", "Fetched", "Time", "Pack"}}
	for _, way := range []struct{ name, flag string }{{"the witnesses' lookups", "--scan=false"}, {"a scan", "--scan"}} {
		var fetched, times report.Series
		args := []string{file, "--trust", trust, "--complete=issuer", way.flag}
		for range h.rounds {
			began := time.Now()
			sent.Store(0)
			said, err := h.output(ctx, "logctl", append([]string{"verify"}, args...)...)
			if all := fmt.Sprintf("%d of the %[1]d receipts", keptReceipts); err != nil || !strings.Contains(said, all) {
				return fmt.Errorf("%w: %s", cmp.Or(err, errWrongAnswer), said)
			}
			fetched, times = append(fetched, float64(sent.Load())/megabyte), append(times, milliseconds(time.Since(began)))
			h.verified++
		}
		if _, err := h.output(ctx, "logctl", append([]string{"pack", "--out", file + ".pack"}, args...)...); err != nil {
			return err
		}
		pack, err := os.Stat(file + ".pack")
		if err != nil {
			return err
		}
		if rows = append(rows, []string{way.name, fetched.Text(" MB"), times.Text(" ms"), report.Number(float64(pack.Size())/megabyte) + " MB"}); len(rows) == 2 {
			measure := fmt.Sprintf("Fetched to verify %d receipts among %s leaves, under a policy", keptReceipts, report.Count(int(h.leaves)))
			h.target(report.Target{Measure: measure, Measured: fetched, Unit: " MB", Goal: 1, AtMost: true})
		}
	}
	h.section.Table(rows)
	h.section.Note("Each figure is one run of `logctl verify --complete=issuer` that remembers nothing, under a quorum of two of three witnesses with `--keep-leaves`. " +
		"The receipts lie evenly among the leaves. Headers are counted.")
	return nil
}
