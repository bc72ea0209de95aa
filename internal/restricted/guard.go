// Package restricted is the kanban bridge for callers who are trusted with
// little: four operations, on listed boards and assignees alone.
package restricted

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The limits of what a caller sends. The tools' schemas repeat them.
const (
	MaxTitle = 200
	MaxBody  = 8000

	NamePattern = `^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`
	KeyPattern  = `^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$`
)

var (
	nameForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(NamePattern) })
	keyForm  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(KeyPattern) })
)

// Agent is a profile that tasks can go to.
type Agent struct {
	Name   string           `json:"name"`
	Ready  bool             `json:"ready"`
	Counts map[string]int64 `json:"counts"`
}

// NewTask is all that a caller can choose of a task.
type NewTask struct {
	Title    string `json:"title"`
	Body     string `json:"body"`
	Assignee string `json:"assignee"`
	Board    string `json:"board"`
	Key      string `json:"idempotency_key"`
}

// Receipt names the task that a write concerned.
type Receipt struct {
	TaskID   string `json:"task_id"`
	Board    string `json:"board"`
	Assignee string `json:"assignee"`
	Status   string `json:"status"`
	// Reused says that the key had made the task already.
	Reused bool `json:"reused,omitempty"`
}

// Service carries out the operations. It checks nothing: use it through a Guard.
type Service interface {
	Agents(ctx context.Context, board string) ([]Agent, error)
	Create(ctx context.Context, task NewTask) (Receipt, error)
	Task(ctx context.Context, board, id string) (boardstore.Record, error)
	Comment(ctx context.Context, board, id, body string) (Receipt, error)
}

// Guard enforces the allowlists and limits, on both sides of the bridge. An empty list allows nothing.
type Guard struct {
	Service           Service
	Boards, Assignees []string
}

// List reads a comma-separated allowlist.
func List(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || r == ' ' })
}

func allowed(kind, name string, list []string) (string, error) {
	if name = strings.ToLower(strings.TrimSpace(name)); name == "" && kind == "board" && len(list) > 0 {
		name = list[0]
	}
	if len(list) == 0 {
		return "", problem.New(problem.Forbidden, "No %s is allowed", kind).WithHint("The operator lists them in HERMES_KANBAN_ALLOWED_%sS.", strings.ToUpper(kind))
	}
	if !slices.Contains(list, name) || !nameForm().MatchString(name) {
		refusal := problem.New(problem.Forbidden, "The %s %.80q is not allowed", kind, name).
			WithHint("Choose one of the candidates. The operator lists them in HERMES_KANBAN_ALLOWED_%sS.", strings.ToUpper(kind))
		refusal.Candidates = list
		return "", refusal
	}
	return name, nil
}

func checkText(name, text string, least, most int) error {
	if utf8.RuneCountInString(strings.TrimSpace(text)) < least || utf8.RuneCountInString(text) > most {
		return problem.New(problem.InvalidArgument, "%s must have %d to %d characters", name, least, most).WithHint("Correct it and try again.")
	}
	return nil
}

// Agents lists the allowed assignees of a board, or of the first allowed one for "".
func (g Guard) Agents(ctx context.Context, board string) (string, []Agent, error) {
	board, err := allowed("board", board, g.Boards)
	if err != nil {
		return "", nil, err
	}
	agents, err := g.Service.Agents(ctx, board)
	return board, slices.DeleteFunc(append([]Agent{}, agents...), func(a Agent) bool { return !slices.Contains(g.Assignees, a.Name) }), err
}

// Create makes a task, once for each key.
func (g Guard) Create(ctx context.Context, task NewTask) (receipt Receipt, err error) {
	if task.Board, err = allowed("board", task.Board, g.Boards); err != nil {
		return receipt, err
	}
	if task.Assignee, err = allowed("assignee", task.Assignee, g.Assignees); err != nil {
		return receipt, err
	}
	if !keyForm().MatchString(task.Key) {
		return receipt, problem.New(problem.InvalidArgument, "Invalid idempotency_key").WithHint("It must match %s.", KeyPattern)
	}
	for _, err := range []error{checkText("title", task.Title, 1, MaxTitle), checkText("body", task.Body, 0, MaxBody)} {
		if err != nil {
			return receipt, err
		}
	}
	if receipt, err = g.Service.Create(ctx, task); err == nil && !slices.Contains(g.Assignees, receipt.Assignee) {
		return Receipt{}, keyTaken()
	}
	return receipt, err
}

func keyTaken() error {
	return problem.New(problem.IdempotencyConflict, "This idempotency_key belongs to a task that is out of reach").WithHint("Use another key.")
}

// Task returns a task of an allowed assignee. Any other is as good as absent.
func (g Guard) Task(ctx context.Context, board, id string) (boardstore.Record, error) {
	board, err := allowed("board", board, g.Boards)
	if err != nil {
		return nil, err
	}
	var task boardstore.Record
	if nameForm().MatchString(id) {
		task, err = g.Service.Task(ctx, board, id)
	}
	if problem.Is(err, problem.NotFound) || err == nil && !slices.Contains(g.Assignees, task.Text("assignee")) {
		return nil, problem.New(problem.NotFound, "Task %.80q not found on board %s", id, board).WithHint("Pass a task_id from create_task, with its board.")
	}
	return task, err
}

// Comment adds to a task that Task would return.
func (g Guard) Comment(ctx context.Context, board, id, body string) (Receipt, error) {
	if err := checkText("body", body, 1, MaxBody); err != nil {
		return Receipt{}, err
	}
	if _, err := g.Task(ctx, board, id); err != nil {
		return Receipt{}, err
	}
	board, _ = allowed("board", board, g.Boards) // Task has checked it
	return g.Service.Comment(ctx, board, id, body)
}
