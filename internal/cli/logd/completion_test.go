package logd

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/test/completiontest"
)

func TestCompletions(t *testing.T) {
	const files, noFiles, directories = completiontest.Files, completiontest.NoFiles, completiontest.Directories
	t.Setenv("COMPLETED_TOKEN", "secret")
	completiontest.Check(t, func() *cobra.Command { return withCompletions(logCommand()) }, map[string]string{
		"wit":                    "witness " + noFiles,
		"--data ":                directories,
		"--key ":                 files,
		"--listen ":              noFiles,
		"--log-format ":          "text json " + noFiles,
		"--db-env COMPLETED_":    "COMPLETED_TOKEN " + noFiles,
		"rotate ":                noFiles,
		"rotate --data ":         directories,
		"witness --log-format ":  "text json " + noFiles,
		"witness add --data ":    directories,
		"witness add --log-url ": noFiles,
	})
}
