package pgtest

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// entry is a file or a directory of a server's data directory.
type entry struct {
	path    string
	isDir   bool
	content []byte
}

// made is the data directory that all servers start from, since initdb is slow.
// It is held in memory, so that nothing is left to remove.
var made struct {
	sync.Mutex
	entries []entry
}

func (s *Server) template() []entry {
	s.t.Helper()
	made.Lock()
	defer made.Unlock()
	if made.entries != nil {
		return made.entries
	}
	s.Run("initdb", "--pgdata", s.data(), "--username", Superuser, "--auth", "trust", "--no-sync", "--no-locale", "--encoding", "UTF8", "--wal-segsize", "1")
	s.appendTo("postgresql.conf", settings+"fsync = off")
	s.Restart()
	s.query("postgres", "CREATE ROLE "+User+" LOGIN")
	s.createDatabase(Database)
	s.Stop()
	var entries []entry
	data := os.DirFS(s.data())
	s.must(fs.WalkDir(data, ".", func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		e := entry{path: path, isDir: found.IsDir()}
		if !e.isDir {
			e.content, err = fs.ReadFile(data, path)
		}
		entries = append(entries, e)
		return err
	}))
	s.must(os.RemoveAll(s.data()))
	made.entries = entries
	return entries
}

func (s *Server) unpack(entries []entry) (err error) {
	for _, e := range entries {
		path := filepath.Join(s.data(), e.path)
		if e.isDir {
			err = os.Mkdir(path, 0o700)
		} else {
			err = os.WriteFile(path, e.content, 0o600)
		}
		if err == nil {
			err = giveToServer(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
