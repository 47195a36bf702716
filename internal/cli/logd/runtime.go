package logd

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// spareProcessors keep the cores busy while a commit waits for the disk: Go is slow to
// take back the processor of a thread in a short system call.
const spareProcessors = 2

// tuneRuntime suits Go's defaults to a log. GOMAXPROCS and GOGC override it.
func tuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcessors)
	}
	tuneCollector()
}

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
}

// heapHeadroom is the least garbage that may gather between two collections. A new log
// keeps so little that Go would otherwise collect dozens of times a second under load.
const heapHeadroom = 32 << 20

// paceCollector keeps that headroom as the live heap grows.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Go takes a live heap below 4 MB for 4 MB.
	debug.SetGCPercent(max(100, int(100*heapHeadroom/max(live[0].Value.Uint64(), 4<<20))))
	// The next collection finds this unreachable.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
