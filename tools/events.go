package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// syncTime is how long an event tool waits for the watcher to catch up.
const syncTime = guestdb.LockWait + time.Second

type eventHandlers struct {
	feed  *events.Feed
	types []events.Type
}

func eventTools(feed *events.Feed, types []events.Type) []Tool {
	h := eventHandlers{feed, types}
	offeredWith := []Toolset{Messaging}
	return []Tool{
		define(Tool{
			Name: "events_poll", Title: "Poll for events", Toolsets: offeredWith, Effect: reads,
			Description: "Return the events after a cursor, in order, without waiting. Pass next_cursor back as " +
				"after_cursor: each message then arrives once, even across restarts. Types: " + h.typeNames() + ".",
		}, h.poll),
		define(Tool{
			Name: "events_wait", Title: "Wait for an event", Toolsets: offeredWith, Effect: reads,
			Description: "Wait for the next event after a cursor and return it, or event: null at the timeout. " +
				"Always pass next_cursor back as after_cursor; if has_more is set, events_poll gets the rest faster.",
		}, h.wait),
	}
}

func (h eventHandlers) typeNames() string {
	names := make([]string, len(h.types))
	for i, t := range h.types {
		names[i] = string(t)
	}
	return strings.Join(names, ", ")
}

type eventSelection struct {
	AfterCursor int64    `arg:"after_cursor" default:"0" clamp:"0," doc:"next_cursor from the previous call; 0 means since this server started"`
	SessionKey  string   `arg:"session_key" doc:"Only this chat's events"`
	Types       []string `arg:"types" doc:"Only these event types"`
	FromNow     bool     `arg:"from_now" doc:"Ignore after_cursor and skip everything that has already happened"`
}

// query brings the log up to date and turns the arguments into a query of it.
// unreadable says why messages cannot arrive now.
func (h eventHandlers) query(ctx context.Context, in eventSelection) (query events.Query, unreadable, err error) {
	query.After = in.AfterCursor
	for name := range strings.FieldsFuncSeq(strings.Join(in.Types, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		t := events.Type(strings.ToLower(name))
		if !slices.Contains(h.types, t) {
			return query, nil, problem.New(problem.InvalidArgument, "Unknown event type %q", sessionstore.Clip(name, quotedLength)).
				WithHint("This server's types are: %s.", h.typeNames())
		}
		query.Types = append(query.Types, t)
	}
	if len(query.Types) == 0 {
		query.Types = h.types
	}
	if in.SessionKey != "" {
		query.Match = func(event events.Event) bool { return event.SessionKey == in.SessionKey }
	}
	unreadable = h.sync(ctx)
	if in.FromNow {
		query.After = h.feed.Log.Now()
	}
	if !slices.Contains(query.Types, events.Message) {
		unreadable = nil
	}
	return query, unreadable, ctx.Err()
}

func (h eventHandlers) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	err := h.feed.Sync(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return problem.New(guestdb.CodeBusy, "The latest messages have not been read yet").WithHint("Call again with next_cursor.")
	}
	return err
}

// Event is an event in the form that clients get.
type Event struct{ events.Event }

// MarshalJSON puts the detail's fields beside the common ones.
func (e Event) MarshalJSON() ([]byte, error) {
	common, err := Encode(struct {
		Cursor     int64       `json:"cursor"`
		Type       events.Type `json:"type"`
		SessionKey string      `json:"session_key"`
	}{e.Cursor, e.Type, e.SessionKey})
	if err != nil {
		return nil, err
	}
	detail, err := Encode(e.Detail)
	return fmt.Appendf(nil, "%s,%s", strings.TrimSuffix(common, "}"), strings.TrimPrefix(detail, "{")), err
}

// eventProgress is the part of a result that both tools share.
type eventProgress struct {
	NextCursor int64          `json:"next_cursor"`
	HasMore    bool           `json:"has_more,omitempty"`
	Gap        *events.Gap    `json:"gap,omitempty"`
	Warning    *problem.Error `json:"warning,omitempty"`
}

// progressOf warns of a store that cannot be read now. With no home at all
// and nothing to show, the call fails: that is a mistake in the set-up.
func progressOf(page events.Page, unreadable error) (eventProgress, error) {
	progress := eventProgress{NextCursor: page.Next, HasMore: page.HasMore, Gap: page.Gap}
	if unreadable == nil {
		return progress, nil
	}
	if len(page.Events) == 0 && problem.Is(unreadable, hermeshome.CodeMissing) {
		return progress, unreadable
	}
	progress.Warning = problem.From(unreadable)
	return progress, nil
}

type pollArguments struct {
	eventSelection
	Limit int `arg:"limit" default:"20" clamp:"1,200" doc:"Most events to return"`
}

type eventList struct {
	Events []Event `json:"events"`
	eventProgress
}

func (l *eventList) shrink(ratio float64) bool {
	keep, ok := fewer(len(l.Events), ratio)
	if ok {
		l.Events, l.NextCursor, l.HasMore = l.Events[:keep], l.Events[keep-1].Cursor, true
	}
	return ok
}

func (h eventHandlers) poll(ctx context.Context, in pollArguments) (*eventList, error) {
	query, unreadable, err := h.query(ctx, in.eventSelection)
	if err != nil {
		return nil, err
	}
	query.Limit = in.Limit
	page, err := h.feed.Log.Read(ctx, query)
	if err != nil {
		return nil, err
	}
	list := &eventList{Events: make([]Event, len(page.Events))}
	for i, event := range page.Events {
		list.Events[i] = Event{event}
	}
	list.eventProgress, err = progressOf(page, unreadable)
	return list, err
}

type waitArguments struct {
	eventSelection
	TimeoutMS int `arg:"timeout_ms" default:"30000" clamp:"0,300000" doc:"How long to wait, in milliseconds"`
}

type awaitedEvent struct {
	Event  *Event `json:"event"`
	Reason string `json:"reason,omitempty"`
	eventProgress
}

func (h eventHandlers) wait(ctx context.Context, in waitArguments) (*awaitedEvent, error) {
	deadline := time.Now().Add(time.Duration(in.TimeoutMS) * time.Millisecond)
	query, unreadable, err := h.query(ctx, in.eventSelection)
	if err != nil {
		return nil, err
	}
	query.Limit = 1
	page, err := h.feed.Log.Wait(ctx, query, time.Until(deadline))
	if err != nil {
		return nil, err
	}
	awaited := &awaitedEvent{}
	switch {
	case len(page.Events) > 0:
		awaited.Event, unreadable = &Event{page.Events[0]}, nil
	case page.Interrupted():
		awaited.Reason = "gap"
	default:
		awaited.Reason = "timeout"
		if slices.Contains(query.Types, events.Message) {
			unreadable = h.feed.Watcher.Err()
		}
	}
	awaited.eventProgress, err = progressOf(page, unreadable)
	return awaited, err
}
