package monitor_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func mirrored(t *testing.T, handler http.Handler) *site {
	s := newSite(t, handler)
	s.config.MirrorDir = filepath.Join(t.TempDir(), "mirror")
	return s
}

// wantMirror expects exactly these leaves in the tiles, in the order of their paths.
func (s *site) wantMirror(t *testing.T, leaves naivetree.Leaves) {
	t.Helper()
	var got, want []byte
	check(t, filepath.WalkDir(filepath.Join(s.config.MirrorDir, "tile"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		got = append(got, data...)
		return err
	}))
	for _, leaf := range leaves {
		want = append(want, leaf[:]...)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("the mirror has %d bytes of tiles that are not the %d leaves", len(got), len(leaves))
	}
}

func TestTheMirrorHoldsTheLeaves(t *testing.T) {
	log := startLog(t, nil, nil)
	s, before := mirrored(t, log.Handler), 0
	for _, size := range []int{3, 3, 200, 256, 700} {
		grow(t, log, naivetree.Range(before, size))
		s.wantTree(t, naivetree.Range(0, size), size-before)
		s.wantMirror(t, naivetree.Range(0, size))
		before = size
	}

	// It holds the log to its head on a machine that remembers nothing else.
	s.config.Log.StateDir = t.TempDir()
	s.serve(startLog(t, log.Key, rewritten(800)).Handler)
	s.wantFork(t, "the fork is confirmed")
	s.config.Log.StateDir = t.TempDir()
	s.serve(startLog(t, nil, rewritten(800)).Handler)
	s.wantUnchecked(t, "mirrors another log")
	s.wantMirror(t, naivetree.Range(0, 700))
}

func TestALongReadResumesMidway(t *testing.T) {
	const run = 1 << 16
	leaves := naivetree.Range(0, run+600)
	log := startLog(t, nil, leaves[:10])
	s := mirrored(t, log.Handler)
	s.wantTree(t, leaves[:10], 10)
	grow(t, log, leaves[10:])
	s.serve(divert(log.Handler, "tile/0/257", refuse))
	s.wantUnchecked(t, "403")
	s.serve(divert(log.Handler, "tile/0/1", refuse))
	s.wantTree(t, leaves, 600)
	s.wantMirror(t, leaves)
}

func TestADamagedMirrorIsNotTheLogsFault(t *testing.T) {
	log := startLog(t, nil, naivetree.Range(0, 300))
	s := mirrored(t, log.Handler)
	s.wantTree(t, naivetree.Range(0, 300), 300)
	flipAfter := func(marker string) func([]byte) []byte {
		return func(data []byte) []byte {
			at := bytes.LastIndex(data, []byte(marker)) + len(marker)
			data[at] = map[bool]byte{true: 'b', false: 'a'}[data[at] == 'a']
			return data
		}
	}
	for _, c := range []struct {
		file   string
		damage func([]byte) []byte
		words  string
	}{
		{"tile/0/000", func(data []byte) []byte { data[99] ^= 1; return data }, "is damaged"},
		{"tile/0/001.p/44", func(data []byte) []byte { return data[:64] }, "has 64 bytes"},
		{"mirror.json", func(data []byte) []byte { return data[:100] }, "cannot be used"},
		{"mirror.json", flipAfter(`"sig": "`), "do not belong together"},
		{"mirror.json", flipAfter(`"rootHash": "`), "do not give its root"},
		{"mirror.json", func([]byte) []byte { return []byte(`{"version": 2}`) }, "a newer release"},
	} {
		path := filepath.Join(s.config.MirrorDir, c.file)
		sound, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, c.damage(bytes.Clone(sound)), 0o600))
		s.wantUnchecked(t, c.words)
		check(t, os.WriteFile(path, sound, 0o600))
	}

	running, err := monitor.Open(t.Context(), s.config)
	check(t, err)
	s.wantUnchecked(t, "another monitor is using")
	check(t, running.Close())
	s.wantTree(t, naivetree.Range(0, 300), 0)
	check(t, os.Remove(filepath.Join(s.config.MirrorDir, "mirror.json")))
	s.wantUnchecked(t, "is not a mirror")
}
