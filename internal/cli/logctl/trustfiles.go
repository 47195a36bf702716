package logctl

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	maxKeyBytes    = 64 << 10
	maxPolicyBytes = 1 << 20
)

// readLogKey also returns the log id, if the key's form has one.
func readLogKey(value string) (logID string, key checkpoint.PublicKey, err error) {
	if logID, key, err := checkpoint.ParseVerifierKey(strings.TrimSpace(value)); err == nil {
		return logID, key, nil
	}
	text, err := disk.ReadText(value, maxKeyBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", key, fmt.Errorf("%s is neither a file nor a verifier key", value)
	}
	if err != nil {
		return "", key, err
	}
	if strings.Contains(string(text), "-----") {
		key, err = checkpoint.ParsePublicKey(text)
	} else if logID, key, err = checkpoint.ParseVerifierKey(strings.TrimSpace(string(text))); err != nil {
		err = fmt.Errorf("not a PEM key, and %w", err)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", value, err)
	}
	return logID, key, err
}

// readPolicy returns nil if no file is named.
func readPolicy(path string) (*checkpoint.Policy, error) {
	if path == "" {
		return nil, nil
	}
	text, err := disk.ReadText(path, maxPolicyBytes)
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	policy, err := checkpoint.ParsePolicy(text)
	if err != nil {
		return nil, fmt.Errorf("--policy %s: %w", path, err)
	}
	return policy, nil
}

func readWitnessKey(value string) (key checkpoint.WitnessKey, err error) {
	key, typed := checkpoint.ParseWitnessKey(strings.TrimSpace(value))
	if typed == nil {
		return key, nil
	}
	text, err := disk.ReadText(value, maxKeyBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return key, fmt.Errorf("it is no file, and %w", typed)
	case err != nil:
		return key, err
	case !strings.Contains(string(text), "-----"):
		return checkpoint.ParseWitnessKey(strings.TrimSpace(string(text)))
	}
	public, err := checkpoint.ParsePublicKey(text)
	if err != nil {
		return key, err
	}
	return public.WitnessKey("witness") // an audit finds an Ed25519 key under any name
}

func readKeys(flag string, paths []string) ([]checkpoint.PublicKey, error) {
	var keys []checkpoint.PublicKey
	for _, path := range paths {
		key, err := disk.ReadPublicKey(path)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}
