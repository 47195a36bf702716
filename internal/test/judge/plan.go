package judge

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync"
)

// LongEnv names the variable that, set to anything, turns the fault tests into their long form.
const LongEnv = "RECEIPTLOG_LONG_FAULTS"

// Long reports whether the long form is asked for.
func Long() bool { return os.Getenv(LongEnv) != "" }

// Scale picks a test's size for the form that is running.
func Scale[T any](quick, long T) T {
	if Long() {
		return long
	}
	return quick
}

// ErrInjected is the failure of a call that a [Plan] names.
var ErrInjected = errors.New("injected failure")

// Fault fails one call.
type Fault struct {
	// Call counts from 0.
	Call int
	// Applied lets the call take effect first. Otherwise it is lost.
	Applied bool
}

// Plan is the faults of one run.
type Plan []Fault

// Plans returns each way to fail one of so many calls, and then also one of the
// recovery calls after it. The quick form takes a seeded sample of those pairs.
func Plans(calls, recovery, sample int) []Plan {
	var singles, pairs []Plan
	for i := range 2 * calls {
		first := Fault{Call: i / 2, Applied: i%2 == 1}
		singles = append(singles, Plan{first})
		for j := range 2 * recovery {
			pairs = append(pairs, Plan{first, {Call: first.Call + 1 + j/2, Applied: j%2 == 1}})
		}
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	return append(singles, pairs[:Scale(min(sample, len(pairs)), len(pairs))]...)
}

// Injector carries out a plan. It is safe for concurrent use.
type Injector struct {
	Plan Plan

	mu            sync.Mutex
	calls, failed int
}

// next counts a call, and returns its fault if it has one.
func (in *Injector) next() (fault Fault, fails bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.calls++
	for _, fault := range in.Plan {
		if fault.Call == in.calls-1 {
			in.failed++
			return fault, true
		}
	}
	return Fault{}, false
}

// Do makes the next call, as the plan has it.
func (in *Injector) Do(call func() error) error {
	fault, fails := in.next()
	switch {
	case !fails:
		return call()
	case fault.Applied:
		return errors.Join(ErrInjected, call())
	}
	return ErrInjected
}

// End drops the faults still to come. It returns how many calls were made, and how many failed.
func (in *Injector) End() (calls, failed int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.Plan = nil
	return in.calls, in.failed
}
