package kanban

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Change is something to do to a task that exists.
type Change func(task boardstore.Record) (write, error)

// Apply makes a change to one task.
func (w *Writer) Apply(ctx context.Context, board *boardstore.Board, id string, change Change) (Done, error) {
	// This also proves that the id is safe in a path.
	task, err := board.Task(ctx, id)
	if err != nil {
		return Done{}, err
	}
	spelt, err := change(task)
	if err != nil {
		return Done{}, err
	}
	spelt.board = board
	return w.do(ctx, spelt)
}

func patch(task boardstore.Record, body object, verb, success string, operands ...string) write {
	id := task.Text("id")
	return write{method: http.MethodPatch, path: "/tasks/" + id, body: body, verb: verb, operands: append([]string{id}, operands...), success: success}
}

// setText puts the texts that are not blank in the body and the flags.
func (change *write) setText(texts map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if text := texts[name]; strings.TrimSpace(text) != "" {
			change.body[name], change.flags = text, append(change.flags, "--"+strings.ReplaceAll(name, "_", "-")+"="+text)
		}
	}
}

func notBlank(name, text string) error {
	if strings.TrimSpace(text) == "" {
		return problem.New(problem.InvalidArgument, "%s is blank", name).WithHint("Give it some text.")
	}
	return nil
}

// Assign gives a task to a profile, or to nobody for "" or "none".
func Assign(assignee string) Change {
	return func(task boardstore.Record) (write, error) {
		if assignee := strings.ToLower(strings.TrimSpace(assignee)); !slices.Contains([]string{"", "none", "null", "-"}, assignee) {
			return patch(task, object{"assignee": assignee}, "assign", "Assigned ", assignee), nil
		}
		return patch(task, object{"assignee": ""}, "assign", "Assigned ", "none"), nil
	}
}

// Complete marks a task done.
func Complete(summary, result string, metadata json.RawMessage) Change {
	return func(task boardstore.Record) (write, error) {
		change := patch(task, object{"status": "done"}, "complete", "Completed ")
		if change.setText(map[string]string{"summary": summary, "result": result}); metadata != nil {
			change.body["metadata"], change.flags = metadata, append(change.flags, "--metadata="+string(metadata))
		}
		// Only the CLI has a model judge whether the goal was met.
		if goal, _ := task["goal_mode"].(int64); goal != 0 {
			change.method, change.asksModel = "", true
		}
		return change, nil
	}
}

// Block stops a task, and records the reason as a comment, which only the CLI does.
func Block(reason string) Change {
	return func(task boardstore.Record) (write, error) {
		// The CLI would leave the comment behind when it refuses.
		if status := task.Text("status"); slices.Contains([]string{"triage", "todo", "blocked", "done", "archived", "scheduled"}, status) {
			return write{}, refused(fmt.Sprintf("cannot block a task that is %s", status))
		}
		id := task.Text("id")
		return write{verb: "block", operands: []string{id, reason}, success: "Blocked |" + id + " → "}, notBlank("reason", reason)
	}
}

// Unblock releases a blocked or scheduled task. REST would also reopen a finished one, or take one from its worker.
func Unblock() Change {
	return func(task boardstore.Record) (write, error) {
		return write{verb: "unblock", operands: []string{task.Text("id")}, success: "Unblocked "}, nil
	}
}

// Archive puts a task away.
func Archive() Change {
	return func(task boardstore.Record) (write, error) {
		return patch(task, object{"status": "archived"}, "archive", "Archived "), nil
	}
}

// Comment adds a comment.
func Comment(author, text string) Change {
	return func(task boardstore.Record) (write, error) {
		change := patch(task, object{"body": text}, "comment", "Comment added to ", text)
		change.method, change.path = http.MethodPost, change.path+"/comments"
		change.setText(map[string]string{"author": author})
		return change, notBlank("The comment", text)
	}
}

// Link makes a task wait for a parent, whose id must have been checked.
func Link(parent string) Change {
	return func(task boardstore.Record) (write, error) {
		child := task.Text("id")
		return write{
			method: http.MethodPost, path: "/links", body: object{"parent_id": parent, "child_id": child},
			verb: "link", operands: []string{parent, child}, success: "Linked ",
		}, nil
	}
}

// Unlink undoes Link.
func Unlink(parent string) Change {
	return func(task boardstore.Record) (write, error) {
		child := task.Text("id")
		return write{
			method: http.MethodDelete, path: "/links", query: url.Values{"parent_id": {parent}, "child_id": {child}},
			verb: "unlink", operands: []string{parent, child}, success: "Unlinked ",
		}, nil
	}
}

// Specify has a model flesh out a task in triage.
func Specify(author string) Change {
	return func(task boardstore.Record) (write, error) {
		change := patch(task, object{}, "specify --json", "")
		change.method, change.path, change.asksModel = http.MethodPost, change.path+"/specify", true
		change.setText(map[string]string{"author": author})
		return change, nil
	}
}

// Heartbeat says that a running task's worker is alive. REST has no such call.
func Heartbeat(note string) Change {
	return func(task boardstore.Record) (write, error) {
		change := write{body: object{}, verb: "heartbeat", operands: []string{task.Text("id")}, success: "Heartbeat recorded "}
		change.setText(map[string]string{"note": note})
		return change, nil
	}
}

// Dispatch runs one pass of the dispatcher. REST would ignore the configured caps and default assignee.
func (w *Writer) Dispatch(ctx context.Context, board *boardstore.Board, maxRunning *int, dryRun bool) (Done, error) {
	change := write{board: board, verb: "dispatch --json"}
	if maxRunning != nil {
		change.flags = append(change.flags, fmt.Sprint("--max=", *maxRunning))
	}
	if dryRun {
		change.flags = append(change.flags, "--dry-run")
	}
	return w.do(ctx, change)
}

// CreateBoard makes a board, or sets the given name, description, icon and color of one that exists.
func (w *Writer) CreateBoard(ctx context.Context, slug string, fields map[string]string, makeCurrent bool) (Done, error) {
	change := write{
		method: http.MethodPost, path: "/boards", body: object{"slug": slug, "switch": makeCurrent},
		verb: "boards create", operands: []string{slug}, success: "Board '",
	}
	if change.setText(fields); makeCurrent {
		change.flags = append(change.flags, "--switch")
	}
	return w.do(ctx, change)
}
