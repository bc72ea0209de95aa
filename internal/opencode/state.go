package opencode

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// formatVersion is the file's user_version. A change to schema or to Task's JSON needs a new one, and a migration.
const formatVersion = 1

// A task has a claim from its submission to its end, and its server holds
// the lock of its file in the running folder for as long.
const schema = `
CREATE TABLE tasks    (id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE claims   (task TEXT PRIMARY KEY, target TEXT NOT NULL UNIQUE, repo TEXT NOT NULL, cancel INTEGER NOT NULL DEFAULT 0);
CREATE TABLE sessions (id TEXT PRIMARY KEY, directory TEXT NOT NULL);
CREATE TABLE targets  (id TEXT PRIMARY KEY, last_error TEXT, updated_at TEXT NOT NULL);
CREATE TABLE imports  (file TEXT PRIMARY KEY);`

const (
	stateFile  = "opencode.db"
	peerFile   = "tasks_state.json"
	runningDir = "running"
	openLock   = "open.lock"
	lockWait   = 10 * time.Second
)

type state struct {
	*sqlx.DB
	dir string
}

type claim struct {
	Task, Target, Repo string
	Cancel             bool
}

func openState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
	if err := os.MkdirAll(filepath.Join(dir, runningDir), 0o700); err != nil {
		return nil, err
	}
	// SQLite does not wait for its lock when two processes turn one file to WAL.
	opening := flock.New(filepath.Join(dir, runningDir, openLock))
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	if _, err := opening.TryLockContext(ctx, time.Millisecond); err != nil {
		return nil, err
	}
	defer opening.Close()
	// SQLite gives its side files the permissions of this one.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // nothing was written
	}
	db, err := sqlx.Open("sqlite", guestdb.FileURL(path,
		fmt.Sprintf("_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)", lockWait.Milliseconds())))
	if err != nil {
		return nil, err
	}
	s := &state{db, dir}
	err = s.write(func(tx *sqlx.Tx) error {
		var version int
		if err := tx.Get(&version, "PRAGMA user_version"); err != nil || version == formatVersion {
			return err
		}
		if version != 0 {
			return fmt.Errorf("it has format %d, and this release reads %d: upgrade hermes-mcp", version, formatVersion)
		}
		_, err := tx.Exec(fmt.Sprint(schema, "PRAGMA user_version = ", formatVersion))
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// write runs change as the only writer of any process. It takes no context: a result is stored even at shutdown.
func (s *state) write(change func(*sqlx.Tx) error) error {
	tx, err := s.Beginx()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails once committed
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func loadTask(from sqlx.Queryer, id string) (task Task, err error) {
	var record []byte
	var cancel bool
	err = from.QueryRowx("SELECT record, ifnull(cancel, 0) FROM tasks LEFT JOIN claims ON task = id WHERE id = ?", id).Scan(&record, &cancel)
	if errors.Is(err, sql.ErrNoRows) {
		return task, problem.New(problem.NotFound, "task not found: %.80s", id).WithHint("Use the task_id that created or submitted it.")
	}
	err = cmp.Or(err, json.Unmarshal(record, &task))
	task.CancelRequested = task.CancelRequested || cancel
	return task, err
}

// saveTask also binds the task's session to its folder, and frees its target if it has finished.
func saveTask(tx *sqlx.Tx, task Task) error {
	record, err := json.Marshal(task)
	exec := func(query string, args ...any) {
		if err == nil {
			_, err = tx.Exec(query, args...)
		}
	}
	exec("INSERT OR REPLACE INTO tasks VALUES (?, ?)", task.ID, string(record))
	if session := task.note("session_id"); session != "" && task.StartedAt != nil && task.note("executor_mode") != Mock {
		exec("INSERT OR IGNORE INTO sessions VALUES (?, ?)", session, task.Directory)
	}
	if task.Finished() {
		exec("DELETE FROM claims WHERE task = ?", task.ID)
	}
	return err
}

// saveOutcome is saveTask for a task that held its target, which is degraded if the fault was not the task's own.
func saveOutcome(tx *sqlx.Tx, task Task) error {
	var fault *string
	if how := ending(task.note("dispatch_status")); how == neverStarted || how == interrupted {
		fault = task.Error
	}
	_, err := tx.Exec("INSERT OR REPLACE INTO targets VALUES (?, ?, ?)", task.TargetID, fault, now())
	return cmp.Or(err, saveTask(tx, task))
}

// scratch returns the path of a file that exists while a task runs.
func (s *state) scratch(id, suffix string) string { return filepath.Join(s.dir, runningDir, id+suffix) }

func (s *state) release(id string, lock *flock.Flock) {
	_ = lock.Close() // closing the file ends the lock regardless
	for _, suffix := range []string{".lock", ".out", ".err", ".bin"} {
		_ = os.RemoveAll(s.scratch(id, suffix)) // if it is there
	}
}

// reap ends the tasks, and the processes, of servers that died. It returns the claims that stand.
func (s *state) reap(tx *sqlx.Tx) (live []claim, reaped int, err error) {
	var claims []claim
	if err := tx.Select(&claims, "SELECT * FROM claims"); err != nil {
		return nil, 0, err
	}
	for _, c := range claims {
		lock := flock.New(s.scratch(c.Task, ".lock"))
		if free, _ := lock.TryLock(); !free { // in doubt, a task is left alone
			live = append(live, c)
			continue
		}
		killTree(c.Task, 0)
		s.release(c.Task, lock)
		task, err := loadTask(tx, c.Task)
		if err == nil {
			task.interrupt()
			err = saveOutcome(tx, task)
		}
		if reaped++; err != nil {
			return nil, 0, err
		}
	}
	return live, reaped, nil
}

// importPeer takes over the tasks of hermes-opencode-mcp, once, and leaves its file as it is.
func (s *state) importPeer(tx *sqlx.Tx) (unfinished int, err error) {
	var done bool
	if err := tx.Get(&done, "SELECT count(*) FROM imports WHERE file = ?", peerFile); err != nil || done {
		return 0, err
	}
	text, err := hermeshome.ReadText(filepath.Join(s.dir, peerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	var tasks []Task
	if err = cmp.Or(err, json.Unmarshal([]byte(text), &tasks)); err != nil {
		return 0, err
	}
	for i, task := range tasks {
		if task.ID == "" || task.Metadata == nil {
			return 0, fmt.Errorf("entry %d lacks its task_id or metadata", i+1)
		}
		if !task.Finished() {
			task.interrupt()
			unfinished++
		}
		if err := saveTask(tx, task); err != nil {
			return 0, err
		}
	}
	_, err = tx.Exec("INSERT INTO imports VALUES (?)", peerFile)
	return unfinished, err
}
