package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

func Example() {
	url, stop := runLog() // in your program, the URL that logd prints
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{URL: url, LogID: "example.com/receipts"})
	if err != nil {
		panic(err)
	}
	// Only the hash leaves this program.
	first, second := checkpoint.LeafHash([]byte("one receipt")), checkpoint.LeafHash([]byte("another"))
	for _, leaf := range []checkpoint.Hash{first, second} {
		proof, err := c.Append(ctx, client.Entry{Leaf: leaf})
		if err != nil {
			panic(err)
		}
		fmt.Println("logged at index", proof.Inclusion.LeafIndex, "of", proof.Head.LogID)
	}

	proof, err := c.Proof(ctx, first)
	if err != nil {
		panic(err)
	}
	fmt.Println("the first receipt is leaf", proof.Inclusion.LeafIndex, "of", proof.Head.Tree.Size)

	_, err = c.Proof(ctx, checkpoint.LeafHash([]byte("a third")))
	fmt.Println("never sent:", errors.Is(err, client.ErrNotLogged))
	// Output:
	// logged at index 0 of example.com/receipts
	// logged at index 1 of example.com/receipts
	// the first receipt is leaf 0 of 2
	// never sent: true
}

func ExampleClient_TrailEntries() {
	url, stop := runLog()
	defer stop()
	ctx, issuer := context.Background(), checkpoint.GenerateKey().Public()

	c, err := client.New(client.Config{URL: url})
	if err != nil {
		panic(err)
	}
	for _, receipt := range []string{"one receipt", "another", "one receipt"} {
		proof, err := c.Append(ctx, client.Entry{Leaf: checkpoint.LeafHash([]byte(receipt)), Trail: new(issuer.TrailID())})
		if err != nil {
			panic(err)
		}
		fmt.Println("entered at position", proof.Position)
	}

	// Anyone who has the issuer's public key can list what is logged under it.
	length, err := c.TrailLength(ctx, issuer.Trail())
	if err != nil {
		panic(err)
	}
	for entries, err := range c.TrailEntries(ctx, issuer.Trail(), 1, length) {
		if err != nil {
			panic(err)
		}
		for _, entry := range entries {
			fmt.Println("position", entry.Position, "of", length, "is leaf", entry.Index)
		}
	}
	// Output:
	// entered at position 1
	// entered at position 2
	// entered at position 1
	// position 1 of 2 is leaf 1
	// position 2 of 2 is leaf 3
}

// runLog stands in for logd.
func runLog() (url string, stop func()) {
	ctx, logger := context.Background(), slog.New(slog.DiscardHandler)
	dir, err := os.MkdirTemp("", "log")
	if err != nil {
		panic(err)
	}
	store, err := bolt.Open(dir, logger)
	if err != nil {
		panic(err)
	}
	log, err := tlog.Open(ctx, tlog.Config{Store: store, Key: checkpoint.GenerateKey(), LogID: "example.com/receipts", Create: true, Logger: logger})
	if err != nil {
		panic(err)
	}
	server := httptest.NewServer(api.New(api.Config{Log: log, Logger: logger}))
	return server.URL, func() {
		server.Close()
		if err := errors.Join(log.Close(ctx), store.Close(), os.RemoveAll(dir)); err != nil {
			panic(err)
		}
	}
}
