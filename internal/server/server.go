// Package server speaks MCP for a tool registry.
package server

import (
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// progressInterval keeps a client from giving up on a long call.
const progressInterval = 10 * time.Second

// lifetimes end the calls that only read, and those that write.
type lifetimes struct{ reads, writes context.Context }

// newServer returns an MCP server, with options that adjust may change.
//
// The registry answers tools/list and tools/call itself. Registering each tool
// with the SDK would cost most of our start-up, and would be a second list.
func newServer(life lifetimes, registry *tools.Registry, version string, adjust func(*mcp.ServerOptions)) *mcp.Server {
	options := &mcp.ServerOptions{
		Instructions: registry.Instructions(life.reads),
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		// Each caller has a list of its own.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	}
	if adjust != nil {
		adjust(options)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "hermes-mcp", Title: "Hermes Agent", Version: version}, options)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); ok {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				until := life.reads
				if registry.Writes(call.Params.Name) {
					until = life.writes
				}
				defer context.AfterFunc(until, cancel)()
				// The SDK lets a call over HTTP outlive its client.
				if a, overHTTP := ctx.Value(admissionKey{}).(*admission); overHTTP {
					end, err := a.beginCall()
					if err != nil {
						return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: err.Error()}
					}
					defer end()
					defer context.AfterFunc(a.ctx, cancel)()
				}
				return callTool(ctx, registry, call)
			}
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools = registry.Definitions(ctx)
			}
			if hello, ok := result.(*mcp.InitializeResult); ok && err == nil && access.From(ctx).Remote() {
				hello.Instructions = registry.Instructions(ctx)
			}
			return result, err
		}
	})
	return server
}

// callResult has the wire form of mcp.CallToolResult. That type's nested
// marshallers pass over the text three times, which costs more than the query.
type callResult struct {
	mcp.ResultBase
	Content    []contentBlock  `json:"content"`
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	IsError    bool            `json:"isError,omitempty"`
	ResultType string          `json:"resultType,omitempty"`
}

type contentBlock struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	MIMEType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data,omitempty"`
}

func callTool(ctx context.Context, registry *tools.Registry, call *mcp.CallToolRequest) (mcp.Result, error) {
	if token := call.Params.GetProgressToken(); token != nil {
		report, stop := reportProgress(ctx, call.Session, token)
		defer stop()
		ctx = tools.WithProgress(ctx, report)
	}
	result, err := registry.Call(ctx, call.Params.Name, call.Params.Arguments)
	if err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	wire := &callResult{Content: []contentBlock{{Type: "text", Text: result.Text}}, IsError: result.IsError}
	if result.Structured {
		wire.Structured = json.RawMessage(result.Text)
	}
	for _, image := range result.Images {
		wire.Content = append(wire.Content, contentBlock{Type: "image", MIMEType: image.MIMEType, Data: image.Data})
	}
	// Revisions that name themselves in each request also label each result.
	if _, named := call.Params.Meta[mcp.MetaKeyProtocolVersion]; named {
		wire.ResultType = "complete"
	}
	return wire, nil
}

// reportProgress tells the client what is reported, and that the call is alive, until stop is called.
func reportProgress(ctx context.Context, session *mcp.ServerSession, token any) (report func(string), stop func()) {
	const backlog = 64
	messages, done := make(chan string, backlog), make(chan struct{})
	go func() {
		defer close(done)
		for started, ticks := time.Now(), time.Tick(progressInterval); ; {
			message, open := "Still waiting", true
			select {
			case message, open = <-messages:
			case <-ticks:
			}
			if !open {
				return
			}
			// A client that has gone is noticed by the call itself.
			_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(started).Seconds(), Message: message})
		}
	}()
	report = func(message string) {
		select {
		case messages <- message:
		default: // a slow client misses some
		}
	}
	return report, func() {
		close(messages)
		<-done
	}
}
