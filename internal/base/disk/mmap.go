package disk

import (
	"fmt"
	"runtime/debug"
)

// GuardMapped runs read, which reads a memory-mapped file. A panic in it, or a fault on
// a page past the end of the file, comes back as an error that wraps damaged.
func GuardMapped(damaged error, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: a page cannot be read (%v)", damaged, cause)
		}
	}()
	return read()
}
