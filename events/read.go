package events

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// refillTime bounds how long one Read refills in search of a match.
const refillTime = 2 * time.Second

// Query selects events.
type Query struct {
	// After is a cursor; 0 means since this server started.
	After int64
	Types []Type
	// Match, if set, narrows the selection further.
	Match func(Event) bool
	Limit int
}

// Page is what a reader gets.
type Page struct {
	Events []Event
	// Next resumes after Events, and after whatever the query filtered out.
	Next    int64
	HasMore bool
	Gap     *Gap
}

// Read returns the next matching events without waiting for any.
func (l *Log) Read(ctx context.Context, query Query) (Page, error) {
	state := l.snapshot()
	return l.read(ctx, &state, query)
}

// Wait is Read that blocks until there is an event or a gap that needs
// attention, or until timeout has passed.
func (l *Log) Wait(ctx context.Context, query Query, timeout time.Duration) (Page, error) {
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	expired := time.NewTimer(timeout)
	defer expired.Stop()

	var gap *Gap
	for {
		state := l.snapshot()
		page, err := l.read(ctx, &state, query)
		if err != nil {
			return Page{}, err
		}
		gap = gap.with(page.Gap)
		if page.Gap = gap; len(page.Events) > 0 || page.Interrupted() {
			return page, nil
		}
		query.After = page.Next
		more := state.changed
		if page.HasMore {
			more = make(chan struct{})
			close(more)
		}
		select {
		case <-more:
		case <-expired.C:
			return page, nil
		case <-ctx.Done():
			return page, ctx.Err()
		}
	}
}

// Interrupted reports whether the page's gap is reason enough to end a wait.
func (p Page) Interrupted() bool { return p.Gap != nil && p.Gap.urgent }

// reading merges the durable and the transient events of one snapshot.
type reading struct {
	*logState
	Query
	at   point
	page Page
}

func (l *Log) read(ctx context.Context, state *logState, query Query) (Page, error) {
	r := reading{logState: state, Query: query}
	r.at, r.page.Gap = state.decode(query.After, query.Types)
	r.skipLost()

	wantsMessages := slices.Contains(query.Types, Message)
	for started := time.Now(); wantsMessages && r.at.place < state.floor && !r.page.HasMore; {
		stretch, err := l.refill(ctx, r.at.place-state.eraBase-1, state.floor-state.eraBase-1)
		if err != nil && len(r.page.Events) == 0 {
			return Page{}, err
		}
		if err != nil {
			r.page.HasMore = true // the next read meets the error
			break
		}
		r.noteDoubt(stretch.Doubt)
		passed := r.merge(state.placed(stretch.Events), state.eraBase+stretch.End+1)
		r.page.HasMore = !passed || time.Since(started) > refillTime
	}
	if !r.page.HasMore {
		r.page.HasMore = !r.merge(state.durable, state.head)
	}
	r.page.Next = state.encode(r.at)
	return r.page, nil
}

// skipLost moves past what can be neither read from memory nor refilled.
func (r *reading) skipLost() {
	if r.at.passed < r.evicted {
		r.page.Gap = r.page.Gap.with(transientGap(r.Types, reasonEvicted))
		if r.at.passed < r.lastDoubt {
			r.noteDoubt(reasonEvicted)
		}
		r.at.passed = r.evicted
	}
	// The store that these came from is gone.
	if r.at.place < r.floor && r.at.place <= r.eraBase {
		r.noteDoubt(reasonEvicted)
		r.at.place = min(r.floor, r.eraStart)
	}
}

func (r *reading) noteDoubt(reason string) {
	if reason != "" {
		r.page.Gap = r.page.Gap.with(gapOf(Message, r.Types, reason, true))
	}
}

// merge takes events in order until the place end, and reports whether it got there.
func (r *reading) merge(durable []Stored, end int64) bool {
	skip, _ := slices.BinarySearchFunc(durable, r.at.place+1, func(e Stored, place int64) int {
		return cmp.Compare(e.Position, place)
	})
	for _, stored := range durable[skip:] {
		if !r.takeTransient(stored.Position-1) || !r.take(stored.Event, point{stored.Position, r.at.passed}) {
			return false
		}
	}
	if !r.takeTransient(end) {
		return false
	}
	r.at.place = max(r.at.place, end)
	return true
}

func (r *reading) takeTransient(upTo int64) bool {
	for _, entry := range r.transient[r.at.passed-r.evicted:] {
		if entry.place > upTo {
			break
		}
		if !r.take(entry.event, point{max(r.at.place, entry.place), r.at.passed + 1}) {
			return false
		}
		r.page.Gap = r.page.Gap.with(gapOf(entry.doubted, r.Types, entry.doubt, true))
	}
	return true
}

// take passes an event, unless it matches and the page is full.
func (r *reading) take(event Event, after point) bool {
	if slices.Contains(r.Types, event.Type) && (r.Match == nil || r.Match(event)) {
		if len(r.page.Events) == r.Limit {
			return false
		}
		event.Cursor = r.encode(after)
		r.page.Events = append(r.page.Events, event)
	}
	r.at = after
	return true
}
