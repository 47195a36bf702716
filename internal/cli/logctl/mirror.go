package logctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/installation/mirror"
	"github.com/receiptlog/receiptlog/verify"
)

// mirrorURL stands for a mirror, which is read through the routes that a witness would serve for it.
const mirrorURL = "http://mirror.invalid/"

func (f *verifyFlags) registerMirror(flags *pflag.FlagSet) {
	flags.StringVar(&f.mirror, "mirror", "", "take the log's evidence from the `DIR` that monitor --mirror keeps, and contact nothing")
}

// withMirror calls use with config as it is, or else leading to the mirror that the flags name.
func (f *verifyFlags) withMirror(ctx context.Context, config verify.Config, use func(verify.Config) error) error {
	if f.mirror == "" {
		return use(config)
	}
	switch log := config.Log; {
	case log.URL != "" || len(config.WitnessURLs) > 0:
		return errors.New("--mirror stands in for the log and its witnesses: leave out --log-url and --witness-url")
	case len(log.Keys) == 0 && log.Pin == "" && (config.Policy == nil || len(config.Policy.Logs) == 0):
		return fmt.Errorf("a mirror shows nothing without the log's key, and no key inside it is trusted: %w", remedy.NamePackLog)
	}
	for i := 0; config.Policy != nil && i < len(config.Policy.Witnesses); i++ {
		config.Policy.Witnesses[i].URL = ""
	}
	return mirror.Read(ctx, f.mirror, func(read *mirror.Copy) error {
		log, err := read.Open(ctx, nil)
		if err != nil {
			return fmt.Errorf("the mirror in %s: %w", f.mirror, err)
		}
		config.Mirror, config.Log.URL, config.Log.Attempts = true, mirrorURL, 1
		config.Log.Transport = inProcess{api.NewCopy(log, read.Cosigned, slog.New(slog.DiscardHandler)), f.mirror}
		return use(config)
	})
}

type inProcess struct {
	http.Handler
	dir string
}

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	a := &recordedAnswer{Response: http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Request: r}}
	h.ServeHTTP(a, r)
	if a.StatusCode == http.StatusInternalServerError {
		return nil, fmt.Errorf("the mirror in %s is damaged: use another copy", h.dir)
	}
	a.Body = io.NopCloser(&a.written)
	return &a.Response, nil
}

// recordedAnswer stands in for httptest's recorder, which would bring package testing into logctl.
type recordedAnswer struct {
	http.Response
	written bytes.Buffer
}

func (a *recordedAnswer) Header() http.Header            { return a.Response.Header }
func (a *recordedAnswer) WriteHeader(status int)         { a.StatusCode = status }
func (a *recordedAnswer) Write(data []byte) (int, error) { return a.written.Write(data) }
