// Command logd serves a transparency log for agents' receipts.
package main

import "github.com/receiptlog/receiptlog/internal/cli/logd"

func main() { logd.Main() }
