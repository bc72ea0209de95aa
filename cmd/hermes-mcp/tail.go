package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

const tailPageSize = 200

func tailCommand(s *settings) *cobra.Command {
	var asJSON bool
	var after int64
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Follow events in the terminal",
		Long:  "Print each event as it happens, until interrupted.",
		Args:  cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			ctx := cmd.Context()
			a.beginFollowing(ctx)
			fmt.Fprintf(cmd.ErrOrStderr(), "Following %s. Press Ctrl-C to stop.\n", printable(a.Store.Home().Dir))
			query := events.Query{After: after, Types: a.EventTypes(ctx), Match: a.Visible(ctx), Limit: tailPageSize}
			for {
				page, err := a.Feed.Log.Wait(ctx, query, time.Hour)
				if errors.Is(err, context.Canceled) {
					return nil
				}
				if err == nil {
					err = printPage(cmd.OutOrStdout(), page, asJSON)
				}
				if err != nil {
					return err
				}
				query.After = page.Next
			}
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each event as a line of JSON")
	cmd.Flags().Int64Var(&after, "after-cursor", 0, "first catch up from this `cursor`")
	return cmd
}

func printPage(out io.Writer, page events.Page, asJSON bool) error {
	var lines []string
	if page.Gap != nil {
		lines = append(lines, "-- gap: "+page.Gap.Reason)
		if asJSON {
			lines[0] = jsonLine(map[string]any{"gap": page.Gap})
		}
	}
	for _, event := range page.Events {
		if asJSON {
			lines = append(lines, jsonLine(tools.Event{Event: event}))
		} else {
			lines = append(lines, describeEvent(event))
		}
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}

func jsonLine(value any) string {
	encoded, _ := tools.Encode(value) // events hold only strings and numbers
	return printableJSON(encoded)
}

func describeEvent(event events.Event) string {
	message, ok := event.Detail.(*events.MessageDetail)
	if !ok {
		return printable(fmt.Sprintf("%s  %s  %s %s", time.Now().Format(time.TimeOnly), event.SessionKey, event.Type, jsonLine(event.Detail)))
	}
	stamp, _ := strconv.ParseFloat(message.Timestamp, 64) // we wrote it
	speaker, text := cmp.Or(message.Sender, message.Role), message.Content
	if message.Truncated {
		text += "…"
	}
	return printable(fmt.Sprintf("%s  %s  %s: %s", time.Unix(int64(stamp), 0).Format(time.TimeOnly), event.SessionKey, speaker, text))
}
