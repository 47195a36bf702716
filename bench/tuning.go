package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const tuningVersion = 1

// tuning is Tessera's best settings for each number of connections.
type tuning struct {
	Version      int                     `json:"version"`
	Checkpointed map[int]tesseraSettings `json:"checkpointed"`
	Sequenced    map[int]tesseraSettings `json:"sequenced"`
}

func readTuning(path string) (t tuning, err error) {
	text, err := disk.ReadText(path, 1<<20)
	if err != nil {
		return t, err
	}
	if json.Unmarshal(text, &t) != nil || t.Version != tuningVersion || t.Checkpointed == nil || t.Sequenced == nil {
		return t, fmt.Errorf("%s is not a tuning file of version %d: restore it", path, tuningVersion)
	}
	return t, nil
}

// tuneTessera starts from the saved settings, so that a second search refines the first.
func (h *harness) tuneTessera(ctx context.Context) error {
	h.section = &report.Section{Name: "tune"}
	t, err := readTuning(h.tuning)
	if err != nil {
		return err
	}
	for _, connections := range h.connections {
		for poll, saved := range []map[int]tesseraSettings{t.Sequenced, t.Checkpointed} {
			start, found := saved[connections]
			if !found {
				start = tesseraSettings{BatchSize: connections, BatchAgeMS: 20, PollMS: float64(poll)}
			}
			if saved[connections], err = h.search(ctx, connections, start); err != nil {
				return err
			}
			h.say("best at %d connections: %s", connections, saved[connections])
		}
		text, err := json.MarshalIndent(t, "", "  ")
		if err == nil {
			err = disk.WriteFile(h.tuning, append(text, '\n'), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// search varies the batching, and then the poll period.
//
// A batch leaves when it is full or old, so the two are searched together. Batches that fill
// keep the disk busy. One that never fills is timed by its age, and that can help: Tessera
// looks whether a checkpoint is due after each batch, and otherwise only 100 ms after its last look.
func (h *harness) search(ctx context.Context, connections int, best tesseraSettings) (tesseraSettings, error) {
	var candidates []tesseraSettings
	for _, parts := range []int{1, 2, 4} {
		candidates = append(candidates, tesseraSettings{max(1, connections/parts), 100, best.PollMS})
	}
	ages := []float64{1, 3, 10}
	if best.PollMS > 0 {
		ages = []float64{3, 20, 80, 90, 95, 100}
		// All but one entry go at once, and the last wakes the publisher later.
		for _, age := range []float64{70, 90} {
			candidates = append(candidates, tesseraSettings{max(1, connections-1), age, best.PollMS})
		}
	}
	for _, age := range ages {
		candidates = append(candidates, tesseraSettings{connections + 1, age, best.PollMS})
	}
	best, err := h.fastest(ctx, connections, best, candidates)
	if err != nil || best.PollMS == 0 {
		return best, err
	}
	candidates = nil
	for _, poll := range []float64{0.2, 1, 3} {
		candidates = append(candidates, tesseraSettings{best.BatchSize, best.BatchAgeMS, poll})
	}
	return h.fastest(ctx, connections, best, candidates)
}

// fastest returns the settings with the highest median rate, of those under which no request failed.
func (h *harness) fastest(ctx context.Context, connections int, best tesseraSettings, others []tesseraSettings) (tesseraSettings, error) {
	candidates := []tesseraSettings{best}
	contenders := []contender{h.tessera(best.String(), connections, best)}
	for _, settings := range others {
		if !slices.Contains(candidates, settings) {
			candidates, contenders = append(candidates, settings), append(contenders, h.tessera(settings.String(), connections, settings))
		}
	}
	outcomes, err := h.alternate(ctx, contenders...)
	var bestRate float64
	for i, o := range outcomes {
		if o.failures == 0 && o.rate.Median() > bestRate {
			best, bestRate = candidates[i], o.rate.Median()
		}
	}
	return best, err
}
