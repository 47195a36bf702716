package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// writerWait is how long a reader waits for a monitor to end its pass.
const writerWait = 10 * time.Second

// ErrEmpty reports a mirror that has no head whose leaves are all there.
var ErrEmpty = errors.New("the mirror holds no whole tree: its monitor never finished a pass")

// Copy is what a mirror holds of a log at one moment. Its keys are not checked against any that are trusted.
type Copy struct {
	trust.Identity
	// Head is the newest whose leaves are all there.
	Head checkpoint.SignedHead
	// Later is a head whose leaves had not all been read, or nil.
	Later *checkpoint.SignedHead
	// Cosigned has the newest of its checkpoints that each witness is known to have cosigned.
	Cosigned []wire.WitnessStatus

	breaks []*trust.TrailBreak
	store  storage.Store
}

// Exists reports whether dir is a mirror.
func Exists(dir string) bool { return disk.Exists(filepath.Join(dir, mirrorFile)) }

// Read lends use the mirror in dir, and changes nothing there. A monitor that has it waits meanwhile.
func Read(ctx context.Context, dir string, use func(*Copy) error) error {
	if !Exists(dir) {
		return fmt.Errorf("%s has no %s, so it is not a mirror: name the directory of `logctl monitor --mirror`", dir, mirrorFile)
	}
	c, version, err := readCopy(dir)
	if err != nil {
		return err
	}
	stored := dir
	if version < storeVersion {
		if stored, err = os.MkdirTemp("", "receiptlog-mirror-"); err != nil {
			return err
		}
		defer os.RemoveAll(stored)
		if err := migrate(ctx, dir, stored, c.Head, c.Head.Tree); err != nil {
			return err
		}
	}
	store, closeStore, err := awaitStore(ctx, dir, filepath.Join(stored, storeDir))
	if err != nil {
		return err
	}
	defer closeStore() //nolint:errcheck // it was only read
	if stored == dir { // a pass may have ended meanwhile
		if c, _, err = readCopy(dir); err != nil {
			return err
		}
	}
	c.store = store
	return use(c)
}

func readCopy(dir string) (c *Copy, version int, err error) {
	p, err := readProgress(filepath.Join(dir, mirrorFile))
	if err != nil {
		return nil, 0, err
	}
	c, err = p.copy()
	return c, p.Version, err
}

func awaitStore(ctx context.Context, dir, path string) (storage.Store, func() error, error) {
	for began := time.Now(); ; {
		switch store, closeStore, err := bolt.OpenReadOnly(path); {
		case err == nil:
			return store, closeStore, nil
		case !errors.Is(err, disk.ErrInUse):
			return nil, nil, damaged(dir, err)
		case ctx.Err() != nil || time.Since(began) > writerWait: // each try waits a second
			return nil, nil, fmt.Errorf("the mirror in %s is in use. If a witness has it, ask that witness at its URL; if a monitor, try again after its pass", dir)
		}
	}
}

// Copy returns what the mirror holds now. It can be used until [Mirror.Rest] or [Mirror.Close].
func (m *Mirror) Copy(ctx context.Context) (*Copy, error) {
	c, err := m.progress.copy()
	if err == nil {
		c.store, err = m.openStore(ctx)
	}
	return c, err
}

func (p *progress) copy() (*Copy, error) {
	if p.Checkpoint == "" {
		return nil, ErrEmpty
	}
	handovers, err := trust.OpenHandovers(p.Handovers)
	if err != nil {
		return nil, fmt.Errorf("the mirror's handovers: %w", err)
	}
	c := &Copy{Identity: trust.Identity{LogID: p.LogID, Keys: p.Keys, Handovers: handovers}, Cosigned: p.Cosigned, breaks: p.scanner.Breaks()}
	for i, signed := range p.heads() {
		head, err := p.open(signed)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			c.Head = head
		} else {
			c.Later = &head
		}
	}
	return c, nil
}

// Leaves passes each the leaves of Head, unchecked, a tile at a time.
func (c *Copy) Leaves(ctx context.Context, each func([]checkpoint.Hash) error) error {
	return leavesIn(ctx, c.store).each(ctx, 0, c.Head.Tree.Size, each)
}

// Open returns the copy as a log that serves reads. key, unless nil, signs its lookups.
func (c *Copy) Open(ctx context.Context, key *checkpoint.PrivateKey) (*tlog.Log, error) {
	return tlog.OpenCopy(ctx, tlog.CopyConfig{Store: c.store, Log: c.Identity, Head: c.Head, Breaks: c.breaks, Key: key})
}
