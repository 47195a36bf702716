package e2e

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// What no refusal may need, in MiB. JSON of the largest size allowed takes logctl most of its cap.
const serverCap, logctlCap = 512, 1024

func underRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// status returns a number from the process's status file, or 0 once it has ended.
func (p *process) status(field string) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if match := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(text); match != nil {
		number, _ := strconv.Atoi(string(match[1]))
		return number
	}
	return 0
}

// capMemory ends the process, and fails the test, if it ever holds more than most MiB.
func (p *process) capMemory(most int) *process {
	if underRace() {
		most *= 3 // the detector's shadow memory, whose size would also trip the kernel's limit
	} else {
		_ = unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: uint64(most) << 20, Max: uint64(most) << 20}, nil) // it may have ended
	}
	var peak atomic.Int64
	peak.Store(int64(p.status("VmHWM") >> 10))
	go func() {
		for ; !p.hasExited(); time.Sleep(5 * time.Millisecond) {
			if peak.Store(max(peak.Load(), int64(p.status("VmHWM")>>10))); peak.Load() > int64(most) {
				_ = p.cmd.Process.Kill()
			}
		}
	}()
	p.t.Cleanup(func() {
		if p.t.Logf("%.25s held at most %d MiB", strings.Join(p.cmd.Args, " "), peak.Load()); peak.Load() > int64(most) {
			p.t.Errorf("%s passed the cap of %d MiB", p.cmd, most)
		}
	})
	return p
}

// subtest runs test in a workspace of its own, and not in parallel with its siblings.
func (w *workspace) subtest(name string, test func(*workspace)) {
	w.t.Run(name, func(t *testing.T) { test(&workspace{t: t, dir: t.TempDir(), env: w.env}) })
}
