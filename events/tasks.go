package events

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/beat"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
)

// Task is a change on a kanban board. Its Detail is a boardstore.Change.
const Task Type = "task"

const (
	// discoveryInterval is how often new boards are looked for. Their changes wait, but are not lost.
	discoveryInterval = restingPoll
	// notifiedBoards is how many boards get file notifications, of which a user has few. The rest are polled.
	notifiedBoards = 8
)

// TaskFeed keeps a Log supplied with the changes of every board, present or future.
type TaskFeed struct {
	log    *Log
	store  *boardstore.Store
	logger *slog.Logger

	start   sync.Once
	life    context.Context
	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu       sync.Mutex
	watchers map[*boardstore.Board]*Watcher
	// discovered is when boards were last looked for.
	discovered time.Time
}

// NewTaskFeed returns a feed that follows store from its Start or first Sync on.
func NewTaskFeed(log *Log, store *boardstore.Store, logger *slog.Logger) *TaskFeed {
	f := &TaskFeed{log: log, store: store, logger: logger, watchers: map[*boardstore.Board]*Watcher{}}
	f.life, f.stop = context.WithCancel(context.Background())
	return f
}

// Start begins following, in the background.
func (f *TaskFeed) Start() {
	f.start.Do(func() {
		f.stopped.Go(func() {
			for f.life.Err() == nil {
				f.discover()
				select {
				case <-f.life.Done():
				case <-time.After(beat.Until(discoveryInterval)):
				}
			}
		})
	})
}

// Close stops following.
func (f *TaskFeed) Close() {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.stopped.Wait()
}

// Sync returns once the log holds every change committed before the call, or
// with the reason that a board cannot be read.
func (f *TaskFeed) Sync(ctx context.Context) (err error) {
	f.Start()
	for _, watcher := range f.discover() {
		if failure := watcher.Sync(ctx); err == nil {
			err = failure
		}
	}
	return err
}

// discover returns a watcher for each board. That of a removed board stays, in case it comes back.
func (f *TaskFeed) discover() (watchers []*Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for _, board := range f.store.Distinct() {
		if f.life.Err() != nil {
			return nil
		}
		if f.watchers[board] == nil {
			tail := board.Follow(f.discovered)
			watcher := NewWatcher(board.DB(), func(ctx context.Context) (Outcome, error) { return f.look(ctx, board, tail) }, f.log.Waiting, f.logger)
			watcher.NoNotify, f.watchers[board] = len(f.watchers) >= notifiedBoards, watcher
			f.stopped.Go(func() { watcher.Run(f.life) })
		}
		watchers = append(watchers, f.watchers[board])
	}
	f.discovered = now
	return watchers
}

func (f *TaskFeed) look(ctx context.Context, board *boardstore.Board, tail *boardstore.Tail) (outcome Outcome, err error) {
	for {
		changes, more, replaced, err := tail.Next(ctx)
		if replaced {
			f.log.Doubt(Task, "the file of board "+board.Slug+" was replaced")
		}
		for _, change := range changes {
			f.log.Append(Event{Type: Task, Detail: change})
			outcome.Progress = true
		}
		if !more {
			return outcome, err
		}
	}
}
