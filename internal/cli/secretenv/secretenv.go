// Package secretenv reads a secret from the environment variable that a flag names.
package secretenv

import (
	"fmt"
	"os"
	"strings"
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
