package restricted

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Remote is the Service behind a Backend.
type Remote struct {
	URL, Token string
	Timeout    time.Duration
}

func call[T any](ctx context.Context, r Remote, method, path, board string, body any) (answer T, err error) {
	api := apiclient.API{Name: "the kanban backend", Token: r.Token}
	if api.URL, err = apiclient.ParseSafeURL("HERMES_KANBAN_URL", r.URL); err != nil {
		return answer, err
	}
	reply, err := api.Call(ctx, r.Timeout, method, path+"?board="+board, body)
	if err != nil {
		return answer, err
	}
	decoder := json.NewDecoder(strings.NewReader(reply.Text))
	decoder.UseNumber()
	var failure problem.Error
	switch {
	case reply.OK() && decoder.Decode(&answer) == nil:
		return answer, nil
	case reply.Status == http.StatusUnauthorized:
		return answer, problem.New(problem.Unauthorized, "The kanban backend refused the token").WithHint("HERMES_KANBAN_TOKEN must be its HERMES_KANBAN_BACKEND_TOKEN.")
	case !reply.OK() && decoder.Decode(&failure) == nil && failure.Code != "":
		return answer, &failure
	}
	// A proxy's page may hold anything.
	code := "backend_error"
	if method != http.MethodGet && reply.Status/100 != 3 && reply.Status/100 != 4 {
		code = problem.OutcomeUnknown
	}
	return answer, problem.New(code, "HERMES_KANBAN_URL answered %d, and not as the backend does", reply.Status).WithHint("Check that it leads to `hermes-mcp kanban-backend`.")
}

// Agents implements Service.
func (r Remote) Agents(ctx context.Context, board string) ([]Agent, error) {
	list, err := call[AgentList](ctx, r, http.MethodGet, "/v1/agents", board, nil)
	return list.Agents, err
}

// Create implements Service.
func (r Remote) Create(ctx context.Context, task NewTask) (Receipt, error) {
	return call[Receipt](ctx, r, http.MethodPost, "/v1/tasks", task.Board, task)
}

// Task implements Service.
func (r Remote) Task(ctx context.Context, board, id string) (boardstore.Record, error) {
	task, err := call[boardstore.Record](ctx, r, http.MethodGet, "/v1/tasks/"+id, board, nil)
	for list := range visible {
		if items, ok := task[list].([]any); ok {
			records := make([]boardstore.Record, len(items))
			for i, item := range items {
				records[i], _ = item.(map[string]any)
			}
			task[list] = records
		}
	}
	return task, err
}

// Comment implements Service.
func (r Remote) Comment(ctx context.Context, board, id, body string) (Receipt, error) {
	return call[Receipt](ctx, r, http.MethodPost, "/v1/tasks/"+id+"/comments", board, comment{body})
}
