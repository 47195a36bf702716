package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	periodReceipts = 1000
	// leavesPerReceipt are its marker, its slot and its own.
	leavesPerReceipt = 3
	smallLog         = 10_000
)

// audited is a log whose last leaves are a period with one chain's receipts.
type audited struct {
	*logd
	name string
	// args make logctl verify that period.
	args []string
}

// period compares the cost of verifying one period in a small log and in large ones.
func (h *harness) period(ctx context.Context) error {
	large := max(h.leaves, smallLog)
	size := report.Count(int(large)) + " leaves"
	var logs []audited
	for _, layout := range []struct {
		name           string
		leaves, period uint64
	}{
		{report.Count(smallLog) + " leaves", smallLog, smallLog * 9 / 10},
		{size + " (at their end)", large, smallLog * 9 / 10},
		{size + " (spread over nine tenths of them)", large, large / 10 * 9},
	} {
		l, err := h.startLogd(ctx, h.newDir(), nil)
		if err != nil {
			return err
		}
		defer l.discard()
		h.say("%s: filling a log of %s", h.section.Name, layout.name)
		args, err := h.logPeriod(ctx, l, layout.leaves, layout.period)
		if err != nil {
			return err
		}
		logs = append(logs, audited{l, layout.name, args})
	}
	looked, err := h.timeAudits(ctx, logs)
	if err != nil {
		return err
	}
	scanned, err := h.timeAudits(ctx, logs, "--scan")
	if err != nil {
		return err
	}
	rows := [][]string{{"Log", "By lookups", "By a scan"}}
	for i, log := range logs {
		rows = append(rows, []string{log.name, looked[i].Text(" ms"), scanned[i].Text(" ms")})
		if i > 0 {
			measure := fmt.Sprintf("Verifying a period of %s receipts in %s, over its cost in %s", report.Count(periodReceipts), log.name, logs[0].name)
			h.target(report.Target{Measure: measure, Measured: looked[i].Over(looked[0]), Unit: "×", Goal: 3, AtMost: true})
		}
	}
	h.section.Table(rows)
	h.section.Note("Each figure is one run of `logctl verify --since --until` that remembers nothing, and must pass. "+
		"The period is the last %s leaves, or nine tenths of all. Before it, two thirds of the leaves are the same issuer's trail.", report.Count(smallLog*9/10))
	return nil
}

// logPeriod fills l with that many leaves, of which the last are the period.
func (h *harness) logPeriod(ctx context.Context, l *logd, leaves, period uint64) (args []string, err error) {
	log, err := client.New(client.Config{URL: l.url()})
	if err != nil {
		return nil, err
	}
	key, others := chaintest.NewKey(), newLeaves()
	chain, trail := chaintest.New("audited", key).Add(periodReceipts), key.Public().TrailID()
	var batch []client.Entry
	var sent uint64
	// add leaves the batch unsent until it is full, or is given nothing.
	add := func(entries ...client.Entry) {
		if batch = append(batch, entries...); err == nil && (len(batch) == wire.MaxBatch || len(entries) == 0) {
			_, err = log.AppendBatch(ctx, batch)
			batch = batch[:0]
		}
	}
	other := func() checkpoint.Hash { sent++; return others.at(sent) }
	// bound returns a time that the log is asked about, so that it keeps the heads on both sides.
	bound := func() string {
		add()
		time.Sleep(2 * time.Millisecond) // a head's time is cut to the millisecond
		at := time.Now().UTC().Truncate(time.Millisecond)
		if err == nil {
			_, err = log.HeadsAround(ctx, at, nil, nil)
		}
		return at.Format(time.RFC3339Nano)
	}
	for i := uint64(0); i < (leaves-period)/3 && err == nil; i++ {
		add(client.Entry{Leaf: other(), Trail: &trail})
		add(client.Entry{Leaf: other()})
	}
	since := bound()
	for i, r := range chain.Receipts {
		add(client.Entry{Leaf: r.Leaf(), Slot: new(receipt.ChainSlots(key.Public().Fingerprint(), chain.ID)(uint64(i + 1))), Trail: &trail})
		for n := uint64(leavesPerReceipt); n < period/periodReceipts && err == nil; n++ {
			add(client.Entry{Leaf: other()})
		}
	}
	until := bound()
	if err != nil {
		return nil, err
	}
	file := l.dir + ".jsonl"
	if err := os.WriteFile(file, chaintest.JSONL(chain.Receipts...), 0o600); err != nil {
		return nil, err
	}
	return []string{"verify", file, "--log-url", l.url(), "--issuer-key", fmt.Sprintf("%x", key.Public()), "--since", since, "--until", until}, l.Settle()
}

// timeAudits runs logctl once on each log in each round.
func (h *harness) timeAudits(ctx context.Context, logs []audited, flags ...string) ([]report.Series, error) {
	times := make([]report.Series, len(logs))
	for range h.rounds {
		for i, log := range logs {
			began := time.Now()
			said, err := h.output(ctx, "logctl", append(log.args, flags...)...)
			times[i] = append(times[i], milliseconds(time.Since(began)))
			if all := fmt.Sprintf("%d of the %[1]d receipts", periodReceipts); err != nil || !strings.Contains(said, all) {
				return nil, fmt.Errorf("%s: %w: %s", log.name, cmp.Or(err, errWrongAnswer), said)
			}
			h.verified++
		}
	}
	return times, nil
}
