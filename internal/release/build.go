package main

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"
)

const (
	versionVariable = "github.com/receiptlog/receiptlog/internal/cli/version.stamped"
	noticesName     = "THIRD-PARTY-LICENSES.txt"
)

var programs = []string{"./cmd/logd", "./cmd/logctl"}

// toolchain runs the go command for one target.
type toolchain struct {
	source string
	target string
}

// environment overrides whatever would make the programs depend on the builder's settings.
// GOFLAGS needs a value: an empty one would leave that of "go env -w" in force.
func (c toolchain) environment() []string {
	system, architecture, _ := strings.Cut(c.target, "/")
	return append(os.Environ(), "GOOS="+system, "GOARCH="+architecture,
		"CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0")
}

func (c toolchain) run(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.Env = c.source, c.environment()
	output, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("go %s: %w\n%s", args[0], err, failed.Stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// build compiles the programs into dir, and lists what their archive holds.
func build(ctx context.Context, o options, target, dir string) (archive, error) {
	tools := toolchain{source: o.source, target: target}
	args := []string{"build", "-ldflags=-s -w -X " + versionVariable + "=" + o.version, "-o", dir + string(filepath.Separator)}
	if _, err := tools.run(ctx, append(args, programs...)...); err != nil {
		return archive{}, err
	}
	binaries, err := os.ReadDir(dir)
	if err != nil {
		return archive{}, err
	}
	built := archive{target: target}
	for _, binary := range binaries {
		built.members = append(built.members, member{name: binary.Name(), path: filepath.Join(dir, binary.Name()), mode: 0o755})
	}
	if built.version, built.time, err = identify(built.members[0].path, o.version); err != nil {
		return archive{}, err
	}
	notices := member{name: noticesName, path: filepath.Join(dir, noticesName), mode: 0o644}
	if err := writeNotices(ctx, tools, notices.path); err != nil {
		return archive{}, err
	}
	documents, err := shippedFiles(o.source)
	built.members = slices.Concat(built.members, []member{notices}, documents)
	return built, err
}

// identify returns the version that a program prints, and the time of its commit.
func identify(program, stamped string) (version string, committed time.Time, err error) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", time.Time{}, err
	}
	committed = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) // the earliest that a zip file can hold
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			committed, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	switch {
	case stamped != "":
		return stamped, committed, err
	case semver.IsValid(info.Main.Version):
		return info.Main.Version, committed, err
	}
	return "", time.Time{}, errors.New("the source is not a git checkout, so it has no version: give one with --version")
}
