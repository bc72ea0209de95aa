package boardstore

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// keptAnswers bounds what a board remembers between two changes.
const keptAnswers = 16

// Record is a row by column name, ready for JSON. Those that a Board returns
// are shared: copy one to change it.
type Record map[string]any

// Text returns a field if it is text.
func (r Record) Text(name string) string {
	text, _ := r[name].(string)
	return text
}

// With returns a copy with more fields.
func (r Record) With(more Record) Record {
	joined := make(Record, len(r)+len(more))
	maps.Copy(joined, r)
	maps.Copy(joined, more)
	return joined
}

// Board is one kanban.db. A missing file is an empty board.
type Board struct {
	Slug  string
	db    *guestdb.DB
	store *Store

	mu        sync.Mutex
	freshness guestdb.Freshness
	version   guestdb.Version
	answers   map[any]any
}

// DB returns the database, for watching its files.
func (b *Board) DB() *guestdb.DB { return b.db }

// snapshot reads one state of a board. After a failure it reads nothing, as it does of an empty board.
type snapshot struct {
	tx  *guestdb.Tx
	err error
}

func (b *Board) read(ctx context.Context, read func(*snapshot)) (err error) {
	s := &snapshot{}
	s.tx, err = b.db.Begin(ctx, time.Now().Add(guestdb.LockWait), guestdb.Locked)
	if err != nil && !problem.Is(err, guestdb.CodeMissing) {
		return err
	}
	if tx := s.tx; tx != nil {
		defer func() { err = errors.Join(tx.End(), err) }()
		// Hermes makes the file first and its tables one by one.
		var tables map[string]bool
		tables, s.err = tx.Tables()
		if !tables["tasks"] || !tables["task_events"] || !tables["task_runs"] || !tables["task_comments"] || !tables["task_links"] {
			s.tx = nil
		}
	}
	read(s)
	return s.err
}

// answer returns what read gives, or gave for the same question if the board has not changed since.
func answer[T any](ctx context.Context, b *Board, question any, read func(*snapshot) T) (T, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	stamp := b.db.Stamp()
	found, known := b.answers[question].(T)
	if known && b.freshness.Holds(stamp) {
		return found, nil
	}
	err := b.read(ctx, func(s *snapshot) {
		if s.tx == nil || s.tx.Version() != b.version || len(b.answers) >= keptAnswers {
			b.answers, known = map[any]any{}, false
		}
		if s.tx != nil {
			s.tx.KeepWarm()
			b.version = s.tx.Version()
		}
		if !known {
			found = read(s)
			b.answers[question] = found
		}
	})
	if b.freshness.Confirm(stamp); err != nil {
		b.version, b.answers = guestdb.Version{}, nil
	}
	return found, err
}

func (s *snapshot) each(query string, args []any, visit func(*sqlx.Rows) error) {
	if s.tx != nil && s.err == nil {
		s.err = s.tx.Each(query, args, visit)
	}
}

func (s *snapshot) number(query string, args ...any) (value int64) {
	s.each(query, args, func(rows *sqlx.Rows) error { return rows.Scan(&value) })
	return value
}

func (s *snapshot) texts(query string, args ...any) []string {
	texts := []string{}
	s.each(query, args, func(rows *sqlx.Rows) error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	})
	return texts
}

func (s *snapshot) records(query string, args ...any) []Record {
	records := []Record{}
	s.each(query, args, func(rows *sqlx.Rows) error {
		record := make(Record, 40)
		err := rows.MapScan(record)
		for name, value := range record {
			record[name] = jsonValue(name, value)
		}
		records = append(records, record)
		return err
	})
	return records
}

// jsonValue decodes the columns that hold JSON. Hermes shows unparsable text as null.
func jsonValue(column string, value any) any {
	switch v := value.(type) {
	case []byte:
		value = string(v)
	case float64:
		if math.IsInf(v, 0) {
			return nil
		}
	}
	if column != "skills" && column != "payload" && column != "metadata" {
		return value
	}
	if text, _ := value.(string); json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	if column == "skills" {
		return json.RawMessage("[]")
	}
	return nil
}
