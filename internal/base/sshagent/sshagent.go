// Package sshagent signs with an Ed25519 key that an ssh-agent holds, perhaps in hardware.
package sshagent

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// timeout keeps an agent that waits for a touch or a PIN from hanging its caller.
const timeout = 5 * time.Second

// IsPublicKey reports whether text is an OpenSSH public key, as in a .pub file.
func IsPublicKey(text []byte) bool {
	_, _, _, _, err := ssh.ParseAuthorizedKey(text)
	return err == nil
}

// Key returns the key that signs for an OpenSSH public key, through the agent at $SSH_AUTH_SOCK.
func Key(text []byte) (*checkpoint.PrivateKey, error) {
	keys, err := checkpoint.ImportPublicKeys(text)
	if err != nil {
		return nil, err
	}
	if len(keys) > 1 {
		return nil, fmt.Errorf("it has %d keys, where one is needed", len(keys))
	}
	s := signer{socket: os.Getenv("SSH_AUTH_SOCK"), public: keys[0].Key[:], hungAt: new(atomic.Pointer[time.Time])}
	if s.socket == "" {
		return nil, errors.New("an OpenSSH public key names a key in ssh-agent, but SSH_AUTH_SOCK is not set")
	}
	if s.key, err = ssh.NewPublicKey(s.public); err != nil {
		return nil, err
	}
	var held []*agent.Key
	if err := s.ask(func(a agent.Agent) (err error) { held, err = a.List(); return err }); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(held, func(key *agent.Key) bool { return bytes.Equal(key.Blob, s.key.Marshal()) }) {
		return nil, fmt.Errorf("the ssh-agent at %s is locked, or does not hold %s: add the key with ssh-add", s.socket, ssh.FingerprintSHA256(s.key))
	}
	return checkpoint.NewPrivateKey(s)
}

type signer struct {
	socket string
	public ed25519.PublicKey
	key    ssh.PublicKey
	// hungAt is when the agent last timed out. Those who were queued behind that call must not each wait as long.
	hungAt *atomic.Pointer[time.Time]
}

func (s signer) Public() crypto.PublicKey { return s.public }

func (s signer) Sign(_ io.Reader, message []byte, _ crypto.SignerOpts) ([]byte, error) {
	var signature *ssh.Signature
	if err := s.ask(func(a agent.Agent) (err error) { signature, err = a.Sign(s.key, message); return err }); err != nil {
		return nil, err
	}
	return signature.Blob, nil
}

// ask connects each time, so the agent may be restarted.
func (s signer) ask(call func(agent.Agent) error) error {
	if at := s.hungAt.Load(); at != nil && time.Since(*at) < timeout {
		return fmt.Errorf("the ssh-agent at %s does not answer", s.socket)
	}
	began := time.Now()
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(context.Background(), "unix", s.socket)
	if err == nil {
		defer conn.Close()
		if err = conn.SetDeadline(time.Now().Add(timeout)); err == nil {
			err = call(agent.NewClient(conn))
		}
	}
	if time.Since(began) >= timeout {
		s.hungAt.Store(new(time.Now()))
	}
	if err != nil {
		return fmt.Errorf("asking the ssh-agent at %s, which must hold the key (ssh-add): %w", s.socket, err)
	}
	return nil
}
