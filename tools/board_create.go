package tools

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/kanban"
	"github.com/hermes-mcp/hermes-mcp/internal/boardspec"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// runtimeLimit is an optional length of time.
type runtimeLimit struct{ time.Duration }

func (l *runtimeLimit) UnmarshalText(raw []byte) error {
	text := strings.ToLower(string(raw))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	if l.Duration, _ = parseSpan(text); l.Duration < time.Second {
		return errors.New("seconds, or a span such as 30m or 2h")
	}
	return nil
}

// taskOptions are what hb_create_task and hb_import_spec share.
type taskOptions struct {
	Assignee   string       `arg:"assignee" doc:"The Hermes profile that is to do it, such as default"`
	Parents    []string     `arg:"parents" doc:"Tasks to wait for"`
	Tenant     string       `arg:"tenant"`
	Priority   int          `arg:"priority" clamp:"-1000000,1000000"`
	Workspace  string       `arg:"workspace" doc:"scratch (default), worktree or dir:PATH"`
	Triage     bool         `arg:"triage"`
	MaxRuntime runtimeLimit `arg:"max_runtime" doc:"Such as 30m"`
	Skills     []string     `arg:"skills"`
	Criteria   string       `arg:"acceptance_criteria"`
	Test       string       `arg:"test_command"`
	HumanGate  string       `arg:"human_gate_required" enum:"yes,no"`
}

func (o taskOptions) fence(specRef string) string {
	return boardspec.Fence(
		boardspec.Field{Key: "spec_ref", Value: specRef}, boardspec.Field{Key: "acceptance_criteria", Value: o.Criteria},
		boardspec.Field{Key: "test_command", Value: o.Test}, boardspec.Field{Key: "human_gate_required", Value: o.HumanGate},
	)
}

func (h boardHandlers) create(ctx context.Context, slug string, task kanban.NewTask, fences string, o taskOptions) (record, error) {
	board, err := h.Boards.Store.Board(slug)
	if err != nil {
		return nil, err
	}
	if task.Body, err = boardspec.Body(fences, task.Body); err != nil {
		return nil, err
	}
	if task.WorkspaceKind, task.WorkspacePath, err = h.Workspaces.Parse(o.Workspace); err != nil {
		return nil, err
	}
	if strings.EqualFold(strings.TrimSpace(o.Assignee), "none") { // as in hb_assign_task
		o.Assignee = ""
	}
	task.Assignee, task.Parents, task.Tenant, task.Priority = o.Assignee, o.Parents, o.Tenant, o.Priority
	task.Triage, task.MaxRuntime, task.Skills = o.Triage, o.MaxRuntime.Duration, o.Skills

	cursor := h.cursorNow(ctx)
	created, err := h.Boards.Create(ctx, board, task)
	if err != nil {
		return nil, err
	}
	result := written(ctx, board, created.ID, created.Done, cursor)
	var notes []string
	if created.Reused {
		result["reused"] = true
	} else if utf8.RuneCountInString(task.Body) > boardspec.WorkerView {
		notes = append(notes, "A worker is shown only the first 8192 characters of the body.")
	}
	if !created.Reused && o.Workspace == "scratch" && result["workspace_kind"] == "worktree" {
		notes = append(notes, "The board belongs to a project, so Hermes gave the task a worktree of it.")
	}
	if reason := h.whyIdle(result); reason != "" {
		notes = append(notes, reason)
	}
	if len(notes) > 0 {
		result["note"] = strings.Join(notes, " ")
	}
	return result, nil
}

// whyIdle says why no worker will take a ready task, if that can be told.
func (h boardHandlers) whyIdle(task record) string {
	if task.Text("status") != "ready" {
		return ""
	}
	var profiles []string
	for _, home := range h.CLI.Home.Profiles() {
		profiles = append(profiles, home.Profile)
	}
	assign := " Give it to one of these with hb_assign_task: " + strings.Join(profiles, ", ") + "."
	switch assignee := task.Text("assignee"); {
	case assignee == "":
		return "It has no assignee, so it waits, unless Hermes has a default one." + assign
	case !slices.Contains(profiles, assignee):
		return "Its assignee is no Hermes profile, so it waits for someone to claim it." + assign
	case !h.Gateway.Running():
		return "No gateway is running, so it waits for one, or for hb_dispatch_tasks."
	}
	return ""
}

type createArguments struct {
	onBoard
	Title   string `arg:"title,required"`
	Body    string `arg:"body"`
	Key     string `arg:"idempotency_key" doc:"A repeat with the same key returns the first task"`
	SpecRef string `arg:"spec_ref"`
	taskOptions
}

func (h boardHandlers) createTask(ctx context.Context, in createArguments) (record, error) {
	if slices.Contains(strings.FieldsFunc(in.SpecRef, func(r rune) bool { return strings.ContainsRune(`:/\`, r) }), "..") {
		return nil, problem.New(problem.InvalidArgument, "spec_ref leads out of the repository").WithHint("Leave out the .. part.")
	}
	return h.create(ctx, in.Board, kanban.NewTask{Title: in.Title, Body: in.Body, Key: in.Key}, in.fence(in.SpecRef), in.taskOptions)
}

type importArguments struct {
	SpecRef      string   `arg:"spec_ref,required" doc:"openspec:NAME or speckit:NAME"`
	Commit       string   `arg:"base_commit,required"`
	Board        string   `arg:"board"`
	Project      string   `arg:"project"`
	Repo         string   `arg:"repo" doc:"Its URL"`
	Branch       string   `arg:"base_branch"`
	AllowedPaths []string `arg:"allowed_paths"`
	BasePath     string   `arg:"spec_base_path" doc:"Replaces openspec/ or speckit/"`
	taskOptions
}

func (h boardHandlers) importSpec(ctx context.Context, in importArguments) (record, error) {
	trim := strings.TrimSpace
	plan, err := h.Projects.Plan(boardspec.Import{
		Ref: trim(in.SpecRef), Commit: trim(in.Commit), Board: trim(in.Board), Project: trim(in.Project), Repo: trim(in.Repo),
		Branch: trim(in.Branch), BasePath: trim(in.BasePath), AllowedPaths: in.AllowedPaths,
	})
	if err != nil {
		return nil, err
	}
	task, err := h.create(ctx, plan.Board, kanban.NewTask{Title: plan.Title, Key: plan.Key, Commit: plan.Commit}, plan.Fence+"\n\n"+in.fence(""), in.taskOptions)
	if err == nil && task["reused"] != nil {
		err = plan.Conflict(task.Text("id"), task.Text("body"))
	}
	return task, err
}
