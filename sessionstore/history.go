package sessionstore

import (
	"cmp"
	"slices"
)

// history is the judged timeline of a family: the sessions of one
// conversation that descend from one root. It leaves out undone rows and
// forgets deleted ones, so it depends on the store alone.
type history struct {
	*timeline
	checked int // the catalog version
	lastID  int64
	tally   rowTally
}

// rowTally changes when any of the rows it covers is deleted, archived, undone or restored.
type rowTally struct {
	count, activeIDSum int64
}

// history returns the up-to-date history of a family.
func (r *reader) history(root *session, family []*session) (*history, error) {
	h, ok := r.histories.take(root.id)
	sameFamily := ok && len(h.tracks) == len(family) &&
		!slices.ContainsFunc(family, func(s *session) bool { return h.tracks[s.id] == nil })
	if sameFamily && h.checked == r.catalog.version {
		r.histories.put(root.id, h)
		return h, nil
	}
	var now rowTally
	if sameFamily {
		// The + keeps SQLite on the index that covers the query.
		err := r.get("SELECT count(*), coalesce(sum(id * "+r.schema.active+"), 0) FROM messages WHERE session_id IN "+
			jsonList+" AND +id <= ?", []any{asJSON(sessionIDs(family)), h.lastID}, &now.count, &now.activeIDSum)
		if err != nil {
			return nil, err
		}
	}
	if !sameFamily || now != h.tally {
		h = &history{timeline: newTimeline()}
	}
	if err := h.extend(r, family, h.admit); err != nil {
		return nil, err
	}
	h.checked = r.catalog.version
	r.histories.put(root.id, h)
	return h, nil
}

func (h *history) admit(r *row) bool {
	h.lastID = max(h.lastID, r.id)
	h.tally.count++
	if r.is(rowActive) {
		h.tally.activeIDSum += r.id
	}
	return !r.is(rowUndone)
}

// trackOf returns the judged rows of a session that has an owner.
func (r *reader) trackOf(s *session) (*track, error) {
	root := s.root()
	family := slices.DeleteFunc(slices.Clone(s.owner.sessions), func(other *session) bool { return other.root() != root })
	h, err := r.history(root, family)
	if err != nil {
		return nil, err
	}
	return h.tracks[s.id], nil
}

// direction multiplies ids so that nearer to a bound is always smaller.
type direction int64

const (
	older direction = -1
	newer direction = 1
)

// messageIDs returns up to limit messages beyond bound, nearest first. It
// judges only the sessions that can hold them.
func (r *reader) messageIDs(conv *conversation, bound int64, towards direction, limit int) ([]int64, error) {
	if err := r.loadSpans(conv.sessions); err != nil {
		return nil, err
	}
	distance := func(id int64) int64 { return id * int64(towards) }
	nearEdge := func(s *session) int64 { return min(distance(s.span.first), distance(s.span.last)) }
	farEdge := func(s *session) int64 { return max(distance(s.span.first), distance(s.span.last)) }

	sessions := slices.DeleteFunc(slices.Clone(conv.sessions), func(s *session) bool {
		return s.span.last == 0 || farEdge(s) <= distance(bound)
	})
	slices.SortFunc(sessions, func(a, b *session) int { return cmp.Compare(nearEdge(a), nearEdge(b)) })

	var ids []int64
	for _, s := range sessions {
		if len(ids) == limit && nearEdge(s) > distance(ids[limit-1]) {
			break
		}
		track, err := r.trackOf(s)
		if err != nil {
			return nil, err
		}
		ids = append(ids, track.messageIDs(bound, towards, limit)...)
		slices.SortFunc(ids, func(a, b int64) int { return cmp.Compare(distance(a), distance(b)) })
		ids = ids[:min(len(ids), limit)]
	}
	return ids, nil
}

func (t *track) messageIDs(bound int64, towards direction, limit int) []int64 {
	i := len(t.marks) - len(t.from(bound))
	if towards == older {
		i--
	}
	var ids []int64
	for ; i >= 0 && i < len(t.marks) && len(ids) < limit; i += int(towards) {
		if m := &t.marks[i]; m.isMessage() && m.id != bound {
			ids = append(ids, m.id)
		}
	}
	return ids
}
