package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/mirror"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// Import brings logs into an installation. If it is interrupted, the log that it was
// writing cannot be opened until it has been run again.
type Import struct {
	// From.Dir may also name a mirror, or agent-custody's log.jsonl or export.
	From, To installation.Location
	// Tenant names the one log to write. If it is empty, an installation is
	// imported whole, and any other source into the default log.
	Tenant string
	// Move lets the copy of an installation sign in its source's place.
	Move bool

	// The rest is for agent-custody's log.
	// Key signs the imported tree. If it is nil, To.Dir has the key, or gets a new one.
	Key   *checkpoint.PrivateKey
	LogID string
	// OldKeys, if any, are the only keys that may have signed an export's head.
	OldKeys []checkpoint.PublicKey
}

func (j Import) logName() string { return cmp.Or(j.Tenant, tenant.Default) }

// Run tells the kind of source by its files.
func (j Import) Run(ctx context.Context) ([]Result, error) {
	if err := tenant.CheckName(j.logName()); err != nil {
		return nil, err
	}
	if err := requireDirectory(j.To.Dir); err != nil {
		return nil, err
	}
	isInstallation, isDir := j.From.PostgresURL != "", true
	if j.From.Dir != "" {
		info, err := os.Stat(j.From.Dir)
		if err != nil {
			return nil, err
		}
		isDir = info.IsDir()
		isInstallation = isInstallation || (isDir && installation.HasStore(j.From.Dir))
	}
	isMirror := !isInstallation && isDir && mirror.Exists(j.From.Dir)
	switch file := filepath.Base(j.From.Dir); {
	case !isDir && (file == bolt.FileName || file == "mirror.json" || file == exportHead):
		return nil, fmt.Errorf("%s is only a part: name its directory, %s", j.From.Dir, filepath.Dir(j.From.Dir))
	case isInstallation && j.From.PostgresURL == "" && j.To.PostgresURL == "" && sameFile(j.From.Dir, j.To.Dir):
		return nil, errors.New("the source is the destination: give --data a new directory")
	case j.Move && (!isInstallation || j.Tenant != ""):
		return nil, errors.New("--move takes a whole installation: name a data directory or a database, and no --tenant")
	case (isInstallation || isMirror) && (j.Key != nil || j.LogID != "" || j.OldKeys != nil):
		return nil, errors.New("this source keeps its own key and log id: leave out --key, --log-id and --log-key")
	case isInstallation:
		return j.copyLogs(ctx)
	case isMirror:
		return one(j.refill(ctx))
	}
	if _, err := os.Stat(filepath.Join(j.From.Dir, exportHead)); isDir && err != nil {
		return nil, fmt.Errorf("%s is not a data directory, a backup, a mirror or an export of agent-custody's: it has no log.db, mirror.json or %s. "+
			"To import a log.jsonl, name the file", j.From.Dir, exportHead)
	}
	return one(j.fromAgentCustody(ctx, isDir))
}

func one(result Result, err error) ([]Result, error) {
	if err != nil {
		return nil, err
	}
	return []Result{result}, nil
}
