package witness

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// logListHeader begins the witness network's format: https://witness-network.org/log-list-format.
const logListHeader = "logs/v0"

// listedLog is one log of such a list.
type listedLog struct {
	origin string
	key    verifierKey
	qpd    int
}

// parseLogList reads a whole list or none of it.
func parseLogList(text string) (logs []listedLog, err error) {
	var log listedLog
	number, due, seen := 0, logListHeader, map[string]bool{}
	for line := range strings.Lines(lineEnds.Replace(strings.TrimPrefix(text, "\uFEFF"))) {
		number++
		word, value := cutWord(line)
		if word == "" || word[0] == '#' {
			continue
		}
		if due, err = log.take(due, strings.ToLower(word), value); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if due == "vkey" && log.origin != "" {
			if seen[log.origin] {
				return nil, fmt.Errorf("line %d: the origin %.300q is listed twice", number, log.origin)
			}
			seen[log.origin], logs = true, append(logs, log)
		}
		if len(logs) > maxLogs {
			return nil, fmt.Errorf("%w: a witness has at most %d logs", errListTooLong, maxLogs)
		}
	}
	if due != "vkey" {
		return nil, fmt.Errorf("it ends where a line %q is due", strings.Replace(due, "origin", "qpd", 1))
	}
	return logs, nil
}

// take reads one line of a list, where the line named due is expected, and returns the name of the next.
func (l *listedLog) take(due, word, value string) (next string, err error) {
	if due == "origin" && word != due {
		due = "qpd" // an origin is optional
	}
	switch {
	case word != due || (value == "") != (due == logListHeader):
		return "", fmt.Errorf("a line %q is due here: after %s, each log has the lines vkey, origin if it needs one, qpd and contact, each with a value", due, logListHeader)
	case word == "vkey":
		key, err := parseVerifierKey(value)
		if err != nil || !key.isEd25519() {
			return "", cmp.Or(err, errors.New("a listed log's key must be Ed25519"))
		}
		*l = listedLog{origin: key.verifier.Name(), key: key}
		return "origin", nil
	case word == "origin":
		if l.origin = value; strings.ContainsFunc(value, unicode.IsControl) {
			return "", errors.New("an origin has no control characters")
		}
		return "qpd", nil
	case word == "qpd":
		qpd, _ := strconv.ParseInt(value, 10, 32) // writing it back checks it
		if l.qpd = int(qpd); qpd < 1 || strconv.Itoa(l.qpd) != value {
			return "", errors.New("qpd must be a number from 1 to 2147483647, in digits with no leading zero")
		}
		return "contact", nil
	}
	return "vkey", nil
}
