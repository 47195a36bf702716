package trust

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
)

// Expected is what the user has said of which log is meant. Any part may be empty.
type Expected struct {
	LogID string
	Keys  []checkpoint.PublicKey
	// Pin is a key id.
	Pin string
}

// ParsePin reads a key id as a user types it, and returns it as [checkpoint.PublicKey.ID] does.
func ParsePin(text string) (string, error) {
	pin, err := checkpoint.ParseHash(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return "", fmt.Errorf("the pin %.80q is not a key id: give all 64 hex characters", text)
	}
	return pin.String(), nil
}

// pins reports whether the pin is key's id.
func (e Expected) pins(key checkpoint.PublicKey) bool {
	return strings.EqualFold(strings.TrimSpace(e.Pin), key.ID())
}

// Pinned returns the one among a log's keys, of which there must be one, that the pin names.
func (e Expected) Pinned(keys []checkpoint.PublicKey) (checkpoint.PublicKey, error) {
	if at := slices.IndexFunc(keys, e.pins); at >= 0 {
		return keys[at], nil
	}
	return checkpoint.PublicKey{}, Failedf("%w the pin %s: the log's key is %s, so this is not the log that was pinned",
		checkpoint.ErrUnknownSigner, printable.Short(e.Pin), KeyName(keys[0]))
}

// LogsIn returns the policy's logs that agree with e, each id with its own keys
// alone. It returns none for a policy that has no log line.
func (e Expected) LogsIn(policy *checkpoint.Policy) ([]Identity, error) {
	var logs []Identity
	for _, line := range e.agreeing(policy) {
		at := slices.IndexFunc(logs, func(log Identity) bool { return log.LogID == line.ID })
		if at < 0 {
			at, logs = len(logs), append(logs, Identity{LogID: line.ID, Source: KeyPinned})
		}
		logs[at].Keys = append(logs[at].Keys, *line.Key)
	}
	switch {
	case len(logs) > 0 || len(policy.Logs) == 0:
		return logs, nil
	case len(Expected{}.agreeing(policy)) == 0:
		return nil, errors.New("no log in the policy has an Ed25519 key, so none can be this log")
	}
	return nil, fmt.Errorf("no log in the policy has the key and id that %w give: leave those out, or use that log's policy", remedy.LogNaming)
}

// URLIn returns the one URL that the policy's logs which agree with e have, or "".
func (e Expected) URLIn(policy *checkpoint.Policy) (url string) {
	for _, line := range e.agreeing(policy) {
		if url != "" && line.URL != "" && line.URL != url {
			return ""
		}
		if line.URL != "" {
			url = line.URL
		}
	}
	return url
}

func (e Expected) agreeing(policy *checkpoint.Policy) []checkpoint.PolicyLog {
	return slices.DeleteFunc(slices.Clone(policy.Logs), func(line checkpoint.PolicyLog) bool {
		return line.Key == nil ||
			(e.LogID != "" && line.ID != e.LogID) ||
			(len(e.Keys) > 0 && !slices.Contains(e.Keys, *line.Key)) ||
			(strings.TrimSpace(e.Pin) != "" && !e.pins(*line.Key))
	})
}

// KeysOf returns the keys of all the logs.
func KeysOf(logs []Identity) (keys []checkpoint.PublicKey) {
	for _, log := range logs {
		keys = append(keys, log.Keys...)
	}
	return keys
}
