// Package events is the cursor log, and the watcher that feeds it from
// Hermes's store. The store is the durable log: this package keeps only the
// recent past in memory and refills the rest on demand.
package events

import (
	"slices"
	"strings"
)

// Type says what happened.
type Type string

// Message is the one durable type: it can be read again from the store.
// Events of other types last only as long as this process keeps them.
const Message Type = "message"

// Event is one thing that happened.
type Event struct {
	// Cursor resumes reading just after this event. The Log sets it.
	Cursor     int64
	Type       Type
	SessionKey string
	// Detail is a struct holding the rest of the event's JSON fields.
	Detail any
}

// Stored is a durable event at its position in the store.
type Stored struct {
	Position int64
	Event
}

// Stretch is the durable events up to a position.
type Stretch struct {
	Events []Stored
	End    int64
	// Doubt says why the stretch may lack or repeat an event.
	Doubt string
}

// Gap tells a reader that events of some types may have been lost.
type Gap struct {
	Types  []Type `json:"types"`
	Reason string `json:"reason"`
	// urgent ends a wait, which might otherwise be for an event that is gone.
	urgent bool
}

// with returns the union of two gaps, either of which may be nil.
func (g *Gap) with(other *Gap) *Gap {
	if other == nil || len(other.Types) == 0 {
		return g
	}
	if g == nil {
		return other
	}
	union := &Gap{Types: slices.Concat(g.Types, other.Types), Reason: g.Reason, urgent: g.urgent || other.urgent}
	slices.Sort(union.Types)
	union.Types = slices.Compact(union.Types)
	if !strings.Contains(g.Reason, other.Reason) {
		union.Reason += "; " + other.Reason
	}
	return union
}
