package released_test

import (
	"net/http"
	"strings"
	"testing"
)

// Each kind of stop is told from the others by what lifts it, and by what does not.

const (
	withKey  = " --key directory/data/log.key"
	database = " --db-env DATABASE_URL"
)

// wantStaysStopped checks that a start with the key does not lift a stop.
func (w *workspace) wantStaysStopped(data, head string) {
	w.t.Helper()
	log := w.serveLog(data + withKey)
	log.wantStopped("", "", head)
	log.stop()
}

// wantLiftedByAStart checks that a stop lasts until a start with the key, and needs nothing else.
func (w *workspace) wantLiftedByAStart(data, head string) *process {
	w.t.Helper()
	keyless := w.serveLog(data)
	keyless.wantStopped("", "", head)
	keyless.stop()
	log := w.serveLog(data + withKey)
	log.wantSigning("", "", head)
	return log
}

// wantResumes checks that the operator's word for the newest head lifts a stop.
func (w *workspace) wantResumes(data string) {
	w.t.Helper()
	head := w.word("directory/default.head")
	w.run("logctl resume --data "+data+" --last-head "+head, 0)
	w.serveLog(data+withKey).wantSigning("", "", head)
}

func TestStopOfACopy(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		w.wantStaysStopped("directory/backup", w.word("directory/default.head"))
		w.run("logctl resume --data directory/backup --last-signed directory/data", 0)
		w.serveLog("directory/backup"+withKey).wantSigning("", "", w.word("directory/default.head"))
	})
}

func TestStopOfAResumedLog(t *testing.T) {
	eachRelease(t, "directory stopped", func(w *workspace) {
		log := w.wantLiftedByAStart("stopped/resumed", w.word("directory/default.head"))
		log.wantStopped("/t/acme", w.word("directory/acme.token"), w.word("directory/acme.head")) // it was not resumed
	})
}

func TestStopOfAMovedLog(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"stopped/moved", "stopped/moved-backup"} {
		t.Run(data, func(t *testing.T) {
			eachRelease(t, "directory stopped", func(w *workspace) {
				w.wantStaysStopped(data, w.word("directory/default.head"))
				// Each of these would succeed with a mere copy.
				w.run("logctl resume --data "+data+" --last-signed directory/data", 1, "moved")
				w.run("logctl import directory/mirror --data "+data, 2, "moved")
				w.run("logctl import "+data+" --data second --move", 2, "moved")
				w.wantResumes(data)
			})
		})
	}
}

func TestAMoveLeavesOnlyItsDestinationSigning(t *testing.T) {
	eachRelease(t, "receipts directory stopped", func(w *workspace) {
		w.run("logctl resume --data directory/backup --last-signed stopped/moved", 1, "moved")
		w.serveLog("stopped/moved-to" + withKey).wantInUse("directory")
	})
}

func TestAnInterruptedMoveGoesOn(t *testing.T) {
	eachRelease(t, "receipts directory stopped", func(w *workspace) {
		w.wantNoStart("stopped/half-moved-to"+withKey, "unfinished")
		w.run("logctl import stopped/half-moved --data second --move", 2, "moved")
		w.run("logctl import stopped/half-moved --data stopped/half-moved-to --move", 0)
		w.wantStaysStopped("stopped/half-moved", w.word("directory/default.head"))
		w.serveLog("stopped/half-moved-to" + withKey).wantInUse("directory")
	})
}

func TestStopOfAnUnfinishedRestore(t *testing.T) {
	eachRelease(t, "directory stopped", func(w *workspace) {
		const data = "stopped/unfinished-installation"
		w.wantNoStart(data+withKey, "unfinished")
		w.run("logctl fsck --data "+data, 1, "unfinished")
		w.run("logctl resume --data "+data+" --last-head "+w.word("directory/default.head"), 2, "unfinished")
		w.run("logctl import directory/mirror --data "+data, 2, "unfinished")
		w.run("logctl import directory/backup --data "+data, 0)
		w.serveLog(data).wantWhole("directory")
	})
}

// Only the kind of source that began an import can finish it.
func TestStopsOfUnfinishedImportsIntoTenants(t *testing.T) {
	eachRelease(t, "unfinished", func(w *workspace) {
		const into = " --data unfinished/data --tenant "
		if report := w.run("logctl fsck --data unfinished/data", 1); strings.Count(report, "import is unfinished") != 3 {
			w.t.Fatalf("want three unfinished imports:\n%s", report)
		}
		w.run("logctl import unfinished/backup"+into+"mirrored", 2, "unfinished")
		w.run("logctl import unfinished/log.jsonl"+into+"single", 2, "unfinished")
		sources := map[string]string{"single": "backup", "mirrored": "mirror", "custody": "log.jsonl"}
		for tenant, source := range sources {
			w.run("logctl import unfinished/"+source+into+tenant, 0)
		}
		w.run("logctl fsck --data unfinished/data", 0)
		log := w.serveLog("unfinished/data")
		for tenant := range sources {
			log.wantHead("/t/"+tenant, w.word("unfinished/bulk.head"))
		}
	})
}

// One log was found behind its last-signed file, and the other behind a witness's checkpoint.
func TestStopOfARollback(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"stopped/behind", "stopped/behind-backup", "stopped/contradicted", "stopped/contradicted-backup"} {
		t.Run(data, func(t *testing.T) {
			eachRelease(t, "directory stopped", func(w *workspace) {
				w.remove("stopped/behind/last-signed") // the stored stop alone must do
				own := w.word("directory/older.head")
				w.wantStaysStopped(data, own)
				w.run("logctl resume --data "+data+" --last-head "+own, 1)
				w.run("logctl import directory/mirror --data "+data, 0)
				w.wantResumes(data)
			})
		})
	}
}

func TestStopForDamage(t *testing.T) {
	eachRelease(t, "directory stopped", func(w *workspace) {
		head := w.word("directory/default.head")
		w.run("logctl fsck --data stopped/damaged", 1, "tile 0")
		w.wantNoStart("stopped/damaged", "damaged")
		w.replace("stopped/damaged/log.db", "LEAF 0", "leaf 0")
		w.remove("stopped/damaged/log.key")
		w.wantLiftedByAStart("stopped/damaged", head)
	})
}

// After a restore, a node's last-signed file of acme was damaged, the database
// was behind for another tenant, and it had lost a third's tree.
func TestStopsAfterPostgreSQLWasRestored(t *testing.T) {
	eachRelease(t, "postgres", func(w *workspace) {
		const site = "new-node --key postgres/node/log.key" + database
		w.loadDump("postgres/stopped.sql")
		token, head := w.word("postgres/acme.token"), w.word("postgres/acme.head")
		log := w.serveLog(site)
		mint := func(tenant string) string {
			return decode[struct{ Token string }](w, log.want(http.StatusOK, "/admin/tenants/"+tenant+"/tokens", adminToken, `{"label": "new"}`)).Token
		}
		log.wantStopped("/t/acme", token, head)
		log.wantStopped("/t/behind", mint("behind"), w.word("postgres/behind.head"))
		log.want(http.StatusServiceUnavailable, "/t/lost/append", mint("lost"), newLeaf())
		log.stop()

		w.run("logctl resume --tenant behind --last-head "+w.word("postgres/behind.head")+database, 1)
		w.run("logctl resume --tenant acme --last-head "+head+database, 0)
		w.serveLog(site).wantSigning("/t/acme", token, head)
	})
}

func TestStopsInABackupOfThatDatabase(t *testing.T) {
	eachRelease(t, "postgres", func(w *workspace) {
		const data = "postgres/stopped-backup"
		token, head := w.word("postgres/acme.token"), w.word("postgres/acme.head")
		w.run("logctl resume --data "+data+" --last-head "+w.word("postgres/default.head"), 0)
		log := w.serveLog(data + " --key postgres/node/log.key")
		log.wantStopped("/t/acme", token, head)
		log.stop()

		w.run("logctl resume --data "+data+" --tenant behind --last-head "+w.word("postgres/behind.head"), 1)
		w.run("logctl resume --data "+data+" --tenant acme --last-head "+head, 0)
		w.serveLog(data+" --key postgres/node/log.key").wantSigning("/t/acme", token, head)
	})
}

// The default log is a copy, and acme has been resumed.
func TestStopsOfACopyInPostgreSQL(t *testing.T) {
	eachRelease(t, "postgres", func(w *workspace) {
		const site = "new-node --key postgres/node/log.key" + database
		w.loadDump("postgres/copied.sql")
		head := w.word("postgres/default.head")
		log := w.serveLog(site)
		log.wantStopped("", "", head)
		log.stop()

		w.run("logctl resume --tenant default --last-signed postgres/node"+database, 0)
		log = w.serveLog(site)
		log.wantSigning("", "", head)
		log.wantSigning("/t/acme", w.word("postgres/acme.token"), w.word("postgres/acme.head"))
	})
}

func TestStopOfALogMovedFromPostgreSQL(t *testing.T) {
	eachRelease(t, "postgres", func(w *workspace) {
		w.loadDump("postgres/moved.sql")
		w.run("logctl resume --last-signed postgres/node"+database, 1, "moved")
		w.run("logctl import --from-db-env DATABASE_URL --data second --move", 2, "moved")
		w.run("logctl resume --last-head "+w.word("postgres/default.head")+database, 0)
	})
}
