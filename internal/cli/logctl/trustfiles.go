package logctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const maxPolicyBytes = 1 << 20

// readKeyFlag returns what parse makes of a flag's value, which is a key or the name of its file.
func readKeyFlag[Key any](value string, parse func([]byte) (Key, error)) (key Key, err error) {
	key, typedErr := parse([]byte(value))
	_, absent := os.Stat(value)
	switch {
	case absent != nil && !errors.Is(typedErr, checkpoint.ErrNoKey):
		return key, typedErr // which does not quote what may be a secret
	case typedErr == nil && !filepath.IsAbs(value):
		// The files under review could otherwise replace a key, by taking it as a name.
		return key, fmt.Errorf("%s is both a key and a file: rename the file, or give its absolute path", value)
	case errors.Is(absent, fs.ErrNotExist):
		return key, fmt.Errorf("%s is neither a file nor a key", value)
	}
	return disk.ReadKey(value, parse)
}

func readKeys(flag string, values []string) ([]checkpoint.PublicKey, error) {
	var keys []checkpoint.PublicKey
	for _, value := range values {
		found, err := readKeyFlag(value, checkpoint.ImportPublicKeys)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		for _, imported := range found {
			keys = append(keys, imported.Key)
		}
	}
	return keys, nil
}

// parseWitnessKeys takes a witness's verifier key, which may be of another algorithm, or else any public keys.
func parseWitnessKeys(text []byte) ([]checkpoint.WitnessKey, error) {
	if key, err := checkpoint.ParseWitnessKey(strings.TrimSpace(string(text))); err == nil {
		return []checkpoint.WitnessKey{key}, nil
	}
	found, err := checkpoint.ImportPublicKeys(text)
	keys := make([]checkpoint.WitnessKey, len(found))
	for i := 0; err == nil && i < len(found); i++ {
		keys[i], err = found[i].Key.WitnessKey("witness") // an audit finds an Ed25519 key under any name
	}
	return keys, err
}

// readPolicy reads a policy or trust file. source is the flag or variable that names it.
func readPolicy(source, path string) (*checkpoint.Policy, error) {
	text, err := disk.ReadText(path, maxPolicyBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	policy, err := checkpoint.ParsePolicy(text)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", source, path, err)
	}
	return policy, nil
}
