package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

const (
	receiptsFile    = "receipts.jsonl"
	receiptsPerCall = 2
	fillingCalls    = 16
)

// record sets a tool call through the recorder beside the same call made directly, and an append to the same log.
func (h *harness) record(ctx context.Context) error {
	l, err := h.startLogd(ctx, h.newDir(), nil)
	if err != nil {
		return err
	}
	defer l.discard()
	var proxied, short, long agent
	for _, a := range []*agent{&proxied, &short, &long} {
		if err := a.create(ctx, h, l); err != nil {
			return err
		}
	}
	h.say("%s: recording %s receipts", h.section.Name, report.Count(h.receipts))
	if err := errors.Join(long.fill(ctx, h.receipts), l.Settle()); err != nil {
		return err
	}
	direct, err := connectTools(ctx, exec.CommandContext(ctx, h.program("echo")))
	if err != nil {
		return err
	}
	defer direct.Close()
	recorded, err := proxied.connect(ctx)
	if err != nil {
		return err
	}
	defer recorded.Close()
	log, err := client.New(client.Config{URL: l.url()})
	if err != nil {
		return err
	}

	outcomes, err := h.alternate(ctx,
		contender{"A plain append, bare", 1, onRunning(l.appends)},
		l.calls("A plain append by `client.Append`", func(ctx context.Context, text []byte) ([]byte, error) {
			_, err := log.Append(ctx, client.Entry{Leaf: checkpoint.LeafHash(text)})
			return text, err
		}),
		l.calls("A call, made directly", direct.call),
		l.calls("A call through `logctl record`", recorded.call),
		l.calls("A call's two hooks, with a new file", short.hooks),
		l.calls(fmt.Sprintf("A call's two hooks, with a file of %s receipts", report.Count(h.receipts)), long.hooks))
	if err != nil {
		return err
	}
	if err := errors.Join(recorded.Close(), proxied.verify(ctx), short.verify(ctx), long.verify(ctx)); err != nil {
		return err
	}
	rows := [][]string{{"One at a time", "p50, ms", "p99, ms"}}
	for _, o := range outcomes {
		rows = append(rows, []string{o.name, o.p50.Text(""), report.Number(o.p99.Median())})
	}
	h.section.Table(rows)
	h.section.Note("A plain append is `POST /append` of one leaf hash, with no slot or trail, on an open connection. The bare one is that of the " +
		"`appends` section, whose answer is not parsed. `client.Append` checks the proof and the signatures, as the recorder does. " +
		"A call is from the MCP Go SDK's client to its stdio server, whose tool echoes 64 characters. " +
		"A hook's time includes starting `logctl`. All use one log, and each file must then hold two receipts a call and pass `verify --complete=issuer`.")
	added := outcomes[3].p50.Minus(outcomes[2].p50)
	for i, plain := range []string{"whose answer is not parsed", "whose proof is checked"} {
		h.target(report.Target{
			Measure:  "What recording adds to a median tool call, over a plain append " + plain,
			Measured: added.Over(outcomes[i].p50), Unit: "×", Goal: 3, AtMost: true,
		})
	}
	return nil
}

// calls gives each call another text, which it must answer with.
func (l *logd) calls(name string, call load.Call) contender {
	return contender{name, 1, onRunning(func() workload {
		texts := newLeaves()
		return workload{
			servers: []server{l.server}, request: texts.appendHex, call: call,
			check: func(_ context.Context, answer load.Answer) error {
				if !bytes.Equal(answer.Body, texts.appendHex(nil, answer.N)) {
					return fmt.Errorf("%q is not the text sent", answer.Body)
				}
				return nil
			},
		}
	})}
}

// tools is a session with the echo server, which counts its calls.
type tools struct {
	*mcp.ClientSession
	calls *atomic.Int64
}

func connectTools(ctx context.Context, server *exec.Cmd) (tools, error) {
	server.Stderr = os.Stderr
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	return tools{session, new(atomic.Int64)}, err
}

func (t tools) call(ctx context.Context, text []byte) ([]byte, error) {
	t.calls.Add(1)
	result, err := t.CallTool(ctx, &mcp.CallToolParams{Name: "echo", Arguments: map[string]string{"text": string(text)}})
	if err != nil {
		return nil, err
	}
	if len(result.Content) == 1 && !result.IsError {
		if content, ok := result.Content[0].(*mcp.TextContent); ok {
			return []byte(content.Text), nil
		}
	}
	return nil, fmt.Errorf("%w: the tool gave no text", errWrongAnswer)
}

// agent is a key and a file of receipts, in a directory of their own.
type agent struct {
	h           *harness
	dir, logURL string
	calls       atomic.Int64
}

func (a *agent) create(ctx context.Context, h *harness, l *logd) error {
	a.h, a.dir, a.logURL = h, h.newDir(), l.url()
	if err := os.Mkdir(a.dir, 0o700); err != nil {
		return err
	}
	return succeed(a.logctl(ctx, "keygen", "--dir", ".", "--name", "agent"))
}

func (a *agent) logctl(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, a.h.program("logctl"), args...)
	// Under the race detector, each exit would take a second.
	cmd.Dir, cmd.Env = a.dir, []string{"HOME=" + a.dir, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (a *agent) recorder(ctx context.Context, args ...string) *exec.Cmd {
	return a.logctl(ctx, append([]string{"record", "--key", "agent.key", "--out", receiptsFile, "--log-url", a.logURL}, args...)...)
}

func succeed(cmd *exec.Cmd) error {
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("logctl %s: %w: %s", cmd.Args[1], err, said)
	}
	return nil
}

func (a *agent) connect(ctx context.Context) (tools, error) {
	session, err := connectTools(ctx, a.recorder(ctx, "--", a.h.program("echo")))
	session.calls = &a.calls
	return session, err
}

// fill has the recorder itself write that many receipts.
func (a *agent) fill(ctx context.Context, receipts int) error {
	session, err := a.connect(ctx)
	if err != nil {
		return err
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(fillingCalls)
	for n := 0; n < receipts && ctx.Err() == nil; n += receiptsPerCall {
		calls.Go(func() error {
			_, err := session.call(ctx, fmt.Append(nil, n))
			return err
		})
	}
	return errors.Join(calls.Wait(), session.Close())
}

// hooks runs the recorder as Claude Code does, before and after a tool that takes no time.
func (a *agent) hooks(ctx context.Context, text []byte) ([]byte, error) {
	a.calls.Add(1)
	for _, event := range []string{`"PreToolUse"`, fmt.Sprintf(`"PostToolUse","tool_response":{"text":%q}`, text)} {
		cmd := a.recorder(ctx, "--hook")
		cmd.Stdin = strings.NewReader(fmt.Sprintf(
			`{"session_id":"bench","tool_name":"echo","tool_use_id":%q,"tool_input":{"text":%[1]q},"hook_event_name":%s}`, text, event))
		if err := succeed(cmd); err != nil {
			return nil, err
		}
	}
	return text, nil
}

func (a *agent) verify(ctx context.Context) error {
	text, err := os.ReadFile(filepath.Join(a.dir, receiptsFile))
	if err != nil {
		return err
	}
	if lines, calls := bytes.Count(text, []byte("\n")), int(a.calls.Load()); lines != receiptsPerCall*calls {
		return fmt.Errorf("%w: %d calls left %d receipts", errWrongAnswer, calls, lines)
	}
	return succeed(a.logctl(ctx, "verify", receiptsFile, "--issuer-key", "agent.pub", "--log-url", a.logURL, "--complete=issuer"))
}
