package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

// Logs returns the policy's logs that agree with what config names, each id with
// its own keys alone. It returns none for a policy that has no log line.
func Logs(policy *checkpoint.Policy, config client.Config) ([]client.Identity, error) {
	var logs []client.Identity
	for _, line := range agreeing(policy, config) {
		at := slices.IndexFunc(logs, func(log client.Identity) bool { return log.LogID == line.ID })
		if at < 0 {
			at, logs = len(logs), append(logs, client.Identity{LogID: line.ID, Source: client.KeyPinned})
		}
		logs[at].Keys = append(logs[at].Keys, *line.Key)
	}
	switch {
	case len(logs) > 0 || len(policy.Logs) == 0:
		return logs, nil
	case len(agreeing(policy, client.Config{})) == 0:
		return nil, errors.New("no log in the policy has an Ed25519 key, so none can be this log")
	}
	return nil, errors.New("no log in the policy has the key and id that --log-key, --pin and --log-id give: " +
		"leave those out, or use that log's policy")
}

func agreeing(policy *checkpoint.Policy, config client.Config) []checkpoint.PolicyLog {
	pin := strings.TrimSpace(config.Pin)
	return slices.DeleteFunc(slices.Clone(policy.Logs), func(line checkpoint.PolicyLog) bool {
		return line.Key == nil ||
			(config.LogID != "" && line.ID != config.LogID) ||
			(len(config.Keys) > 0 && !slices.Contains(config.Keys, *line.Key)) ||
			(pin != "" && !strings.EqualFold(pin, line.Key.ID()))
	})
}

// LogURL returns the one URL that the logs which agree with config have, or "".
func LogURL(policy *checkpoint.Policy, config client.Config) (url string) {
	for _, line := range agreeing(policy, config) {
		if url != "" && line.URL != "" && line.URL != url {
			return ""
		}
		if line.URL != "" {
			url = line.URL
		}
	}
	return url
}

// Keys returns the keys of all the logs.
func Keys(logs []client.Identity) (keys []checkpoint.PublicKey) {
	for _, log := range logs {
		keys = append(keys, log.Keys...)
	}
	return keys
}

// Choose returns config with the id and keys of that one among logs which its
// URL claims to be. The client that is made from it checks the claim.
func Choose(ctx context.Context, logs []client.Identity, config client.Config) (client.Config, error) {
	if len(logs) == 0 {
		return config, nil
	}
	chosen := 0
	if len(logs) > 1 {
		probe, err := client.New(client.Config{URL: config.URL, Keys: Keys(logs), Attempts: config.Attempts, Transport: config.Transport})
		if err != nil {
			return config, err
		}
		claimed, err := probe.Identity(ctx)
		if errors.Is(err, checkpoint.ErrUnknownSigner) {
			return config, fmt.Errorf("%w: it signs with the key of none of the policy's logs", client.ErrCheckFailed)
		}
		if err != nil {
			return config, err
		}
		if chosen = slices.IndexFunc(logs, func(log client.Identity) bool { return log.LogID == claimed.LogID }); chosen < 0 {
			return config, fmt.Errorf("%w: %w: the policy has no log %.300q", client.ErrCheckFailed, client.ErrOtherLog, claimed.LogID)
		}
	}
	config.LogID, config.Keys = logs[chosen].LogID, logs[chosen].Keys
	return config, nil
}
