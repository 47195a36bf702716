package recovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// agentCustodyImport continues agent-custody's log as one of ours.
type agentCustodyImport struct {
	Import
	*filler
	old *agentCustodyLog
	key *checkpoint.PrivateKey
	// unusedKey says that key was made for this log.
	unusedKey bool
	logID     string
	// mainStop is the default log's stop, when a tenant is imported.
	mainStop *storage.Stop
}

func (j Import) fromAgentCustody(ctx context.Context, export bool) (result Result, err error) {
	t := &agentCustodyImport{Import: j}
	switch {
	case export:
		t.old, err = readExport(ctx, j.From.Dir, j.OldKeys)
	case j.OldKeys != nil:
		err = errors.New("a log.jsonl has no signed head to check: leave out --log-key")
	default:
		t.old, err = readLogFile(ctx, j.From.Dir)
	}
	if err != nil {
		return result, err
	}
	err = withDatabase(ctx, j.To, installation.Create, stopLogd, func(db *installation.Database) error {
		result, err = fill(ctx, db, j.logName(), "agent-custody's log", t.run)
		return err
	})
	return result, err
}

func (t *agentCustodyImport) run(f *filler) (err error) {
	if t.filler = f; len(t.old.rest) > 0 {
		t.remark("the text after the last line end is a write that was cut short, and was left out")
	}
	// This import signs, so it must also see the bare stop of a log that was lost whole.
	if t.stored, err = t.store.State(t.ctx); err != nil {
		return err
	}
	if t.stored != nil && !isUnfinished(t.stored) && (t.stored.Tree.Size > 0 || t.stored.Stop != nil) {
		return t.requireImported()
	}
	if last, err := lastSigned(t.To.Dir, t.name); err != nil {
		return err
	} else if last != nil && (t.stored == nil || last.Tree.Size > 0) {
		return fmt.Errorf("log %s was signed here (%v), and another tree would fork it: import into a new directory or another tenant", last.LogID, last.Tree)
	}
	for _, step := range []func() error{t.chooseKey, t.refuseIssuersKey, t.chooseID, t.sign} {
		if err := step(); err != nil {
			return err
		}
	}
	t.remarks = append(t.remarks, t.old.leaves.tagged.remarks()...)
	if err := t.takeLeaves(t.old.leaves); err != nil {
		return err
	}
	if err := t.finish(); err != nil {
		return err
	}
	return t.putKeyInPlace()
}

// requireImported lets a finished import be run again.
func (t *agentCustodyImport) requireImported() error {
	own, err := tlog.ReadSnapshot(t.ctx, t.store, *t.stored)
	if err != nil {
		return err
	}
	covered, err := own.Covers(t.ctx, t.old.leaves.tree)
	if err == nil && !covered {
		err = fmt.Errorf("log %s is in use here (%v), and leaves are imported only into an empty log: name a new directory or a new --tenant", own.Head.LogID, own.Head.Tree)
	}
	t.remark("the log begins with these %d leaves already, so nothing was changed", t.old.leaves.tree.Size)
	return err
}

// chooseKey takes the key that the log or its installation has, or else the one given, or a new one.
func (t *agentCustodyImport) chooseKey() (err error) {
	var required *checkpoint.PublicKey
	if t.name != tenant.Default {
		main, err := defaultSnapshot(t.ctx, t.db)
		if err != nil {
			return err
		}
		required, t.mainStop = &main.State.Key, main.State.Stop
	}
	if t.stored != nil {
		required = &t.stored.Key
	}
	if t.key = t.Key; t.key == nil {
		if err := t.keyFromDirectory(required != nil); err != nil {
			return err
		}
	}
	if required != nil && (t.key == nil || t.key.Public() != *required) {
		return fmt.Errorf("the log here is signed by key %s: name that key's file with --key", required.ID())
	}
	return nil
}

func (t *agentCustodyImport) keyFromDirectory(hasLog bool) (err error) {
	if t.To.Dir == "" {
		return errors.New("name the log's private key with --key: `logctl keygen` makes one")
	}
	if !hasLog {
		if err := disk.MakeDir(t.To.Dir); err != nil {
			return err
		}
	}
	private, _ := installation.KeyPaths(t.To.Dir)
	switch t.key, t.unusedKey, err = disk.DirectoryKey(private, !hasLog); {
	case hasLog && errors.Is(err, fs.ErrNotExist):
		return nil // the caller names the key that is missing
	case err == nil && !hasLog && !t.unusedKey:
		return fmt.Errorf("%s is here without its log, and a second tree under it could be a fork: import into a new directory or, if it has signed no other tree, name it with --key", private)
	}
	return err
}

func (t *agentCustodyImport) putKeyInPlace() error {
	if !t.unusedKey {
		return nil
	}
	private, _ := installation.KeyPaths(t.To.Dir)
	if err := disk.PutKeyInPlace(private); err != nil {
		return err
	}
	t.remark("its key is new: %s", private)
	return installation.WritePublicKeys(t.To.Dir, t.logID, tlog.Keys{Current: t.key.Public()})
}

// refuseIssuersKey keeps the log's word apart from the issuer's. Only an issuer's own log names no log in its heads.
func (t *agentCustodyImport) refuseIssuersKey() (err error) {
	var issuers bool
	if t.old.head != nil {
		issuers = t.old.head.LogID == "" && slices.Contains(t.old.keys, t.key.Public())
	}
	if !issuers && !t.unusedKey {
		issuers, err = t.old.issuedWith(t.key.Public())
	}
	if issuers {
		return fmt.Errorf("key %s signed receipts in this log, or heads that name no log, so it counts as an issuer's and proves nothing about a log: "+
			"continue under a new key", t.key.Public().ID())
	}
	return err
}

func (t *agentCustodyImport) chooseID() error {
	var fixed, exported string
	if t.old.head != nil {
		exported = t.old.head.LogID
	}
	fallback := t.key.Public().DefaultLogID()
	if !t.unusedKey {
		// A key that was given may sign another tree under the id that logd derives from it.
		fallback = "receiptlog-" + strings.ToLower(rand.Text())
	}
	if t.stored != nil {
		fixed = resultOf("", *t.stored).Head.LogID
	}
	if t.name != tenant.Default {
		fallback = t.name
		register, err := t.db.OpenRegister(t.ctx)
		if err != nil {
			return err
		}
		if known := register.Get(t.name); known != nil {
			if fixed = known.LogID; known.HasTree && t.stored == nil {
				return fmt.Errorf("tenant %s has signed a tree that is not here, and another would fork it: name a new --tenant", t.name)
			}
		}
	}
	if wanted := cmp.Or(t.LogID, exported); fixed != "" && wanted != "" && wanted != fixed {
		return fmt.Errorf("the log here has the id %q for ever, not %q: import into a new directory or tenant or, to give up the old id, add --log-id with this one", fixed, wanted)
	}
	if t.logID = cmp.Or(fixed, t.LogID, exported, fallback); exported != "" && t.logID != exported {
		t.remark("old bundles name log %s, so they verify only against that log's key, not against this log", exported)
	}
	return checkpoint.CheckLogID(t.logID)
}

// continuesOldKey reports whether the old log may have signed with this key and id.
func (t *agentCustodyImport) continuesOldKey() bool {
	if t.old.head == nil {
		return t.Key != nil && t.LogID != ""
	}
	return t.logID == t.old.head.LogID && slices.Contains(t.old.keys, t.key.Public())
}

func (t *agentCustodyImport) sign() error {
	if t.mainStop != nil && !t.mainStop.Is(storage.StopResumed) && !t.continuesOldKey() {
		return fmt.Errorf("tenant %s may have a tree elsewhere, so none is begun while the default log is read-only: %s", t.name, t.mainStop.Reason)
	}
	head := checkpoint.Head{LogID: t.logID, Tree: t.old.leaves.tree, Time: time.Now()}
	if t.old.head != nil && t.old.head.Time.After(head.Time) {
		head.Time = t.old.head.Time
	}
	signed, err := t.key.Sign(head)
	if err != nil {
		return err
	}
	t.goal = storage.State{Key: t.key.Public(), KeySince: signed.Time, Tree: signed.Tree, TreeHead: signed.TreeHead, Checkpoint: signed.Checkpoint}
	if t.stored != nil {
		t.goal.KeySince = t.stored.KeySince
	}
	if t.continuesOldKey() {
		t.goal.Stop = copiedStop()
	} else if t.old.head != nil && t.logID == t.old.head.LogID {
		t.remark("the old heads stay those of key %s: verifiers of old bundles need it beside the new key", t.old.keys[0].ID())
	}
	return t.keepCheckpoints()
}

// keepCheckpoints keeps the old times of those that the log's key signed, which date its leaves.
func (t *agentCustodyImport) keepCheckpoints() error {
	var kept []checkpoint.SignedHead
	var largest uint64
	for _, old := range t.old.checkpoints {
		largest = max(largest, old.Tree.Size)
		if _, _, err := old.TreeHead.OpenHead(t.goal.Key); err != nil || old.LogID != t.logID || old.Tree.Size == 0 {
			continue
		}
		if old.Tree.Size > t.goal.Tree.Size {
			t.records = append(t.records, tlog.SignedRecord(old.Tree))
			continue
		}
		both, err := t.key.Sign(old.Head)
		if err != nil {
			return err
		}
		old.Checkpoint = both.Checkpoint
		kept = append(kept, old)
	}
	if largest > t.goal.Tree.Size {
		t.remark("the old log had grown to %d leaves when the export ended, so bundles of the later ones are not in this log", largest)
	}
	// Of two for one size, the earlier is written last, and stays.
	slices.SortStableFunc(kept, func(a, b checkpoint.SignedHead) int { return b.Time.Compare(a.Time) })
	t.records = append(t.records, tlog.PastRecords(kept, nil)...)
	return nil
}
