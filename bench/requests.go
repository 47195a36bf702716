package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/checkpoint"
)

const requestLineEnd = " HTTP/1.1\r\nHost: 127.0.0.1\r\n"

// leaves is an endless list of leaf hashes, any of which can be worked out again.
// Each run takes a new list, so that no append is a repeat.
type leaves uint64

func newLeaves() leaves { return leaves(rand.Uint64()) }

func (l leaves) at(n uint64) checkpoint.Hash {
	var seed [16]byte
	binary.BigEndian.PutUint64(seed[:], uint64(l))
	binary.BigEndian.PutUint64(seed[8:], n)
	return sha256.Sum256(seed[:])
}

func (l leaves) appendHex(dst []byte, n uint64) []byte {
	leaf := l.at(n)
	return hex.AppendEncode(dst, leaf[:])
}

func postHeaders(dst []byte, path string, length int) []byte {
	dst = append(append(dst, "POST "...), path...)
	dst = append(dst, requestLineEnd+"Content-Type: application/json\r\nContent-Length: "...)
	return append(strconv.AppendInt(dst, int64(length), 10), "\r\n\r\n"...)
}

const (
	entryStart = `{"leafHash":"`
	entryBytes = len(entryStart) + 2*sha256.Size + len(`"}`)
)

// appendRequests sends leaf n in request n. members are further JSON members, each after a comma.
func (l leaves) appendRequests(members string) load.Request {
	start, end := append(postHeaders(nil, "/append", entryBytes+len(members)), entryStart...), `"`+members+"}"
	return func(dst []byte, n uint64) []byte { return append(l.appendHex(append(dst, start...), n), end...) }
}

// batchRequests sends the first total leaves, size in each request. The members are the body's and each entry's.
func (l leaves) batchRequests(size, total uint64, members, entryMembers string) load.Request {
	start, entryEnd, end := `{"leaves":[`, `"`+entryMembers+"},", "]"+members+"}"
	return func(dst []byte, n uint64) []byte {
		count := min(size, total-n*size)
		dst = append(postHeaders(dst, "/append-batch", len(start)+int(count)*(entryBytes+len(entryMembers)+1)-1+len(end)), start...)
		for i := range count {
			dst = append(l.appendHex(append(dst, entryStart...), n*size+i), entryEnd...)
		}
		return append(dst[:len(dst)-1], end...)
	}
}

// proofRequests asks for leaves drawn uniformly from the first total. asked says which leaf request n names.
func (l leaves) proofRequests(total uint64) (request load.Request, asked func(n uint64) uint64) {
	draws := newLeaves()
	asked = func(n uint64) uint64 {
		draw := draws.at(n)
		return binary.BigEndian.Uint64(draw[:]) % total
	}
	return func(dst []byte, n uint64) []byte {
		return append(l.appendHex(append(dst, "GET /proof/"...), asked(n)), requestLineEnd+"\r\n"...)
	}, asked
}

// untimed carries the requests that are not part of the load.
var untimed = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

func call(ctx context.Context, method, url, token, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := untimed.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: status %d: %.200q", method, url, response.StatusCode, answer)
	}
	return answer, err
}

func callJSON[Answer any](ctx context.Context, method, url, token, body string) (answer Answer, err error) {
	text, err := call(ctx, method, url, token, body)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}
