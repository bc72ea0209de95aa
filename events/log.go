package events

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// DefaultCapacity is how many durable events, and how many others, a Log keeps.
const DefaultCapacity = 2000

// Refill reads durable events that the log no longer has, or never had. It
// returns a stretch that starts after one position and ends beyond it, at last at most.
type Refill func(ctx context.Context, after, last int64) (Stretch, error)

// Log orders events and hands them to any number of readers by cursor.
type Log struct {
	refill   Refill
	capacity int
	waiters  atomic.Int64

	mu    sync.Mutex
	state logState
}

// logState can be copied and read without the lock: its slices are only
// appended to and cut from the front.
type logState struct {
	// The places: of the latest position dealt with, of this run's start, of
	// the current store's start, and of that store's position -1.
	head, firstPlace, eraStart, eraBase int64

	// durable holds every durable event above floor; Position is a place here.
	durable []Stored
	floor   int64

	transient  []transient
	evicted    int64 // transient entries dropped so far
	lastDoubt  int64 // the number of the latest doubt among them, from 1
	firstCount int64

	// changed is closed when there is more to read.
	changed chan struct{}
}

// transient is an event that cannot be refilled, or a doubt about the events of a type around here.
type transient struct {
	place   int64
	event   Event
	doubt   string
	doubted Type
}

func (s *logState) transientCount() int64 { return s.evicted + int64(len(s.transient)) }

// NewLog returns an empty log that keeps capacity events of each kind.
func NewLog(capacity int, refill Refill) *Log {
	return &Log{refill: refill, capacity: capacity, state: logState{
		firstCount: 1 + rand.Int64N(1<<(countBits-1)),
		changed:    make(chan struct{}),
	}}
}

func (l *Log) snapshot() logState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *Log) update(change func(*logState)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.state
	change(s)
	if extra := len(s.durable) - l.capacity; extra > 0 {
		s.floor, s.durable = s.durable[extra-1].Position, s.durable[extra:]
	}
	for len(s.transient) > l.capacity {
		if s.evicted++; s.transient[0].doubted == Message {
			s.lastDoubt = s.evicted
		}
		s.transient = s.transient[1:]
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

// Begin says where durable events start in a store. Called again, it says
// that another store has taken that one's place.
func (l *Log) Begin(position int64) {
	l.update(func(s *logState) {
		if s.head != 0 {
			s.eraBase = (s.head>>positionBits + 1) << positionBits
		}
		s.eraStart = s.eraBase + position + 1
		if s.head == 0 {
			s.firstPlace, s.floor = s.eraStart, s.eraStart
		}
		s.head = s.eraStart
	})
}

// Advance adds the next stretch of durable events. Begin must come first.
func (l *Log) Advance(stretch Stretch) {
	l.update(func(s *logState) {
		if stretch.Doubt != "" {
			s.transient = append(s.transient, transient{place: s.head, doubt: stretch.Doubt, doubted: Message})
		}
		s.durable = append(s.durable, s.placed(stretch.Events)...)
		s.head = s.eraBase + stretch.End + 1
	})
}

// placed returns a copy of events with places for positions.
func (s *logState) placed(events []Stored) []Stored {
	placed := make([]Stored, len(events))
	for i, event := range events {
		placed[i] = Stored{s.eraBase + event.Position + 1, event.Event}
	}
	return placed
}

// Append adds an event that cannot be refilled.
func (l *Log) Append(event Event) {
	l.update(func(s *logState) { s.transient = append(s.transient, transient{place: s.head, event: event}) })
}

// Doubt tells readers that events of a type may have been lost here.
func (l *Log) Doubt(t Type, reason string) {
	l.update(func(s *logState) {
		s.transient = append(s.transient, transient{place: s.head, doubt: reason, doubted: t})
	})
}

// Now returns the cursor that lies after every event so far.
func (l *Log) Now() int64 {
	s := l.snapshot()
	return s.encode(point{s.head, s.transientCount()})
}

// Waiting reports whether a reader is blocked in Wait.
func (l *Log) Waiting() bool { return l.waiters.Load() > 0 }
