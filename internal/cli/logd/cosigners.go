package logd

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	maxPolicyBytes      = 1 << 20
	maxKeyDocumentBytes = 64 << 10
)

// witnessPolicy returns the policy that the flags ask for, or nil.
func witnessPolicy(options logOptions) (*checkpoint.Policy, error) {
	if options.policyFile != "" {
		text, err := disk.ReadText(options.policyFile, maxPolicyBytes)
		if err != nil {
			return nil, fmt.Errorf("--policy: %w", err)
		}
		policy, err := checkpoint.ParsePolicy(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", options.policyFile, err)
		}
		if len(policy.Witnesses) == 0 {
			return nil, nil
		}
		return policy, checkPasswords(policy, options.allowHTTP)
	}
	var witnesses []checkpoint.PolicyWitness
	for _, given := range options.witnessURLs {
		address, err := url.Parse(strings.TrimRight(given, "/"))
		if err != nil || !serverurl.Authentic(address) {
			return nil, fmt.Errorf("--witness %q: a witness's key is learnt only from an https:// URL or from loopback; for any other, write a --policy", given)
		}
		witness := checkpoint.PolicyWitness{Name: address.Host + address.Path, URL: address.String()}
		if !slices.ContainsFunc(witnesses, func(w checkpoint.PolicyWitness) bool { return w.URL == witness.URL }) {
			witnesses = append(witnesses, witness)
		}
	}
	if witnesses == nil {
		return nil, nil
	}
	return checkpoint.MajorityOf(witnesses...), nil
}

// parsePaces reads --witness-pace. policy is nil if the log is to use the one that it remembers.
func parsePaces(given []string, policy *checkpoint.Policy) (map[string]time.Duration, error) {
	paces := map[string]time.Duration{}
	for _, text := range given {
		at := strings.LastIndex(text, "=")
		name := text[:max(at, 0)]
		pace, err := time.ParseDuration(text[at+1:])
		if err != nil || pace < 0 {
			return nil, fmt.Errorf("--witness-pace %q: give a duration such as 10s, or 0 for any pace, and before it NAME= for one witness", text)
		}
		if name != "" && (policy == nil || !slices.ContainsFunc(policy.Witnesses, func(w checkpoint.PolicyWitness) bool { return w.Name == name })) {
			return nil, fmt.Errorf("--witness-pace: no witness is called %q: give its name in --policy, or the host and port of a --witness", name)
		}
		paces[name] = pace
	}
	return paces, nil
}

// checkPasswords is for a URL with a user or password, which go with every request.
func checkPasswords(policy *checkpoint.Policy, allowHTTP bool) error {
	for _, w := range policy.Witnesses {
		if address, err := url.Parse(w.URL); err == nil && address.User != nil && !serverurl.Authentic(address) && !allowHTTP {
			return fmt.Errorf("the password in the URL of witness %q is not sent over plain HTTP: use HTTPS or, on a network that you trust, give --allow-http", w.Name)
		}
	}
	return nil
}

// learntKeys remembers the key that each --witness URL first showed.
type learntKeys struct {
	dir    string
	logger *slog.Logger
}

func (k learntKeys) get(ctx context.Context, witnessURL string) (checkpoint.WitnessKey, error) {
	sum := sha256.Sum256([]byte(witnessURL))
	path := filepath.Join(k.dir, fmt.Sprintf("witness-%x.v1.vkey", sum[:8]))
	if text, err := disk.ReadText(path, maxKeyDocumentBytes); !errors.Is(err, fs.ErrNotExist) {
		key, parseErr := checkpoint.ParseWitnessKey(strings.TrimSpace(string(text)))
		if err := errors.Join(err, parseErr); err != nil {
			return key, fmt.Errorf("%s: %w; delete it to learn the key again", path, err)
		}
		return key, nil
	}
	key, err := fetchWitnessKey(ctx, witnessURL)
	if err == nil {
		err = disk.WriteFile(path, []byte(key.String()+"\n"), 0o644)
	}
	if err != nil {
		return checkpoint.WitnessKey{}, err
	}
	k.logger.Info("learnt a witness's key, and will accept no other", "vkey", key.String(), "file", path)
	return key, nil
}

// fetchWitnessKey asks only at the witness's own URL: a key further up its origin may be another's.
func fetchWitnessKey(ctx context.Context, witnessURL string) (checkpoint.WitnessKey, error) {
	base, err := url.Parse(witnessURL + "/")
	if err != nil {
		return checkpoint.WitnessKey{}, err
	}
	server := remote.Server{Base: base, Role: "witness", MaxBytes: maxKeyDocumentBytes, Redirects: remote.Never}
	document, err := remote.Ask[wire.KeyDocument](ctx, server, remote.Request{Route: wire.WitnessKeysPath[1:]})
	switch {
	case err != nil && !remote.NotServed(err):
		return checkpoint.WitnessKey{}, err
	case err != nil || len(document.Keys) == 0:
		return checkpoint.WitnessKey{}, remedy.Reword(err, "it publishes no key (status %d): ask its operator for the key, and write a --policy", cmp.Or(remote.Status(err), http.StatusOK))
	}
	return checkpoint.ParseWitnessKey(document.Keys[0].VerifierKey)
}
