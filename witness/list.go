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
	"unicode"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	listName     = "logs.txt"
	maxListBytes = 32 << 20
	listHeader   = "# The logs of this witness, one to a line: \"vkey VKEY [ORIGIN]\", \"url URL\", \"tenants URL\" or \"list FILE-OR-URL\".\n" +
		"# Deleting a url line stops the polling. A key is never forgotten.\n"
)

var (
	errListLine    = errors.New(`write "vkey VKEY [ORIGIN]", "url URL", "tenants URL" or "list FILE-OR-URL"`)
	lineEnds       = strings.NewReplacer("\r\n", "\n", "\r", "\n")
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
	// TenantsOf are servers, each of whose tenants joins URLs when it first pushes a checkpoint.
	TenantsOf []string
	// Lists are files or URLs in the witness network's format, logs/v0. Their logs may push as often as they say.
	Lists []string
}

// Check reports the first entry that is not a verifier key, a log's URL or a list's place.
func (l Logs) Check() error {
	entries, err := l.entries()
	for _, e := range entries {
		if e.kind == listEntry && !isURL(e.source) && !disk.Exists(e.source) {
			return fmt.Errorf("there is no list at %s", e.source)
		}
	}
	return err
}

func (l Logs) entries() ([]entry, error) {
	var entries []entry
	kinds := []string{keyEntry, urlEntry, tenantsEntry, listEntry}
	for i, texts := range [][]string{l.VerifierKeys, l.URLs, l.TenantsOf, l.Lists} {
		for _, text := range texts {
			e, err := parseEntry(kinds[i], text)
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// The kinds of entry, each the first word of its line.
const (
	keyEntry     = "vkey"
	urlEntry     = "url"
	tenantsEntry = "tenants"
	listEntry    = "list"
)

// entry is a key with its origin, a URL, or the source of a list.
type entry struct {
	kind   string
	key    verifierKey
	origin string
	url    *url.URL
	source string
}

func (e entry) String() string {
	switch {
	case e.url != nil:
		return e.kind + " " + e.url.String()
	case e.kind == listEntry:
		return e.kind + " " + e.source
	case e.origin != e.key.verifier.Name():
		return e.kind + " " + e.key.text + " " + e.origin
	}
	return e.kind + " " + e.key.text
}

func parseEntry(kind, text string) (e entry, err error) {
	switch kind {
	case keyEntry:
		e, err = parseKeyEntry(text)
	case urlEntry:
		e, err = parseURLEntry(text)
	case tenantsEntry:
		if e, err = parseURLEntry(text); err == nil && (!serverurl.Authentic(e.url) || remote.Server{Base: e.url}.Tenant() != "") {
			err = errors.New("tenants' keys are learnt from their server: give its URL, over HTTPS or loopback, with no /t/TENANT")
		}
	case listEntry:
		e.source, err = parseSource(strings.TrimSpace(text))
	default:
		err = errListLine
	}
	e.kind = kind
	return e, err
}

func isURL(source string) bool { return strings.Contains(source, "://") }

func parseSource(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("a list is a file or a URL, on one line")
	}
	if !isURL(text) {
		return filepath.Abs(text)
	}
	if u, err := url.Parse(text); err != nil || u.User != nil || u.RawQuery != "" || !serverurl.Authentic(u) {
		return "", errors.New("a list has keys, so its URL must be HTTPS or loopback. It is stored and logged, so it may have no password or query")
	}
	return text, nil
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
	if e.kind != keyEntry {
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
	for line := range strings.Lines(lineEnds.Replace(text)) {
		number++
		word, rest := cutWord(line)
		if word == "" || word[0] == '#' {
			continue
		}
		e, err := parseEntry(strings.ToLower(word), rest)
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
