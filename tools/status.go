package tools

import (
	"context"
	"fmt"
	"slices"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// Health grades one check.
type Health string

// The grades: it works, it works in part, it does not work.
const (
	OK      Health = "ok"
	Limited Health = "limited"
	Failed  Health = "failed"
)

// Check is one line of a Status.
type Check struct {
	Name   string `json:"name"`
	Status Health `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Status says what works now. It is both hermes_status and `hermes-mcp doctor`.
type Status struct {
	// OK is false if any check failed.
	OK      bool    `json:"ok"`
	Version string  `json:"version"`
	Home    string  `json:"home"`
	Profile string  `json:"profile"`
	Checks  []Check `json:"checks"`
}

func statusTools(backends Backends) []Tool {
	return []Tool{define(Tool{
		Name: "hermes_status", Title: "Check Hermes", Toolsets: []Toolset{Messaging, Agent, Board}, Effect: reads,
		Description: "Say what works now, and the fix for whatever does not. Call it when another tool fails or finds nothing.",
	}, func(ctx context.Context, _ struct{}) (Status, error) { return Diagnose(ctx, backends), nil })}
}

// Diagnose runs every check.
func Diagnose(ctx context.Context, backends Backends) Status {
	home := backends.Store.Home()
	checks := []Check{{Name: "home", Status: OK, Detail: fmt.Sprintf("%s (profile %s)", home.Dir, home.Profile)}}
	if !backends.offers(ctx, Messaging, Agent, Board) {
		checks = nil // the other toolsets can work without a Hermes on this machine
	} else if err := home.Check(); err != nil {
		checks[0] = checkOf("home", Failed, err)
	} else {
		if backends.offers(ctx, Messaging) {
			checks = append(checks, storeChecks(ctx, backends.Store)...)
		}
		if backends.offers(ctx, Messaging, Agent) {
			checks = append(checks, gatewayChecks(ctx, backends)...)
		}
		if backends.offers(ctx, Board) {
			checks = append(checks, boardChecks(ctx, backends)...)
		}
	}
	if backends.Store.Scoped() && backends.offers(ctx, Agent, Board) {
		checks = append(checks, Check{"scope", Limited, "the agent and the board's workers can still read every chat", "Run with --toolsets messaging to close that way."})
	}
	if backends.offers(ctx, Kanban) || len(backends.Bridge.Boards) > 0 && backends.offers(ctx, Board) {
		checks = append(checks, bridgeCheck(ctx, backends.Bridge))
	}
	if backends.offers(ctx, Agent) {
		checks = append(checks, agentCheck(ctx, backends))
	}
	if backends.offers(ctx, OpenCode) {
		checks = append(checks, executorChecks(ctx, backends.Executor)...)
	}
	return Status{
		OK:      !slices.ContainsFunc(checks, func(c Check) bool { return c.Status == Failed }),
		Version: backends.Version, Home: home.Dir, Profile: home.Profile, Checks: checks,
	}
}

func checkOf(name string, grade Health, err error) Check {
	failure := problem.From(err)
	return Check{name, grade, failure.Message, failure.Hint}
}

func storeChecks(ctx context.Context, store *sessionstore.Store) []Check {
	summary, err := store.Summarize(ctx)
	if err != nil {
		return []Check{checkOf("store", Failed, err)}
	}
	follow := fmt.Sprintf("polling every %v during a wait", events.PollInterval)
	if events.NotifyIsSafe {
		follow = "file notifications, and " + follow
	}
	return []Check{
		{Name: "store", Status: OK, Detail: fmt.Sprintf("%s (schema %d)", summary.Path, summary.SchemaVersion)},
		conversationsCheck(summary), historyCheck(summary), searchCheck(summary), channelsCheck(ctx, store),
		{Name: "events", Status: OK, Detail: follow},
	}
}

func conversationsCheck(summary sessionstore.Summary) Check {
	check := Check{Name: "conversations", Status: OK, Detail: fmt.Sprintf("%d in view", summary.Conversations)}
	if summary.Scoped {
		check.Detail += ", as limited by --allow-chat and --deny-chat"
	}
	switch {
	case summary.RoutingFileErr != nil:
		check.Status, check.Fix = Limited, "Restore that file, or restart the gateway to have it rewritten."
		check.Detail += fmt.Sprintf("; %v", summary.RoutingFileErr)
		if !summary.KeyedSessions {
			check.Status = Failed
		}
	case len(summary.IdleGlobs) > 0:
		check.Detail += fmt.Sprintf("; no known chat matches %q", summary.IdleGlobs)
		fallthrough
	case summary.Conversations == 0 && summary.Scoped:
		check.Status, check.Fix = Limited, "Check the globs against the targets of `hermes-mcp call channels_list`, run without them."
	case summary.Conversations == 0:
		check.Status, check.Fix = Limited, "Set up a platform with `hermes gateway setup` and send the bot a message. CLI sessions are not shown."
	}
	return check
}

func historyCheck(summary sessionstore.Summary) Check {
	if summary.KeyedSessions {
		return Check{Name: "history", Status: OK, Detail: "whole, across resets and compaction"}
	}
	return Check{
		"history", Limited, "this store is from before Hermes 0.18, so sessions from before a reset or /branch cannot be attributed to their chat",
		"Update Hermes; sessions begun after that stay readable.",
	}
}

func searchCheck(summary sessionstore.Summary) Check {
	bound := fmt.Sprintf("scans %d rows a call", sessionstore.MaxSearchRows)
	switch {
	case !summary.WordIndex && !summary.TrigramIndex:
		return Check{"search", Limited, "Hermes's full-text index is absent or being rebuilt, so a search " + bound, "Start Hermes, which builds it."}
	case !summary.TrigramIndex:
		return Check{"search", Limited, "no trigram index, so a search for CJK text " + bound, "Update Hermes to 0.12 or later."}
	}
	return Check{Name: "search", Status: OK, Detail: "Hermes's full-text indexes"}
}

func channelsCheck(ctx context.Context, store *sessionstore.Store) Check {
	channels, warning, err := store.Channels(ctx)
	switch {
	case err != nil:
		return checkOf("channels", Failed, err)
	case warning != nil:
		return checkOf("channels", Limited, warning)
	}
	return Check{Name: "channels", Status: OK, Detail: fmt.Sprintf("%d in view; Hermes lists a new chat within five minutes", len(channels))}
}
