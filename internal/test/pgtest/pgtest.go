// Package pgtest runs real PostgreSQL servers that last for one test.
package pgtest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// Superuser needs no password. It is the user of [Server.Exec] and [Server.Query].
	Superuser = "postgres"
	// User owns the databases, and has no other privilege.
	User = "receiptlog"
	// Database is the one that every server starts with.
	Database = "receiptlog"

	patience = time.Minute
)

const settings = `
listen_addresses = ''
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
wal_keep_size = 256MB
wal_retrieve_retry_interval = 100ms
wal_init_zero = off
`

// Server listens only on a Unix socket in a directory of its own.
type Server struct {
	t         testing.TB
	bin       string
	dir       string
	process   *exec.Cmd // nil while the server is down
	exited    chan struct{}
	databases atomic.Int64
}

// Start makes and starts a server, or skips the test if PostgreSQL is not
// installed. Each setting is a line of postgresql.conf.
func Start(t testing.TB, setting ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.must(s.unpack(s.template()))
	s.appendTo("postgresql.conf", "fsync = on\n"+strings.Join(setting, "\n"))
	s.Restart()
	return s
}

func newServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, bin: findPrograms(t)}
	// The test's own directory is too long for a socket, and closed to other users.
	dir, err := os.MkdirTemp("", "pg") //nolint:usetesting // see above
	s.must(err)
	s.dir = dir
	t.Cleanup(func() {
		s.Crash()
		if t.Failed() {
			t.Logf("the end of PostgreSQL's log:\n%s", s.logTail())
		}
		_ = os.RemoveAll(dir)
	})
	s.must(giveToServer(dir))
	return s
}

func findPrograms(t testing.TB) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	found, err := exec.LookPath("initdb")
	if err != nil {
		t.Skip("PostgreSQL is not installed")
	}
	return filepath.Dir(found)
}

// URL names [Database] on s and, if s is down or a standby, on the others in turn.
func (s *Server) URL(others ...*Server) string {
	return databaseURL(User, Database, append([]*Server{s}, others...)...)
}

func databaseURL(user, database string, servers ...*Server) string {
	var hosts []string
	for _, s := range servers {
		hosts = append(hosts, s.dir)
	}
	return fmt.Sprintf("postgres://%s@/%s?sslmode=disable&port=5432&host=%s", user, database, url.QueryEscape(strings.Join(hosts, ",")))
}

// Socket returns the path that the server listens on.
func (s *Server) Socket() string { return filepath.Join(s.dir, ".s.PGSQL.5432") }

// NewDatabase makes another empty database, and returns its URL.
func (s *Server) NewDatabase() string {
	name := fmt.Sprint(Database, s.databases.Add(1))
	s.createDatabase(name)
	return databaseURL(User, name, s)
}

func (s *Server) createDatabase(name string) {
	s.query("postgres", "CREATE DATABASE "+name+" OWNER "+User)
}

// Exec runs statements in [Database].
func (s *Server) Exec(sql string) {
	s.t.Helper()
	s.query(Database, sql)
}

// Query returns the first value that a statement gives in [Database], as text, or "".
func (s *Server) Query(sql string) string {
	s.t.Helper()
	return s.query(Database, sql)
}

// Await returns once a query gives true.
func (s *Server) Await(sql string) {
	s.t.Helper()
	s.poll(sql, func() bool { return s.Query(sql) == "t" })
}

// Set changes a setting of the running server, and returns once new sessions have it.
func (s *Server) Set(name, value string) {
	s.t.Helper()
	s.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	s.Exec("SELECT pg_reload_conf()")
	s.Await(fmt.Sprintf("SELECT current_setting('%s') = '%s'", name, value))
}

func (s *Server) query(database, sql string) string {
	s.t.Helper()
	value, err := s.tryQuery(database, sql)
	if err != nil {
		s.t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func (s *Server) tryQuery(database, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL(Superuser, database, s)+"&synchronous_commit=local")
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}

// Restart starts a server that is down, and returns once it answers.
func (s *Server) Restart() {
	s.t.Helper()
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	s.must(err)
	defer log.Close()
	process, exited := s.command("postgres", "-D", s.data(), "-k", s.dir, "-p", "5432"), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	s.must(process.Start())
	s.process, s.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait()
	}()
	s.poll("the server to start", func() bool {
		select {
		case <-exited:
			s.t.Fatal("the server ended")
		default:
		}
		_, err := s.tryQuery("postgres", "SELECT 1")
		return err == nil
	})
}

// Crash ends the server at once, with no checkpoint, so that it must recover from its WAL.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

// Stop shuts the server down cleanly.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

func (s *Server) end(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal)
		<-s.exited
		s.process = nil
	}
}

// Run runs one of PostgreSQL's programs, in the server's directory and as its user.
func (s *Server) Run(program string, args ...string) {
	s.t.Helper()
	if output, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.bin, program), args...)
	command.Dir = s.dir
	command.Env = []string{"PGHOST=" + s.dir, "PGPORT=5432", "PGUSER=" + Superuser, "LC_ALL=C"}
	s.must(runAsServer(command))
	return command
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) appendTo(name, text string) {
	file, err := os.OpenFile(filepath.Join(s.data(), name), os.O_WRONLY|os.O_APPEND, 0)
	s.must(err)
	defer file.Close()
	_, err = file.WriteString(text + "\n")
	s.must(err)
}

func (s *Server) logTail() []byte {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return text[max(0, len(text)-2000):]
}

func (s *Server) poll(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
