package witness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

// A witness takes on logs that its operator has not named one by one: those of a list, and a server's tenants.

const (
	// A list at a URL is fetched again after listRefresh, or after listRetry if it could not be used.
	listRefresh = time.Hour
	listRetry   = time.Minute

	enrolmentsAtOnce = 256
)

// logList is a source of logs, and when it is next read. listWatcher.discovering guards it.
type logList struct {
	read  fs.FileInfo
	dueAt time.Time
	// failure is what was last logged about it.
	failure string
}

// readLogList returns the logs in a file, or at a URL.
func readLogList(ctx context.Context, source string) ([]listedLog, error) {
	var text []byte
	address, err := url.Parse(source)
	if isURL(source) && err == nil {
		text, err = remote.Server{Base: address, Role: "list", Timeout: requestTimeout, MaxBytes: maxListBytes}.Fetch(ctx, remote.Request{})
	} else {
		text, err = disk.ReadText(source, maxListBytes)
	}
	if err != nil {
		return nil, err
	}
	logs, err := parseLogList(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s, %w", source, err)
	}
	return logs, nil
}

// CheckLists reports the first of Lists that cannot be read now.
func (l Logs) CheckLists(ctx context.Context) error {
	for _, source := range l.Lists {
		if _, err := readLogList(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

// readLogLists adds the new logs of the lists that have changed, or are due.
func (w *Witness) readLogLists() {
	w.list.discovering.Lock()
	defer w.list.discovering.Unlock()
	for _, e := range w.entriesOf(listEntry) {
		if w.list.logLists[e.source] == nil {
			w.list.logLists[e.source] = new(logList)
		}
		list := w.list.logLists[e.source]
		info, _ := os.Stat(e.source) // nil for a URL
		if time.Now().Before(list.dueAt) && (info == nil || disk.Unchanged(list.read, info)) {
			continue
		}
		logs, err := readLogList(w.running, e.source)
		if err == nil {
			err = w.createListed(logs)
		}
		failure := ""
		if list.read, list.dueAt = info, time.Now().Add(listRefresh); err != nil {
			failure, list.dueAt = printable.Line(err.Error()), time.Now().Add(listRetry)
		}
		if failure != "" && failure != list.failure && w.running.Err() == nil {
			w.config.Logger.Error("a list of logs adds nothing, and will be read again", "error", failure)
		}
		list.failure = failure
	}
}

// createListed changes nothing about an origin that is known, so a list's keepers can do it no harm.
func (w *Witness) createListed(logs []listedLog) error {
	states := make([]*state, len(logs))
	for i, log := range logs {
		states[i] = newState(log.origin, log.key)
		states[i].QPD = log.qpd
	}
	return w.createAll(states...)
}

// enrolSoon looks for the tenant that a push names. The push must not wait for that, since
// the log may not answer until it has heard from its witnesses. It will push again.
func (w *Witness) enrolSoon(origin, name string) {
	if name == "" || notInTenant.MatchString(name) || name[0] == '.' || w.logs.find(originHash(origin)) != nil {
		return
	}
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	if w.running.Err() == nil && w.enrolling.Load() < enrolmentsAtOnce {
		w.enrolling.Add(1)
		w.background.Go(func() {
			defer w.enrolling.Add(-1)
			w.enrol(w.running, origin, name)
		})
	}
}

// enrol starts to poll a tenant, if a server whose tenants are wanted has that log under that name.
func (w *Witness) enrol(ctx context.Context, origin, name string) {
	for _, e := range w.entriesOf(tenantsEntry) {
		p := &poller{server: w.serverAt(e.url.JoinPath("t", name+"/"))}
		release := w.takeTurn(ctx, p.server.Base.Host)
		answer, err := p.fetchHead(ctx)
		release()
		if h, unparsed := parsePolled(answer); errors.Join(err, unparsed) != nil || h.LogID != origin {
			continue
		}
		if err := Add(w.config.Dir, Logs{URLs: []string{p.server.Base.String()}}); err != nil {
			w.config.Logger.Error("a tenant could not be added", "url", p.server.Base, "error", err)
		}
		w.refreshList()
		return
	}
}

func (w *Witness) entriesOf(kind string) []entry {
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.list.sources), func(e entry) bool { return e.kind != kind })
}
