package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/kanban"
	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// maxBatch is how many tasks one call can change.
const maxBatch = 50

var (
	adds     = Effect{Writes: true}
	replaces = Effect{Writes: true, Destructive: true, Idempotent: true}
	// A ready task is picked up by a worker, which can do anything.
	startsWork = Effect{Writes: true, OpenWorld: true}
)

func boardWriteTools(backends Backends) []Tool {
	h := boardHandlers{backends}
	return []Tool{
		define(boardTool("hb_create_board", replaces, "Create a board, or update the given fields of one that exists."), h.createBoard),
		define(boardTool("hb_create_task", startsWork, "Create a task. Once it is ready and assigned, the gateway starts a worker on it; hb_show_task can wait for the result."), h.createTask),
		define(boardTool("hb_import_spec", startsWork, "Create one task for a spec at a commit. Give board and repo, or a project or repo that the server knows."), h.importSpec),
		define(boardTool("hb_assign_task", replaces, "Assign a task that is not running."), h.assign),
		define(boardTool("hb_complete_task", replaces, "Mark ready, running or blocked tasks done. Deletes a scratch workspace."), h.complete),
		define(boardTool("hb_block_task", replaces, "Block ready or running tasks. One blocked a second time lands in triage."), h.block),
		define(boardTool("hb_unblock_task", replaces, "Release blocked or scheduled tasks."), h.unblock),
		define(boardTool("hb_archive_task", replaces, "Archive tasks, releasing their children. A running worker is not stopped."), h.archive),
		define(boardTool("hb_add_comment", adds, "Comment on a task; its next worker reads it."), h.comment),
		define(boardTool("hb_link_tasks", Effect{Writes: true, Idempotent: true}, "Make a child task wait for a parent."), h.linker(kanban.Link)),
		define(boardTool("hb_unlink_tasks", replaces, "Stop a child task waiting for a parent."), h.linker(kanban.Unlink)),
		define(boardTool("hb_specify_task", Effect{Writes: true, Destructive: true, OpenWorld: true}, "Have a model rewrite a triage task as a full spec and queue it."), h.specify),
		define(boardTool("hb_dispatch_tasks", Effect{Writes: true, Destructive: true, OpenWorld: true}, "Start workers on ready tasks now."), h.dispatch),
		define(boardTool("hb_send_heartbeat", adds, "Record that a running task is alive. Does not extend its claim."), h.heartbeat),
	}
}

func author(ctx context.Context) string { return cmp.Or(access.From(ctx).Profile, "hermes-mcp") }

// written returns a task as the store has it now.
func written(ctx context.Context, board *boardstore.Board, id string, done kanban.Done, cursor int64) record {
	task, err := board.Task(context.WithoutCancel(ctx), id)
	task = clipped(task, shownText).With(record{"id": id, "board": board.Slug, "ok": true, "cursor": cursor})
	if done.Route != "" {
		task["route"] = done.Route
	}
	if err != nil {
		task["warning"] = problem.New(problem.From(err).Code, "The change was made, but the task cannot be read back: %v", err)
	}
	return task
}

func (h boardHandlers) apply(ctx context.Context, slug, id string, change kanban.Change) (record, error) {
	board, err := h.Boards.Store.Board(slug)
	if err != nil {
		return nil, err
	}
	cursor := h.cursorNow(ctx)
	done, err := h.Boards.Apply(ctx, board, id, change)
	if err != nil {
		return nil, err
	}
	return written(ctx, board, id, done, cursor), nil
}

type someTasks struct {
	onBoard
	TaskID  string   `arg:"task_id" doc:"One task"`
	TaskIDs []string `arg:"task_ids" doc:"Or several"`
}

// applyToEach makes one call a task, since Hermes's bulk calls drop reasons and summaries.
func (h boardHandlers) applyToEach(ctx context.Context, in someTasks, change kanban.Change) (record, error) {
	ids := in.TaskIDs
	if len(ids) == 0 && in.TaskID != "" {
		ids = []string{in.TaskID}
	}
	switch {
	case len(ids) == 0 || len(ids) > maxBatch:
		return nil, problem.New(problem.InvalidArgument, "Provide task_id or task_ids").WithHint("A call takes 1 to %d tasks.", maxBatch)
	case len(ids) == 1:
		return h.apply(ctx, in.Board, strings.TrimSpace(ids[0]), change)
	}
	board, err := h.Boards.Store.Board(in.Board)
	if err != nil {
		return nil, err
	}
	cursor, results := h.cursorNow(ctx), make([]record, len(ids))
	for i, id := range ids {
		task, err := h.apply(ctx, board.Slug, strings.TrimSpace(id), change)
		if results[i] = (record{"id": id, "ok": true, "status": task["status"]}); err != nil {
			failure := describeFailure(err)
			results[i] = clipped(record{"id": id, "ok": false, "error": failure.Message, "code": failure.Code}, listedText/2)
		}
	}
	return record{"results": results, "cursor": cursor}, nil
}

type assignArguments struct {
	onBoard
	ofTask
	Assignee string `arg:"assignee,required" doc:"A Hermes profile, or none"`
}

func (h boardHandlers) assign(ctx context.Context, in assignArguments) (record, error) {
	return h.apply(ctx, in.Board, in.id(), kanban.Assign(in.Assignee))
}

type completeArguments struct {
	someTasks
	Summary  string          `arg:"summary" doc:"The hand-off for child tasks"`
	Result   string          `arg:"result"`
	Metadata json.RawMessage `arg:"metadata"`
}

func (h boardHandlers) complete(ctx context.Context, in completeArguments) (record, error) {
	return h.applyToEach(ctx, in.someTasks, kanban.Complete(in.Summary, in.Result, in.Metadata))
}

type blockArguments struct {
	someTasks
	Reason string `arg:"reason,required"`
}

func (h boardHandlers) block(ctx context.Context, in blockArguments) (record, error) {
	return h.applyToEach(ctx, in.someTasks, kanban.Block(in.Reason))
}

func (h boardHandlers) unblock(ctx context.Context, in someTasks) (record, error) {
	return h.applyToEach(ctx, in, kanban.Unblock())
}

func (h boardHandlers) archive(ctx context.Context, in someTasks) (record, error) {
	return h.applyToEach(ctx, in, kanban.Archive())
}

type commentArguments struct {
	onBoard
	ofTask
	Comment string `arg:"comment,required"`
}

func (h boardHandlers) comment(ctx context.Context, in commentArguments) (record, error) {
	return h.apply(ctx, in.Board, in.id(), kanban.Comment(author(ctx), in.Comment))
}

type heartbeatArguments struct {
	onBoard
	ofTask
	Note string `arg:"note"`
}

func (h boardHandlers) heartbeat(ctx context.Context, in heartbeatArguments) (record, error) {
	return h.apply(ctx, in.Board, in.id(), kanban.Heartbeat(in.Note))
}

type linkArguments struct {
	onBoard
	Parent string `arg:"parent_id,required"`
	Child  string `arg:"child_id,required"`
}

func (h boardHandlers) linker(change func(parent string) kanban.Change) func(context.Context, linkArguments) (record, error) {
	return func(ctx context.Context, in linkArguments) (record, error) {
		return h.apply(ctx, in.Board, strings.TrimSpace(in.Child), change(strings.TrimSpace(in.Parent)))
	}
}

type specifyArguments struct {
	onBoard
	ofTask
}

func (h boardHandlers) specify(ctx context.Context, in specifyArguments) (record, error) {
	task, err := h.apply(ctx, in.Board, in.id(), kanban.Specify(author(ctx)))
	return task.With(record{"task_id": in.id(), "reason": "specified", "new_title": task["title"]}), err
}

type dispatchArguments struct {
	onBoard
	Max    *int `arg:"max" clamp:"0," doc:"Most tasks to have running, counting those that are"`
	DryRun bool `arg:"dry_run" doc:"Start none; Hermes still promotes tasks and ends overdue workers"`
}

// dispatchReport is Hermes's own, whose lists of skipped tasks grow with the board.
type dispatchReport record

func (r dispatchReport) shrink(ratio float64) (cut bool) {
	for name, value := range r {
		if list, ok := value.([]any); ok && len(list) > maxBatch {
			keep, _ := fewer(len(list), ratio)
			r[name], r["truncated"], cut = list[:keep], true, true
		}
	}
	return cut
}

func (h boardHandlers) dispatch(ctx context.Context, in dispatchArguments) (dispatchReport, error) {
	board, err := h.Boards.Store.Board(in.Board)
	if err != nil {
		return nil, err
	}
	cursor := h.cursorNow(ctx)
	done, err := h.Boards.Dispatch(ctx, board, in.Max, in.DryRun)
	report, _ := done.Answer.Value().(map[string]any)
	return dispatchReport(record(report).With(record{"board": board.Slug, "route": done.Route, "cursor": cursor})), err
}

type boardArguments struct {
	Board       string `arg:"board,required" doc:"Its slug"`
	Name        string `arg:"name"`
	Description string `arg:"description"`
	Icon        string `arg:"icon"`
	Color       string `arg:"color"`
	SwitchTo    bool   `arg:"switch_to" doc:"Make it the current board"`
}

func (h boardHandlers) createBoard(ctx context.Context, in boardArguments) (record, error) {
	store := h.Boards.Store
	slug, err := boardstore.ParseSlug(in.Board)
	if err != nil {
		return nil, err
	}
	_, absent := store.Board(slug)
	cursor := h.cursorNow(ctx)
	done, err := h.Boards.CreateBoard(ctx, slug, map[string]string{"name": in.Name, "description": in.Description, "icon": in.Icon, "color": in.Color}, in.SwitchTo)
	if err != nil {
		return nil, err
	}
	board, err := store.Board(slug)
	if err != nil {
		return nil, problem.New(problem.OutcomeUnknown, "Hermes made the board, but not under %s", store.Root()).WithHint("Check HERMES_KANBAN_HOME.")
	}
	return clipped(board.Describe(ctx, store.Current()), shownText).With(record{"created": absent != nil, "route": done.Route, "cursor": cursor}), nil
}
