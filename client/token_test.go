package client_test

import (
	"errors"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

func TestAPinnedKeyDoesNotLetATokenOverPlainHTTP(t *testing.T) {
	log := logtest.Start(t, logtest.Options{Token: "s3cret"})
	config := client.Config{URL: "http://log.invalid", Token: "s3cret", Keys: []checkpoint.PublicKey{log.Key.Public()}, Transport: inMemory{log.Handler}}
	if _, err := client.New(config); !errors.Is(err, remedy.AllowHTTP) {
		t.Errorf("got %v", err)
	}
	config.AllowHTTP = true
	check(t, errOf(newClient(t, config).Append(t.Context(), entry(0))))
	config.Keys = nil
	wantUnchecked(t, errOf(newClient(t, config).Head(t.Context())), "a key is not learnt over plain HTTP")
}
