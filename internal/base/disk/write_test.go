package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func requireOnly(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); err != nil || !bytes.Equal(got, want) || len(files) != 1 {
		t.Fatalf("read %q (%v), want %q; the directory holds %v", got, err, want, files)
	}
}

func TestWriteReplacesWhollyOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, text := range []string{"the first", "second"} {
		if err := disk.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := disk.Write(path, 0o600, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrShortWrite
	})
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
	requireOnly(t, path, []byte("second"))
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	for range 20 {
		path := filepath.Join(t.TempDir(), "file")
		errs := make([]error, 8)
		var creators sync.WaitGroup
		for i := range errs {
			creators.Go(func() { errs[i] = disk.CreateFile(path, []byte{byte(i)}, 0o600) })
		}
		creators.Wait()
		var winners []byte
		for i, err := range errs {
			if !errors.Is(err, fs.ErrExist) {
				winners = append(winners, byte(i))
			}
		}
		requireOnly(t, path, winners)
	}
}
