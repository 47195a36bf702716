// Command logctl submits receipts to a log and verifies them.
package main

import (
	"os"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
)

func main() { os.Exit(logctl.Main()) }
