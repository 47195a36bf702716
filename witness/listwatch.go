package witness

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const listInterval = 200 * time.Millisecond

// listWatcher keeps the witness in step with its list of logs.
type listWatcher struct {
	mu sync.Mutex
	// read is the file as it was last read, or nil.
	read    fs.FileInfo
	pollers map[string]*poller
	// sources are the entries that lead to other logs.
	sources []entry

	// discovering is held while logLists, which may be far away, are read.
	discovering sync.Mutex
	logLists    map[string]*logList
}

// watch calls read again and again, until the witness closes.
func (w *Witness) watch(read func()) {
	for ticks := time.Tick(listInterval); ; {
		select {
		case <-ticks:
			read()
		case <-w.running.Done():
			return
		}
	}
}

func (w *Witness) refreshList() {
	if err := w.readList(); err != nil {
		w.config.Logger.Error("the list of logs is not wholly in use: correct it and save it again", "error", err)
	}
}

// readList costs one stat unless the file has changed.
func (w *Witness) readList() error {
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	path := filepath.Join(w.config.Dir, listName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || w.running.Err() != nil {
		return nil // an editor may be replacing it
	}
	if err != nil {
		return err
	}
	if disk.Unchanged(w.list.read, info) {
		return nil
	}
	w.list.read = info
	text, err := readListFile(path)
	if err != nil {
		return err
	}
	entries, err := parseList(text)
	if errors.Is(err, errListTooLong) {
		return fmt.Errorf("%s, %w", path, err) // the polling goes on as it was
	}
	var urls []*url.URL
	w.list.sources = nil
	for _, e := range entries {
		switch e.kind {
		case urlEntry:
			urls = append(urls, e.url)
		case keyEntry:
			if refused := w.trustKey(e.origin, e.key); refused != nil && err == nil {
				err = fmt.Errorf("the line for %.300q: %w", e.origin, refused)
			}
			if log := w.logs.find(originHash(e.origin)); log != nil && log.limits != nil {
				log.limits.lifted.Store(true)
			}
		default:
			w.list.sources = append(w.list.sources, e)
		}
	}
	unlisted := w.pollOnly(urls) // after the keys, which a first poll may need
	if err != nil {
		return fmt.Errorf("%s, %w", path, err)
	}
	for address, log := range unlisted {
		err = errors.Join(err, w.unbind(log, address))
	}
	return err
}
