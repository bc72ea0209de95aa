package opencode

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The executors.
const (
	Real = "opencode"
	// Mock runs nothing, and says so.
	Mock = "mock"
)

// Config says where an Executor finds things.
type Config struct {
	Mode, Program, TargetsFile, StateDir string
	// Service is the name that Health gives.
	Service string
}

// Executor is safe for concurrent use. It touches no file until it is used.
type Executor struct {
	Config
	logger *slog.Logger

	mu       sync.Mutex
	opened   *state
	unread   error // why the peer's tasks were not imported
	stopping chan struct{}

	runs      sync.WaitGroup
	recovered atomic.Int64
	// secondVersion remembers, for each build of the program, whether it is 2 or later.
	secondVersion sync.Map
}

// New returns an Executor, which must be closed.
func New(config Config, logger *slog.Logger) *Executor {
	return &Executor{Config: config, logger: logger, stopping: make(chan struct{})}
}

// Close cancels this process's tasks, and returns when their results are stored.
func (e *Executor) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.stopping)
	if e.runs.Wait(); e.opened != nil {
		_ = e.opened.Close() // every change is committed
	}
}

// Wait returns when this process's tasks have finished or ctx ends.
func (e *Executor) Wait(ctx context.Context) {
	ctx, done := context.WithCancel(ctx)
	go func() {
		e.runs.Wait()
		done()
	}()
	<-ctx.Done()
}

func (e *Executor) state() (*state, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.opened != nil {
		return e.opened, nil
	}
	s, err := openState(e.StateDir)
	if err != nil {
		return nil, problem.New("state_unusable", "Cannot use %s: %v", filepath.Join(e.StateDir, stateFile), err).
			WithHint("Nothing was changed. Check the folder's permissions, or name another with --state-dir.")
	}
	var unfinished int
	if err := s.write(func(tx *sqlx.Tx) (err error) { unfinished, err = s.importPeer(tx); return err }); err != nil {
		e.unread = fmt.Errorf("%s was not imported: %w. Repair or move it, and restart", filepath.Join(e.StateDir, peerFile), err)
		e.logger.Warn("import failed", "cause", e.unread)
	} else {
		e.recovered.Add(int64(unfinished))
	}
	e.opened = s
	return s, nil
}

// settled runs change in a transaction, after ending the tasks of servers that died.
func (e *Executor) settled(change func(s *state, tx *sqlx.Tx, claims []claim) error) error {
	s, err := e.state()
	if err != nil {
		return err
	}
	var refusal error
	var reaped int
	err = s.write(func(tx *sqlx.Tx) (err error) {
		var claims []claim
		if claims, reaped, err = s.reap(tx); err == nil {
			refusal = change(s, tx, claims)
		}
		// A refusal has changed nothing, and must not undo the reaping.
		if _, refused := errors.AsType[*problem.Error](refusal); refused {
			return err
		}
		return cmp.Or(err, refusal)
	})
	if err == nil {
		e.recovered.Add(int64(reaped))
	}
	return cmp.Or(err, refusal)
}

// Recover ends the processes that a dead server left. With no task under way it opens nothing.
func (e *Executor) Recover() error {
	running, _ := os.ReadDir(filepath.Join(e.StateDir, runningDir)) // absent before the first use
	if !slices.ContainsFunc(running, func(file os.DirEntry) bool { return file.Name() != openLock }) {
		return nil
	}
	return e.settled(func(*state, *sqlx.Tx, []claim) error { return nil })
}

// Health says whether tasks can run.
type Health struct {
	OK        bool     `json:"ok"`
	Service   string   `json:"service"`
	Mode      string   `json:"executor_mode"`
	StateDir  string   `json:"state_dir"`
	Targets   int      `json:"targets"`
	Running   int      `json:"running_tasks"`
	Recovered int64    `json:"startup_recovered_tasks"`
	Problems  []string `json:"problems,omitempty"`
}

// CheckProgram runs OpenCode to see that it starts, which takes a second.
func (e *Executor) CheckProgram(ctx context.Context) error {
	program, _ := e.program() // Health reports a missing one
	if program == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	_, err := e.isSecondVersion(ctx, program, hermeshome.ChildEnvironment())
	return err
}

// Health checks the targets, the state and that the program exists.
func (e *Executor) Health() Health {
	targets, targetsErr := readTargets(e.TargetsFile)
	health := Health{Service: e.Service, Mode: e.Mode, StateDir: e.StateDir, Targets: len(targets)}
	var importErr error // returning it would undo the reaping
	stateErr := e.settled(func(_ *state, _ *sqlx.Tx, claims []claim) error {
		health.Running, importErr = len(claims), e.unread
		return nil
	})
	_, programErr := e.program()
	faults := []error{targetsErr, stateErr, importErr, programErr}
	for _, target := range targets {
		if _, _, err := target.admit("."); problem.Is(err, problem.NotConfigured) {
			faults = append(faults, err)
		}
	}
	for _, err := range faults {
		if err != nil {
			health.Problems = append(health.Problems, err.Error())
		}
	}
	health.OK, health.Recovered = health.Problems == nil, e.recovered.Load()
	return health
}

func (e *Executor) program() (string, error) {
	if e.Mode == Mock {
		return "", nil
	}
	path, err := exec.LookPath(e.Program)
	if err != nil {
		return "", problem.New(problem.NotConfigured, "Cannot find the program %s", e.Program).WithHint("Install OpenCode, or give its path with --opencode-bin.")
	}
	return filepath.Abs(path)
}

// Targets returns the file's targets, in their present state.
func (e *Executor) Targets() ([]Target, error) {
	targets, err := readTargets(e.TargetsFile)
	if err != nil {
		return nil, err
	}
	return targets, e.settled(func(_ *state, tx *sqlx.Tx, claims []claim) error {
		for i := range targets {
			t := &targets[i]
			t.UpdatedAt = cmp.Or(t.UpdatedAt, now())
			if err := tx.QueryRow("SELECT last_error, updated_at FROM targets WHERE id = ?", t.ID).Scan(&t.LastError, &t.UpdatedAt); err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			if slices.ContainsFunc(claims, func(c claim) bool { return c.Target == t.ID }) {
				t.State = "busy"
			} else if t.LastError != nil && t.State != "offline" {
				t.State = "degraded"
			}
		}
		return nil
	})
}

// Target returns one of Targets.
func (e *Executor) Target(id string) (Target, error) {
	targets, err := e.Targets()
	if err != nil {
		return Target{}, err
	}
	return findTarget(targets, id)
}

// configured returns a target as the file has it.
func (e *Executor) configured(id string) (Target, error) {
	targets, err := readTargets(e.TargetsFile)
	if err != nil {
		return Target{}, err
	}
	return findTarget(targets, id)
}

func findTarget(targets []Target, id string) (Target, error) {
	missing := problem.New(problem.NotFound, "target not found: %.80s", id).WithHint("Choose one of the candidates.")
	for _, target := range targets {
		if target.ID == id {
			return target, nil
		}
		missing.Candidates = append(missing.Candidates, target.ID)
	}
	return Target{}, missing
}

// Request is a new task. SessionID and Agent may be "".
type Request struct {
	TargetID, Text, Directory, SessionID, Agent string
	TimeoutMS                                   int64
}

// Draft returns the task for a Request, not yet stored.
func Draft(in Request) Task {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it cannot fail
	task := Task{
		ID: fmt.Sprintf("task_%x", id), TargetID: in.TargetID, Text: in.Text, Directory: in.Directory, Status: Queued, SubmittedAt: now(),
		Artifacts: []Artifact{}, Metadata: map[string]any{"session_id": nil, "agent": nil, "timeout_ms": float64(in.TimeoutMS)},
	}
	for name, value := range map[string]string{"session_id": in.SessionID, "agent": in.Agent} {
		if value != "" {
			task.Metadata[name] = value
		}
	}
	return task
}

// admit checks that task can run as things stand, and settles its directory.
func (e *Executor) admit(tx *sqlx.Tx, task *Task) (target Target, repo string, err error) {
	if target, err = e.configured(task.TargetID); err == nil {
		repo, task.Directory, err = target.admit(task.Directory)
	}
	session := task.note("session_id")
	if err != nil || session == "" || e.Mode == Mock {
		return target, repo, err
	}
	// OpenCode continues a session in the folder where it began, whichever is asked for.
	var began string
	if err = tx.Get(&began, "SELECT directory FROM sessions WHERE id = ?", session); errors.Is(err, sql.ErrNoRows) {
		err = problem.New(problem.NotFound, "No task here has used the session %.80q", session).WithHint("Give metadata.session_id of an earlier task, or none.")
	} else if resolved, _ := filepath.EvalSymlinks(began); err == nil && resolved != task.Directory {
		err = problem.New(problem.InvalidArgument, "The session %s belongs to another directory", session).WithHint("Give %s, or no session_id.", began)
	}
	return target, repo, err
}

// Create stores a Draft without starting it.
func (e *Executor) Create(task Task) (Task, error) {
	err := e.settled(func(_ *state, tx *sqlx.Tx, _ []claim) error {
		if _, _, err := e.admit(tx, &task); err != nil {
			return err
		}
		return saveTask(tx, task)
	})
	return task, err
}

// Task returns a stored task.
func (e *Executor) Task(id string) (task Task, err error) {
	err = e.settled(func(_ *state, tx *sqlx.Tx, _ []claim) (err error) {
		task, err = loadTask(tx, id)
		return err
	})
	return task, err
}

// Cancel stops a task, whichever process runs it, and waits a moment for its end. A finished task is left as it is.
func (e *Executor) Cancel(ctx context.Context, id string) (task Task, err error) {
	const patience = 3 * time.Second
	err = e.settled(func(_ *state, tx *sqlx.Tx, claims []claim) (err error) {
		if task, err = loadTask(tx, id); err != nil || task.Finished() {
			return err
		}
		if slices.ContainsFunc(claims, func(c claim) bool { return c.Task == id }) {
			_, err = tx.Exec("UPDATE claims SET cancel = 1 WHERE task = ?", id)
			return err
		}
		if target, err := e.configured(task.TargetID); err == nil {
			e.sign(&task, target)
		}
		task.end(cancelledBefore, "", "The task was cancelled before it started.")
		return saveTask(tx, task)
	})
	for until := time.Now().Add(patience); err == nil && !task.Finished() && ctx.Err() == nil && time.Now().Before(until); {
		time.Sleep(pollInterval / 2)
		task, err = e.Task(id)
	}
	return task, err
}

// sign records who runs the task. The prefix is only the target's label, so the real host is named too.
func (e *Executor) sign(task *Task, target Target) {
	task.Metadata["execution_prefix"], task.Metadata["executor_mode"] = target.prefix(), e.Mode
	task.Metadata["executed_on"], _ = os.Hostname()
}
