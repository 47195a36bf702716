package postgres

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// nodeFile is a file of a node's directory: a line that names its format, and one word.
type nodeFile string

const (
	idFile     nodeFile = "node-id"
	serverFile nodeFile = "database-server"

	maxNodeFileBytes = 1 << 10
)

// A node's id is quoted in the SQL that operators are told to run.
var unsafeInID = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func (f nodeFile) path(dir string) string { return filepath.Join(dir, string(f)) }

func (f nodeFile) header() string { return "receiptlog " + string(f) + " 1" }

// read returns "" if there is no file.
func (f nodeFile) read(dir string) (string, error) {
	text, err := disk.ReadText(f.path(dir), maxNodeFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(text))
	if len(words) != 4 || strings.Join(words[:3], " ") != f.header() || f == idFile && unsafeInID.MatchString(words[3]) {
		return "", fmt.Errorf("%s is damaged or from a later release: upgrade this program, or delete the file and start again", f.path(dir))
	}
	return words[3], nil
}

func (f nodeFile) write(dir, word string) error {
	return disk.WriteFile(f.path(dir), []byte(f.header()+"\n"+word+"\n"), 0o600)
}

// nodeID returns the directory's lasting id. A new one starts with the host's name, for people to find it by.
func nodeID(dir string) (string, error) {
	id, err := idFile.read(dir)
	if id != "" || err != nil {
		return id, err
	}
	host, _ := os.Hostname() // the id is unique without it
	id = unsafeInID.ReplaceAllString(host, "") + "-" + strings.ToLower(rand.Text()[:10])
	return id, idFile.write(dir, id)
}
