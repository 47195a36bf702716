package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/backup"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// Backup copies a site that no logd has locked into the new directory out.
func Backup(ctx context.Context, from Site, out string) (results []Result, err error) {
	if err := from.requireLog(); err != nil {
		return nil, err
	}
	const whenInUse = "back a running log up with --log-url, or stop its logd first"
	err = from.read(ctx, whenInUse, func(db *installation.Database) error {
		stream, sender := io.Pipe()
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			sender.CloseWithError(backup.Write(ctx, db, sender))
		}()
		results, err = Receive(ctx, stream, out)
		stream.Close()
		<-sent
		return err
	})
	return results, err
}

// Receive writes a backup's stream as the new directory out, which appears
// only once every log in it has been checked against its signed heads.
func Receive(ctx context.Context, stream io.Reader, out string) ([]Result, error) {
	out = filepath.Clean(out)
	if _, err := os.Lstat(out); err == nil {
		return nil, fmt.Errorf("%s exists, and a backup overwrites nothing: name a new directory", out)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := disk.MakeDir(filepath.Dir(out)); err != nil {
		return nil, err
	}
	draft, err := os.MkdirTemp(filepath.Dir(out), ".tmp-backup-*")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(draft)
	r := &receiver{ctx: ctx}
	err = Site{Dir: draft}.write(ctx, installation.Create, func(db *installation.Database) error {
		r.db = db
		if err := errors.Join(backup.Read(stream, r), r.releaseStore()); err != nil {
			return err
		}
		return r.reportLostTenants()
	})
	if err != nil {
		return nil, err
	}
	// Unlike rename(2), this refuses even an empty directory.
	if err := os.Rename(draft, out); err != nil {
		return nil, err
	}
	return r.results, disk.SyncDir(filepath.Dir(out))
}

// receiver is a [backup.Sink] that fills an empty database.
type receiver struct {
	*filler
	ctx     context.Context
	db      *installation.Database
	name    string
	release func() error
	results []Result
}

func (r *receiver) Begin(log backup.Log) error {
	store, release, err := r.db.Store(log.Name)
	if err != nil {
		return err
	}
	r.name, r.release = log.Name, release
	r.filler = &filler{ctx: r.ctx, store: store, source: "a backup", goal: log.State, records: signedBefore(log.State.Stop)}
	r.goal.Stop = stopForCopy(log.State.Stop)
	return nil
}

func (r *receiver) End() error {
	if err := r.finish(); err != nil {
		return fmt.Errorf("log %s: %w", r.name, err)
	}
	if err := requireSound(r.ctx, r.store, r.goal); err != nil {
		return fmt.Errorf("log %s: %w", r.name, err)
	}
	r.results = append(r.results, resultOf(r.name, r.goal))
	return r.releaseStore()
}

func (r *receiver) releaseStore() error {
	if r.release == nil {
		return nil
	}
	return r.release()
}

// reportLostTenants keeps one tenant's loss from costing the others their backup.
func (r *receiver) reportLostTenants() error {
	lost, err := lostTenants(r.ctx, r.db, r.results)
	for _, t := range lost {
		r.results = append(r.results, Result{Name: t.Name, Faults: []string{lostTenantFault}})
	}
	return err
}

func requireSound(ctx context.Context, store storage.Store, state storage.State) error {
	faults, err := tlog.Check(ctx, store, state)
	if err == nil && len(faults) > 0 {
		return fmt.Errorf("%w: %s", storage.ErrDamaged, faults[0])
	}
	return err
}

// silenceLimit ends a download that has stalled. One that moves may take any time.
const silenceLimit = 2 * time.Minute

// Download copies a running installation into the new directory out.
func Download(ctx context.Context, logURL, token, out string) ([]Result, error) {
	base, err := serverurl.Canonical(logURL)
	if err != nil {
		return nil, err
	}
	fetching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("the log sent nothing for %v", silenceLimit)) })
	defer silence.Stop()
	server := remote.Server{Base: base, Token: strings.TrimSpace(token), Redirects: remote.Never}
	stream, err := server.Stream(fetching, remote.Request{Route: backup.Route[1:], WithToken: true})
	switch {
	case remote.Status(err) == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w: give --token-env the admin token or, if logd has none, the default log's", err)
	case remote.Status(err) == http.StatusNotFound:
		return nil, fmt.Errorf("%w: a backup is of all its logs, so give the URL of logd itself, with no /t/TENANT", err)
	case err != nil:
		return nil, err
	}
	defer stream.Close()
	return Receive(ctx, watched{stream, silence}, out)
}

// watched runs its timer only while it waits for data.
type watched struct {
	io.Reader
	silence *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.silence.Reset(silenceLimit)
	defer w.silence.Stop()
	return w.Reader.Read(p)
}
