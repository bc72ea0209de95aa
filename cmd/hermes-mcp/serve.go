package main

import (
	"context"
	"errors"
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
	var channel bool
	var channelFrom []string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on stdin and stdout",
		Long:  "Serve MCP on stdin and stdout. An MCP client starts this for you: see `hermes-mcp config`.",
		Args:  cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			stdio := server.Stdio{Registry: a.registry, Version: a.Version, In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Logger: a.logger}
			if channel || len(channelFrom) > 0 {
				senders, err := tools.ParseSenders(channelFrom)
				if err != nil {
					return err
				}
				if !channel || !slices.Contains(a.Toolsets, tools.Messaging) {
					return errors.New("--channel-from needs --channel and the messaging toolset")
				}
				stdio.Pushes = func(ctx context.Context, push func(tools.Push) error) { a.PushFrom(ctx, senders, push) }
			}
			a.beginFollowing(cmd.Context())
			return stdio.Serve(cmd.Context())
		}),
	}
	cmd.Flags().BoolVar(&channel, "channel", false, "push new messages into Claude Code, as a channel")
	cmd.Flags().StringSliceVar(&channelFrom, "channel-from", nil, "push only what this `platform:user_id` types (repeatable)")
	return cmd
}

// beginFollowing starts the watchers, which log any failure and keep trying.
func (a *app) beginFollowing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, baselineTime)
	defer cancel()
	_ = a.Sync(ctx, a.EventTypes(ctx)...)
	if a.Executor != nil {
		go a.Executor.Recover() //nolint:errcheck // every call recovers too, and reports a failure
	}
	if slices.Contains(a.Toolsets, tools.Messaging) {
		// The first call then finds the list of chats read, or reports the failure itself.
		go a.Store.Summarize(context.WithoutCancel(ctx)) //nolint:errcheck // see above
	}
}
