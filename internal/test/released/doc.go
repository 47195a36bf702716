// Package released tests two promises to users: what a release documented keeps
// working, and what a release stored opens whole.
//
// Each folder of testdata was written by one release's own binaries, through
// testdata/make.sh, and is never written again. The tests use only commands and
// HTTP routes, so they also run against a release, to show that they ask of
// today's code only what that release did:
//
//	go test ./internal/test/released -bin DIR
package released
