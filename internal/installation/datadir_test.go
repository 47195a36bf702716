package installation

import (
	"context"
	"os"
	"testing"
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
