package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/report"
)

// witnessedTenants measures what idle tenants cost a logd, and a witness that polls them all and keeps their leaves.
func (h *harness) witnessedTenants(ctx context.Context) error {
	witness, err := h.startWitness(ctx, "--keep-leaves")
	if err != nil {
		return err
	}
	defer witness.discard()
	host := tenantHost{flags: []string{"--witness", witness.url()}}
	if err := h.newHost(ctx, &host, nil); err != nil {
		return err
	}
	defer func() { host.discard() }() // it is another process after the restart
	if _, err := h.output(ctx, "logd", "witness", "add", "--data", witness.dir, "--log-url", host.url(), "--tenants-of", host.url()); err != nil {
		return err
	}
	h.say("%s: creating %s tenants", h.section.Name, report.Count(h.polled))
	if err := host.createTenants(ctx, h.polled); err != nil {
		return err
	}
	err = h.await(ctx, "the witness has every tenant's leaf", func() bool {
		return metricLines(ctx, witness, `receiptlog_witness_tree_size{log="tenant-`, "} 1") == h.polled &&
			metricLines(ctx, host.server, "receiptlog_witness_backlog_logs", " 0") == 1
	})
	if err != nil {
		return err
	}
	// Tenants close a minute after their last use. A short run does not wait for that.
	if h.idle >= time.Second {
		if err := h.await(ctx, "the tenants are closed", func() bool { return metricLines(ctx, host.server, "receiptlog_tenants_open", " 0") == 1 }); err != nil {
			return err
		}
	}
	var ofLog, ofWitness, both, written report.Series
	for range h.rounds {
		used, err := watch(4*h.idle, host.server, witness)
		if err != nil {
			return err
		}
		ofLog, ofWitness, both = append(ofLog, used[0].cores*100), append(ofWitness, used[1].cores*100), append(both, (used[0].cores+used[1].cores)*100)
		written = append(written, used[1].written/1000)
	}
	h.verified += metricLines(ctx, witness, "receiptlog_witness_poll_up{", "} 1")
	h.section.Table([][]string{
		{report.Count(h.polled) + " idle tenants", "Measured"},
		{"logd, share of a core", ofLog.Text("%")},
		{"The witness, share of a core", ofWitness.Text("%")},
		{"The witness's writes to disk", written.Text(" kB/s")},
	})
	h.section.Note("One `logd witness add --tenants-of` enrols them, and the witness keeps their leaves. Each round watches both processes for %v.", 4*h.idle)
	h.target(report.Target{Measure: "Share of a core for " + report.Count(h.polled) + " idle witnessed tenants, log and witness together", Measured: both, Unit: "%", Goal: 5, AtMost: true})
	return nil
}

// rates are what a server uses in a second.
type rates struct{ cores, written float64 }

func watch(period time.Duration, servers ...server) ([]rates, error) {
	used := make([]rates, len(servers))
	add := func(sign float64) (failure error) {
		for i, s := range servers {
			cpu, cpuErr := s.CPU()
			written, err := s.Written()
			used[i].cores, used[i].written = used[i].cores+sign*cpu.Seconds()/period.Seconds(), used[i].written+sign*written/period.Seconds()
			failure = errors.Join(failure, cpuErr, err)
		}
		return failure
	}
	before := add(-1)
	time.Sleep(period)
	return used, errors.Join(before, add(1))
}

func metricLines(ctx context.Context, s server, prefix, suffix string) (count int) {
	metrics, _ := call(ctx, http.MethodGet, s.url()+"/metrics", "", "") // a failure counts none
	for line := range strings.SplitSeq(string(metrics), "\n") {
		if strings.HasPrefix(line, prefix) && strings.HasSuffix(line, suffix) {
			count++
		}
	}
	return count
}

func (h *harness) await(ctx context.Context, what string, done func() bool) error {
	const patience = 10 * time.Minute
	h.say("%s: waiting until %s", h.section.Name, what)
	for began := time.Now(); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > patience || ctx.Err() != nil {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}
