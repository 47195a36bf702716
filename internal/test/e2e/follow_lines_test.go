package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFollowLogsLinesAcrossRotations(t *testing.T) {
	s := newFollowScene(t)
	s.startLog("")
	path := filepath.Join(s.dir, "audit.jsonl")
	add := func(text string) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		check(t, err)
		_, err = file.WriteString(text)
		check(t, err)
		check(t, file.Close())
	}
	await := func(leaves int) {
		t.Helper()
		eventually(t, "the lines are logged", func() bool { return len(s.log.leaves()) == leaves })
	}
	add("{\"day\":1}\n{\"n\"")
	follower := s.follow("audit.jsonl")
	await(2)

	s.holding.Store(true)
	add(":2}\n")
	s.duringAppend(func() {
		s.holding.Store(false)
		add("{\"n\":3}\n")
		check(t, os.Rename(path, path+".1"))
		add("{\"day\":2}\n{\"n\":2}\n")
	})
	await(10)
	s.run("logctl verify audit.jsonl audit.jsonl.1 --log-url "+s.front, 0, "3 lines", "2 lines")

	check(t, os.Truncate(path, 0))
	add("{\"day\":2}\n{\"n\":4}\n")
	await(11)
	add("{\"n\":5}\n")
	await(12)
	follower.terminate(1, "(line 3, 1 without a slot)")
	follower.wantPrinted(2, "line 2: the log holds another line") // again, since it grew
}
