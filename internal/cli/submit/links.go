package submit

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strconv"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt"
)

type start struct{ chainID, sequence string }

// readLinks returns, by the leaf of each chain's first receipt, the leaf that it
// links to. An item does not carry links, so the files are read again, each once.
func readLinks(chains []*chain, issuers receipt.Options) map[checkpoint.Hash]checkpoint.Hash {
	paths, starts := map[string]bool{}, map[start]bool{}
	for _, c := range chains {
		starts[start{c.item.ID, strconv.FormatUint(c.todo[0].Position, 10)}] = true
		for _, path := range c.item.Chain.Paths {
			paths[path] = true
		}
	}
	links := map[checkpoint.Hash]checkpoint.Hash{}
	for path := range paths {
		eachReceipt(path, func(text []byte) {
			value, _ := jsjson.Parse(string(text)) // a damaged one is no chain's start
			place := value.Get("credentialSubject", "chain")
			if !starts[start{place.Get("chain_id").Text(), place.Get("sequence").String()}] {
				return
			}
			// The link counts only for the leaf that this very text gives.
			reader := receipt.NewReader(issuers)
			_, _ = reader.ReadStream(path, bytes.NewReader(text))
			for _, item := range reader.Chains() {
				links[item.Leaves[0].Hash] = checkpoint.LeafHash([]byte(place.Get("previous_receipt_hash").Text()))
			}
		})
	}
	return links
}

// eachReceipt passes over what cannot be read: the first reading reported that.
func eachReceipt(path string, visit func(text []byte)) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	from, to := io.Pipe()
	go func() { to.CloseWithError(receipt.WriteJSONL(to, path)) }()
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		visit(line)
	}
}
