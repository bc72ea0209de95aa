package boardstore

import (
	"context"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

const tailBatch = 500

// Change is one of Hermes's task events. Status and Title are the task's when the change was read.
type Change struct {
	Board  string `json:"board"`
	TaskID string `json:"task_id"`
	Kind   string `json:"kind"`
	Status string `json:"status"`
	Title  string `json:"title"`
}

// Tail yields a board's changes, except heartbeats. It is not safe for concurrent use.
type Tail struct {
	board *Board
	// since is when changes became news, for a file that we have not yet read.
	since time.Time
	// position is the last event passed, of the task in lastTask; it belongs to file.
	position int64
	lastTask string
	file     guestdb.Stamp
}

// Follow returns a Tail of the changes after since, or after its first look if that is zero.
func (b *Board) Follow(since time.Time) *Tail { return &Tail{board: b, since: since} }

// Next takes one look. more says that changes remain, and replaced that the
// file is another one, so that some may have been missed.
func (t *Tail) Next(ctx context.Context) (changes []Change, more, replaced bool, err error) {
	next, now := *t, time.Now()
	err = t.board.read(ctx, func(s *snapshot) {
		if s.tx == nil {
			return
		}
		head := s.number("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'task_events'")
		same := s.tx.Opened().SameFile(t.file) && head >= t.position &&
			s.number("SELECT count(*) FROM task_events WHERE id = ? AND task_id <> ?", t.position, t.lastTask) == 0
		if !same {
			next.file, next.position, replaced = s.tx.Opened(), head, t.file.Exists()
			if !t.since.IsZero() { // a restored file's own past is not news
				next.position = s.number("SELECT coalesce(max(id), 0) FROM task_events WHERE created_at < ?", t.since.Unix()-1)
			}
			next.lastTask = strings.Join(s.texts("SELECT task_id FROM task_events WHERE id = ?", next.position), "")
		}
		count := 0
		s.each(`SELECT e.id, e.task_id, e.kind, coalesce(t.status, ''), coalesce(substr(t.title, 1, 200), '')
			FROM task_events e LEFT JOIN tasks t ON t.id = e.task_id WHERE e.id > ? ORDER BY e.id LIMIT +?`,
			[]any{next.position, tailBatch}, func(rows *sqlx.Rows) error {
				change := Change{Board: t.board.Slug}
				err := rows.Scan(&next.position, &change.TaskID, &change.Kind, &change.Status, &change.Title)
				if count, next.lastTask = count+1, change.TaskID; change.Kind != "heartbeat" {
					changes = append(changes, change)
				}
				return err
			})
		more = count == tailBatch
	})
	if err != nil {
		if t.since.IsZero() {
			t.since = now
		}
		return nil, false, false, err
	}
	*t = next
	t.since = now
	return changes, more, replaced, nil
}
