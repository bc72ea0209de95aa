package events

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// MessageDetail is the Detail of a Message event.
type MessageDetail struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	// Timestamp is Unix seconds as a string, as upstream sends it.
	Timestamp   string `json:"timestamp"`
	MessageID   string `json:"message_id"`
	Sender      string `json:"sender,omitempty"`
	Attachments int    `json:"attachments,omitempty"`
	Truncated   bool   `json:"truncated,omitempty"`
	Length      int    `json:"length,omitempty"`
	// Author and Target are those of sessionstore.Message.
	Author, Target string `json:"-"`
}

// maxReplays is how many readers can catch up at once without starting over.
const maxReplays = 4

// Feed keeps a Log supplied with the messages of a session store.
type Feed struct {
	Log *Log
	// Watcher may be adjusted before Start.
	Watcher *Watcher

	store *sessionstore.Store
	live  *sessionstore.Tail
	// position is the live tail's.
	position int64

	start   sync.Once
	life    context.Context
	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu      sync.Mutex
	replays []*replay // most recently used last
}

// replay is a reader's progress through messages that the log does not hold.
type replay struct {
	tail    *sessionstore.Tail // nil once it has ended
	from    int64
	stretch Stretch
	// doubted says that it has met a doubt. From then on its verdicts may not suit a
	// reader who joins it, so one can join only a stretch that reports the doubt.
	doubted bool
}

// NewFeed returns a feed that follows store from its Start or first Sync on.
func NewFeed(store *sessionstore.Store, logger *slog.Logger) *Feed {
	f := &Feed{store: store, live: store.Follow()}
	f.life, f.stop = context.WithCancel(context.Background())
	f.Log = NewLog(DefaultCapacity, f.refill)
	f.Watcher = NewWatcher(store.DB(), f.look, f.Log.Waiting, logger)
	f.Watcher.stirred, f.Watcher.settled, f.Watcher.unchanged = store.Open, store.Refresh, f.live.Unchanged
	return f
}

// Start begins following, in the background.
func (f *Feed) Start() {
	f.start.Do(func() { f.stopped.Go(func() { f.Watcher.Run(f.life) }) })
}

// Sync returns once the log holds every message committed before the call
// that can be judged, or with the reason that the store cannot be read.
func (f *Feed) Sync(ctx context.Context) error {
	f.Start()
	return f.Watcher.Sync(ctx)
}

// Close stops following, and lets go of the store.
func (f *Feed) Close() {
	f.stop()
	f.stopped.Wait()
	f.store.Close()
}

func (f *Feed) look(ctx context.Context) (outcome Outcome, err error) {
	for {
		batch, err := f.live.Next(ctx)
		if err != nil {
			return outcome, err
		}
		if batch.Started {
			f.mu.Lock()
			f.replays = nil
			f.mu.Unlock()
			f.Log.Begin(batch.Position)
			f.position = batch.Position
		}
		if batch.Position != f.position || batch.Doubt != "" {
			f.Log.Advance(stretchOf(batch))
			f.position, outcome.Progress = batch.Position, true
		}
		if outcome.Again = batch.Wait; !batch.More || batch.Wait > 0 {
			return outcome, nil
		}
	}
}

func (f *Feed) refill(ctx context.Context, after, last int64) (Stretch, error) {
	r := f.takeReplay(after)
	if r == nil {
		r = &replay{tail: f.store.Replay(after, last), from: after, stretch: Stretch{End: after}}
	}
	for r.stretch.End == after {
		batch, err := r.tail.Next(ctx)
		if err != nil {
			return Stretch{}, err
		}
		if r.from, r.stretch = after, stretchOf(batch); !batch.More {
			r.tail = nil
		}
	}
	r.doubted = r.doubted || r.stretch.Doubt != ""

	f.mu.Lock()
	defer f.mu.Unlock()
	f.replays = append(f.replays[max(0, len(f.replays)-maxReplays+1):], r)
	return r.stretch, nil
}

// takeReplay removes and returns a replay that holds what follows after, or can read it next.
// The latest comes first, since an older one may end sooner and leave the reader to start over.
func (f *Feed) takeReplay(after int64) *replay {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, r := range slices.Backward(f.replays) {
		joins := r.from < after && after < r.stretch.End && (!r.doubted || r.stretch.Doubt != "")
		if after == r.from || joins || after == r.stretch.End && r.tail != nil {
			f.replays = slices.Delete(f.replays, i, i+1)
			return r
		}
	}
	return nil
}

func stretchOf(batch sessionstore.Batch) Stretch {
	stretch := Stretch{End: batch.Position, Doubt: batch.Doubt, Events: make([]Stored, len(batch.Messages))}
	for i, message := range batch.Messages {
		detail := &MessageDetail{
			Role: message.Role, Content: message.Text, MessageID: sessionstore.FormatID(message.ID),
			Timestamp: strconv.FormatFloat(message.Timestamp, 'f', -1, 64),
			Sender:    message.Sender, Attachments: message.Attachments, Author: message.Author, Target: message.Target,
		}
		if !strings.Contains(detail.Timestamp, ".") {
			detail.Timestamp += ".0"
		}
		if message.Truncated {
			detail.Truncated, detail.Length = true, message.Length
		}
		stretch.Events[i] = Stored{message.ID, Event{Type: Message, SessionKey: message.SessionKey, Detail: detail}}
	}
	return stretch
}
