package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// serverArgument makes the test binary an MCP server.
	serverArgument = "serve-tools"
	// The server copies its input and its output to these files.
	serverInput, serverOutput = "input", "output"

	deathCode = 7
	// largeResult is more than the SDK reads by default.
	largeResult = mcp.DefaultMaxLineLength + 1<<20
)

// arguments are every tool's. Text is another in each call, so that their hash names the call.
// The members are out of order, and encoding/json spells some values in ways that RFC 8785 does not.
type arguments struct {
	Text   string             `json:"text"`
	Extras map[string]float64 `json:"extras"`
}

func argumentsFor(text string) arguments {
	// These two names sort one way as UTF-8, and the other as UTF-16.
	return arguments{text, map[string]float64{"\ufb33": 1e21, "\U0001f600": 1e-7, "<\u2028&>": 0.1}}
}

type tool func(ctx context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error)

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

var tools = map[string]tool{
	"echo": func(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		return textResult(text), nil
	},
	"fail": func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		return nil, errors.New("the tool failed")
	},
	// These two wait to be cancelled. One finishes its work all the same.
	"finish": func(ctx context.Context, req *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		return textResult("finished"), awaitCancellation(ctx, req)
	},
	"stop": func(ctx context.Context, req *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		return nil, errors.Join(awaitCancellation(ctx, req), errors.New("stopped"))
	},
	// In the newest protocol this is a result that asks for input. In the others the SDK sends the client a request.
	"ask": func(_ context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["sure"].(*mcp.ElicitResult); ok {
			return textResult(answer.Action), nil
		}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: text}}}, nil
	},
	"large": func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		return textResult(strings.Repeat("x", largeResult)), nil
	},
	"die": func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		os.Exit(deathCode)
		return nil, nil
	},
}

func awaitCancellation(ctx context.Context, req *mcp.CallToolRequest) error {
	err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Message: "waiting"})
	<-ctx.Done()
	return err
}

// serveTools is the SDK's server on stdio. Before a tool does anything, it posts its
// arguments to the test, which looks for the call's receipt in the log while the tool waits.
func serveTools(dir, testURL string) (exitCode int) {
	server := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	for name, run := range tools {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, req *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
			resp, err := http.Post(testURL, "application/json", bytes.NewReader(req.Params.Arguments))
			if err != nil {
				return nil, nil, err
			}
			resp.Body.Close()
			result, err := run(ctx, req, in.Text)
			return result, nil, err
		})
	}
	input, errIn := os.Create(filepath.Join(dir, serverInput))
	output, errOut := os.Create(filepath.Join(dir, serverOutput))
	err := errors.Join(errIn, errOut)
	if err == nil {
		err = server.Run(context.Background(), tapped(os.Stdin, os.Stdout, input, output))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the server:", err)
		return 1
	}
	return 0
}

// tapped is the SDK's stdio transport, with a copy of what it reads and writes. Closing it closes only w.
func tapped(r io.Reader, w io.WriteCloser, read, written io.Writer) mcp.Transport {
	return &mcp.IOTransport{
		Reader: io.NopCloser(io.TeeReader(r, read)),
		Writer: struct {
			io.Writer
			io.Closer
		}{io.MultiWriter(written, w), w},
		MaxLineLength: -1,
	}
}
