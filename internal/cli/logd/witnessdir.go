package logd

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/witness"
)

const (
	witnessKeyName = "witness"
	// witnessVKeyName is written before anything is served, so it also marks a directory as used.
	witnessVKeyName = "witness.vkey"
)

func openWitnessDir(options witnessOptions, now func() time.Time, logger *slog.Logger) (_ *witness.Witness, publicKeyFile string, err error) {
	defer func() { err = withWitnessRemedy(err) }()
	private, public := disk.KeyPaths(options.dataDir, witnessKeyName)
	vkeyFile := filepath.Join(options.dataDir, witnessVKeyName)
	used := exists(vkeyFile) || (options.keyFile == "" && exists(private))
	isNew := !exists(filepath.Join(options.dataDir, witness.FileName))
	if used && isNew {
		return nil, "", fmt.Errorf("%s has a witness's key but not its %s, and a witness that forgets what it signed can cosign a fork: "+
			"put the file back, or start a new witness, with a new key, in a new directory", options.dataDir, witness.FileName)
	}
	key, unused, err := witnessKey(options, private, isNew)
	if err != nil {
		return nil, "", err
	}
	w, err := witness.Open(witness.Config{Dir: options.dataDir, Key: key, Name: options.name, Logs: options.logs, Poll: options.poll, Logger: logger, Now: now})
	if err != nil {
		return nil, "", err
	}
	if isNew && !unused {
		logger.Warn("starting with no memory of any log: if this key has witnessed before, stop and point --data at its directory")
	}
	if unused {
		err = installation.PutKeyInPlace(private)
	}
	err = errors.Join(err, writeIfOther(public, string(key.Public().PEM())), writeIfOther(vkeyFile, w.Key().String()+"\n"))
	if err != nil {
		return nil, "", errors.Join(err, w.Close())
	}
	return w, public, nil
}

// witnessKey also makes the directory. An unused key is a generated one that still has its suffix.
func witnessKey(options witnessOptions, private string, isNew bool) (key *checkpoint.PrivateKey, unused bool, err error) {
	if options.keyFile != "" {
		if key, err = disk.ReadPrivateKey(options.keyFile); err != nil {
			return nil, false, fmt.Errorf("--key: %w", err)
		}
		return key, false, makeDir(options.dataDir)
	}
	if isNew {
		if err := makeDir(options.dataDir); err != nil {
			return nil, false, err
		}
		// If the file exists, a first start was interrupted or is racing with this one.
		if _, err := disk.CreateKey(private + installation.UnusedKeySuffix); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, false, err
		}
	}
	if key, err = disk.ReadPrivateKey(private); !errors.Is(err, fs.ErrNotExist) {
		return key, false, err
	}
	if key, err = disk.ReadPrivateKey(private + installation.UnusedKeySuffix); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is missing: put the witness's key back, or name its file with --key", private)
	}
	return key, true, err
}

func writeIfOther(path, text string) error {
	if written, err := os.ReadFile(path); err == nil && string(written) == text {
		return nil
	}
	return disk.WriteFile(path, []byte(text), 0o644)
}

func withWitnessRemedy(err error) error {
	if errors.Is(err, storage.ErrDamaged) {
		return fmt.Errorf("%w. Nothing was signed. An older copy of %s could cosign a fork: unless you have an exact one, "+
			"start a new witness, with a new key, in a new directory", err, witness.FileName)
	}
	return withDiskRemedy(err)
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
