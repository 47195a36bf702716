package recovery

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

func backupOf(t *testing.T, data Location) Location {
	copied := newLocation(t)
	_, err := Backup(t.Context(), data, copied.Dir)
	must(t, err)
	return copied
}

// resumeByLastSigned is about the default log.
func resumeByLastSigned(t *testing.T, data, old Location) (remarks string, refusal error) {
	err := Resume{At: data, Tenant: tenant.Default, LastSignedDirs: []string{old.Dir}}.Run(t.Context(), func(r Result) {
		if remarks = strings.Join(r.Remarks, "\n"); len(r.Faults) > 0 {
			refusal = errors.New(r.Faults[0])
		}
	})
	return remarks, errors.Join(err, refusal)
}

func TestARefusalToResumeHolds(t *testing.T) {
	t.Parallel()
	old, short := newInstallation(t, 3), naivetree.Range(0, 3).Tree()
	copies := map[string]Location{"a backup": backupOf(t, old), "resumed too early": backupOf(t, old), "plain files": copyLocation(t, old)}
	must(t, resume(t, copies["resumed too early"], "", short))
	must(t, appendTo(t, old, tenant.Default, naivetree.Range(3, 4)))
	must(t, os.Remove(filepath.Join(old.Dir, "log.db")))
	mirror := mirrorOf(t, testKey, "default", naivetree.Range(0, 4))
	for name, data := range copies {
		t.Run(name, func(t *testing.T) {
			_, err := resumeByLastSigned(t, data, old)
			wantError(t, err, "it signed size 4")
			wantError(t, appendTo(t, data, tenant.Default, nil), "it is a copy")
			wantError(t, resume(t, data, "", short), "it signed size 4")

			_, err = Import{From: mirror, To: data}.Run(t.Context())
			must(t, err)
			// A mistyped head is refused, and not held against the log.
			wantError(t, resume(t, data, "", checkpoint.Tree{Size: 40}), "it signed size 40")
			_, err = resumeByLastSigned(t, data, old)
			must(t, err)
			must(t, appendTo(t, data, tenant.Default, naivetree.Range(4, 5)))
		})
	}
}

func TestResumeLooksAtTheDatabaseBesideTheLastSignedFiles(t *testing.T) {
	t.Parallel()
	old := newInstallation(t, 3)
	copied, moved, ahead := backupOf(t, old), copyLocation(t, old), copyLocation(t, old)

	running, err := installation.Open(t.Context(), old, installation.Serve, nil)
	must(t, err)
	_, err = resumeByLastSigned(t, copied, old)
	must(t, running.Close())
	wantError(t, err, "stop that logd for good")

	_, err = Import{From: moved, To: newLocation(t), Move: true}.Run(t.Context())
	must(t, err)
	_, err = resumeByLastSigned(t, copied, moved)
	wantError(t, err, "was moved")

	if remarks, err := resumeByLastSigned(t, copied, old); err != nil || !strings.Contains(remarks, "could sign too") {
		t.Errorf("got %q, %v", remarks, err)
	}

	// A power cut leaves the last-signed file behind the database.
	must(t, appendTo(t, ahead, tenant.Default, naivetree.Range(3, 4)))
	must(t, os.Rename(installation.LastSignedFile(old.Dir, tenant.Default), installation.LastSignedFile(ahead.Dir, tenant.Default)))
	_, err = resumeByLastSigned(t, copied, ahead)
	wantError(t, err, "it signed size 4")
}

func TestResumeLeavesASigningLogAlone(t *testing.T) {
	t.Parallel()
	data, other := newInstallation(t, 3), newLocation(t)
	_, err := resumeByLastSigned(t, data, data)
	must(t, err)
	_, err = resumeByLastSigned(t, data, Location{Dir: t.TempDir()})
	must(t, err)
	must(t, os.CopyFS(other.Dir, os.DirFS(installation.LogDir(data.Dir, "acme"))))
	_, err = resumeByLastSigned(t, data, other)
	wantError(t, err, "are of log acme")
	must(t, appendTo(t, data, tenant.Default, nil))
}

// contradicted returns a log of 1 leaf that a witness has shown to have signed 3.
func contradicted(t *testing.T) Location {
	data := newInstallation(t, 1)
	store, err := bolt.Open(data.Dir, nil)
	must(t, err)
	log, err := tlog.Open(t.Context(), tlog.Config{Store: store, Key: testKey})
	must(t, err)
	later, err := testKey.Sign(checkpoint.Head{LogID: log.View().LogID, Tree: naivetree.Range(0, 3).Tree()})
	must(t, err)
	wantError(t, log.CheckSeen(t.Context(), "a witness", later.Checkpoint), "a witness holds")
	must(t, errors.Join(log.Close(t.Context()), store.Close()))
	return data
}

func TestARefillMustReachWhatAWitnessShowed(t *testing.T) {
	t.Parallel()
	data := contradicted(t)
	refillAndResume := func(size int) error {
		leaves := naivetree.Range(0, size)
		_, err := Import{From: mirrorOf(t, testKey, "default", leaves), To: data}.Run(t.Context())
		must(t, err)
		return resume(t, data, "", leaves.Tree())
	}
	wantError(t, refillAndResume(2), "it signed size 3")
	must(t, refillAndResume(3))
	must(t, appendTo(t, data, tenant.Default, naivetree.Range(3, 4)))
}

func TestAMoveDoesNotEaseAContradictedStop(t *testing.T) {
	t.Parallel()
	from, to := contradicted(t), newLocation(t)
	_, err := Import{From: from, To: to, Move: true}.Run(t.Context())
	must(t, err)
	for _, data := range []Location{from, to} {
		wantError(t, resume(t, data, "", naivetree.Range(0, 1).Tree()), "refill it first")
	}
}
