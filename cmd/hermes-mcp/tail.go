package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

const tailPageSize = 200

func tailCommand(s *settings) *cobra.Command {
	var asJSON bool
	var after int64
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Follow events in the terminal",
		Long: "Print each message, approval and board change as it happens, until interrupted.\n" +
			"Answer an approval with `hermes-mcp call permissions_respond id=ID decision=allow-once` (or deny).",
		Args: cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			ctx := cmd.Context()
			a.beginFollowing(ctx)
			fmt.Fprintf(cmd.ErrOrStderr(), "Following %s. Press Ctrl-C to stop.\n", printable(a.Store.Home().Dir))
			describe := func(event gjson.Result) string { return printableJSON(event.Raw) }
			if s := screenOf(cmd.OutOrStdout()); !asJSON {
				describe = func(event gjson.Result) string { return a.describeEvent(ctx, s, event) }
			}
			query := events.Query{After: after, Types: a.EventTypes(ctx), Match: a.Visible(ctx), Limit: tailPageSize}
			for {
				page, err := a.Feed.Log.Wait(ctx, query, time.Hour)
				if errors.Is(err, context.Canceled) {
					return nil
				}
				if err == nil {
					err = printPage(cmd.OutOrStdout(), page, describe)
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

func printPage(out io.Writer, page events.Page, describe func(event gjson.Result) string) error {
	var lines []any
	if page.Gap != nil {
		lines = append(lines, map[string]any{"gap": page.Gap})
	}
	for _, event := range page.Events {
		lines = append(lines, tools.Event{Event: event})
	}
	for _, line := range lines {
		encoded, _ := tools.Encode(line) // events hold only strings and numbers
		if _, err := fmt.Fprintln(out, describe(gjson.Parse(encoded))); err != nil {
			return err
		}
	}
	return nil
}

// describeEvent returns one line: when, where, and what happened.
func (a *app) describeEvent(ctx context.Context, s screen, event gjson.Result) string {
	field := func(name string) string { return event.Get(name).String() }
	when, where, what := time.Now(), a.nameOfChat(ctx, field("session_key")), ""
	switch field("type") {
	case "":
		where, what = "gap", s.paint(yellow, field("gap.reason"))
	case "message":
		when, what = time.Unix(int64(event.Get("timestamp").Float()), 0), printable(strings.TrimPrefix(field("content"), "["+field("sender")+"] "))
		if event.Get("truncated").Bool() {
			what += "…"
		}
		what = s.paint(bold, cmp.Or(field("sender"), strings.Replace(field("role"), "assistant", "Hermes", 1))+":") + " " + what
	case "approval_requested":
		what = s.paint(yellow, "approval "+field("approval_id")+" needed:") + " " + printable(cmp.Or(field("command"), field("note")))
	case "approval_resolved":
		what = printable("approval " + field("approval_id") + " ended: " + field("outcome"))
	case "task":
		where, what = "board "+field("board"), s.paint(bold, field("task_id")+" "+field("kind"))+" "+printable("("+field("status")+") "+field("title"))
	default:
		what = printableJSON(event.Raw)
	}
	layout := time.TimeOnly
	if when.Format(time.DateOnly) != time.Now().Format(time.DateOnly) {
		layout = time.DateTime
	}
	return s.paint(faint, when.Format(layout)) + "  " + s.paint(cyan, where) + "  " + what
}

// nameOfChat returns the key itself for what is no chat, such as a job.
func (a *app) nameOfChat(ctx context.Context, key string) string {
	if key == "" {
		return ""
	}
	chat, err := a.Store.Conversation(ctx, key)
	if err != nil {
		return key
	}
	return chat.Chat.Platform + " " + sessionstore.Clip(cmp.Or(chat.Name, chat.Chat.ID), 40)
}
