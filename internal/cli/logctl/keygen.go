package logctl

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

func keygenCommand() *cobra.Command {
	var dir, name string
	cmd := &cobra.Command{
		Use:     "keygen --name NAME",
		Short:   "Make an Ed25519 key pair",
		Long:    "Write NAME.key and NAME.pub, and print the key id. A private key is never overwritten.",
		Example: "  logctl keygen --dir keys --name log",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if name != filepath.Base(name) {
				return fmt.Errorf("--name %s is a path: give the directory with --dir", name)
			}
			key, err := disk.GenerateKey(dir, name)
			if err != nil {
				return err
			}
			private, public := disk.KeyPaths(dir, name)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "keyid %s\nprivate %s\npublic  %s\n",
				key.Public().ID(), printable.Line(private), printable.Line(public))
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", ".", "the `DIR` to write to, created if needed")
	cmd.Flags().StringVar(&name, "name", "", "the files' `NAME`, without an extension (required)")
	_ = cmd.MarkFlagRequired("name") // fails only for an unknown flag
	return cmd
}
