package released_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

// wantInUse checks that a server has the whole installation of a folder, and goes on with it.
func (p *process) wantInUse(folder string) {
	w := p.w
	w.t.Helper()
	p.wantWhole(folder)
	// One proof is from before the rotation, and either key leads to the other.
	for _, key := range []string{"retired.vkey", "log.vkey"} {
		w.run("logctl verify receipts/before.txt receipts/after.txt --proofs "+folder+"/proofs --log-key "+folder+"/"+key+" --log-url "+p.url, 0, "LOGGED")
	}
	w.run("logctl verify receipts/tenant.txt --proofs "+folder+"/acme-proofs --log-key "+folder+"/acme.vkey --log-url "+p.url+"/t/acme", 0, "LOGGED")
	w.run("logctl submit receipts/before.txt --log-url "+p.url, 0, "already")

	p.want(http.StatusUnauthorized, "/t/acme/append", w.word(folder+"/revoked.token"), newLeaf())
	p.want(http.StatusForbidden, "/t/closed/append", w.word(folder+"/closed.token"), newLeaf())
	p.wantSigning("/t/acme", w.word(folder+"/acme.token"), w.word(folder+"/acme.head"))
	p.wantSigning("", "", w.word(folder+"/default.head"))
}

func TestDataDirectory(t *testing.T) {
	eachRelease(t, "receipts directory", func(w *workspace) {
		w.run("logctl fsck --data directory/data", 0, "example.com/directory,", "example.com/directory/acme,")
		w.wantNoStart("directory/data --key directory/retired.key", "retired")
		log := w.serveLog("directory/data")
		log.wantInUse("directory")
		w.run("logctl verify receipts/receipts.jsonl --issuer-key receipts/signing.key.pub --log-url "+log.url, 0, "chain is whole", "RESULT: VERIFIED")
		log.stop()
		w.run("logctl fsck --data directory/data", 0)
	})
}

func TestLastSignedCatchesARollback(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		w.write("directory/older/last-signed", w.read("directory/data/last-signed"))
		w.wantNoStart("directory/older")
		w.serveLog("directory/older").wantStopped("", "", w.word("directory/older.head"))
	})
}

func TestLastRunCatchesAWrongClock(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		// A set that was made today must pass too. Any date before 2026 would count as an unset clock.
		longAgo := regexp.MustCompile(`\d{4}-\d\d-\d\d`).ReplaceAllString(w.read("directory/data/last-run.aside"), "2026-01-02")
		w.write("directory/data/last-run", longAgo)
		w.wantNoStart("directory/data", "last-run")
	})
}

func TestARotationUnderWayIsFinished(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		next := decode[struct{ KeyID string }](w, w.read("directory/overlap/rotation.json")).KeyID
		log := w.serveLog("directory/overlap")
		signers := func() []struct{ KeyID string } {
			return decode[struct {
				TreeHead struct{ Signatures []struct{ KeyID string } }
			}](w, log.get("/head")).TreeHead.Signatures
		}
		w.eventually("both keys sign", func() bool { return len(signers()) == 2 })
		w.run("logd rotate --data directory/overlap --overlap 0", 0)
		w.eventually("one key signs", func() bool { return len(signers()) == 1 })
		if got := signers()[0].KeyID; got != next {
			w.t.Errorf("the log handed over to %s, want %s", got, next)
		}
	})
}

func TestBackup(t *testing.T) {
	eachRelease(t, "receipts directory", func(w *workspace) {
		w.run("logctl fsck --data directory/backup", 0)
		w.run("logctl import directory/backup --data restored", 0)
		w.serveLog("directory/backup").wantWhole("directory")

		w.run("logctl resume --data restored --last-signed directory/data", 0)
		w.serveLog("restored --key directory/data/log.key").wantInUse("directory")
	})
}

// Today's logctl may be asked to back up a logd that has not been upgraded yet.
func TestBackupStream(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		stream := w.read("directory/backup.stream")
		released := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(answer, stream) // logctl reports a stream that is cut short
		}))
		defer released.Close()
		w.run("logctl backup --out received --log-url "+released.URL, 0)
		w.serveLog("received").wantWhole("directory")
	})
}

// loadDump starts PostgreSQL with a dump's content, which the flags `--db-env DATABASE_URL` then name.
func (w *workspace) loadDump(name string) {
	w.t.Helper()
	url := pgtest.Start(w.t).URL()
	connection, err := pgx.Connect(w.t.Context(), url)
	w.check(err)
	defer connection.Close(w.t.Context())
	_, err = connection.PgConn().Exec(w.t.Context(), w.read(name)).ReadAll()
	w.check(err)
	w.env = append(w.env, "DATABASE_URL="+url)
}

func TestPostgreSQL(t *testing.T) {
	eachRelease(t, "receipts postgres", func(w *workspace) {
		const site = "postgres/node --db-env DATABASE_URL"
		w.loadDump("postgres/live.sql")
		w.run("logctl fsck --data "+site, 0, "example.com/postgres,", "example.com/postgres/acme,")
		id := w.read("postgres/node/node-id")
		log := w.serveLog(site)
		log.wantInUse("postgres")
		log.stop()
		w.wantAll("node-id", w.read("postgres/node/node-id"), id)
		w.wantNoStart(site+" --key postgres/retired.key", "retired")
		w.run("logctl fsck --data "+site, 0)
	})
}
