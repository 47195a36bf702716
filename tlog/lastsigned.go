package tlog

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// lastSignedFormat has fixed widths and fits one sector, so that the file can be
// overwritten in place: atomically, and on a full disk too. A CRC-32 line follows.
const lastSignedFormat = "receiptlog last-signed 1\nlog %s\nsize %020d\nroot %s\ntime %s\n"

const lastSignedSyncDelay = time.Second

// lastSignedFile keeps the last head outside the store. Each head is written
// before it is released, so it survives a kill; it is synced later, so no
// append waits for it. After a power cut it may be behind, which is harmless.
// A nil lastSignedFile keeps nothing.
type lastSignedFile struct {
	file   *os.File
	logger *slog.Logger

	syncDue atomic.Bool
	warned  sync.Once
}

func encodeLastSigned(h checkpoint.Head) []byte {
	text := fmt.Appendf(nil, lastSignedFormat, h.LogID, h.Tree.Size, h.Tree.Root, h.Time.UTC().Format(checkpoint.TimeLayout))
	return fmt.Appendf(text, "crc32 %08x\n", crc32.ChecksumIEEE(text))
}

func decodeLastSigned(text []byte) (head checkpoint.Head, ok bool) {
	var root, signedAt string
	_, scanErr := fmt.Sscanf(string(text), lastSignedFormat, &head.LogID, &head.Tree.Size, &root, &signedAt)
	rootErr := head.Tree.Root.UnmarshalText([]byte(root))
	timeErr := head.Time.UnmarshalText([]byte(signedAt))
	return head, errors.Join(scanErr, rootErr, timeErr) == nil && bytes.Equal(text, encodeLastSigned(head))
}

// ReadLastSigned returns the head in a [Config.LastSignedFile], or nil if there is no such file.
func ReadLastSigned(path string) (*checkpoint.Head, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	head, ok := decodeLastSigned(text)
	if !ok {
		return nil, fmt.Errorf("%s, which holds the last signed head, is damaged or from a later release: "+
			"if you are sure that the database is the log's newest and not a restored backup, delete the file and start again", path)
	}
	return &head, nil
}

func openLastSigned(path string, head checkpoint.Head, logger *slog.Logger) (*lastSignedFile, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if err = disk.WriteFile(path, encodeLastSigned(head), 0o600); err == nil {
			file, err = os.OpenFile(path, os.O_WRONLY, 0)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("record the last signed head: %w", err)
	}
	f := &lastSignedFile{file: file, logger: logger}
	f.write(head)
	return f, nil
}

func (f *lastSignedFile) write(head checkpoint.Head) {
	if f == nil {
		return
	}
	_, err := f.file.WriteAt(encodeLastSigned(head), 0)
	f.warn(err)
	if !f.syncDue.Swap(true) {
		time.AfterFunc(lastSignedSyncDelay, func() {
			f.syncDue.Store(false)
			f.warn(f.file.Sync())
		})
	}
}

func (f *lastSignedFile) warn(err error) {
	if err != nil && !errors.Is(err, os.ErrClosed) {
		f.warned.Do(func() {
			f.logger.Warn("cannot record the last signed head, so a restored backup may go unnoticed", "error", err)
		})
	}
}

func (f *lastSignedFile) close() error {
	if f == nil {
		return nil
	}
	if err := errors.Join(f.file.Sync(), f.file.Close()); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
