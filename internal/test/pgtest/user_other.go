//go:build !linux

package pgtest

import "os/exec"

func giveToServer(string) error { return nil }

func runAsServer(*exec.Cmd) error { return nil }
