package hashindex

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	// runName carries the format's version; a run of any other version is deleted.
	runName    = "%016x-%016x.v1.run"
	mergeWidth = 4
)

// openRuns covers all but the last table's worth of a log with runs.
func (x *Index) openRuns(size uint64) error {
	spans, leftovers, err := x.list()
	if err != nil {
		return err
	}
	for _, path := range leftovers {
		x.discard(path)
	}
	var covered uint64
	for _, s := range spans {
		// A merge that was cut short leaves its inputs beside its result.
		if s.from < covered || s.to > size {
			x.discard(x.path(s))
			continue
		}
		r, err := x.newRun(s)
		if err != nil {
			return err
		}
		if r.open() != nil {
			x.discard(r.path)
			continue
		}
		gap, err := x.rebuild(span{covered, s.from})
		x.runs = append(append(x.runs, gap...), r)
		if err != nil {
			return err
		}
		covered = s.to
	}
	// After a crash up to two tables are behind, and memory has room for them.
	if size-covered >= 2*x.TableSize {
		tail := span{covered, size - (size-covered)%x.TableSize}
		built, err := x.rebuild(tail)
		if err != nil {
			return err
		}
		x.runs, covered = append(x.runs, built...), tail.to
	}
	x.active = newTable(covered)
	return nil
}

// list returns the runs in Dir by first leaf, the longest first, and the index's files that are no runs.
func (x *Index) list() (spans []span, leftovers []string, err error) {
	files, err := os.ReadDir(x.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, file := range files {
		var s span
		path := filepath.Join(x.Dir, file.Name())
		_, err := fmt.Sscanf(file.Name(), runName, &s.from, &s.to)
		switch {
		case err == nil && s.from < s.to && path == x.path(s):
			spans = append(spans, s)
		case filepath.Ext(path) == ".run" || disk.IsTemp(path):
			leftovers = append(leftovers, path)
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	return spans, leftovers, nil
}

// discard removes a file that is of no use. If that fails, the next start passes it over.
func (x *Index) discard(path string) { _ = x.onDisk(func() error { return os.Remove(path) }) }

func (x *Index) path(s span) string { return filepath.Join(x.Dir, fmt.Sprintf(runName, s.from, s.to)) }

func (x *Index) newRun(s span) (*run, error) {
	last, err := x.Leaves(s.to-1, s.to)
	if err != nil {
		return nil, err
	}
	binding := sha256.Sum256(fmt.Appendf(nil, "%x %d %d %s", x.Salt, s.from, s.to, last[0]))
	return &run{span: s, path: x.path(s), seed: binary.BigEndian.Uint32(binding[:])}, nil
}

// create writes and opens the run whose entries next yields in order.
func (x *Index) create(s span, next func() (entry, error)) (*run, error) {
	r, err := x.newRun(s)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(x.Dir, 0o700); err != nil {
		return nil, err
	}
	fill := func(w io.Writer) error { return r.write(x.closing, w, next) }
	if err := x.onDisk(func() error { return disk.Write(r.path, 0o600, fill) }); err != nil {
		return nil, err
	}
	return r, r.open()
}

// build makes one run from the log's leaves.
func (x *Index) build(s span) (*run, error) {
	entries := make([]entry, 0, s.count())
	for uint64(len(entries)) < s.count() {
		leaves, err := x.Leaves(s.from+uint64(len(entries)), s.to)
		if err != nil {
			return nil, err
		}
		for _, leaf := range leaves {
			entries = append(entries, entry{x.fingerprint(leaf), uint32(len(entries))})
		}
	}
	slices.SortFunc(entries, entry.compare)
	return x.create(s, func() (e entry, err error) {
		e, entries = entries[0], entries[1:]
		return e, nil
	})
}

// rebuild covers a span of any length, a table's worth of memory at a time.
func (x *Index) rebuild(s span) ([]*run, error) {
	if s.count() > 0 {
		x.Logger.Info("rebuilding the hash index from the log's leaves", "from", s.from, "to", s.to)
	}
	var built []*run
	for from := s.from; from < s.to; from += x.TableSize {
		r, err := x.build(span{from, min(from+x.TableSize, s.to)})
		if err != nil {
			for _, r := range built {
				r.close()
			}
			return nil, err
		}
		built = append(built, r)
	}
	return built, nil
}

// flush turns the frozen table, if there is one, into a run.
func (x *Index) flush() error {
	x.flushMu.Lock()
	defer x.flushMu.Unlock()
	x.tablesMu.RLock()
	frozen := x.frozen
	x.tablesMu.RUnlock()
	if frozen == nil {
		return nil
	}
	r, err := x.build(frozen.span)
	if err != nil {
		return err
	}
	x.runsMu.Lock()
	x.runs = append(x.runs, r)
	x.runsMu.Unlock()
	x.tablesMu.Lock()
	x.frozen = nil
	x.tablesMu.Unlock()
	return nil
}

// repair replaces a damaged run, unless another caller already has.
func (x *Index) repair(damaged *run) error {
	x.rewriteMu.Lock()
	defer x.rewriteMu.Unlock()
	if !slices.Contains(x.currentRuns(), damaged) {
		return nil
	}
	x.Logger.Warn("an index file is damaged", "file", damaged.path)
	built, err := x.rebuild(damaged.span)
	if err == nil {
		x.replace([]*run{damaged}, built)
	}
	return err
}

// mergeAll keeps the number of runs logarithmic in the log's size.
func (x *Index) mergeAll() {
	for repairs := 0; repairs < maxRepairs; {
		merged, err := x.mergeOnce()
		if damaged, ok := errors.AsType[*damagedRun](err); ok {
			repairs++
			merged, err = true, x.repair(damaged.run)
		}
		if err != nil || !merged {
			x.report("merge", err)
			return
		}
	}
}

func (x *Index) mergeOnce() (merged bool, err error) {
	x.rewriteMu.Lock()
	defer x.rewriteMu.Unlock()
	inputs := x.nextMerge()
	if inputs == nil {
		return false, nil
	}
	whole := span{inputs[0].from, inputs[mergeWidth-1].to}
	cursors := make([]cursor, len(inputs))
	for i, r := range inputs {
		cursors[i] = cursor{run: r, base: whole.from}
	}
	output, err := x.create(whole, func() (entry, error) { return popSmallest(cursors) })
	if err != nil {
		return false, err
	}
	x.replace(inputs, []*run{output})
	return true, nil
}

// nextMerge picks adjacent runs of which the oldest is in no larger a class than the rest.
func (x *Index) nextMerge() []*run {
	class := func(r *run) int { return (bits.Len64(max(r.count()/x.TableSize, 1)) - 1) / 2 }
	runs := x.currentRuns()
	for ; len(runs) >= mergeWidth; runs = runs[1:] {
		window := runs[:mergeWidth]
		smaller := func(r *run) bool { return class(r) < class(window[0]) }
		if !slices.ContainsFunc(window, smaller) && window[mergeWidth-1].to-window[0].from <= maxRunLeaves {
			return window
		}
	}
	return nil
}

func (x *Index) currentRuns() []*run {
	x.runsMu.RLock()
	defer x.runsMu.RUnlock()
	return slices.Clone(x.runs)
}

// replace swaps adjacent runs for others that cover the same leaves.
func (x *Index) replace(old, with []*run) {
	x.runsMu.Lock()
	at := slices.Index(x.runs, old[0])
	x.runs = slices.Replace(x.runs, at, at+len(old), with...)
	x.runsMu.Unlock()
	for _, r := range old {
		r.close()
		if r.path != with[0].path {
			x.discard(r.path)
		}
	}
}
