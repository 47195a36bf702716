package remedy

import "fmt"

// Reword returns an error that matches cause, but has only the given message.
func Reword(cause error, format string, args ...any) error {
	return reworded{fmt.Sprintf(format, args...), cause}
}

type reworded struct {
	message string
	cause   error
}

func (e reworded) Error() string { return e.message }
func (e reworded) Unwrap() error { return e.cause }
