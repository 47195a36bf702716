package pgtest

import "fmt"

// Replica starts a standby that streams from s.
func (s *Server) Replica() *Server {
	s.t.Helper()
	replica := s.copy("--write-recovery-conf")
	replica.Restart()
	return replica
}

// Snapshot returns a copy of s as it is now, which is down. Once restarted it is
// a primary on the same timeline, as a restored disk is.
func (s *Server) Snapshot() *Server {
	s.t.Helper()
	return s.copy()
}

func (s *Server) copy(args ...string) *Server {
	s.t.Helper()
	c := newServer(s.t)
	s.Run("pg_basebackup", append(args, "--pgdata", c.data(), "--checkpoint", "fast", "--no-sync", "--no-manifest")...)
	return c
}

// CatchUp returns once a replica has replayed all that primary has written so far.
func (s *Server) CatchUp(primary *Server) {
	s.t.Helper()
	s.Await(fmt.Sprintf("SELECT pg_last_wal_replay_lsn() >= '%s'", primary.Query("SELECT pg_current_wal_flush_lsn()")))
}

// Detach cuts a replica off from its primary, so that it lags from now on.
func (s *Server) Detach() {
	s.t.Helper()
	s.Set("primary_conninfo", "")
	s.Await("SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
}

// Promote makes a replica a primary, on a new timeline.
func (s *Server) Promote() {
	s.t.Helper()
	s.Exec("SELECT pg_promote(false)")
	s.Await("SELECT NOT pg_is_in_recovery()")
}
