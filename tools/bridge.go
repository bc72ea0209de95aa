package tools

import (
	"context"

	"github.com/hermes-mcp/hermes-mcp/internal/restricted"
)

type bridgeHandlers struct{ guard restricted.Guard }

func bridgeTools(guard restricted.Guard) []Tool {
	h, sets := bridgeHandlers{guard}, []Toolset{Kanban}
	return []Tool{
		define(Tool{
			Name: "list_agents", Title: "List agents", Toolsets: sets, Effect: reads,
			Description: "List the agents that tasks can be given to, whether each is ready, and their task counts.",
		}, h.agents),
		define(Tool{
			Name: "create_task", Title: "Create a task", Toolsets: sets, Effect: Effect{Writes: true, Idempotent: true, OpenWorld: true},
			Description: "Give an agent a task, which it works on in a scratch folder. Follow it with get_task.",
		}, h.create),
		define(Tool{
			Name: "get_task", Title: "Get a task", Toolsets: sets, Effect: reads,
			Description: "Get a task's status, result, latest_summary, comments, events and runs.",
		}, h.task),
		define(Tool{
			Name: "add_task_comment", Title: "Comment on a task", Toolsets: sets, Effect: adds,
			Description: "Add a comment for the agent to read.",
		}, h.comment),
	}
}

type onAllowedBoard struct {
	Board string `arg:"board" max:"64" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" example:"default" doc:"Default: the first allowed board"`
}

type ofAllowedTask struct {
	TaskID string `arg:"task_id,required" max:"64" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" example:"t_1a2b3c4d" doc:"From create_task"`
	onAllowedBoard
}

func (h bridgeHandlers) agents(ctx context.Context, in onAllowedBoard) (restricted.AgentList, error) {
	board, agents, err := h.guard.Agents(ctx, in.Board)
	return restricted.AgentList{Board: board, Count: len(agents), Agents: agents}, err
}

type bridgeTask struct {
	Title    string `arg:"title,required" max:"200" example:"Summarise last week's incidents" doc:"What to do, in a line"`
	Body     string `arg:"body" max:"8000" example:"List each cause and its fix." doc:"The details, and what counts as done"`
	Assignee string `arg:"assignee,required" max:"64" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" example:"researcher" doc:"From list_agents"`
	onAllowedBoard
	Key string `arg:"idempotency_key,required" max:"128" pattern:"^[A-Za-z0-9][A-Za-z0-9._:-]*$" example:"incidents-week-12" doc:"A repeat with the same key returns the first task"`
}

func (h bridgeHandlers) create(ctx context.Context, in bridgeTask) (restricted.Receipt, error) {
	return h.guard.Create(ctx, restricted.NewTask{Title: in.Title, Body: in.Body, Assignee: in.Assignee, Board: in.Board, Key: in.Key})
}

type bridgeRead struct {
	ofAllowedTask
	partOfTask
}

func (h bridgeHandlers) task(ctx context.Context, in bridgeRead) (shrinker, error) {
	task, err := h.guard.Task(ctx, in.Board, in.TaskID)
	if err != nil {
		return nil, err
	}
	return in.show(task)
}

type bridgeComment struct {
	ofAllowedTask
	Body string `arg:"body,required" max:"8000" example:"Include Friday's outage too." doc:"The comment"`
}

func (h bridgeHandlers) comment(ctx context.Context, in bridgeComment) (restricted.Receipt, error) {
	return h.guard.Comment(ctx, in.Board, in.TaskID, in.Body)
}
