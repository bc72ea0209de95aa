package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/internal/server"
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
			// The first call finds the list of chats read; it also reports any failure.
			go a.Store.Summarize(cmd.Context()) //nolint:errcheck // see above
			return server.ServeStdio(cmd.Context(), a.registry, a.Version, cmd.InOrStdin(), cmd.OutOrStdout(), a.logger)
		}),
	}
}

// beginFollowing starts the watcher, which logs any failure and keeps trying.
func (a *app) beginFollowing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, baselineTime)
	defer cancel()
	a.Feed.Start()
	select {
	case <-a.Feed.Watcher.Started():
	case <-ctx.Done():
	}
}
