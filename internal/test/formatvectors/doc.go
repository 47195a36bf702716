// Package formatvectors holds the tests that write vectors/formats.json, and that hold our own code to it.
package formatvectors
