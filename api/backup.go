package api

import (
	"net/http"
	"time"

	"github.com/receiptlog/receiptlog/internal/installation/backup"
)

// backupStall is how long a backup's reader may take nothing. The whole may take any time.
const backupStall = 5 * time.Minute

// backupRoutes exist at the root only.
var backupRoutes = []route{
	{method: get, path: backup.Route, who: operators, serve: (*logServer).sendBackup},
}

func (s *logServer) sendBackup(w http.ResponseWriter, r *http.Request) error {
	if s.tenants == nil {
		return errNotFound
	}
	startAnswer(w, "application/octet-stream")
	if r.Method == http.MethodHead {
		return nil
	}
	// The status has gone out, so the stream itself tells its reader of a failure.
	if err := s.tenants.WriteBackup(r.Context(), patientWriter{w}); err != nil {
		s.logger.Warn("a backup was not finished", "error", err)
	}
	return nil
}

// patientWriter replaces the server's deadline for the answer with one for each write.
type patientWriter struct{ w http.ResponseWriter }

func (p patientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(backupStall)) // a server without deadlines has none to move
	return p.w.Write(data)
}
