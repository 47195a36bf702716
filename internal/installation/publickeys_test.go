package installation

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
)

func TestThePublicKeyFilesFollowRotationsAndComeBack(t *testing.T) {
	const logID = "example.com/log"
	config := Config{Location: Location{Dir: t.TempDir()}, LogID: logID, Logger: slog.New(slog.DiscardHandler)}
	var keys []checkpoint.PublicKey
	check := func() {
		t.Helper()
		for i, key := range keys {
			name := filepath.Join("retired", key.ID())
			if i == len(keys)-1 {
				name = "log"
			}
			for file, want := range map[string]string{name + ".pub": string(key.PEM()), name + ".vkey": key.VerifierKey(logID) + "\n"} {
				if got, err := os.ReadFile(filepath.Join(config.Dir, file)); string(got) != want {
					t.Fatalf("%s holds %q (%v), want %q", file, got, err, want)
				}
			}
		}
	}
	h, err := Start(t.Context(), config)
	must(t, err)
	for r := (&rotator{Host: h}); ; {
		keys = append(keys, h.main.Keys().Current)
		if check(); len(keys) == 3 {
			break
		}
		_, err := PlanRotation(config.Dir, "", time.Now(), false)
		must(t, err)
		must(t, r.follow(t.Context()))
		check() // the overlap changes none
		must(t, r.follow(t.Context()))
	}
	must(t, h.Close(t.Context()))

	must(t, os.RemoveAll(filepath.Join(config.Dir, "retired")))
	must(t, os.WriteFile(VerifierKeyPath(config.Dir), []byte(keys[0].VerifierKey(logID)), 0o600))
	h, err = Start(t.Context(), config)
	must(t, err)
	must(t, h.Close(t.Context()))
	check()
}
