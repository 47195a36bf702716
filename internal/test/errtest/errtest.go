// Package errtest is for the steps of a test that cannot fail, such as signing with a key in memory.
package errtest

// Must returns value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
