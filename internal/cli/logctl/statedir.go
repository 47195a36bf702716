package logctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

// stateDir returns where logs are remembered, or "" on a machine with no usable home, as in
// many containers. Only a key that is learnt at first use cannot do without: every run would be the first.
func stateDir(log client.Config, policy *checkpoint.Policy, online bool) (string, error) {
	pinned := len(log.Keys) > 0 || log.Pin != "" || (policy != nil && len(policy.Logs) > 0)
	dir, err := logstate.DefaultDir()
	switch {
	case err == nil && (os.Getenv("XDG_STATE_HOME") != "" || (online && !pinned) || usable(dir, online)):
		return dir, nil // any fault shows where it is used
	case online && !pinned:
		return "", fmt.Errorf("%w, or else %w", err, remedy.NameLogKey)
	}
	return "", nil
}

// usable makes the directory if it will be written. Offline it is only read, for key handovers.
func usable(dir string, online bool) bool {
	if online {
		return os.MkdirAll(dir, 0o700) == nil
	}
	_, err := os.Stat(dir)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}
