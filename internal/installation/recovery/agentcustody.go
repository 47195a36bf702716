package recovery

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt/logfile"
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
	return installation.WritePublicKey(t.To.Dir, t.key.Public())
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
	fallback := tlog.DefaultLogID(t.key.Public())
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

// The files that agent-custody's log-export writes.
const (
	exportLeaves      = "log.jsonl"
	exportHead        = "head.json"
	exportKeys        = "keys.json"
	exportCheckpoints = "checkpoints.json"

	maxDocumentBytes = 1 << 20
	// maxCheckpointsBytes is some ten years of one every five minutes.
	maxCheckpointsBytes = 1 << 30
)

// agentCustodyLog is agent-custody's log, with all that it signed held to its leaves.
type agentCustodyLog struct {
	path   string
	leaves *fileLeaves
	// rest is the text after the last line end.
	rest []byte
	// head and keys are set for an export.
	head *checkpoint.Head
	keys []checkpoint.PublicKey
	// checkpoints may be larger than head, if the log grew during the export.
	checkpoints []checkpoint.SignedHead
}

type exportedHead struct {
	TreeHead checkpoint.Envelope `json:"treeHead"`
}

func (l *agentCustodyLog) lines(each func(leaf checkpoint.Hash, line []byte) error) error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s must be a regular file, since it is read twice", l.path)
	}
	var stopped error
	l.rest, err = logfile.Scan(file, func(leaf checkpoint.Hash, line []byte) error {
		stopped = each(leaf, line)
		return stopped
	})
	if err != nil && stopped == nil {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return err
}

func (l *agentCustodyLog) scanLeaves(ctx context.Context) (err error) {
	var sizes []uint64
	for _, head := range l.checkpoints {
		sizes = append(sizes, head.Tree.Size)
	}
	l.leaves, err = scanLeaves(ctx, func(each func([]checkpoint.Hash) error) error {
		return l.lines(func(leaf checkpoint.Hash, _ []byte) error { return each([]checkpoint.Hash{leaf}) })
	}, sizes...)
	return err
}

// issuedWith reports whether a leaf that the file holds whole was signed with key.
func (l *agentCustodyLog) issuedWith(key checkpoint.PublicKey) (found bool, err error) {
	id := []byte(key.ID())
	err = l.lines(func(_ checkpoint.Hash, line []byte) error {
		found = found || bytes.Contains(line, id)
		return nil
	})
	return found, err
}

func readLogFile(ctx context.Context, path string) (*agentCustodyLog, error) {
	l := &agentCustodyLog{path: path}
	if err := l.scanLeaves(ctx); err != nil {
		return nil, err
	}
	// A crash hardly ever takes just the line end, an editor often does, and an index cannot be given back.
	if _, err := logfile.Scan(bytes.NewReader(append(l.rest, '\n')), func(checkpoint.Hash, []byte) error { return nil }); err == nil && len(l.rest) > 0 {
		return nil, fmt.Errorf("the last line of %s is a whole entry with no line end: end it with a newline to keep it as leaf %d, or delete it", path, l.leaves.tree.Size)
	}
	if l.leaves.tree.Size == 0 {
		return nil, fmt.Errorf("%s has no whole line, so there is nothing to import", path)
	}
	return l, nil
}

func readJSON[Value any](dir, name string, limit int64) (value Value, err error) {
	path := filepath.Join(dir, name)
	text, err := disk.ReadText(path, limit)
	if err != nil {
		return value, fmt.Errorf("%w: run log-export again", err)
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("%s is not as log-export writes it: %w", path, err)
	}
	return value, nil
}

// readExport takes the head on the word of trusted or, if there are none, of the export's own keys.
func readExport(ctx context.Context, dir string, trusted []checkpoint.PublicKey) (*agentCustodyLog, error) {
	l := &agentCustodyLog{path: filepath.Join(dir, exportLeaves)}
	if err := l.readHeads(dir, trusted); err != nil {
		return nil, err
	}
	if err := l.scanLeaves(ctx); err != nil {
		return nil, err
	}
	if l.leaves.tree != l.head.Tree {
		hint := ""
		if len(l.rest) > 0 {
			hint = ". Its last line has no line end, so it counts as cut short"
		}
		return nil, fmt.Errorf("%w: %s gives %v, but %s has %v%s", ErrMismatch, l.path, l.leaves.tree, exportHead, l.head.Tree, hint)
	}
	for _, head := range l.checkpoints {
		if covered, err := l.leaves.Covers(ctx, head.Tree); err != nil {
			return nil, err
		} else if !covered && head.Tree.Size <= l.head.Tree.Size {
			return nil, fmt.Errorf("%w: the leaves do not give the checkpoint of %v, so the log signed two histories", ErrMismatch, head.Tree)
		}
	}
	return l, nil
}

func (l *agentCustodyLog) readHeads(dir string, trusted []checkpoint.PublicKey) error {
	document, err := readJSON[wire.KeyDocument](dir, exportKeys, maxDocumentBytes)
	if err != nil {
		return err
	}
	for _, listed := range document.Keys {
		if listed.PublicKey.ID() != listed.KeyID {
			return fmt.Errorf("%w: %s lists key %s under another key id", ErrMismatch, exportKeys, listed.PublicKey.ID())
		}
		l.keys = append(l.keys, listed.PublicKey)
	}
	if len(trusted) == 0 {
		trusted = l.keys
	}
	stated, err := readJSON[exportedHead](dir, exportHead, maxDocumentBytes)
	if err != nil {
		return err
	}
	head, signer, err := stated.TreeHead.OpenHead(trusted...)
	if err != nil {
		return fmt.Errorf("%w: the tree head in %s: %w", ErrMismatch, exportHead, err)
	}
	l.head, l.keys = &head, append([]checkpoint.PublicKey{signer}, l.keys...)
	listed, err := readJSON[[]exportedHead](dir, exportCheckpoints, maxCheckpointsBytes)
	for i, stated := range listed {
		head, _, err := stated.TreeHead.OpenHead(l.keys...)
		if err != nil {
			return fmt.Errorf("%w: entry %d of %s: %w", ErrMismatch, i+1, exportCheckpoints, err)
		}
		l.checkpoints = append(l.checkpoints, checkpoint.SignedHead{Head: head, TreeHead: stated.TreeHead})
	}
	return err
}
