package e2e

import (
	"regexp"
	"testing"
)

// Go's runtime ends a crashed program with 2, which is also logd's status for bad settings.
func TestSystemdRestartsAfterEveryFailure(t *testing.T) {
	restart, exempt := regexp.MustCompile(`(?m)^Restart=on-failure$`), regexp.MustCompile(`(?m)^(RestartPrevent|Success)ExitStatus=`)
	for _, name := range systemdUnits {
		if unit := shippedFile(t, "deploy/"+name); !restart.MatchString(unit) || exempt.MatchString(unit) {
			t.Errorf("%s may stay down after a crash", name)
		}
	}
}
