package monitor_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/installation/mirror"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func mirrored(t *testing.T, handler http.Handler) *site {
	s := newSite(t, handler)
	s.config.MirrorDir = filepath.Join(t.TempDir(), "mirror")
	return s
}

func (s *site) wantMirror(t *testing.T, want naivetree.Leaves) {
	t.Helper()
	var got []checkpoint.Hash
	check(t, mirror.Read(t.Context(), s.config.MirrorDir, func(c *mirror.Copy) error {
		return c.Leaves(t.Context(), func(leaves []checkpoint.Hash) error {
			got = append(got, leaves...)
			return nil
		})
	}))
	if !slices.Equal(got, want) {
		t.Errorf("the mirror has %d leaves that are not the log's %d", len(got), len(want))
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
	third := naivetree.Leaf(3)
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
		{"store/log.db", func(data []byte) []byte { return bytes.ReplaceAll(data, third[:], make([]byte, len(third))) }, "is damaged"},
		{"store/log.db", func(data []byte) []byte { return data[:9000] }, "is damaged"},
		{"mirror.json", func(data []byte) []byte { return data[:100] }, "cannot be used"},
		{"mirror.json", flipAfter(`"sig": "`), "do not belong together"},
		{"mirror.json", flipAfter(`"rootHash": "`), "do not give its root"},
		{"mirror.json", func([]byte) []byte { return []byte(`{"version": 3}`) }, "a newer release"},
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
