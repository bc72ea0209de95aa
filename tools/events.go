package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

type eventHandlers struct{ Backends }

func eventTools(backends Backends) []Tool {
	h := eventHandlers{backends}
	offeredWith := []Toolset{Messaging, Agent, Board}
	return []Tool{
		define(Tool{
			Name: "events_poll", Title: "Poll for events", Toolsets: offeredWith, Effect: reads,
			Description: "Return the events after a cursor, in order, without waiting. Pass next_cursor back as " +
				"after_cursor: each message then arrives once, even across restarts. Types: " + typeNames(h.EventTypes(context.Background())) + ".",
		}, h.poll),
		define(Tool{
			Name: "events_wait", Title: "Wait for an event", Toolsets: offeredWith, Effect: reads,
			Description: "Wait for the next event after a cursor and return it, or event: null at the timeout. " +
				"Always pass next_cursor back as after_cursor; if has_more is set, events_poll gets the rest faster.",
		}, h.wait),
	}
}

func typeNames(types []events.Type) string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = string(t)
	}
	return strings.Join(names, ", ")
}

type eventSelection struct {
	AfterCursor int64    `arg:"after_cursor" default:"0" clamp:"0," doc:"next_cursor from the previous call; 0 means since this server started"`
	SessionKey  string   `arg:"session_key" doc:"Only this chat's events"`
	Types       []string `arg:"types" doc:"Only these event types"`
	Role        string   `arg:"role" enum:"user,assistant" doc:"Only people's messages, or only Hermes's"`
	Board       string   `arg:"board" doc:"Only this board's events"`
	TaskID      string   `arg:"task_id" doc:"Only this task's events"`
	FromNow     bool     `arg:"from_now" doc:"Ignore after_cursor and skip everything that has already happened"`
}

// query brings the log up to date and turns the arguments into a query of it.
// unreadable says why some events cannot arrive now.
func (h eventHandlers) query(ctx context.Context, in eventSelection) (query events.Query, unreadable, err error) {
	offered := h.EventTypes(ctx)
	if query.After = in.AfterCursor; len(offered) == 0 {
		return query, nil, problem.New(problem.Forbidden, "This profile gets no events").WithHint("It needs a tool that shows them, such as messages_read or hb_list_tasks.")
	}
	for name := range strings.FieldsFuncSeq(strings.Join(in.Types, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		t := events.Type(strings.ToLower(name))
		if !slices.Contains(offered, t) {
			return query, nil, problem.New(problem.InvalidArgument, "Unknown event type %q", sessionstore.Clip(name, quotedLength)).
				WithHint("Your types are: %s.", typeNames(offered))
		}
		query.Types = append(query.Types, t)
	}
	board, taskID := strings.ToLower(strings.TrimSpace(in.Board)), strings.TrimSpace(in.TaskID)
	if len(query.Types) == 0 {
		if query.Types = offered; board+taskID != "" && slices.Contains(offered, events.Task) {
			query.Types = []events.Type{events.Task}
		}
	}
	visible := h.Visible(ctx)
	query.Match = func(event events.Event) bool {
		change, _ := event.Detail.(boardstore.Change)
		message, isMessage := event.Detail.(*events.MessageDetail)
		return (in.Role == "" || isMessage && message.Role == in.Role) && (in.SessionKey == "" || event.SessionKey == in.SessionKey) &&
			(board == "" || change.Board == board) && (taskID == "" || change.TaskID == taskID) && visible(event)
	}
	if unreadable = cmp.Or(h.Sync(ctx, query.Types...), h.approvalsUnseen(ctx, in, query), h.boardMissing(ctx, in, query)); in.FromNow {
		query.After = h.Feed.Log.Now()
	}
	return query, unreadable, ctx.Err()
}

// boardMissing says that the board or the task asked for does not exist. It is only a warning, since a board may yet be made.
func (h eventHandlers) boardMissing(ctx context.Context, in eventSelection, query events.Query) error {
	if !slices.Contains(query.Types, events.Task) {
		return nil
	}
	boards, id := h.Boards.Store.Distinct, strings.TrimSpace(in.TaskID)
	if in.Board != "" {
		board, err := h.Boards.Store.Board(in.Board)
		if err != nil {
			return err
		}
		boards = func() []*boardstore.Board { return []*boardstore.Board{board} }
	}
	if id == "" || slices.ContainsFunc(boards(), func(board *boardstore.Board) bool {
		_, err := board.Task(ctx, id)
		return !problem.Is(err, problem.NotFound)
	}) {
		return nil
	}
	return problem.New(problem.NotFound, "Task %.80q not found", id).WithHint("Check the id and the board; hb_list_tasks has them.")
}

// Visible returns the test of which events are the caller's business.
func (b Backends) Visible(ctx context.Context) func(events.Event) bool {
	viewer := b.viewer(ctx)
	return func(event events.Event) bool {
		switch detail := event.Detail.(type) {
		case *approvalDetail:
			return viewer.Sees(detail.approval)
		case *jobDetail:
			return detail.job.BelongsTo(viewer.Caller)
		}
		return true
	}
}

// approvalsUnseen warns someone who asked for approvals by name that chats' cannot arrive.
func (h eventHandlers) approvalsUnseen(ctx context.Context, in eventSelection, query events.Query) error {
	if len(in.Types) > 0 && slices.Contains(query.Types, approvalRequested) && h.viewer(ctx).Chats {
		if blind := h.Approvals.Sync(ctx); blind != nil {
			return chatsUnseen(blind)
		}
	}
	return nil
}

// Event is an event in the form that clients get.
type Event struct{ events.Event }

// MarshalJSON puts the detail's fields beside the common ones.
func (e Event) MarshalJSON() ([]byte, error) {
	common, err := Encode(struct {
		Cursor     int64       `json:"cursor"`
		Type       events.Type `json:"type"`
		SessionKey string      `json:"session_key,omitempty"`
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
	page, err := h.Feed.Log.Read(ctx, query)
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
	page, err := h.Feed.Log.Wait(ctx, query, time.Until(deadline))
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
		if unreadable = cmp.Or(h.approvalsUnseen(ctx, in.eventSelection, query), h.boardMissing(ctx, in.eventSelection, query)); slices.Contains(query.Types, events.Message) {
			unreadable = cmp.Or(h.Feed.Watcher.Err(), unreadable)
		}
	}
	awaited.eventProgress, err = progressOf(page, unreadable)
	return awaited, err
}
