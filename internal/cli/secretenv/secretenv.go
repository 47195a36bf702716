// Package secretenv reads a secret from the environment variable, or the file, that a flag names.
package secretenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// Read returns the secret without the space around it, or "" if no variable is
// named. what says what kind of secret it is.
func Read(flag, variable, what string) (string, error) {
	secret, err := ReadVerbatim(flag, variable, what)
	return strings.TrimSpace(secret), err
}

// ReadVerbatim is [Read] for a secret in which every byte counts, such as an HMAC key.
func ReadVerbatim(flag, variable, what string) (string, error) {
	if variable == "" {
		return "", nil
	}
	secret := os.Getenv(variable)
	if strings.TrimSpace(secret) == "" {
		// The name is not repeated: it may be the secret itself, given by mistake.
		return "", fmt.Errorf("the environment variable that %s names is unset or empty: give its name, not the %s, and export it", flag, what)
	}
	return secret, nil
}

const maxTokenBytes = 4 << 10

// ReadToken returns the token in a file, without the space around it.
func ReadToken(flag, path string) (string, error) {
	text, err := disk.ReadText(path, maxTokenBytes)
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		// The path is not repeated: it may be the token itself, given by mistake.
		return "", fmt.Errorf("the file that %s names cannot be read: %w", flag, named.Err)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	token := strings.TrimSpace(string(text))
	if token == "" || strings.ContainsAny(token, "\r\n") {
		return "", fmt.Errorf("the file that %s names must hold one line, the token", flag)
	}
	return token, nil
}
