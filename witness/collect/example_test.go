package collect_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness"
	"github.com/receiptlog/receiptlog/witness/collect"
)

func Example() {
	ctx, logger := context.Background(), slog.New(slog.DiscardHandler)
	dir, err := os.MkdirTemp("", "log")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := bolt.Open(dir, logger)
	if err != nil {
		panic(err)
	}
	defer store.Close()
	log, err := tlog.Open(ctx, tlog.Config{Store: store, Key: checkpoint.GenerateKey(), LogID: "example.com/receipts", Create: true, Logger: logger})
	if err != nil {
		panic(err)
	}
	defer log.Close(ctx)

	// Someone else runs the witness, and has been given the log's key.
	w, err := witness.Open(witness.Config{
		Dir: dir, Key: checkpoint.GenerateKey(), Logger: logger,
		Logs: witness.Logs{VerifierKeys: []string{log.Keys().Current.VerifierKey(log.ID())}},
	})
	if err != nil {
		panic(err)
	}
	defer w.Close()
	server := httptest.NewServer(w)
	defer server.Close()

	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w1", Key: w.Key(), URL: server.URL})
	collector, err := collect.Start(ctx, collect.Config{Log: log, Policy: policy, Logger: logger})
	if err != nil {
		panic(err)
	}
	defer collector.Close()

	_, appended, err := log.Append(ctx, tlog.Entry{Leaf: checkpoint.LeafHash([]byte("a receipt"))})
	if err != nil {
		panic(err)
	}
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cosigned, err := collector.Await(waiting, appended.Tree.Size)
	if err != nil {
		panic(err)
	}
	_, before := appended.Checkpoint.Cosignature(w.Key())
	_, after := cosigned.Checkpoint.Cosignature(w.Key())
	fmt.Println("as appended, it is cosigned:", before)
	fmt.Println("as awaited:", after)
	// Output:
	// as appended, it is cosigned: false
	// as awaited: true
}
