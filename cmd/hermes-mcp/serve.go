package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/internal/server"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// baselineTime is how long start-up waits to learn where "since this server
// started" lies. A store that is locked for longer is dated afterwards.
const baselineTime = 250 * time.Millisecond

func serveCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on stdin and stdout",
		Long:  "Serve MCP on stdin and stdout. An MCP client starts this for you: see `hermes-mcp config`.",
		Args:  cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			a.beginFollowing(cmd.Context())
			return server.ServeStdio(cmd.Context(), a.registry, a.Version, cmd.InOrStdin(), cmd.OutOrStdout(), a.logger)
		}),
	}
}

// beginFollowing starts the watchers, which log any failure and keep trying.
func (a *app) beginFollowing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, baselineTime)
	defer cancel()
	_ = a.Sync(ctx, tools.EventTypes(a.Toolsets)...)
	if slices.Contains(a.Toolsets, tools.Messaging) {
		// The first call then finds the list of chats read, or reports the failure itself.
		go a.Store.Summarize(context.WithoutCancel(ctx)) //nolint:errcheck // see above
	}
}
