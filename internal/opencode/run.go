package opencode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/gofrs/flock"
	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// pollInterval is how often a run's output is read and its claim is checked for a cancellation.
const pollInterval = 50 * time.Millisecond

var (
	errCancelled = errors.New("the task was cancelled")
	errStopping  = errors.New("the task was cancelled because its server stopped")
)

// run is one execution of a task, by the process that holds its claim.
type run struct {
	*Executor
	store    *state
	task     Task
	target   Target
	repo     string
	progress func(message string)
}

// Submit starts a Draft, or the created task of which only the ID is given, and
// returns it as it was queued. It is cancelled when ctx ends. done is closed once its result is stored.
func (e *Executor) Submit(ctx context.Context, task Task, progress func(string)) (queued Task, done <-chan struct{}, err error) {
	r, finished := &run{Executor: e, progress: progress}, make(chan struct{})
	var lock *flock.Flock
	err = e.settled(func(s *state, tx *sqlx.Tx, claims []claim) (err error) {
		if task.Status == "" {
			if task, err = loadTask(tx, task.ID); err != nil {
				return err
			}
		}
		if task.Status != Queued {
			return problem.New("already_started", "Task %s has the status %s", task.ID, task.Status).WithHint("A task runs once. get_task has its result.")
		}
		if r.target, r.repo, err = e.admit(tx, &task); err != nil {
			return err
		}
		for _, c := range claims {
			if c.Target == task.TargetID || within(c.Repo, r.repo) || within(r.repo, c.Repo) {
				return problem.New(problem.Busy, "target busy: %s", task.TargetID).WithHint("Task %s is at work on it or its files. Wait for that task, or cancel it.", c.Task)
			}
		}
		r.store, lock = s, flock.New(s.scratch(task.ID, ".lock"))
		if err := lock.Lock(); err != nil {
			return err
		}
		_, err = tx.Exec("INSERT INTO claims (task, target, repo) VALUES (?, ?, ?)", task.ID, task.TargetID, r.repo)
		return cmp.Or(err, saveTask(tx, task))
	})
	r.task = task
	r.task.Metadata = maps.Clone(task.Metadata)
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-e.stopping:
		err = cmp.Or(err, context.Canceled)
	default:
	}
	if err != nil {
		if lock != nil {
			r.store.release(task.ID, lock)
		}
		return Task{}, nil, err
	}
	e.runs.Go(func() {
		started := time.Now()
		r.execute(ctx)
		err := r.store.write(func(tx *sqlx.Tx) error { return saveOutcome(tx, r.task) })
		r.store.release(task.ID, lock)
		close(finished)
		r.log(started, err)
	})
	return task, finished, nil
}

// log does not wait for a client that never reads our stderr.
func (r *run) log(started time.Time, unsaved error) {
	written, cancel := context.WithTimeout(context.Background(), pollInterval)
	go func() {
		defer cancel()
		if unsaved != nil {
			r.logger.Error("a task's result could not be stored", "task_id", r.task.ID, "cause", unsaved)
		}
		r.logger.Info("task ended", "task_id", r.task.ID, "target_id", r.task.TargetID, "status", r.task.Status,
			"dispatch_status", r.task.note("dispatch_status"), "ms", time.Since(started).Milliseconds(), "artifacts", len(r.task.Artifacts))
	}()
	<-written.Done()
}

// supervised returns a context that ends at the task's deadline, its cancellation by any process, or our shutdown.
func (r *run) supervised(ctx context.Context) (context.Context, context.CancelFunc) {
	milliseconds, _ := r.task.Metadata["timeout_ms"].(float64)
	limit, id := max(time.Duration(milliseconds)*time.Millisecond, time.Second), r.task.ID
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		deadline, ticks := time.After(limit), time.Tick(pollInterval)
		for ctx.Err() == nil {
			select {
			case <-r.stopping:
				stop(errStopping)
			case <-deadline:
				stop(fmt.Errorf("opencode execution timed out after %v", limit))
			case <-ticks:
				var cancel bool
				if err := r.store.Get(&cancel, "SELECT cancel FROM claims WHERE task = ?", id); err == nil && cancel {
					stop(errCancelled)
				}
			}
		}
	}()
	return ctx, func() { stop(nil) }
}

func (r *run) save() error {
	return r.store.write(func(tx *sqlx.Tx) error { return saveTask(tx, r.task) })
}

// execute takes the task to its end.
func (r *run) execute(ctx context.Context) {
	ctx, stop := r.supervised(ctx)
	defer stop()
	task, notes := &r.task, r.task.Metadata
	r.sign(task, r.target)
	task.Status, task.StartedAt, notes["dispatch_status"], notes["dispatch_started_at"] = Running, new(now()), Running, now()
	if r.Mode == Mock {
		notes["execution_handle"] = "mock:" + task.ID
		task.end(completed, "mock:"+task.ID+" was accepted by the mock executor, which runs nothing.", "")
		return
	}
	var output transcript
	var before tree
	err := r.save()
	if err == nil {
		before = scan(ctx, r.repo, r.StateDir, nil)
		err = r.invoke(ctx, &output)
	}
	pid, started := notes["process_id"]
	if started {
		notes["execution_handle"] = fmt.Sprint("pid:", pid)
		if output.session != "" {
			notes["execution_handle"] = "session:" + output.session
		}
		r.listChanges(before)
	}
	answer := output.answer()
	if answer != "" {
		notes["parsed_summary_present"] = true
	}
	if errors.Is(err, context.Canceled) {
		err = errCancelled
	}
	switch cancelled := errors.Is(err, errCancelled) || errors.Is(err, errStopping); {
	case err == nil:
		task.end(completed, cmp.Or(answer, "OpenCode completed with no textual summary."), "")
	case cancelled && started:
		task.end(cancelledDuring, answer, err.Error())
	case cancelled:
		task.end(cancelledBefore, "", err.Error())
	case started:
		task.end(failed, answer, err.Error())
	case ctx.Err() != nil: // the deadline, which is no fault of the target
		notes["execution_handle"] = "timeout:" + task.ID
		task.end(failed, "", err.Error())
	default:
		task.end(neverStarted, "", err.Error())
	}
}
