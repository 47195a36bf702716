// Package manual holds the tests that keep the Markdown pages true: they run
// each page's commands, follow its links, and compare its flags with the programs'.
// testdata/harness.bash says how a page is run.
package manual
