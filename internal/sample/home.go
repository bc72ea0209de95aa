// Package sample builds Hermes homes with invented content, for --demo, tests
// and the benchmark. It writes rows as the release of the given schema does.
package sample

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

// Schema is the store of Hermes 0.20.
//
//go:embed schema.sql
var Schema string

// Options says what kind of home to write.
type Options struct {
	// Schema creates the store; the default is that of Hermes 0.20.
	Schema string
	// Rollback uses a rollback journal in place of the write-ahead log.
	Rollback bool
	// Start is when the first row is stamped; each later one follows by Step.
	// Without a Start, rows bear the time at which they are written.
	Start time.Time
	Step  time.Duration
}

// Home writes to one Hermes home. It is not safe for concurrent use. After a
// failure every method does nothing, and Err and Close report it.
type Home struct {
	Dir string
	// OnCommit, if set, is called after each transaction.
	OnCommit func()

	db         *sqlx.DB
	conn       *sqlx.Conn
	statements map[string]*sqlx.Stmt
	columns    map[string][]string
	version    int
	depth      int
	err        error

	clock    time.Time
	step     time.Duration
	sessions int
	// entries are the routing entries, which sessions.json mirrors.
	entries        map[string]any
	entriesChanged bool
}

// Create makes a home in dir, which need not exist.
func Create(dir string, options Options) (*Home, error) {
	if err := os.MkdirAll(filepath.Join(dir, "sessions"), 0o700); err != nil {
		return nil, err
	}
	h, err := connect(dir, "state.db")
	if err != nil {
		return nil, err
	}
	h.clock, h.step = options.Start, options.Step
	h.Exec("PRAGMA synchronous = off")
	if !options.Rollback {
		h.Exec("PRAGMA journal_mode = wal")
	}
	h.Migrate(cmp.Or(options.Schema, Schema))
	return h.checked()
}

// Open goes on writing to a home that exists. Like Hermes, it waits for the disk at each commit.
func Open(dir string) (*Home, error) {
	h, err := connect(dir, "state.db")
	if err != nil {
		return nil, err
	}
	h.probe()
	if entries, err := os.ReadFile(filepath.Join(dir, "sessions", "sessions.json")); err == nil {
		h.fail(json.Unmarshal(entries, &h.entries))
	}
	return h.checked()
}

func connect(dir, file string) (*Home, error) {
	db, err := sqlx.Open("sqlite", guestdb.FileURL(filepath.Join(dir, file), "_pragma=busy_timeout(20000)"))
	if err != nil {
		return nil, err
	}
	h := &Home{
		Dir: dir, db: db, statements: map[string]*sqlx.Stmt{}, columns: map[string][]string{}, entries: map[string]any{},
	}
	if h.conn, err = db.Connx(context.Background()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return h, nil
}

func (h *Home) checked() (*Home, error) {
	if h.err != nil {
		return nil, h.Close()
	}
	return h, nil
}

// Migrate changes the schema; later rows are written as the new one's release would.
func (h *Home) Migrate(script string) {
	h.Transaction(func() {
		_, err := h.conn.ExecContext(context.Background(), script)
		h.fail(err)
	})
	h.probe()
}

func (h *Home) probe() {
	h.probeColumns("sessions", "messages", "gateway_routing")
	h.fail(h.conn.GetContext(context.Background(), &h.version, "SELECT version FROM schema_version"))
}

func (h *Home) probeColumns(tables ...string) {
	for _, table := range tables {
		var names []string
		h.Select(&names, "SELECT name FROM pragma_table_info(?)", table)
		h.columns[table] = names
	}
}

// Err returns the first failure.
func (h *Home) Err() error { return h.err }

// Close lets go of the store, as a gateway that stops cleanly does.
func (h *Home) Close() error {
	if h.db == nil {
		return h.err
	}
	for _, stmt := range h.statements {
		h.fail(stmt.Close())
	}
	h.fail(errors.Join(h.conn.Close(), h.db.Close()))
	h.db = nil
	return h.err
}

func (h *Home) fail(err error) {
	if h.err == nil {
		h.err = err
	}
}

// Exec runs one statement and returns the last rowid inserted.
func (h *Home) Exec(query string, args ...any) (rowid int64) {
	if h.err != nil {
		return 0
	}
	stmt := h.statements[query]
	if stmt == nil {
		if stmt, h.err = h.conn.PreparexContext(context.Background(), query); h.err != nil {
			return 0
		}
		h.statements[query] = stmt
	}
	result, err := stmt.Exec(args...)
	if err == nil {
		rowid, err = result.LastInsertId()
	}
	if err != nil {
		h.fail(fmt.Errorf("%s: %w", query, err))
	}
	return rowid
}

// Select reads a query's rows into the slice that dest points to.
func (h *Home) Select(dest any, query string, args ...any) {
	if h.err == nil {
		h.err = h.conn.SelectContext(context.Background(), dest, query, args...)
	}
}

// Transaction commits what write does all at once. Nested ones join the outermost.
func (h *Home) Transaction(write func()) {
	if h.depth++; h.depth == 1 {
		h.Exec("BEGIN IMMEDIATE")
	}
	write()
	if h.depth--; h.depth > 0 {
		return
	}
	if h.entriesChanged {
		h.entriesChanged = false
		h.WriteJSON(filepath.Join("sessions", "sessions.json"), h.entries)
	}
	h.Exec("COMMIT")
	if h.OnCommit != nil && h.err == nil {
		h.OnCommit()
	}
}

// Insert adds a row, leaving out the columns that this schema lacks.
func (h *Home) Insert(table string, row map[string]any) int64 {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(row)), func(name string) bool { return !h.has(table, name) })
	if len(names) == 0 {
		return 0
	}
	values := make([]any, len(names))
	for i, name := range names {
		values[i] = row[name]
	}
	return h.Exec(fmt.Sprintf("INSERT OR REPLACE INTO %s (%s) VALUES (?%s)",
		table, strings.Join(names, ", "), strings.Repeat(", ?", len(names)-1)), values...)
}

func (h *Home) has(table, column string) bool { return slices.Contains(h.columns[table], column) }

// WriteFile replaces a file of the home by rename, and returns its path.
func (h *Home) WriteFile(name string, content []byte) string {
	path := filepath.Join(h.Dir, name)
	h.fail(os.MkdirAll(filepath.Dir(path), 0o700))
	h.fail(os.WriteFile(path+".tmp", content, 0o600))
	h.fail(os.Rename(path+".tmp", path))
	return path
}

// WriteJSON is WriteFile for a value to encode.
func (h *Home) WriteJSON(name string, value any) {
	content, err := json.MarshalIndent(value, "", "  ")
	h.fail(err)
	h.WriteFile(name, content)
}

func (h *Home) encode(value any) string {
	encoded, err := json.Marshal(value)
	h.fail(err)
	return string(encoded)
}

// SetClock makes the next row bear t; the zero time means the real time.
func (h *Home) SetClock(t time.Time) { h.clock = t }

// now returns the next timestamp, in Unix seconds.
func (h *Home) now() float64 {
	t := h.clock
	if t.IsZero() {
		t = time.Now()
	} else {
		h.clock = h.clock.Add(h.step)
	}
	// Hermes's own clock is never on a whole second; only platforms' are.
	return float64(t.UnixMicro()|1) / 1e6
}

// HasRoutingTable reports whether the store's release keeps routes in it, besides sessions.json.
func (h *Home) HasRoutingTable() bool { return len(h.columns["gateway_routing"]) > 0 }
