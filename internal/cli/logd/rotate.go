package logd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

const (
	planName     = "rotation.json"
	planVersion  = 1
	maxPlanBytes = 64 << 10
	nextKeyName  = "next"
)

// rotationPlan is how the rotate command tells logd, running or not, what to do.
type rotationPlan struct {
	Version int    `json:"version"`
	KeyID   string `json:"keyid"`
	// KeyFile is empty for next.key in the data directory.
	KeyFile    string    `json:"keyFile,omitempty"`
	HandoverAt time.Time `json:"handoverAt"`
}

// readPlan returns nil if no rotation is planned.
func readPlan(dataDir string) (*rotationPlan, error) {
	path := filepath.Join(dataDir, planName)
	text, err := disk.ReadText(path, maxPlanBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var plan rotationPlan
	if json.Unmarshal(text, &plan) != nil || plan.Version != planVersion || plan.HandoverAt.IsZero() {
		return nil, fmt.Errorf("%s is damaged or from a later release: delete it, and run logd rotate again", path)
	}
	return &plan, nil
}

func (p *rotationPlan) keyPath(dataDir string) string {
	if p.KeyFile != "" {
		return p.KeyFile
	}
	private, _ := disk.KeyPaths(dataDir, nextKeyName)
	return private
}

func (p *rotationPlan) key(dataDir string) (*checkpoint.PrivateKey, error) {
	key, err := disk.ReadPrivateKey(p.keyPath(dataDir))
	if err == nil && key.Public().ID() != p.KeyID {
		return nil, fmt.Errorf("%s is no longer the key that logd rotate was given: put key %s back", p.keyPath(dataDir), p.KeyID)
	}
	return key, err
}

type rotateOptions struct {
	dataDir, keyFile string
	overlap          time.Duration
	cancel           bool
}

func rotateCommand() *cobra.Command {
	var options rotateOptions
	command := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the log's key, while it runs",
		Long: "rotate has the log sign with a second key for the overlap, and then hand over to it.\n" +
			"The log id and the tree stay. Run it again to move the handover.",
		Example: "  logd rotate\n  logd rotate --overlap 0\n  logd rotate --data /var/lib/receiptlog --key keys/log-2.key --overlap 168h",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.overlap < 0 {
				return errors.New("--overlap cannot be negative")
			}
			if err := rotate(options, command.OutOrStdout()); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.dataDir, "data", defaultDataDir, "the log's data `DIR`")
	flags.StringVar(&options.keyFile, "key", "", "the new private key's `FILE` (default: a new key in the data directory)")
	flags.DurationVar(&options.overlap, "overlap", 24*time.Hour, "sign with both keys for this `DURATION`; 0 hands over now")
	flags.BoolVar(&options.cancel, "cancel", false, "drop a rotation that has not handed over yet")
	command.MarkFlagsMutuallyExclusive("cancel", "key")
	command.MarkFlagsMutuallyExclusive("cancel", "overlap")
	return command
}

func rotate(options rotateOptions, stdout io.Writer) error {
	_, public := disk.KeyPaths(options.dataDir, keyName)
	if !exists(public) && !exists(filepath.Join(options.dataDir, bolt.FileName)) {
		return fmt.Errorf("%s holds no log: name its directory with --data", options.dataDir)
	}
	plan, err := readPlan(options.dataDir)
	if err != nil {
		return err
	}
	current, err := disk.ReadPublicKey(public)
	if err != nil {
		return fmt.Errorf("%w: start logd once, and it writes this file again", err)
	}
	if plan != nil && plan.KeyID == current.ID() {
		return fmt.Errorf("the log has handed over to key %s already: before another rotation, let its tenants hand over too, and start logd with --key %s",
			plan.KeyID, plan.keyPath(options.dataDir))
	}
	if options.cancel {
		return cancelRotation(options.dataDir, plan, stdout)
	}
	if plan == nil || options.keyFile != "" {
		if plan, err = newPlan(options, current); err != nil {
			return err
		}
	}
	plan.HandoverAt = time.Now().Add(options.overlap).UTC().Truncate(time.Second)
	text, err := json.MarshalIndent(plan, "", "  ")
	if err == nil {
		err = disk.WriteFile(filepath.Join(options.dataDir, planName), append(text, '\n'), 0o644)
	}
	if err == nil {
		fmt.Fprintf(stdout, "next key id  %s\nhandover at  %s\nA running logd starts the overlap within a second, and prints the new verifier key.\n",
			plan.KeyID, plan.HandoverAt.Format(time.RFC3339))
	}
	return err
}

func newPlan(options rotateOptions, current checkpoint.PublicKey) (plan *rotationPlan, err error) {
	plan = &rotationPlan{Version: planVersion}
	switch own, _ := disk.KeyPaths(options.dataDir, keyName); {
	case options.keyFile != "":
		plan.KeyFile, err = filepath.Abs(options.keyFile)
	case !exists(own):
		err = errors.New("this log's key is kept outside its data directory: make the next with logctl keygen, and name it with --key")
	case !exists(plan.keyPath(options.dataDir)):
		_, err = disk.CreateKey(plan.keyPath(options.dataDir))
	}
	if err != nil {
		return nil, err
	}
	key, err := disk.ReadPrivateKey(plan.keyPath(options.dataDir))
	if err != nil {
		return nil, err
	}
	if plan.KeyID = key.Public().ID(); key.Public() == current {
		return nil, fmt.Errorf("%s is the log's key already: name a new one with --key", plan.keyPath(options.dataDir))
	}
	return plan, nil
}

// cancelRotation keeps the key file: logd may be handing over to it at this moment.
func cancelRotation(dataDir string, plan *rotationPlan, stdout io.Writer) error {
	if plan == nil {
		return errors.New("no rotation is under way")
	}
	if err := errors.Join(os.Remove(filepath.Join(dataDir, planName)), disk.SyncDir(dataDir)); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "The rotation is cancelled. Once logd reports that, %s may be deleted.\n", plan.keyPath(dataDir))
	return nil
}
