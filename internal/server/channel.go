package server

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/tools"
)

// firstHandshakeFreeRevision is the first with which Claude Code does not register a channel.
const firstHandshakeFreeRevision = "2026-07-28"

const channelInstructions = "\n\nMessages from people whom the user chose arrive as <channel> tags. " +
	"Hermes answers them too. To reply, call messages_send with the tag's target."

// Pushes calls push for each message to hand to the client, until ctx ends.
type Pushes func(ctx context.Context, push func(tools.Push) error)

// asChannel makes a server a Claude Code channel, which starts pushing once the client is ready.
func asChannel(ctx context.Context, conn *lineConn, pushes Pushes) func(*mcp.ServerOptions) {
	return func(options *mcp.ServerOptions) {
		options.Instructions += channelInstructions
		options.Capabilities.Experimental = map[string]any{"claude/channel": struct{}{}}
		options.SupportedProtocolVersions = slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(revision string) bool {
			return revision >= firstHandshakeFreeRevision
		})
		options.InitializedHandler = func(context.Context, *mcp.InitializedRequest) {
			go pushes(ctx, func(push tools.Push) error {
				params, _ := json.Marshal(push) // it holds only strings
				// The SDK sends no method that it does not know.
				return conn.Write(ctx, &jsonrpc.Request{Method: "notifications/claude/channel", Params: params})
			})
		}
	}
}
