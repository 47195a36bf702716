package witness

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	listName     = "logs.txt"
	maxListBytes = 32 << 20
	listHeader   = "# The logs of this witness, one to a line: \"vkey VKEY [ORIGIN]\" or \"url URL\".\n" +
		"# Deleting a url line stops the polling. A key is never forgotten.\n"
)

var (
	errListLine    = errors.New(`write "vkey VKEY [ORIGIN]" or "url URL"`)
	errListTooLong = errors.New("the list is too long")
)

// Logs names the logs that a witness serves.
type Logs struct {
	// VerifierKeys may push checkpoints. A key's name is taken for its log's
	// origin line, unless a space and the origin follow the key.
	VerifierKeys []string
	// URLs are polled. A log's key is learnt there, over HTTPS or loopback only,
	// unless VerifierKeys has it.
	URLs []string
}

// Check reports the first entry that is not a verifier key or not a log's URL.
func (l Logs) Check() error {
	_, err := l.entries()
	return err
}

func (l Logs) entries() ([]entry, error) {
	var entries []entry
	for _, text := range l.VerifierKeys {
		e, err := parseKeyEntry(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	for _, text := range l.URLs {
		e, err := parseURLEntry(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// entry is a URL, or a key with its origin.
type entry struct {
	url    *url.URL
	key    verifierKey
	origin string
}

func (e entry) String() string {
	switch {
	case e.url != nil:
		return "url " + e.url.String()
	case e.origin != e.key.verifier.Name():
		return "vkey " + e.key.text + " " + e.origin
	}
	return "vkey " + e.key.text
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

func parseKeyEntry(text string) (entry, error) {
	word, origin := cutWord(text)
	key, err := parseVerifierKey(word)
	if err != nil {
		return entry{}, err
	}
	if strings.HasPrefix(origin, "#") || strings.ContainsFunc(origin, unicode.IsControl) {
		return entry{}, fmt.Errorf("%.80q cannot be an origin: only the first line of the log's checkpoints may follow its key, and a comment needs a line of its own", origin)
	}
	if strings.ContainsFunc(origin, func(r rune) bool { return r != ' ' && unicode.IsSpace(r) }) {
		return entry{}, fmt.Errorf("the origin %+.80q has an unusual space, as when it is copied from a web page: type a plain one", origin)
	}
	return entry{key: key, origin: cmp.Or(origin, key.verifier.Name())}, nil
}

func parseURLEntry(text string) (entry, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?# \t") {
		// The text is not repeated: it may hold a password.
		return entry{}, errors.New("a log's URL must be like https://log.example.com/t/acme, with no password, query or space")
	}
	u.Host = strings.ToLower(u.Host)
	u, err = url.Parse(strings.TrimRight(u.String(), "/") + "/")
	return entry{url: u}, err
}

// listCounts holds a list to the witness's limits, before any of it is stored or polled.
type listCounts struct {
	keys map[string]int // by origin
	urls int
}

func (c *listCounts) add(e entry) error {
	if e.url != nil {
		c.urls++
	} else {
		c.keys[e.origin]++
	}
	switch {
	case c.urls > maxLogs:
		return fmt.Errorf("%w: a witness polls at most %d URLs, so run another", errListTooLong, maxLogs)
	case len(c.keys) > maxLogs:
		return fmt.Errorf("%w: a witness has at most %d logs, so run another", errListTooLong, maxLogs)
	case c.keys[e.origin] > maxKeysPerLog:
		return fmt.Errorf("%w: log %.300q may have at most %d keys", errListTooLong, e.origin, maxKeysPerLog)
	}
	return nil
}

// parseList returns the entries that it can read, each once, and an error for the
// first that it cannot. Past a limit it returns no entries, and errListTooLong.
func parseList(text string) (entries []entry, firstErr error) {
	number, seen, counts := 0, map[string]bool{}, listCounts{keys: map[string]int{}}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		var e entry
		err := errListLine
		switch word, rest := cutWord(line); {
		case word == "" || word[0] == '#':
			continue
		case strings.EqualFold(word, "vkey"):
			e, err = parseKeyEntry(rest)
		case strings.EqualFold(word, "url"):
			e, err = parseURLEntry(rest)
		}
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("line %d: %w", number, err)
		}
		if err != nil || seen[e.String()] {
			continue
		}
		if err := counts.add(e); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		seen[e.String()], entries = true, append(entries, e)
	}
	return entries, firstErr
}

func readListFile(path string) (string, error) {
	text, err := disk.ReadText(path, maxListBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return listHeader, nil
	}
	return string(text), err
}

// Add adds logs to the witness in dir. If it is running, it takes them up at once.
func Add(dir string, logs Logs) error {
	added, err := logs.entries()
	if err != nil || len(added) == 0 {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, FileName)); err != nil {
		return fmt.Errorf("%s holds no witness (%w): name the directory of one that has been started", dir, err)
	}
	path := filepath.Join(dir, listName)
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	text, err := readListFile(path)
	if err != nil {
		return err
	}
	listed, err := parseList(text)
	if err != nil {
		return fmt.Errorf("%s, %w", path, err)
	}
	has := map[string]bool{}
	for _, e := range listed {
		has[e.String()] = true
	}
	var lines strings.Builder
	for _, e := range added {
		if line := e.String(); !has[line] {
			has[line] = true
			lines.WriteString(line + "\n")
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	// A list that is past a limit would stop the next start.
	text = strings.TrimRight(text, "\r\n") + "\n" + lines.String()
	if len(text) > maxListBytes {
		return fmt.Errorf("nothing was added, since %s would be larger than %d MiB", path, maxListBytes>>20)
	}
	if _, err := parseList(text); err != nil {
		return fmt.Errorf("nothing was added to %s, %w", path, err)
	}
	return disk.WriteFile(path, []byte(text), 0o644)
}

const listInterval = 200 * time.Millisecond

// listWatcher keeps the witness in step with its list of logs.
type listWatcher struct {
	mu sync.Mutex
	// read is the file as it was last read, or nil.
	read    fs.FileInfo
	pollers map[string]*poller
}

func (w *Witness) watchList() {
	for ticks := time.Tick(listInterval); ; {
		select {
		case <-ticks:
			w.refreshList()
		case <-w.running.Done():
			return
		}
	}
}

func (w *Witness) refreshList() {
	if err := w.readList(); err != nil {
		w.config.Logger.Error("the list of logs is not wholly in use: correct it and save it again", "error", err)
	}
}

// readList costs one stat unless the file has changed.
func (w *Witness) readList() error {
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	path := filepath.Join(w.config.Dir, listName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || w.running.Err() != nil {
		return nil // an editor may be replacing it
	}
	if err != nil {
		return err
	}
	if disk.Unchanged(w.list.read, info) {
		return nil
	}
	w.list.read = info
	text, err := readListFile(path)
	if err != nil {
		return err
	}
	entries, err := parseList(text)
	if errors.Is(err, errListTooLong) {
		return fmt.Errorf("%s, %w", path, err) // the polling goes on as it was
	}
	var urls []*url.URL
	for _, e := range entries {
		if e.url != nil {
			urls = append(urls, e.url)
		} else if refused := w.trustKey(e.origin, e.key); refused != nil && err == nil {
			err = fmt.Errorf("the line for %.300q: %w", e.origin, refused)
		}
	}
	unlisted := w.pollOnly(urls) // after the keys, which a first poll may need
	if err != nil {
		return fmt.Errorf("%s, %w", path, err)
	}
	for address, log := range unlisted {
		err = errors.Join(err, w.unbind(log, address))
	}
	return err
}
