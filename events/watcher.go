package events

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/beat"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	// PollInterval is how often the files are stamped.
	PollInterval = 200 * time.Millisecond
	// restingPoll replaces it while nobody waits and there are file notifications, since wake-ups are all that idling costs.
	restingPoll = 4 * PollInterval
	// A commit becomes visible some time after the write that woke us, with
	// no further sign. So a change is followed by looks at growing intervals:
	// from firstRecheck for a waiter, or from laterRecheck once something was found.
	firstRecheck = 50 * time.Microsecond
	laterRecheck = 20 * time.Millisecond
	// routineCheck is how often the store is read anyway while someone waits,
	// for file systems whose stat lags.
	routineCheck = 5 * time.Second
	maxRetry     = 2 * time.Second
	// slowestCommit is how long after its write a commit is still looked for, in case its fsync stalls.
	slowestCommit = 30 * time.Second
	// visit is how long a writer that is alone in a database is given to leave it again.
	visit = 500 * time.Millisecond
	// headStart is how long a look that nobody waits for stays out of the way of a call that follows the write.
	headStart = 5 * time.Millisecond
)

// Outcome is what one look at a database found.
type Outcome struct {
	Progress bool
	// Again asks for another look after this long, if it is not zero.
	Again time.Duration
}

// Watcher looks whenever a database may have changed. It learns of
// changes from the operating system and by polling; either is enough.
type Watcher struct {
	// Each of these turns one way off, if set before Run.
	NoNotify, NoPoll bool

	db       *guestdb.DB
	lookOnce func(context.Context) (Outcome, error)
	// waiting reports whether anyone is waiting for an event.
	waiting func() bool
	// stirred, if set, is called when a write begins that nobody waits for, and
	// settled when a change seems to be over. The next look or call meets any fault of theirs.
	stirred, settled func(context.Context)
	// unchanged, if set, is told of each poll that found no need to look.
	unchanged func(at time.Time)
	logger    *slog.Logger

	syncs chan chan error

	stamp     guestdb.Stamp
	freshness guestdb.Freshness
	lastLook  time.Time
	due       dueLook
	// delay is the wait before the next recheck; 0 from a notification until the look that follows it.
	delay time.Duration
	err   atomic.Pointer[error]
}

// dueLook is a look that was put off. The zero value is none.
type dueLook struct {
	since  time.Time
	reason string
}

// NewWatcher returns a watcher that does nothing until Run.
func NewWatcher(db *guestdb.DB, look func(context.Context) (Outcome, error), waiting func() bool, logger *slog.Logger) *Watcher {
	return &Watcher{db: db, lookOnce: look, waiting: waiting, logger: logger, syncs: make(chan chan error)}
}

// Sync returns once a running watcher has dealt with everything committed
// before the call, with the reason if the database cannot be read.
func (w *Watcher) Sync(ctx context.Context) error {
	reply := make(chan error, 1)
	select {
	case w.syncs <- reply:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Err returns the reason that the latest look failed, if it did.
func (w *Watcher) Err() error {
	if err := w.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Run watches until ctx ends. It outlives every error.
func (w *Watcher) Run(ctx context.Context) {
	notifier := newNotifier(w.db.Target(), !w.NoNotify, w.logger)
	defer notifier.close()
	tick := time.NewTimer(time.Hour)
	defer tick.Stop()
	pollAt := func(interval time.Duration) {
		if tick.Stop(); !w.NoPoll {
			tick.Reset(beat.Until(interval))
		}
	}
	pollAt(PollInterval)
	recheck := time.NewTimer(time.Hour)
	defer recheck.Stop()

	lookUnasked := func(reason string) { w.lookUnasked(ctx, reason, recheck, *notifier.firstOpened.Load()) }

	w.look(ctx, "start", recheck)
	// settledAt is the state of the files that settled need not be told of again.
	for settledAt := w.stamp; ; {
		select {
		case <-ctx.Done():
			return
		case <-notifier.changes:
			w.delay = 0
			lookUnasked("file notification")
		case <-tick.C:
			if w.waiting() || notifier.watcher == nil {
				pollAt(PollInterval)
			} else {
				pollAt(restingPoll)
			}
			if now, stamp := time.Now(), w.db.Stamp(); !stamp.Equal(w.stamp) {
				notifier.follow(w.db.Target())
				lookUnasked("mtime poll")
			} else if w.waiting() && time.Since(w.lastLook) > routineCheck {
				lookUnasked("routine check")
			} else if w.unchanged != nil && w.freshness.Holds(stamp) {
				w.unchanged(now)
			}
		case <-recheck.C:
			settledAt = guestdb.Stamp{} // a commit may have become visible with no change to the files
			lookUnasked("recheck")
		case reply := <-w.syncs:
			pollAt(PollInterval) // a wait begins with a Sync
			replies := w.pendingRequests(reply)
			if !w.freshness.Holds(w.db.Stamp()) {
				w.look(ctx, "call", recheck)
			}
			for _, reply := range replies {
				reply <- w.Err()
			}
		}
		if w.settled != nil && w.due.since.IsZero() && w.freshness.Holds(w.stamp) && !settledAt.Equal(w.stamp) {
			settledAt = w.stamp
			_ = w.safely(func() error { w.settled(ctx); return nil })
		}
	}
}

// lookUnasked lets a writer's short visit pass first. The last one to leave folds the log
// into the database, but not while we are attached, and a log left behind spoils a restore.
func (w *Watcher) lookUnasked(ctx context.Context, reason string, recheck *time.Timer, firstOpened time.Time) {
	isNew := w.due.since.IsZero()
	if isNew {
		w.due = dueLook{time.Now(), reason}
	}
	left := min(visit-time.Since(firstOpened), 2*visit-time.Since(w.due.since))
	if left > 0 {
		if _, hasLog := w.db.Stamp().LogAge(); hasLog {
			w.db.Close()
			recheck.Reset(left)
			return
		}
	}
	if left := headStart - time.Since(w.due.since); left > 0 && w.delay == 0 && w.stirred != nil && !w.waiting() {
		if recheck.Reset(left); isNew {
			_ = w.safely(func() error { w.stirred(ctx); return nil })
			w.db.Rehearse(left)
		}
		return
	}
	w.look(ctx, w.due.reason, recheck)
	if w.delay > laterRecheck {
		w.db.Leave()
	}
}

// pendingRequests lets one look serve every caller that is queued.
func (w *Watcher) pendingRequests(first chan error) []chan error {
	for replies := []chan error{first}; ; {
		select {
		case reply := <-w.syncs:
			replies = append(replies, reply)
		default:
			return replies
		}
	}
}

func (w *Watcher) look(ctx context.Context, reason string, recheck *time.Timer) {
	started, stamp := time.Now(), w.db.Stamp()
	changed := !stamp.Equal(w.stamp)
	var outcome Outcome
	err := w.safely(func() (err error) {
		outcome, err = w.lookOnce(ctx)
		return err
	})
	if outcome.Progress {
		runtime.Gosched() // a woken waiter runs here sooner than on a thread that has yet to wake
	}
	if ctx.Err() != nil {
		return
	}
	w.stamp, w.lastLook, w.due = stamp, started, dueLook{}
	if changed || outcome.Progress {
		w.logger.Debug("watcher woke", "reason", reason, "file", w.db.Path(),
			"new_rows", outcome.Progress, "took", time.Since(started))
	}
	w.report(err)

	switch {
	case outcome.Progress:
		w.delay = laterRecheck
	case (changed || w.delay == 0) && w.waiting():
		w.delay = firstRecheck
	case changed || w.delay == 0:
		w.delay = time.Millisecond
	case w.delay < time.Millisecond:
		w.delay += w.delay / 12
	default:
		w.delay += w.delay / 2
	}
	w.freshness.Doubt()
	switch {
	case err != nil && !stamp.Exists():
		recheck.Stop() // its arrival will be noticed
	case err != nil:
		w.delay = min(max(2*w.delay, laterRecheck), maxRetry)
		recheck.Reset(w.delay)
	case outcome.Again > 0:
		recheck.Reset(outcome.Again)
	default:
		if w.freshness.Confirm(stamp); w.freshness.Holds(stamp) {
			recheck.Stop()
			if age, hasLog := stamp.LogAge(); hasLog && guestdb.Settle < age && age < slowestCommit {
				recheck.Reset(age)
			}
		} else if w.delay < time.Millisecond {
			if !w.db.Rehearse(w.delay) {
				guestdb.Pause(w.delay)
			}
			recheck.Reset(0)
		} else {
			w.delay = min(w.delay, PollInterval)
			if recheck.Reset(w.delay); w.delay == time.Millisecond {
				w.db.Rehearse(w.delay)
			}
		}
	}
}

func (w *Watcher) safely(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = problem.New(problem.Internal, "Reading %s failed: %v", w.db.Path(), cause)
		}
	}()
	return read()
}

// report logs a failure once, and the recovery from it.
func (w *Watcher) report(err error) {
	switch before := w.Err(); {
	case err != nil && (before == nil || problem.From(err).Code != problem.From(before).Code):
		level := slog.LevelWarn
		if problem.Is(err, guestdb.CodeMissing) { // a new home has none yet
			level = slog.LevelDebug
		}
		w.logger.Log(context.Background(), level, "cannot follow the store for now", "cause", err)
	case err == nil && before != nil:
		w.logger.Info("following the store", "file", w.db.Path())
	}
	w.err.Store(&err)
}
