package logctl

import (
	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/cli/completion"
)

func withCompletions(root *cobra.Command) *cobra.Command {
	completion.Add(root, nil)
	return root
}
