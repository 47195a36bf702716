// Package interop tests the real logd and logctl against other projects' software. It is a
// module of its own, so that users of receiptlog do not depend on them.
//
// Run it from this directory with
//
//	go test -count=1 ./...
//
// since Go's test cache cannot see a change to those programs.
package interop
