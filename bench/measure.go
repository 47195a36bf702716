package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/bench/internal/process"
	"github.com/receiptlog/receiptlog/bench/internal/report"
)

const samplesPerRun = 50

var errWrongAnswer = errors.New("a wrong answer")

// workload is the requests of one run, with the servers that they go to and the judge of their answers.
type workload struct {
	servers []server
	request load.Request
	check   func(context.Context, load.Answer) error
	// call, if set, takes the requests in place of the servers.
	call load.Call
	// beside, if set, is other load that is not timed.
	beside func(context.Context) error
	// temporary servers are discarded after the run.
	temporary bool
}

// contender is one row of a table.
type contender struct {
	name        string
	connections int
	prepare     func(context.Context) (workload, error)
}

// outcome holds a contender's runs. Latencies are in milliseconds, and CPU in microseconds a request.
type outcome struct {
	contender
	rate, p50, p99       report.Series
	serverCPU, clientCPU report.Series
	failures             int
}

// alternate runs each contender once a round. Each round starts with another, so that none always goes first.
func (h *harness) alternate(ctx context.Context, contenders ...contender) ([]outcome, error) {
	outcomes := make([]outcome, len(contenders))
	for round := range h.rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			outcomes[i].contender = contenders[i]
			if err := h.measure(ctx, &outcomes[i]); err != nil {
				return nil, fmt.Errorf("%s, at %d connections: %w", contenders[i].name, contenders[i].connections, err)
			}
		}
	}
	return outcomes, nil
}

// measure adds one run to o.
func (h *harness) measure(ctx context.Context, o *outcome) error {
	w, err := o.prepare(ctx)
	if err != nil {
		return err
	}
	if w.temporary {
		defer w.servers[0].discard()
	}
	runtime.GC() // the last run's garbage is not this one's to pay for
	saveProfile, err := h.startProfile(ctx, w.servers[0], o)
	if err != nil {
		return err
	}
	serverBefore, clientBefore, errBefore := w.cpu()
	var beside errgroup.Group
	if w.beside != nil {
		beside.Go(func() error { return w.beside(ctx) })
	}
	result, err := load.Run(ctx, h.loadConfig(w, o.connections))
	serverAfter, clientAfter, errAfter := w.cpu()
	if err := errors.Join(err, errBefore, errAfter, beside.Wait(), saveProfile(), h.judge(ctx, w, result)); err != nil {
		return err
	}
	perRequest := func(used time.Duration) float64 { return used.Seconds() * 1e6 / float64(result.Sent) }
	o.rate = append(o.rate, result.Rate)
	o.p50, o.p99 = append(o.p50, milliseconds(result.P50)), append(o.p99, milliseconds(result.P99))
	o.serverCPU = append(o.serverCPU, perRequest(serverAfter-serverBefore))
	o.clientCPU = append(o.clientCPU, perRequest(clientAfter-clientBefore))
	o.failures += result.Failures
	h.section.Failures += result.Failures
	h.say("%s: %s, at %d: %s/s, p50 %s ms, %d failed %s",
		h.section.Name, o.name, o.connections, report.Number(result.Rate), report.Number(milliseconds(result.P50)), result.Failures, result.FirstFailure)
	return w.settle()
}

func (h *harness) loadConfig(w workload, connections int) load.Config {
	config := load.Config{
		Connections: connections, Request: w.request, Call: w.call,
		Warmup: h.warmup, Window: h.window, MaxRequests: h.maxRequests, Samples: samplesPerRun,
	}
	for _, s := range w.servers {
		config.Addresses = append(config.Addresses, s.Address)
	}
	return config
}

// judge verifies the sample. It comes after the run, so that it takes no time from the server.
func (h *harness) judge(ctx context.Context, w workload, result load.Result) error {
	if len(result.Sample) == 0 {
		return fmt.Errorf("none of %d requests was both timed and answered with 200 %s", result.Sent, result.FirstFailure)
	}
	for _, answer := range result.Sample {
		if err := w.check(ctx, answer); err != nil {
			return fmt.Errorf("%w to request %d: %w", errWrongAnswer, answer.N, err)
		}
		h.verified++
	}
	return nil
}

func (w workload) cpu() (servers, client time.Duration, err error) {
	for _, s := range w.servers {
		used, err := s.CPU()
		if err != nil {
			return 0, 0, err
		}
		servers += used
	}
	client, err = process.OwnCPU()
	return servers, client, err
}

// settle keeps a server that stays up from taking processor time from the next contender.
func (w workload) settle() error {
	if w.temporary {
		return nil
	}
	for _, s := range w.servers {
		if err := s.Settle(); err != nil {
			return err
		}
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// outcomeTable adds the usual table; unit says what a request is.
func (h *harness) outcomeTable(unit string, outcomes []outcome) {
	rows := [][]string{{"Connections", "Server", unit + " a second", "p50, ms", "p99, ms", "CPU µs a request: server + client", "Failed"}}
	for _, o := range outcomes {
		rows = append(rows, []string{
			report.Count(o.connections), o.name, o.rate.Text(""), report.Number(o.p50.Median()), report.Number(o.p99.Median()),
			report.Number(o.serverCPU.Median()) + " + " + report.Number(o.clientCPU.Median()), strconv.Itoa(o.failures),
		})
	}
	h.section.Table(rows)
}

func (h *harness) target(t report.Target) { h.section.Targets = append(h.section.Targets, t) }
