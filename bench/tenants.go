package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/process"
	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

// tenantHost is a logd that takes tenants, on either store.
type tenantHost struct {
	*logd
	db    *database // nil for a data directory
	admin string
	// tokens holds each tenant's, by its number.
	tokens []string
	flags  []string
}

func (h *harness) tenantsOnDisk(ctx context.Context) error { return h.measureTenants(ctx, nil) }

func (h *harness) tenantsOnPostgres(ctx context.Context) error {
	return withPostgres(func(pg *pgtest.Server) error { return h.measureTenants(ctx, pg) })
}

// figure is one cell of the tenants' table, with its row's name.
type figure struct{ name, text string }

func (h *harness) measureTenants(ctx context.Context, pg *pgtest.Server) error {
	rows := [][]string{{"Tenants, of one leaf each"}}
	for _, count := range h.tenants {
		figures, err := h.tenantFigures(ctx, pg, count)
		if err != nil {
			return fmt.Errorf("%d tenants: %w", count, err)
		}
		rows[0] = append(rows[0], report.Count(count))
		for i, f := range figures {
			if len(rows) == i+1 {
				rows = append(rows, []string{f.name})
			}
			rows[i+1] = append(rows[i+1], f.text)
		}
	}
	h.section.Table(rows)
	if pg != nil {
		h.section.Note("Memory and CPU are logd's alone. Disk is that of the database and the data directory together.")
	}
	return nil
}

func (h *harness) tenantFigures(ctx context.Context, pg *pgtest.Server, count int) ([]figure, error) {
	var host, empty tenantHost
	for _, t := range []*tenantHost{&host, &empty} {
		if err := h.newHost(ctx, t, pg); err != nil {
			return nil, err
		}
		defer func() { t.discard() }() // t is another process after each restart
	}
	diskBefore, err := host.disk()
	if err != nil {
		return nil, err
	}
	h.say("%s: creating %s tenants", h.section.Name, report.Count(count))
	if err := host.createTenants(ctx, count); err != nil {
		return nil, err
	}
	disk, err := host.disk()
	if err != nil {
		return nil, err
	}
	afterUse, err := h.idleUsage(host.logd)
	if err != nil {
		return nil, err
	}
	outcomes, err := h.alternate(ctx,
		contender{"beside " + report.Count(count) + " tenants", h.busy, onRunning(host.appends)},
		contender{"no tenants", h.busy, onRunning(empty.appends)})
	if err != nil {
		return nil, err
	}
	starts, firstAppends, err := h.restarts(ctx, &host)
	if err != nil {
		return nil, err
	}
	afterStart, err := h.idleUsage(host.logd)
	return []figure{
		{"Resident memory and idle CPU, after each was made and used", afterUse},
		{"The same, after a restart", afterStart},
		{"Disk for each tenant", report.Number((disk-diskBefore)/float64(count)/1000) + " kB"},
		{"Start, until it answers", starts.Text(" ms")},
		{"First append to a closed tenant", firstAppends.Text(" ms")},
		{"The default log's appends a second, at " + connectionsText(h.busy), outcomes[0].rate.Text("")},
		{"That rate, share of the one with no tenants", outcomes[0].rate.Over(outcomes[1].rate).Times(100).Text("%")},
	}, err
}

func (h *harness) newHost(ctx context.Context, t *tenantHost, pg *pgtest.Server) (err error) {
	t.admin = rand.Text() + rand.Text()
	if pg != nil {
		if t.db, err = h.newDatabase(pg); err != nil {
			return err
		}
	}
	return h.startHost(ctx, t, h.newDir())
}

func (h *harness) startHost(ctx context.Context, t *tenantHost, dir string) (err error) {
	env, flags := []string{"BENCH_ADMIN=" + t.admin}, append([]string{"--admin-token-env", "BENCH_ADMIN"}, t.flags...)
	var started *logd
	if t.db == nil {
		started, err = h.startLogd(ctx, dir, env, flags...)
	} else {
		started, err = h.startNode(ctx, t.db, dir, env, flags...)
	}
	if err == nil {
		t.logd = started
	}
	return err
}

func (t *tenantHost) disk() (float64, error) {
	files, err := process.DiskUsed(t.dir)
	if err != nil || t.db == nil {
		return files, err
	}
	tables, err := t.db.size()
	return files + tables, err
}

func (h *harness) idleUsage(l *logd) (string, error) {
	if err := l.Settle(); err != nil {
		return "", err
	}
	busy, err := l.Busy(h.idle)
	if err != nil {
		return "", err
	}
	resident, err := l.Resident()
	return fmt.Sprintf("%s MB, %s%% of a core", report.Number(resident/megabyte), report.Number(busy*100)), err
}

// restarts stops and starts the host once a round, which closes every tenant, and then appends to a few.
func (h *harness) restarts(ctx context.Context, t *tenantHost) (starts, firstAppends report.Series, err error) {
	const tenantsPerRound = 5
	for round := range h.rounds {
		t.Stop()
		began := time.Now()
		if err := h.startHost(ctx, t, t.dir); err != nil {
			return nil, nil, err
		}
		starts = append(starts, milliseconds(time.Since(began)))
		picks := min(tenantsPerRound, len(t.tokens))
		for i := range picks {
			took, err := t.timeAppend(ctx, (round+i*len(t.tokens)/picks)%len(t.tokens))
			if err != nil {
				return nil, nil, err
			}
			firstAppends = append(firstAppends, milliseconds(took))
			h.verified++
		}
	}
	return starts, firstAppends, nil
}
