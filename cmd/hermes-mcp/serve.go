package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hermes-mcp/hermes-mcp/internal/server"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// baselineTime is how long start-up waits to learn where "since this server
// started" lies. A store that is locked for longer is dated afterwards.
const baselineTime = 250 * time.Millisecond

func serveCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on stdin and stdout",
		Long:  "Serve MCP on stdin and stdout. An MCP client starts this for you: see `hermes-mcp config`.",
		Args:  cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			senders, err := s.channelSenders(a.Toolsets)
			if err != nil {
				return err
			}
			stdio := server.Stdio{Registry: a.registry, Version: a.Version, In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Logger: a.logger}
			if senders != nil {
				stdio.Pushes = func(ctx context.Context, push func(tools.Push) error) { a.PushFrom(ctx, senders, push) }
			}
			if screenOf(stdio.Out).width > 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "Waiting for an MCP client on stdin. To connect one, see `hermes-mcp config --help`; to try a tool, `hermes-mcp call`.")
			}
			a.beginFollowing(cmd.Context())
			return stdio.Serve(cmd.Context())
		}),
	}
	s.registerChannel(cmd.Flags())
	return cmd
}

func (s *settings) registerChannel(flags *pflag.FlagSet) {
	flags.BoolVar(&s.channel, "channel", false, "push new messages into Claude Code, as a channel")
	flags.StringSliceVar(&s.channelFrom, "channel-from", nil, "push only what this `platform:user_id` types (repeatable)")
}

// channelSenders returns nil unless the server is to be a channel.
func (s *settings) channelSenders(toolsets []tools.Toolset) ([]string, error) {
	if !s.channel && len(s.channelFrom) == 0 {
		return nil, nil
	}
	senders, err := tools.ParseSenders(s.channelFrom)
	if err == nil && (!s.channel || !slices.Contains(toolsets, tools.Messaging)) {
		err = errors.New("--channel-from needs --channel and the messaging toolset")
	}
	return senders, err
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
		go a.Store.Refresh(context.WithoutCancel(ctx))
	}
}
