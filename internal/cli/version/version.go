// Package version names the build, for --version.
package version

import "runtime/debug"

// stamped is set by the linker where Go has no git checkout to read a version from.
var stamped string

// String returns the version given to the linker, or else the one that Go recorded in the binary.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
