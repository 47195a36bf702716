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
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/backup"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// Backup copies an installation that no logd has locked into the new directory out.
func Backup(ctx context.Context, from installation.Location, out string) (results []Result, err error) {
	if err := requireLog(from); err != nil {
		return nil, err
	}
	const whenInUse = "back a running log up with --log-url, or " + stopLogd
	err = withDatabase(ctx, from, installation.Read, whenInUse, func(db *installation.Database) error {
		stream, sender := io.Pipe()
		var sending sync.WaitGroup
		sending.Go(func() { sender.CloseWithError(backup.Write(ctx, db, sender)) })
		results, err = receive(ctx, stream, out)
		stream.Close()
		sending.Wait()
		return err
	})
	return results, err
}

// receive writes a backup's stream as the new directory out, which appears
// only once every log in it has been checked against its signed heads.
func receive(ctx context.Context, stream io.Reader, out string) (results []Result, err error) {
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
	err = withDatabase(ctx, installation.Location{Dir: draft}, installation.Create, stopLogd, func(db *installation.Database) error {
		results, err = receiveLogs(ctx, stream, db)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Unlike rename(2), this refuses even an empty directory.
	if err := os.Rename(draft, out); err != nil {
		return nil, err
	}
	return results, disk.SyncDir(filepath.Dir(out))
}

// receiveLogs fills an empty database.
func receiveLogs(ctx context.Context, stream io.Reader, db *installation.Database) (results []Result, err error) {
	err = backup.Read(stream, func(log backup.Log, readInto func(backup.Sink) error) error {
		result, err := fill(ctx, db, log.Name, "a backup", func(f *filler) (err error) {
			f.setCopyOf(log.State)
			if err := readInto(f); err != nil {
				return err
			}
			if err = f.finish(); err == nil {
				err = requireSound(ctx, f.store, f.goal)
			}
			return inLog(log.Name, err)
		})
		results = append(results, result)
		return err
	})
	if err != nil {
		return nil, err
	}
	register, err := db.OpenRegister(ctx)
	if err != nil {
		return nil, err
	}
	// One tenant's loss must not cost the others their backup.
	lost, err := lostTenants(ctx, db, register, results)
	return append(results, lost...), err
}

// silenceLimit ends a download that has stalled. One that moves may take any time.
const silenceLimit = 2 * time.Minute

// RunningLog says how to ask a logd for its backup.
type RunningLog struct {
	URL, Token string
	// AllowHTTP is as in [remote.Server].
	AllowHTTP bool
}

// Download copies a running installation into the new directory out.
func Download(ctx context.Context, from RunningLog, out string) ([]Result, error) {
	base, err := serverurl.Canonical(from.URL)
	if err != nil {
		return nil, err
	}
	fetching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("the log sent nothing for %v", silenceLimit)) })
	defer silence.Stop()
	server := remote.Server{Base: base, Token: strings.TrimSpace(from.Token), AllowHTTP: from.AllowHTTP, Redirects: remote.Never}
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
	return receive(ctx, watched{stream, silence}, out)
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
