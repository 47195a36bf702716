package logd

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	maxCertificateBytes = 1 << 20
	renewalInterval     = 5 * time.Second
)

func (o listenOptions) readCertificate() (*tls.Certificate, error) {
	chain, chainErr := disk.ReadText(o.certFile, maxCertificateBytes)
	key, keyErr := disk.ReadText(o.keyFile, maxCertificateBytes)
	err := errors.Join(chainErr, keyErr)
	if err == nil {
		var certificate tls.Certificate
		if certificate, err = tls.X509KeyPair(chain, key); err == nil {
			return &certificate, nil
		}
	}
	return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
}

// tlsConfig returns nil for plain HTTP. It follows the files, so that a renewal needs no restart.
func (o listenOptions) tlsConfig(logger *slog.Logger) (*tls.Config, error) {
	if o.certFile == "" {
		return nil, nil
	}
	first, err := o.readCertificate()
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(first)
	renewal := &rate.Sometimes{Interval: renewalInterval}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		renewal.Do(func() {
			if renewed, err := o.readCertificate(); err == nil {
				current.Store(renewed)
			} else {
				logger.Warn("keeping the old certificate", "error", err)
			}
		})
		return current.Load(), nil
	}}, nil
}
