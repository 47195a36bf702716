// Package faults holds the fault tests that need a hand on the store or the clock.
// docs/faults.md lists the whole suite.
package faults
