package sample

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

//go:embed board.sql
var boardSchema string

// Board writes one kanban board. Of Home's methods, those that run SQL apply to it.
type Board struct{ *Home }

// CreateBoard makes an empty board under root.
func CreateBoard(root, slug string) (Board, error) {
	if slug != "default" {
		root = filepath.Join(root, "kanban", "boards", slug)
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return Board{}, err
	}
	h, err := connect(root, "kanban.db")
	if err != nil {
		return Board{}, err
	}
	h.Exec("PRAGMA synchronous = off")
	h.Exec("PRAGMA journal_mode = wal")
	_, err = h.conn.ExecContext(context.Background(), boardSchema)
	h.fail(err)
	h.probeColumns("tasks")
	h, err = h.checked()
	return Board{h}, err
}

// Add creates a ready task with any further columns, and returns its id.
func (b Board) Add(title string, columns map[string]any) string {
	id := fmt.Sprintf("t_%08x", rand.Uint32())
	task := map[string]any{"id": id, "title": title, "status": "ready", "created_by": "user", "created_at": time.Now().Unix()}
	maps.Copy(task, columns)
	b.Transaction(func() {
		b.Insert("tasks", task)
		b.Event(id, "created")
	})
	return id
}

// Event records that something happened to a task.
func (b Board) Event(id, kind string) {
	b.Exec("INSERT INTO task_events (task_id, kind, created_at) VALUES (?, ?, unixepoch())", id, kind)
}

// Comment adds a comment.
func (b Board) Comment(id, text string) {
	b.Transaction(func() {
		b.Exec("INSERT INTO task_comments (task_id, author, body, created_at) VALUES (?, 'user', ?, unixepoch())", id, text)
		b.Event(id, "commented")
	})
}

// Complete ends a task with one successful run.
func (b Board) Complete(id, summary string) {
	b.Transaction(func() {
		b.Exec("UPDATE tasks SET status = 'done', completed_at = unixepoch() WHERE id = ?", id)
		b.Exec(`INSERT INTO task_runs (task_id, status, outcome, summary, started_at, ended_at)
			VALUES (?, 'done', 'completed', ?, unixepoch(), unixepoch())`, id, summary)
		b.Event(id, "completed")
	})
}
