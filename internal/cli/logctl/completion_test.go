package logctl

import (
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/completiontest"
)

func TestCompletions(t *testing.T) {
	const files, noFiles, directories = completiontest.Files, completiontest.NoFiles, completiontest.Directories
	t.Setenv("COMPLETED_TOKEN", "secret")
	completiontest.Check(t, rootCommand, map[string]string{
		"veri":                          "verify " + noFiles,
		"verify ":                       files,
		"verify a b --json ":            files,
		"verify --proofs ":              directories,
		"verify --issuer-key ":          files,
		"verify --log-url ":             noFiles,
		"verify --max-age ":             noFiles,
		"submit --token-env COMPLETED_": "COMPLETED_TOKEN " + noFiles,
		"list --csv ":                   files,
		"pack --out ":                   files,
		"export --out ":                 directories,
		"export ":                       noFiles,
		"audit ":                        files,
		"comment ":                      files,
		"comment report.md ":            noFiles,
		"forget ":                       noFiles,
		"import ":                       files,
		"fsck ":                         directories,
		"fsck backup ":                  noFiles,
		"fsck --data ":                  directories,
		"resume ":                       noFiles,
		"resume --last-signed ":         directories,
		"pack a ":                       files,
		"monitor ":                      files,
		"backup ":                       noFiles,
		"backup --out ":                 directories,
		"admin plan ":                   noFiles,
		"admin plan acme ":              "free team enterprise " + noFiles,
		"admin plan acme team ":         noFiles,
		"admin mint --log-url ":         noFiles,
	})
}
