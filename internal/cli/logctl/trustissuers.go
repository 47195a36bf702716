package logctl

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// namedKey is a key or its file, with the issuer's name. That is derived if it is the file's.
type namedKey struct {
	name, key string
	derived   bool
}

var keyExtension = regexp.MustCompile(`(?i)(\.key)?\.(pub|pem|jwk)$`)

// readNamedIssuers reads the values of logctl trust --issuer.
func readNamedIssuers(values []string, stderr io.Writer) ([]checkpoint.PolicyIssuer, error) {
	var named []namedKey
	for _, value := range values {
		more, err := namedKeysIn(value, stderr)
		if err != nil {
			return nil, fmt.Errorf("--issuer: %w", err)
		}
		named = append(named, more...)
	}
	issuers, first, listed := make([]checkpoint.PolicyIssuer, len(named)), map[string]namedKey{}, map[checkpoint.PublicKey]bool{}
	for i, n := range named {
		keys, err := readKeys("issuer", []string{n.key})
		if err != nil {
			return nil, err
		}
		if err := checkpoint.CheckIssuerName(n.name); err != nil {
			return nil, fmt.Errorf("--issuer %.100q: %w. Give another as NAME=FILE", n.name, err)
		}
		// Two people's files may well both be signing.key.pub.
		if other, taken := first[n.name]; !taken {
			first[n.name] = n
		} else if other.derived && n.derived && other.key != n.key {
			return nil, fmt.Errorf("--issuer: %s and %s would both be called %s. Name each as NAME=FILE, with one name if they are one issuer's", other.key, n.key, n.name)
		}
		issuers[i] = checkpoint.PolicyIssuer{Name: n.name, Keys: keys}
		for _, key := range keys {
			listed[key] = true
		}
	}
	for _, n := range named {
		if left := slices.DeleteFunc(receipt.ReadEarlierKeys(n.key), func(key checkpoint.PublicKey) bool { return listed[key] }); len(left) > 0 {
			fmt.Fprintln(stderr, printable.Line(fmt.Sprintf("note: %s of %s in %s.rotated-* left out, so a chain from before a rotation will not verify. "+
				"To trust such a key as fully as the current one, add --issuer %[2]s=FILE for its file",
				printable.Count(len(left), "earlier key", "earlier keys"), n.name, n.key)))
		}
	}
	return issuers, nil
}

// namedKeysIn takes NAME=KEY, NAME=FILE, a file, or a directory of files.
func namedKeysIn(value string, stderr io.Writer) (named []namedKey, _ error) {
	if name, key, found := strings.Cut(value, "="); found && !strings.ContainsAny(name, `/\`) && strings.Trim(key, "=") != "" {
		return []namedKey{{name: name, key: key}}, nil
	}
	byStem := func(path string) namedKey {
		return namedKey{name: keyExtension.ReplaceAllString(filepath.Base(path), ""), key: path, derived: true}
	}
	info, err := os.Stat(value)
	switch {
	case err != nil && keyExtension.MatchString(value):
		return nil, err
	case err != nil: // the value may be a secret
		return nil, errors.New("give NAME=FILE, with no slash in the name, or a file or directory that exists")
	case !info.IsDir():
		return []namedKey{byStem(value)}, nil
	}
	entries, err := os.ReadDir(value)
	for _, entry := range entries {
		path := filepath.Join(value, entry.Name())
		if strings.EqualFold(filepath.Ext(path), ".pub") && !strings.HasPrefix(entry.Name(), ".") {
			named = append(named, byStem(path))
		} else {
			printSkipped(stderr, path, "it is not named NAME.pub")
		}
	}
	if err == nil && len(named) == 0 {
		err = fmt.Errorf("%s holds no file named NAME.pub", value)
	}
	return named, err
}
