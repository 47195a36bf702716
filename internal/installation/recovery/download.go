package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/installation/backup"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// silenceLimit ends a download that has stalled. One that moves may take any time.
	silenceLimit    = 2 * time.Minute
	maxRefusalBytes = 4 << 10
)

// Download copies a running installation into the new directory out.
func Download(ctx context.Context, logURL, token, out string) ([]Result, error) {
	base, err := serverurl.Canonical(logURL)
	if err != nil {
		return nil, err
	}
	fetching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("the log sent nothing for %v", silenceLimit)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(fetching, http.MethodGet, base.JoinPath(backup.Route).String(), nil)
	if err != nil {
		return nil, err
	}
	if token = strings.TrimSpace(token); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// The token goes nowhere but to the URL that was given.
	direct := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := direct.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, refusal(response)
	}
	return Receive(ctx, watched{response.Body, silence}, out)
}

// watched runs its timer only while it waits for data.
type watched struct {
	io.Reader
	silence *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.silence.Reset(silenceLimit)
	defer w.silence.Stop()
	return w.Reader.Read(p)
}

func refusal(response *http.Response) error {
	var body wire.Error
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(&body) // the status says enough
	message := strings.TrimSpace(fmt.Sprintf("the log answered %d %s", response.StatusCode, body.Error))
	switch response.StatusCode {
	case http.StatusUnauthorized:
		message += ": give --token-env the admin token or, if logd has none, the default log's"
	case http.StatusNotFound:
		message += ": a backup is of all its logs, so give the URL of logd itself, with no /t/TENANT"
	}
	return errors.New(message)
}
