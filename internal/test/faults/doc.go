// Package faults holds the fault tests that need a hand on the store or the clock.
// CONTRIBUTING.md lists the whole suite.
package faults
