package tools

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

type boardHandlers struct{ Backends }

func boardTool(name string, effect Effect, description string) Tool {
	return Tool{Name: name, Toolsets: []Toolset{Board}, Effect: effect, Description: description}
}

func boardReadTools(backends Backends) []Tool {
	h := boardHandlers{backends}
	return []Tool{
		define(boardTool("hb_health", reads, "Probe the kanban files, the dashboard and the CLI."), h.health),
		define(boardTool("hb_list_boards", reads, "List the kanban boards with their task counts."), h.boards),
		define(boardTool("hb_list_tasks", reads, "List tasks by priority, then age. Long bodies are left out."), h.tasks),
		define(boardTool("hb_show_task", reads, "Get a task with its body, latest_summary, comments, events, runs and links. With wait_seconds, first wait until its worker is through."), h.show),
		define(boardTool("hb_get_runs", reads, "List a task's attempts, with outcomes and summaries."), h.runs),
		define(boardTool("hb_get_stats", reads, "Count a board's tasks by status and assignee."), h.stats),
		define(boardTool("hb_tail_events", reads, "List a task's latest events. To wait for one, use events_wait."), h.tail),
	}
}

// onBoard names a board that defaults to the current one.
type onBoard struct {
	Board string `arg:"board" doc:"Default: the current one"`
}

type ofTask struct {
	TaskID string `arg:"task_id,required" doc:"As t_1a2b3c4d"`
}

func (t ofTask) id() string { return strings.TrimSpace(t.TaskID) }

type pageOfRecords struct {
	Limit int `arg:"limit" default:"50" clamp:"1,200"`
	fromOffset
}

func (h boardHandlers) boards(ctx context.Context, in pageOfRecords) (*recordList, error) {
	boards, err := h.Boards.Store.Boards(ctx)
	list := &recordList{}
	list.Boards, list.offsetPage = pageOf(allClipped(boards, shownText), in.Offset, in.Limit)
	return list, err
}

type taskFilters struct {
	onBoard
	Status   string `arg:"status" doc:"triage, todo, scheduled, ready, running, blocked, review, done or archived"`
	Assignee string `arg:"assignee"`
	Mine     bool   `arg:"mine" doc:"Only tasks assigned to your profile"`
	Tenant   string `arg:"tenant"`
	Archived bool   `arg:"include_archived"`
	pageOfRecords
}

const knownStatuses = " triage todo scheduled ready running blocked review done archived "

func (h boardHandlers) tasks(ctx context.Context, in taskFilters) (*recordList, error) {
	board, err := h.Boards.Store.Board(in.Board)
	if err != nil {
		return nil, err
	}
	normal := func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
	query := boardstore.TaskQuery{
		Status: normal(in.Status), Assignee: normal(in.Assignee), Tenant: in.Tenant, WithArchived: in.Archived, Offset: in.Offset, Limit: in.Limit + 1,
	}
	if in.Mine && query.Assignee != "" {
		return nil, problem.New(problem.InvalidArgument, "Both mine and assignee are set").WithHint("Pass one of them.")
	}
	if in.Mine {
		query.Assignee = cmp.Or(access.From(ctx).Profile, h.CLI.Home.Profile)
	}
	tasks, err := board.Tasks(ctx, query)
	if err != nil {
		return nil, err
	}
	// A later release's status is fine, but a misspelt one must not look like an empty board.
	if status := query.Status; len(tasks) == 0 && status != "" && !strings.Contains(knownStatuses, " "+status+" ") {
		if stats, _ := board.Stats(ctx); stats.ByStatus[status] == 0 {
			return nil, problem.New(problem.InvalidArgument, "Unknown status %.60q", status).WithHint("Choose from:%s.", strings.TrimRight(knownStatuses, " "))
		}
	}
	list := &recordList{Board: board.Slug, Tasks: allClipped(tasks[:min(len(tasks), in.Limit)], listedText)}
	for _, task := range list.Tasks {
		if task["body_length"] != nil {
			delete(task, "body")
		}
	}
	list.offsetPage = newOffsetPage(in.Offset, len(list.Tasks), len(tasks) > in.Limit)
	return list, nil
}

type showArguments struct {
	onBoard
	ofTask
	Wait int `arg:"wait_seconds" clamp:"0,3600" doc:"How long to wait while it is todo, scheduled, ready or running"`
	partOfTask
}

// awaitTask returns a task once it needs no more waiting for, or after limit with a note that says so.
func (h boardHandlers) awaitTask(ctx context.Context, board *boardstore.Board, id string, limit time.Duration) (record, error) {
	if limit == 0 {
		return board.Show(ctx, id)
	}
	query := events.Query{Types: []events.Type{events.Task}, Limit: 1, Match: func(event events.Event) bool {
		change, _ := event.Detail.(boardstore.Change)
		return change.TaskID == id
	}}
	for deadline := time.Now().Add(limit); ; {
		_ = h.Sync(ctx, events.Task) // the read below meets any failure that matters
		query.After = h.Feed.Log.Now()
		task, err := board.Show(ctx, id)
		if err != nil || !slices.Contains([]string{"todo", "scheduled", "ready", "running"}, task.Text("status")) {
			return task, err
		}
		if !time.Now().Before(deadline) {
			return task.With(record{"note": cmp.Or(h.whyIdle(task), "It has not ended yet. Call again to wait longer.")}), nil
		}
		if _, err := h.Feed.Log.Wait(ctx, query, time.Until(deadline)); err != nil {
			return nil, err
		}
	}
}

func (h boardHandlers) show(ctx context.Context, in showArguments) (shrinker, error) {
	board, err := h.Boards.Store.Board(in.Board)
	if err != nil {
		return nil, err
	}
	task, err := h.awaitTask(ctx, board, in.id(), time.Duration(in.Wait)*time.Second)
	if err != nil {
		return nil, err
	}
	return in.show(task.With(record{"board": board.Slug}))
}

func (h boardHandlers) history(ctx context.Context, slug, id, kind string, offset, limit int) ([]record, offsetPage, error) {
	board, err := h.Boards.Store.Board(slug)
	if err != nil {
		return nil, offsetPage{}, err
	}
	records, err := board.History(ctx, id, kind, offset, limit+1)
	page := allClipped(records[max(len(records)-limit, 0):], shownText)
	return page, newOffsetPage(offset, len(page), len(records) > limit), err
}

type runsArguments struct {
	onBoard
	ofTask
	pageOfRecords
}

func (h boardHandlers) runs(ctx context.Context, in runsArguments) (*recordList, error) {
	runs, page, err := h.history(ctx, in.Board, in.id(), "runs", in.Offset, in.Limit)
	return &recordList{offsetPage: page, Runs: runs}, err
}

type tailArguments struct {
	runsArguments
	Lines int `arg:"lines" clamp:"1,200" doc:"Same as limit"`
}

func (h boardHandlers) tail(ctx context.Context, in tailArguments) (*recordList, error) {
	latest, page, err := h.history(ctx, in.Board, in.id(), "events", in.Offset, cmp.Or(in.Lines, in.Limit))
	return &recordList{offsetPage: page, Events: latest}, err
}

type boardStats struct {
	Board string `json:"board"`
	boardstore.Stats
}

func (h boardHandlers) stats(ctx context.Context, in onBoard) (*boardStats, error) {
	board, err := h.Boards.Store.Board(in.Board)
	if err != nil {
		return nil, err
	}
	stats, err := board.Stats(ctx)
	return &boardStats{board.Slug, stats}, err
}
