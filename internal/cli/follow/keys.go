package follow

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt"
)

// keyFile is an issuer's key file, which a rotation replaces. The earlier keys lie in its directory.
type keyFile struct {
	path      string
	info, dir fs.FileInfo
	// fault is why it could not be read last time.
	fault string
}

// watchKeyFiles leaves out a key that was given as text, and a pipe, which can be read only once.
func watchKeyFiles(paths []string) (files []*keyFile) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			files = append(files, &keyFile{path: path})
		}
	}
	return files
}

func (k *keyFile) hasChanged() bool {
	info, _ := os.Stat(k.path) // nil if there is none
	dir, _ := os.Stat(filepath.Dir(k.path))
	same := unchanged(k.info, info) && unchanged(k.dir, dir)
	k.info, k.dir = info, dir
	return !same && info != nil && info.Mode().IsRegular() && info.Size() > 0
}

// takeUpKeys trusts the keys that have come into the key files. It drops none: the old key's last receipts may be unread.
func (f *follower) takeUpKeys() error {
	for _, file := range f.keyFiles {
		if !file.hasChanged() {
			continue
		}
		next := f.Issuers
		if err := f.AddKeys(&next, file.path); err != nil {
			if file.fault != err.Error() {
				f.Announce("warning: " + err.Error() + ". The keys that it held before are still trusted")
			}
			file.fault = err.Error()
			continue
		}
		file.fault = ""
		added := slices.DeleteFunc(slices.Clone(next.IssuerKeys), func(key checkpoint.PublicKey) bool { return slices.Contains(f.Issuers.IssuerKeys, key) })
		if len(added) == 0 {
			continue
		}
		if err := f.Submitter.Trust(next); err != nil {
			return err
		}
		for _, key := range added {
			f.Announce(file.path + " now gives " + receipt.SignerName(next, key) + ", which is trusted too")
		}
		f.Issuers = next
		f.reader.Trust(next)
		f.watcher.rereadRefused()
	}
	return nil
}
