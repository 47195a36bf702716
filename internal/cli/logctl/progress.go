package logctl

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/receiptlog/receiptlog/internal/files/intake"
)

// progress shows nothing unless stderr is a terminal.
type progress struct{ bar *progressbar.ProgressBar }

func newProgress(stderr io.Writer, paths []string) progress {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return progress{}
	}
	total := 0
	for range intake.Walk(paths, nil) {
		total++
	}
	return progress{progressbar.NewOptions(max(total, 1), progressbar.OptionSetWriter(stderr), progressbar.OptionSetDescription("submitting"),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

// A bar that cannot be drawn is no reason to stop, so its errors are dropped.
func (p progress) add(files int) {
	if p.bar != nil {
		_ = p.bar.Add(files)
	}
}

func (p progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
