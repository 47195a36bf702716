package logd

import (
	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/cli/completion"
)

func withCompletions(root *cobra.Command) *cobra.Command {
	completion.Add(root, map[string][]string{"FORMAT": {"text", "json"}})
	return root
}
