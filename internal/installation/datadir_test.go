package installation

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestANodesDirectoryIsInUseWhileItIsLocked(t *testing.T) {
	dir := t.TempDir()
	if InUse(dir) {
		t.Error("an empty directory is in use")
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("looking made %v", files)
	}
	unlock, err := lockNode(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	if !InUse(dir) {
		t.Error("a running node is not seen")
	}
	if err := unlock(); err != nil || InUse(dir) {
		t.Errorf("it is in use after the node has ended: %v", err)
	}
}

func TestAFreeDirectoryIsLockedHoweverLateTheFirstTry(t *testing.T) {
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	unlock, err := lockNode(late, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := unlock(); err != nil {
		t.Error(err)
	}
}

func TestAPublicKeyFileIsRewrittenOnlyForAnotherKey(t *testing.T) {
	dir, key, other := t.TempDir(), checkpoint.GenerateKey().Public(), checkpoint.GenerateKey().Public()
	_, path := KeyPaths(dir)
	saved := bytes.ReplaceAll(key.PEM(), []byte("\n"), []byte("\r\n"))
	for written, want := range map[checkpoint.PublicKey][]byte{key: saved, other: other.PEM()} {
		if err := errors.Join(os.WriteFile(path, saved, 0o600), WritePublicKeys(dir, "log", tlog.Keys{Current: written})); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
}
