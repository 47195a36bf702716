package boltfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// lockWait lets a process that was just killed release the file.
const lockWait = time.Second

var (
	formatBucket = []byte("format")
	formatKey    = []byte("format")
)

// Open opens the file at path, which must be of the given format or a later one
// that is listed. In a new file it records format and calls initialize. A file that it
// refuses is left as it was.
func Open(path, format string, initialize func(*bbolt.Tx) error, later ...string) (*File, error) {
	f, err := openForWriting(path, append([]string{format}, later...), initialize)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, disk.InUse(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, Classify(err))
	}
	return f, nil
}

// create builds the file under another name, so that one that is empty or
// half written is always damage and never an interrupted first start.
func create(path, format string, initialize func(*bbolt.Tx) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := draft.Close(); err != nil {
		return err
	}
	db, err := bbolt.Open(draft.Name(), 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		return cmp.Or(SetFormat(tx, format), initialize(tx))
	})
	if err := cmp.Or(err, db.Close()); err != nil {
		return err
	}
	content, err := os.ReadFile(draft.Name())
	if err != nil {
		return err
	}
	if err := disk.CreateFile(path, content, 0o600); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // another process was first, and the lock decides between us
}

// openChecked opens the file read-only, where bbolt trusts no page but the meta
// pages, and checks its format and its structure.
func openChecked(path string, formats []string, leavesRead int) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, damage("the file is empty")
	}
	f, err := open(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	if err = checkStructure(f.pages, leavesRead); err == nil {
		err = f.View(func(tx *bbolt.Tx) error { return checkFormat(tx, formats) })
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// SetFormat records the file's format, unless it has that one.
func SetFormat(tx *bbolt.Tx, format string) error {
	if have, err := Get(tx, formatBucket, formatKey); err != nil || string(have) == format {
		return err
	}
	return Put(tx, formatBucket, formatKey, []byte(format))
}

func checkFormat(tx *bbolt.Tx, formats []string) error {
	have, err := Get(tx, formatBucket, formatKey)
	if err == nil && have == nil {
		return damage("it does not say what format it has")
	}
	if err == nil && !slices.Contains(formats, string(have)) {
		return fmt.Errorf("its format is %.60q and this program reads %q: use the release that wrote it, or a later one", have, formats[len(formats)-1])
	}
	return err
}

func openForWriting(path string, formats []string, initialize func(*bbolt.Tx) error) (*File, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(path, formats[0], initialize)
	}
	if err != nil {
		return nil, err
	}
	checked, err := openChecked(path, formats, leavesRead)
	if err != nil {
		return nil, err
	}
	_ = checked.Close() // nothing was written
	var options bbolt.Options
	// Growing the map waits for every reader. Windows would grow the file to match.
	if runtime.GOOS != "windows" && strconv.IntSize == 64 {
		options.InitialMmapSize = 1 << 30
	}
	f, err := open(path, options)
	if err != nil {
		return nil, err
	}
	f.db.AllocSize = 1 << 20
	// A killed process may have left its last commit written but not synced.
	f.opened, err = f.pages.file.Stat()
	if err := cmp.Or(err, f.Sync(), disk.SyncDir(filepath.Dir(path))); err != nil {
		_ = f.Close() // the first error is the one to report
		return nil, err
	}
	return f, nil
}

func open(path string, options bbolt.Options) (*File, error) {
	f := new(File)
	options.Timeout, options.NoStatistics = lockWait, true
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.pages.file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
		return f.pages.file, err
	}
	err := disk.GuardMapped(disk.ErrDamaged, func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, &options)
		return err
	})
	if err == nil {
		f.pages.size = uint64(f.db.Info().PageSize)
		return f, nil
	}
	_ = f.pages.file.Close() // bbolt leaves it open after a panic
	if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, disk.ErrDamaged) {
		return nil, err
	}
	return nil, damage("not a readable database (%v)", err)
}

// OpenReadOnly is [Open] for a file that must exist and is never written. It
// checks the structure of every page, and keeps writers out until it is closed.
func OpenReadOnly(path string, formats ...string) (*File, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	f, err := openChecked(path, formats, math.MaxInt)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, disk.ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}
