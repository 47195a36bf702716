package recovery

import (
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

func TestOnlyAnImportIntoADatabaseGivesItTheSchema(t *testing.T) {
	server, ctx := pgtest.Start(t), t.Context()
	empty := Location{PostgresURL: server.URL()}
	for name, job := range map[string]func() error{
		"fsck":   func() error { return Fsck(ctx, empty, nil) },
		"backup": func() error { _, err := Backup(ctx, empty, newLocation(t).Dir); return err },
		"copy":   func() error { _, err := Import{From: empty, To: newLocation(t)}.Run(ctx); return err },
		"move":   func() error { _, err := Import{From: empty, To: newLocation(t), Move: true}.Run(ctx); return err },
		"resume": func() error { return Resume{At: empty, LastHead: new(checkpoint.EmptyTree())}.Run(ctx, nil) },
	} {
		err := job()
		if server.Query(`SELECT to_regnamespace('receiptlog')`) != "" {
			t.Fatalf("%s created the schema", name)
		}
		wantError(t, err, "holds no log: check its URL")
	}
	_, err := Import{From: newInstallation(t, 3), To: empty}.Run(ctx)
	must(t, err)
	wantSound(t, empty)
}
