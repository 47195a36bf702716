package hashindex

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func (l *testLog) files(t *testing.T) []string {
	files, err := filepath.Glob(filepath.Join(l.Dir, "*"))
	must(t, err)
	return files
}

func edit(t *testing.T, path string, change func(content []byte) []byte) {
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

func flipLastByte(t *testing.T, path string) {
	edit(t, path, func(b []byte) []byte { b[len(b)-1] ^= 1; return b })
}

func editFirstRun(change func([]byte) []byte) func(*testing.T, *testLog) {
	return func(t *testing.T, l *testLog) { edit(t, l.files(t)[0], change) }
}

// replaceLeaves makes l a log that shares only its first leaves with the one indexed.
func (l *testLog) replaceLeaves(shared, size int) {
	l.leaves = nil
	clear(l.first)
	l.commit(append(naivetree.Range(0, shared), naivetree.Range(1000+shared, 1000+size)...))
}

func TestRebuildsWhatItCannotUse(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, *testLog){
		"lost":             func(t *testing.T, l *testLog) { must(t, os.RemoveAll(l.Dir)) },
		"first run lost":   func(t *testing.T, l *testLog) { must(t, os.Remove(l.files(t)[0])) },
		"middle run lost":  func(t *testing.T, l *testLog) { must(t, os.Remove(l.files(t)[1])) },
		"behind":           func(_ *testing.T, l *testLog) { l.commit(naivetree.Range(700, 1333)) },
		"ahead":            func(_ *testing.T, l *testLog) { l.replaceLeaves(333, 333) },
		"ahead of nothing": func(_ *testing.T, l *testLog) { l.replaceLeaves(0, 0) },
		"other leaves":     func(_ *testing.T, l *testLog) { l.replaceLeaves(100, 700) },
		"another salt":     func(_ *testing.T, l *testLog) { l.config.Salt = Salt{2} },
		"emptied":          editFirstRun(func([]byte) []byte { return nil }),
		"cut by a byte":    editFirstRun(func(b []byte) []byte { return b[:len(b)-1] }),
		"cut by a block":   editFirstRun(func(b []byte) []byte { return b[:len(b)-blockBytes] }),
		"extended":         editFirstRun(func(b []byte) []byte { return append(b, b[:blockBytes]...) }),
		"zeroed":           editFirstRun(func(b []byte) []byte { clear(b[blockBytes:]); return b }),
		"a block twice":    editFirstRun(func(b []byte) []byte { copy(b[2*blockBytes:], b[blockBytes:][:blockBytes]); return b }),
		"runs swapped":     func(t *testing.T, l *testLog) { must(t, os.Rename(l.files(t)[1], l.files(t)[0])) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t, 50)
			l.grow(t, 0, 700)
			l.Close()
			spoil(t, l)
			for range 2 {
				l.reopen(t)
				must(t, l.compare(naivetree.Range(0, 1800)))
				l.grow(t, 500, 800)
				must(t, l.compare(naivetree.Range(0, 1800)))
			}
		})
	}
}

func TestSoundRunsAreKept(t *testing.T) {
	l := newLog(t, 50)
	l.grow(t, 0, 700)
	l.reads.Store(0)
	l.reopen(t)
	if reads := l.reads.Load(); reads > 100 {
		t.Errorf("%d leaves were read again", reads)
	}
}

func TestFlippedBitNeverHidesALeaf(t *testing.T) {
	l := newLog(t, 200)
	l.grow(t, 0, 210)
	random := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		l.Close()
		edit(t, l.files(t)[0], func(b []byte) []byte { b[random.IntN(len(b))] ^= 1 << random.IntN(8); return b })
		l.reopen(t)
		// One at a time, since a batch could be saved by what another question noticed.
		for _, i := range random.Perm(220) {
			must(t, l.compare(naivetree.Range(i, i+1)))
		}
		must(t, l.MakeRoom()) // a run that Open dropped is written again
		l.background.Wait()
	}
}

func TestMergeDoesNotCopyDamage(t *testing.T) {
	l := newLog(t, 50)
	l.grow(t, 0, 160)
	l.Close()
	edit(t, l.files(t)[1], func(b []byte) []byte { b[blockBytes+7] ^= 0x80; return b })
	l.reopen(t)
	l.grow(t, 160, 210)
	if runs := l.currentRuns(); len(runs) != 1 {
		t.Fatalf("%d runs are left", len(runs))
	}
	must(t, l.compare(naivetree.Range(0, 220)))
}

func TestRunCutWhileMapped(t *testing.T) {
	l := newLog(t, 1000)
	l.grow(t, 0, 1010)
	// Windows refuses to cut a mapped file.
	if err := os.Truncate(l.files(t)[0], 0); runtime.GOOS != "windows" {
		must(t, err)
	}
	must(t, l.compare(naivetree.Range(0, 1020)))
}

func TestStrayFiles(t *testing.T) {
	l := newLog(t, 50)
	l.grow(t, 0, 160)
	mergeInput, err := os.ReadFile(l.path(span{50, 100}))
	must(t, err)
	l.grow(t, 160, 210)
	l.Close()
	merged, notes := l.path(span{0, 200}), filepath.Join(l.Dir, "notes.txt")
	for _, path := range []string{
		l.path(span{50, 100}), l.path(span{9, 9}), l.path(span{200, 1 << 63}), merged + ".bak", notes,
		filepath.Join(l.Dir, ".tmp-123"), filepath.Join(l.Dir, "0-200.v2.run"),
	} {
		must(t, os.WriteFile(path, mergeInput, 0o600))
	}
	l.reopen(t)
	must(t, l.compare(naivetree.Range(0, 220)))
	if got, want := l.files(t), []string{merged, merged + ".bak", notes}; !slices.Equal(got, want) {
		t.Errorf("left %q, want %q", got, want)
	}
}
