package recovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/mirror"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestAnInterruptedMoveNeverLeavesTwoSigners(t *testing.T) {
	t.Parallel()
	original := newInstallation(t, 3)
	var fenced bool
	for steps, whole := 0, false; !whole; steps++ {
		job := Import{From: copyLocation(t, original), To: newLocation(t), Move: true}
		_, err := job.Run(interruptAfter(t, steps))
		if whole = err == nil; !whole {
			wantError(t, err, errInterrupted.Error())
			if signs(t, job.To, tenant.Default) || signs(t, job.To, "acme") {
				t.Fatalf("after %d steps, the unfinished copy signs", steps)
			}
			if !signs(t, job.From, tenant.Default) {
				fenced = true
				_, err := Import{From: job.From, To: newLocation(t), Move: true}.Run(t.Context())
				wantError(t, err, "moved already")
			}
			_, err = job.Run(t.Context())
			must(t, err)
		}
		for _, name := range []string{tenant.Default, "acme"} {
			if signs(t, job.From, name) || !signs(t, job.To, name) {
				t.Fatalf("after %d steps and another run, the copy of %s is not its only signer", steps, name)
			}
		}
		wantSound(t, job.To)
		_, err = job.Run(t.Context())
		wantError(t, err, "holds log default already")
	}
	if !fenced {
		t.Error("no run was interrupted after the source had stopped")
	}
}

func TestAMoveKeepsALogThatIsBehindItsLastSignedFileStopped(t *testing.T) {
	t.Parallel()
	old := newInstallation(t, 3)
	later := copyLocation(t, old)
	must(t, appendTo(t, later, "acme", naivetree.Range(0, 1)))
	must(t, os.Rename(installation.LastSignedFile(later.Dir, "acme"), installation.LastSignedFile(old.Dir, "acme")))
	to := newLocation(t)
	_, err := Import{From: old, To: to, Move: true}.Run(t.Context())
	must(t, err)
	must(t, appendTo(t, to, tenant.Default, nil))
	wantError(t, appendTo(t, to, "acme", nil), "is behind")

	// Nor does a backup of it forget the head that it lacks.
	copied := newLocation(t)
	_, err = Backup(t.Context(), to, copied.Dir)
	must(t, err)
	wantError(t, resume(t, copied, "acme", naivetree.Range(-3, 0).Tree()), "it signed size 4")
}

func resume(t *testing.T, data Location, name string, last checkpoint.Tree) (refusal error) {
	must(t, Resume{At: data, Tenant: name, LastHead: &last}.Run(t.Context(), func(r Result) {
		if len(r.Faults) > 0 {
			refusal = errors.New(r.Faults[0])
		}
	}))
	return refusal
}

func TestOneLostTenantIsRestoredBesideTheOthers(t *testing.T) {
	t.Parallel()
	data, copied := newInstallation(t, 3), newLocation(t)
	_, err := Backup(t.Context(), data, copied.Dir)
	must(t, err)
	job := Import{From: copied, To: data, Tenant: "acme"}
	_, err = job.Run(t.Context())
	wantError(t, err, "exists here")
	must(t, os.Remove(filepath.Join(data.Dir, "tenants", "acme", "log.db")))
	_, err = job.Run(t.Context())
	must(t, err)
	must(t, appendTo(t, data, tenant.Default, nil))
	wantError(t, appendTo(t, data, "acme", nil), "it is a copy")
	must(t, Resume{At: data, LastSignedDirs: []string{data.Dir}}.Run(t.Context(), func(Result) {}))
	must(t, appendTo(t, data, "acme", naivetree.Range(0, 1)))
}

func mirrorOf(t *testing.T, key *checkpoint.PrivateKey, logID string, leaves naivetree.Leaves) Location {
	return mirrorOfEntries(t, key, logID, entries(leaves))
}

func mirrorOfEntries(t *testing.T, key *checkpoint.PrivateKey, logID string, entries []tlog.Entry) Location {
	log, dir := logtest.Start(t, logtest.Options{Key: key, LogID: logID}), t.TempDir()
	_, _, err := log.Log.Append(t.Context(), entries...)
	must(t, err)
	m, err := monitor.Open(t.Context(), monitor.Config{Log: client.Config{URL: log.URL, StateDir: t.TempDir()}, MirrorDir: dir})
	must(t, err)
	_, err = m.Pass(t.Context())
	must(t, errors.Join(err, m.Close()))
	return Location{Dir: dir}
}

func TestARefillOnlyExtends(t *testing.T) {
	t.Parallel()
	data, true700 := newInstallation(t, 300), naivetree.Range(0, 700)
	flipped := mirrorOf(t, testKey, "default", true700)
	flip(t, filepath.Join(flipped.Dir, "store", "log.db"), true700[400][:], 0, 1)
	for want, mirror := range map[string]Location{
		"is damaged":                flipped,
		"do not begin with":         mirrorOf(t, testKey, "default", naivetree.Range(1, 400)),
		"is not part of the log":    mirrorOf(t, testKey, "default", naivetree.Range(1, 9)),
		"not signed by this log's":  mirrorOf(t, checkpoint.GenerateKey(), "default", true700),
		"the mirror is of log acme": mirrorOf(t, testKey, "acme", true700),
	} {
		_, err := Import{From: mirror, To: data}.Run(t.Context())
		wantError(t, err, want)
	}
	_, err := Import{From: mirrorOf(t, testKey, "default", true700[:9]), To: data}.Run(t.Context())
	must(t, err)
	must(t, appendTo(t, data, tenant.Default, nil))

	// With no backup at all, the mirror is the whole log.
	mirror := mirrorOf(t, testKey, "default", true700)
	for _, to := range []Location{data, newLocation(t)} {
		_, err = Import{From: mirror, To: to}.Run(t.Context())
		must(t, err)
		wantError(t, appendTo(t, to, tenant.Default, nil), "it is a copy")
		must(t, resume(t, to, "", true700.Tree()))
		must(t, appendTo(t, to, tenant.Default, naivetree.Range(700, 701)))
		wantSound(t, to)
	}
}

func writeHashes(t *testing.T, path string, leaves naivetree.Leaves) Location {
	var text []byte
	for _, leaf := range leaves {
		text = fmt.Appendf(text, "{\"hash\":\"%s\"}\n", leaf)
	}
	must(t, os.WriteFile(path, text, 0o600))
	return Location{Dir: path}
}

func TestAnImportThatIsCutBetweenCommitsCannotBeServedAndGoesOn(t *testing.T) {
	t.Parallel()
	leaves, dir := naivetree.Range(0, commitLeaves+300), t.TempDir()
	leaves[commitLeaves+1] = leaves[1]
	job := Import{From: writeHashes(t, filepath.Join(dir, "log.jsonl"), leaves), To: newLocation(t), Key: testKey, LogID: "default"}
	// Each leaf is one step, in each of the two readings.
	_, err := job.Run(interruptAfter(t, len(leaves)+commitLeaves+100))
	wantError(t, err, errInterrupted.Error())
	if appendTo(t, job.To, tenant.Default, nil) == nil {
		t.Fatal("the unfinished log opens")
	}
	wantError(t, errors.New(faultsOf(t, job.To)), "run it again")
	if _, err = Backup(t.Context(), job.To, newLocation(t).Dir); errors.Is(err, storage.ErrDamaged) {
		t.Errorf("an unfinished import is called damage: %v", err)
	}
	wantError(t, err, "an import is unfinished")
	other := job
	other.From = writeHashes(t, filepath.Join(dir, "other.jsonl"), leaves[:5])
	_, err = other.Run(t.Context())
	wantError(t, err, "run that one again")

	results, err := job.Run(t.Context())
	if must(t, err); results[0].Head.Tree != leaves.Tree() {
		t.Errorf("got %v", results[0].Head.Tree)
	}
	wantSound(t, job.To)
}

func TestLeavesThatChangeAfterTheFirstReadAreNotPassedOn(t *testing.T) {
	t.Parallel()
	for _, second := range []naivetree.Leaves{naivetree.Range(1, 6), naivetree.Range(0, 4), naivetree.Range(0, 6)} {
		leaves := naivetree.Range(0, 5)
		s, err := scanLeaves(t.Context(), func(each func([]checkpoint.Hash) error) error { return each(leaves) })
		must(t, err)
		leaves = second
		wantError(t, s.Leaves(t.Context(), 0, func([]checkpoint.Hash) error { return errors.New("passed on") }), "changed while")
	}
}

func TestAnImportBeginsNoSecondTreeUnderOneID(t *testing.T) {
	t.Parallel()
	file := writeHashes(t, filepath.Join(t.TempDir(), "log.jsonl"), naivetree.Range(0, 2))
	used := map[string]bool{"receiptlog-" + testKey.Public().ID()[:20]: true} // by a logd with this key
	for range 2 {
		results, err := Import{From: file, To: newLocation(t), Key: testKey}.Run(t.Context())
		if must(t, err); used[results[0].Head.LogID] {
			t.Errorf("%s is given out twice", results[0].Head.LogID)
		}
		used[results[0].Head.LogID] = true
	}

	job := Import{From: file, To: backupOf(t, newInstallation(t, 1)), Tenant: "late", Key: testKey}
	_, err := job.Run(t.Context())
	wantError(t, err, "while the default log is read-only")
	must(t, resume(t, job.To, "", naivetree.Range(0, 1).Tree()))
	_, err = job.Run(t.Context())
	must(t, err)
}

func TestAHeadThatAMirrorHadNotCaughtUpWithStopsALogBehindIt(t *testing.T) {
	t.Parallel()
	data := newInstallation(t, 3)
	dir := mirrorOf(t, testKey, "default", naivetree.Range(0, 3)).Dir
	for _, key := range []*checkpoint.PrivateKey{checkpoint.GenerateKey(), testKey} {
		later, err := key.Sign(checkpoint.Head{LogID: "default", Tree: naivetree.Range(0, 4).Tree()})
		must(t, err)
		must(t, mirror.Read(t.Context(), dir, func(read *mirror.Copy) error {
			read.Later = &later
			m, err := checkMirror(t.Context(), read)
			must(t, err)
			return withDatabase(t.Context(), data, installation.Create, stopLogd, func(db *installation.Database) error {
				_, err := fill(t.Context(), db, tenant.Default, "a mirror", m.refill)
				return err
			})
		}))
		if signs(t, data, tenant.Default) == (key == testKey) {
			t.Fatal("the log's own signature must stop it, and no other")
		}
	}
}
