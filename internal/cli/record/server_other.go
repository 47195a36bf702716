//go:build !linux

package record

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
