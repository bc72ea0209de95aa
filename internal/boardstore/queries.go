package boardstore

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Archived tasks are left out of lists and statistics unless asked for.
const Archived = "archived"

// taskIDForm is safe in a path and as an argument.
var taskIDForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// TaskQuery selects a page of tasks. Zero filters match everything.
type TaskQuery struct {
	Status, Assignee, Tenant string
	WithArchived             bool
	Offset, Limit            int
}

// listedColumns are those that `hermes kanban list` shows, where a release has them.
var listedColumns = strings.Fields(`id title body assignee status priority tenant workspace_kind workspace_path branch_name project_id
	created_by created_at started_at completed_at result skills max_retries model_override provider_override session_id
	workflow_template_id current_step_key`)

// Tasks lists tasks by priority, then age.
func (b *Board) Tasks(ctx context.Context, query TaskQuery) ([]Record, error) {
	return answer(ctx, b, query, func(s *snapshot) []Record {
		columns := slices.DeleteFunc(s.texts("SELECT name FROM pragma_table_info('tasks')"), func(name string) bool { return !slices.Contains(listedColumns, name) })
		where, args := "1", []any{}
		for _, filter := range [][2]string{{"status", query.Status}, {"assignee", query.Assignee}, {"tenant", query.Tenant}} {
			if filter[1] != "" {
				where, args = where+" AND "+filter[0]+" = ?", append(args, filter[1])
			}
		}
		if query.Status == "" && !query.WithArchived {
			where += " AND +status IS NOT 'archived'"
		}
		const order = " ORDER BY priority DESC, created_at, rowid"
		return s.records("SELECT "+strings.Join(columns, ", ")+" FROM tasks WHERE rowid IN (SELECT rowid FROM tasks WHERE "+where+order+" LIMIT +? OFFSET +?)"+order,
			append(args, query.Limit, query.Offset)...)
	})
}

// withTask is answer for a question about one task, which must exist.
func withTask[T any](ctx context.Context, b *Board, id string, question any, read func(*snapshot, Record) T) (T, error) {
	found, err := answer(ctx, b, [2]any{id, question}, func(s *snapshot) *T {
		if tasks := s.records("SELECT * FROM tasks WHERE id = ?", id); len(tasks) == 1 && taskIDForm.MatchString(id) {
			return new(read(s, tasks[0]))
		}
		return nil
	})
	if err == nil && found == nil {
		err = problem.New(problem.NotFound, "Task %.80q not found on board %s", id, b.Slug).WithHint("Check the id and the board.")
	}
	if err != nil {
		return *new(T), err
	}
	return *found, nil
}

// Task returns every column of one task.
func (b *Board) Task(ctx context.Context, id string) (Record, error) {
	return withTask(ctx, b, id, "task", func(_ *snapshot, task Record) Record { return task })
}

// The lists of a task's history, each with its table and order.
var histories = map[string][2]string{
	"comments": {"task_comments", "created_at"}, "events": {"task_events", "created_at"}, "runs": {"task_runs", "started_at"},
}

// latest returns a stretch of one of the histories, oldest first, counted from its end.
func (s *snapshot) latest(list, id string, skip, limit int) []Record {
	records := s.records("SELECT * FROM "+histories[list][0]+" WHERE task_id = ? ORDER BY "+histories[list][1]+" DESC, id DESC LIMIT +? OFFSET +?", id, limit, skip)
	for _, record := range records {
		delete(record, "task_id")
	}
	slices.Reverse(records)
	return records
}

// History returns a task's "runs" or "events", oldest first, leaving out the last skip.
func (b *Board) History(ctx context.Context, id, list string, skip, limit int) ([]Record, error) {
	return withTask(ctx, b, id, [3]any{list, skip, limit}, func(s *snapshot, _ Record) []Record { return s.latest(list, id, skip, limit) })
}

// Show returns a task with its links and its whole history.
func (b *Board) Show(ctx context.Context, id string) (Record, error) {
	return withTask(ctx, b, id, "show", func(s *snapshot, task Record) Record {
		for list := range histories {
			task[list] = s.latest(list, id, 0, -1)
		}
		task["parents"] = s.texts("SELECT parent_id FROM task_links WHERE child_id = ? ORDER BY 1", id)
		task["children"] = s.texts("SELECT child_id FROM task_links WHERE parent_id = ? ORDER BY 1", id)
		task["latest_summary"] = nil
		for _, summary := range s.texts("SELECT summary FROM task_runs WHERE task_id = ? AND summary <> '' ORDER BY coalesce(ended_at, started_at) DESC, id DESC LIMIT 1", id) {
			task["latest_summary"] = summary
		}
		return task
	})
}

// ByKey returns the newest unarchived task with an idempotency key, or nil. If
// commit is set, key must be followed by a commit id that starts with it.
func (b *Board) ByKey(ctx context.Context, key, commit string) (Record, error) {
	return answer(ctx, b, [3]string{"key", key, commit}, func(s *snapshot) Record {
		condition := "idempotency_key = ?1 || ?2"
		if commit != "" {
			condition = "idempotency_key BETWEEN ?1 AND ?1 || 'g' AND substr(idempotency_key, length(?1) + 1) LIKE ?2 || '%'" +
				" AND substr(idempotency_key, length(?1) + 1) NOT LIKE '%:%'"
		}
		for _, task := range s.records("SELECT * FROM tasks WHERE "+condition+" AND status <> 'archived' ORDER BY created_at DESC LIMIT 1", key, commit) {
			return task
		}
		return nil
	})
}

// Stats counts a board's unarchived tasks.
type Stats struct {
	ByStatus   map[string]int64            `json:"by_status"`
	ByAssignee map[string]map[string]int64 `json:"by_assignee"`
	// OldestReadyAge is in seconds; nil if no task is ready.
	OldestReadyAge *int64 `json:"oldest_ready_age_seconds"`
	Now            int64  `json:"now"`

	Archived    int64 `json:"-"`
	oldestReady int64
}

// Stats returns the board's counts.
func (b *Board) Stats(ctx context.Context) (Stats, error) {
	stats, err := answer(ctx, b, "stats", func(s *snapshot) Stats {
		stats := Stats{ByStatus: map[string]int64{}, ByAssignee: map[string]map[string]int64{}}
		s.each("SELECT coalesce(assignee, ''), coalesce(status, ''), count(*) FROM tasks GROUP BY assignee, status", nil, func(rows *sqlx.Rows) error {
			var assignee, status string
			var count int64
			err := rows.Scan(&assignee, &status, &count)
			if status == Archived {
				stats.Archived += count
				return err
			}
			if stats.ByStatus[status] += count; assignee != "" {
				if stats.ByAssignee[assignee] == nil {
					stats.ByAssignee[assignee] = map[string]int64{}
				}
				stats.ByAssignee[assignee][status] = count
			}
			return err
		})
		stats.oldestReady = s.number("SELECT coalesce(CAST(min(created_at) AS INTEGER), 0) FROM tasks WHERE status = 'ready'")
		return stats
	})
	if stats.Now = time.Now().Unix(); stats.ByStatus["ready"] > 0 {
		stats.OldestReadyAge = new(stats.Now - stats.oldestReady)
	}
	return stats, err
}

// Total counts the tasks, archived ones too.
func (s Stats) Total() int64 {
	total := s.Archived
	for _, count := range s.ByStatus {
		total += count
	}
	return total
}

// Boards describes the boards that are not archived. One that cannot be read has an error in place of counts.
func (s *Store) Boards(ctx context.Context) (boards []Record, err error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	current := s.Current()
	for _, slug := range s.Slugs() {
		if board := s.open(slug).Describe(ctx, current); board["archived"] != true {
			boards = append(boards, board)
		}
	}
	return boards, ctx.Err()
}

// Describe returns a board's metadata and counts.
func (b *Board) Describe(ctx context.Context, current string) Record {
	board := b.Metadata()
	board["is_current"] = b.Slug == current
	stats, err := b.Stats(ctx)
	if err != nil {
		board["error"] = problem.From(err).Message
		return board
	}
	counts := maps.Clone(stats.ByStatus)
	if stats.Archived > 0 {
		counts[Archived] = stats.Archived
	}
	board["counts"], board["total"] = counts, stats.Total()
	return board
}
