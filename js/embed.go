// Package js gives logd the files of the npm package receiptlog, and of the page that is built on it.
// It is no Go interface to either.
package js

import "embed"

// Files has the directories src and page.
//
//go:embed src page
var Files embed.FS
