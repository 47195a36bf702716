package logd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	keyName = "log"
	// unusedSuffix marks a generated key whose log may not exist yet. The key loses
	// it before any head is served, so log.key beside no database means lost data.
	unusedSuffix = ".new"
)

// dataDir is an open data directory, with the database that goes with it.
type dataDir struct {
	database *database.Database
	release  func() error
	log      *tlog.Log
	// keys are the private keys that were found, of which the log signs with the last.
	keys []*checkpoint.PrivateKey
}

// openDataDir opens the default log. config has what the flags do not give.
func openDataDir(ctx context.Context, options logOptions, config tlog.Config) (_ *dataDir, err error) {
	defer func() { err = withRemedy(err, options) }()
	config.LogID, config.Create = options.logID, options.init
	if options.keyFile != "" {
		if config.Key, err = disk.ReadPrivateKey(options.keyFile); err != nil {
			return nil, fmt.Errorf("--key: %w", err)
		}
		// A mistyped path should leave no directory behind.
		if !options.init && options.postgresURL == "" && !exists(filepath.Join(options.dataDir, bolt.FileName)) {
			return nil, tlog.ErrNoLog
		}
	}
	if err := makeDir(options.dataDir); err != nil {
		return nil, err
	}
	// The directory's lock comes first: it keeps a second logd away from the key too.
	db, err := database.Open(ctx, database.Config{Dir: options.dataDir, PostgresURL: options.postgresURL, Node: true, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	dir := &dataDir{database: db}
	if config.Store, dir.release, err = db.Borrow(database.DefaultLog); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	config.LastSignedFile = db.LastSignedFile(database.DefaultLog)
	if err := dir.openLog(ctx, options.dataDir, config); err != nil {
		return nil, errors.Join(err, dir.close(ctx))
	}
	return dir, nil
}

func (d *dataDir) openLog(ctx context.Context, path string, config tlog.Config) error {
	state, err := config.Store.State(ctx)
	if err != nil {
		return err
	}
	var stored *checkpoint.PublicKey
	if state != nil {
		stored = &state.Key
	}
	if stored != nil && config.Create {
		config.Logger.Warn("the log exists, so leave out --init: with it, a lost or unmounted directory would start a second tree under this key")
	}
	private, _ := disk.KeyPaths(path, keyName)
	successor, unused := plannedKey(path, stored), false
	switch {
	case successor != nil:
		// Tenants may not have handed over yet.
		retired, _ := disk.ReadPrivateKey(private)
		d.keys = append(d.keys, retired, config.Key)
		config.Key = successor
	case config.Key != nil:
	case exists(private):
		config.Create = false
		config.Key, err = disk.ReadPrivateKey(private)
	case state != nil && state.Stop != nil:
		config.Logger.Warn("without its private key this stopped log serves reads, and cannot resume", "keyid", stored.ID())
	default:
		config.Create, unused = true, true
		config.Key, err = unusedKey(private, stored)
	}
	if err != nil {
		return err
	}
	if d.log, err = tlog.Open(ctx, config); err != nil {
		return err
	}
	if unused {
		if err := errors.Join(os.Rename(private+unusedSuffix, private), disk.SyncDir(path)); err != nil {
			return err
		}
	}
	d.keys = append(d.keys, config.Key)
	return writePublicKey(path, d.log.Keys().Current)
}

// plannedKey returns the key of a rotation that has handed over, so that a
// restart works before the command line has been changed.
func plannedKey(path string, stored *checkpoint.PublicKey) *checkpoint.PrivateKey {
	plan, _ := readPlan(path) // the rotator reports a bad plan
	if plan == nil || stored == nil || plan.KeyID != stored.ID() {
		return nil
	}
	key, _ := plan.key(path) // it may have been moved into place already
	return key
}

// unusedKey returns the key of an interrupted first start, or makes one for an empty store.
func unusedKey(private string, stored *checkpoint.PublicKey) (*checkpoint.PrivateKey, error) {
	if key, err := disk.ReadPrivateKey(private + unusedSuffix); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if stored != nil {
		return nil, fmt.Errorf("%s is missing, and this log is signed by key %s: put that key back, or name its file with --key", private, stored.ID())
	}
	return disk.CreateKey(private + unusedSuffix)
}

func writePublicKey(dir string, key checkpoint.PublicKey) error {
	_, public := disk.KeyPaths(dir, keyName)
	if written, err := disk.ReadPublicKey(public); err == nil && written == key {
		return nil
	}
	return disk.WriteFile(public, key.PEM(), 0o644)
}

func (d *dataDir) close(ctx context.Context) error {
	if d.log != nil {
		// A store that is stuck in a commit cannot be closed. The next start recovers.
		if err := d.log.Close(ctx); err != nil {
			return err
		}
	}
	return errors.Join(d.release(), d.database.Close())
}

func makeDir(path string) error {
	if err := disk.MakeDir(path); err != nil {
		return fmt.Errorf("cannot create the data directory (%w): name another with --data", err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// withRemedy adds what only the command knows: its flags and its files.
func withRemedy(err error, options logOptions) error {
	switch err = boltfile.Classify(err); {
	case errors.Is(err, tlog.ErrNoLog) && options.postgresURL != "":
		return errors.New("the database holds no log, and a key that has signed one tree must never start another: " +
			"check the URL that --db-env names or, if this key has never been used, give --key with --init")
	case errors.Is(err, storage.ErrDamaged) && !errors.Is(err, tlog.ErrStopped) && options.postgresURL != "":
		return fmt.Errorf("%w. Nothing was signed. Run logctl fsck to find the place, and put back a sound copy of the database", err)
	case errors.Is(err, tlog.ErrNoLog) && options.keyFile != "":
		return fmt.Errorf("%s holds no log, and a key that has signed one tree must never start another: "+
			"point --data at the log's directory or, if this key has never been used, add --init", options.dataDir)
	case errors.Is(err, tlog.ErrNoLog):
		return fmt.Errorf("%s holds a key but no log, and a second tree under that key would be a fork: "+
			"put %s back, or start a new log in a new directory", options.dataDir, bolt.FileName)
	case errors.Is(err, storage.ErrDamaged) && !errors.Is(err, tlog.ErrStopped):
		return fmt.Errorf("%w. Nothing was signed. Put back a sound copy of %s that holds every leaf the log signed, "+
			"or start a new log in a new directory", err, bolt.FileName)
	case errors.Is(err, storage.ErrFull):
		return fmt.Errorf("%w. Free some space and start again", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: run logd as the user who owns it, or name another directory with --data", err)
	}
	return err
}
