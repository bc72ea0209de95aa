package kanban

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	// restAuthor is who REST says made a task, whatever we ask.
	restAuthor = "dashboard"
	// landingTime is how long a request that got no answer can still take effect:
	// Hermes waits two minutes for its lock.
	landingTime = 150 * time.Second
	lockRetry   = 5 * time.Millisecond
)

// NewTask is a task to create.
type NewTask struct {
	Title, Body, Assignee, Tenant string
	Priority                      int
	Parents, Skills               []string
	// WorkspaceKind is scratch, worktree or dir.
	WorkspaceKind, WorkspacePath string
	Triage                       bool
	MaxRuntime                   time.Duration
	// Key makes the creation happen once. Commit, if set, ends it, and also
	// matches any longer spelling of that commit.
	Key, Commit string
	// Author needs the CLI.
	Author string
}

// Created describes the task that a NewTask led to.
type Created struct {
	Done
	ID string
	// Reused says that the key had made it already.
	Reused bool
}

func (t NewTask) spell(board *boardstore.Board) write {
	kind := cmp.Or(t.WorkspaceKind, "scratch")
	change := write{
		board: board, method: http.MethodPost, path: "/tasks", verb: "create --json", operands: []string{t.Title},
		body: object{"title": t.Title, "priority": t.Priority, "triage": t.Triage, "workspace_kind": kind, "parents": append([]string{}, t.Parents...)},
		flags: []string{
			fmt.Sprint("--priority=", t.Priority), "--created-by=" + cmp.Or(t.Author, restAuthor),
			"--workspace=" + strings.TrimSuffix(kind+":"+t.WorkspacePath, ":"),
		},
	}
	change.setText(map[string]string{"body": t.Body, "assignee": t.Assignee, "tenant": t.Tenant, "idempotency_key": t.Key + t.Commit})
	if t.Author != "" {
		change.method = ""
	}
	if t.WorkspacePath != "" {
		change.body["workspace_path"] = t.WorkspacePath
	}
	if t.Triage {
		change.flags = append(change.flags, "--triage")
	}
	if seconds := int64(t.MaxRuntime.Seconds()); seconds > 0 {
		change.body["max_runtime_seconds"], change.flags = seconds, append(change.flags, fmt.Sprint("--max-runtime=", seconds))
	}
	for _, parent := range t.Parents {
		change.flags = append(change.flags, "--parent="+parent)
	}
	for _, skill := range t.Skills {
		change.body["skills"], change.flags = t.Skills, append(change.flags, "--skill="+skill)
	}
	return change
}

// Create makes a task. Hermes's own check of a key is not atomic, so creates
// that share one take turns, across processes.
func (w *Writer) Create(ctx context.Context, board *boardstore.Board, task NewTask) (Created, error) {
	if err := notBlank("title", task.Title); err != nil {
		return Created{}, err
	}
	if strings.TrimSpace(task.Key) == "" {
		return w.create(ctx, board, task)
	}
	digest := sha256.Sum256([]byte(board.DB().Path() + "\x00" + task.Key + task.Commit))
	folder := filepath.Join(w.Store.Root(), "hermes-mcp", "creating")
	lock, pending := flock.New(filepath.Join(folder, fmt.Sprintf("%02x.lock", digest[0]))), filepath.Join(folder, fmt.Sprintf("%x", digest[:16]))
	waiting, cancel := context.WithTimeout(ctx, w.Timeout+probeTime)
	defer cancel()
	err := os.MkdirAll(folder, 0o700)
	if err == nil {
		_, err = lock.TryLockContext(waiting, lockRetry)
	}
	if err != nil {
		return Created{}, problem.New(problem.Busy, "Cannot take the lock that keeps a key from making two tasks: %v", err).WithHint("Nothing was created. Try again.")
	}
	defer lock.Close()

	existing, err := board.ByKey(ctx, task.Key, task.Commit)
	if err != nil {
		return Created{}, err
	}
	if existing != nil {
		_ = os.Remove(pending) // if it is there
		return Created{ID: existing.Text("id"), Reused: true}, nil
	}
	if info, err := os.Stat(pending); err == nil && time.Since(info.ModTime()) < landingTime {
		return Created{}, problem.New(problem.OutcomeUnknown, "An earlier create with this key got no answer, and may still take effect").
			WithHint("Try again with the same key; in %v at the latest it is settled.", (landingTime - time.Since(info.ModTime())).Round(time.Second))
	}
	if err := os.WriteFile(pending, nil, 0o600); err != nil {
		return Created{}, err
	}
	created, err := w.create(ctx, board, task)
	// A CLI that was stopped can do no more.
	if created.Route == RouteCLI || !problem.Is(err, problem.OutcomeUnknown) {
		_ = os.Remove(pending) // it would only delay a retry
	}
	return created, err
}

func (w *Writer) create(ctx context.Context, board *boardstore.Board, task NewTask) (Created, error) {
	done, err := w.do(ctx, task.spell(board))
	id := cmp.Or(done.Answer.Get("task.id").Str, done.Answer.Get("id").Str)
	if err == nil && id == "" {
		err = unknown("Hermes named no task", done.Answer.Raw)
	}
	return Created{Done: done, ID: id}, err
}
