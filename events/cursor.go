package events

import "slices"

// A cursor packs two independent coordinates into 53 bits, the most that a
// JSON number holds exactly:
//
//	cursor = place<<24 | count
//	place  = era<<26 + store position + 1
//
// The place says which messages were passed, and needs no state of ours to
// survive a restart. The era rises when the store is replaced, so that cursors
// keep rising. Place 0 lies before the first store was seen.
//
// The count numbers this run's other events from a random start. A count that
// this run did not issue marks an earlier run's cursor, which has seen none
// of them.
const (
	countBits    = 24
	positionBits = 26
	placeBits    = 53 - countBits
)

// point is a cursor unpacked.
type point struct {
	place int64
	// passed is how many of this run's transient events lie behind.
	passed int64
}

func (s *logState) encode(p point) int64 {
	return p.place%(1<<placeBits)<<countBits | (s.firstCount+p.passed)%(1<<countBits)
}

// The reasons for a gap that come from the cursor itself.
const (
	reasonRestarted   = "the server restarted, and does not know what happened while it was down"
	reasonNoPlace     = "the cursor holds no position in the store, so reading resumed where this server started"
	reasonUnreachable = "the cursor is not from this store, so reading resumed where this server started"
	reasonEvicted     = "older events have left the server's memory"
)

// decode returns where a cursor resumes, and what a reader of types has lost by then.
func (s *logState) decode(cursor int64, types []Type) (point, *Gap) {
	if cursor <= 0 {
		return point{place: s.firstPlace}, nil
	}
	var gap *Gap
	place := cursor >> countBits
	passed := latestCongruent(cursor-s.firstCount, countBits, s.transientCount())
	ours := passed >= 0
	if !ours {
		passed, gap = 0, gap.with(transientGap(types, reasonRestarted))
	}

	switch {
	case place == 0:
		if !ours {
			gap = gap.with(gapOf(Message, types, reasonNoPlace, false))
		}
		return point{s.firstPlace, passed}, gap
	case place >= 1<<placeBits:
		place = 0
	case s.head == 0:
		return point{place, passed}, gap // it is judged once there is a store
	case ours:
		place = latestCongruent(place, placeBits, s.head)
	default:
		// Eras do not outlive a run.
		if place = latestCongruent(place, positionBits, s.head); place <= s.eraBase {
			place = 0
		}
	}
	if place <= 0 {
		return point{s.eraStart, passed}, gap.with(gapOf(Message, types, reasonUnreachable, true))
	}
	return point{place, passed}, gap
}

// latestCongruent returns the highest number up to limit that ends in the same bits as value.
func latestCongruent(value int64, bits int, limit int64) int64 {
	return limit - (limit-value)&(1<<bits-1)
}

func gapOf(t Type, requested []Type, reason string, urgent bool) *Gap {
	if !slices.Contains(requested, t) {
		return nil
	}
	return &Gap{Types: []Type{t}, Reason: reason, urgent: urgent}
}

// transientGap interrupts only a wait that no message can end.
func transientGap(requested []Type, reason string) *Gap {
	gap := &Gap{Reason: reason}
	for _, t := range requested {
		if t != Message {
			gap.Types = append(gap.Types, t)
		}
	}
	gap.urgent = len(gap.Types) == len(requested)
	return gap
}
