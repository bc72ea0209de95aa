package sessionstore

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// history is the judged timeline of a family, the sessions of one conversation
// that descend from one root, or of an excerpt of one session. It leaves out
// undone rows and forgets deleted ones, so it depends on the store alone.
type history struct {
	*timeline
	checked   int // the catalog version
	witnesses map[string]*witness
	// family is the number of its sessions at the time.
	family int
	// partial is true for an excerpt.
	partial bool
	// marksNeeded is an excerpt's size when it was read, which is large in a chat that never pauses.
	marksNeeded int
	// predecessors counts the excerpts that this one has replaced.
	predecessors int
	excerpt
}

// historyKey names one of the histories that can be kept of a session.
type historyKey struct {
	session string
	use     historyUse
}

type historyUse int

const (
	wholeFamily historyUse = iota // kept under its root
	forPages
	forHits
)

// witness vouches for the rows of a session up to last. Hermes deletes,
// archives or undoes a transcript from some point to its end, so no row
// changes without one of these two changing.
type witness struct{ last, lastLive int64 }

// unchanged reports whether the rows that the witnesses vouch for are as they were.
func (r *reader) unchanged(witnesses ...witness) (bool, error) {
	var ids []int64 // negative for a row that is not live
	for _, w := range witnesses {
		if w.lastLive != 0 {
			ids = append(ids, w.lastLive)
		}
		if w.last != w.lastLive {
			ids = append(ids, -w.last)
		}
	}
	var same int
	err := r.get("SELECT count(*) FROM json_each(?) CROSS JOIN messages ON messages.id = abs(value) WHERE (value > 0) = "+r.schema.activeOfRow,
		[]any{asJSON(ids)}, &same)
	return same == len(ids), err
}

func newHistory(r *reader, family []*session) *history {
	return &history{timeline: newTimeline(), checked: r.catalog.version, witnesses: map[string]*witness{}, family: len(family), excerpt: excerpt{0, math.MaxInt64}}
}

func (h *history) admit(r *row) bool {
	w := h.witnesses[r.sessionID]
	if w == nil {
		w = &witness{}
		h.witnesses[r.sessionID] = w
	}
	if w.last = r.id; r.is(rowActive) {
		w.lastLive = r.id
	}
	return !r.is(rowUndone)
}

// family returns the sessions of its conversation that share the root of a session that has an owner.
func (s *session) family() []*session {
	root := s.root()
	return slices.DeleteFunc(slices.Clone(s.owner.sessions), func(other *session) bool { return other.root() != root })
}

// keptHistory returns a history from the cache, brought up to date, or nil.
func (r *reader) keptHistory(key historyKey, s *session, family []*session) (*history, error) {
	h, ok := r.histories.take(key)
	if !ok || h.family != len(family) || h.tracks[s.id] == nil {
		return nil, nil
	}
	if h.checked != r.catalog.version {
		var witnesses []witness
		for _, w := range h.witnesses {
			witnesses = append(witnesses, *w)
		}
		same, err := r.unchanged(witnesses...)
		switch {
		case !same || err != nil, h.partial && h.marks > 2*h.marksNeeded+maxGrownExcerpt:
			return nil, err
		case !h.partial:
			err = h.extend(r, family, h.admit)
		case h.last == math.MaxInt64:
			rows, stop, walkErr := r.walk(s, h.tracks[s.id].lastID, newer, 0, maxGrownExcerpt)
			if stop != 0 || errors.Is(walkErr, errLongExcerpt) {
				return nil, nil
			}
			if err = walkErr; err == nil {
				err = h.extendExcerpt(r, s, family, rows)
			}
		}
		if h.checked = r.catalog.version; err != nil {
			return nil, err
		}
	}
	r.histories.put(key, h)
	return h, nil
}

// stretch asks for up to limit messages beyond bound, nearest first.
type stretch struct {
	bound, notBelow int64
	towards         direction
	limit           int
}

// sortsPerRead is how many excerpts cost as much as the whole session on a store
// without the index by id, where each has to sort the session's ids.
const sortsPerRead = 8

// judged returns a stretch of a session. It reads no more of a long one than it takes to be sure.
func (r *reader) judged(s *session, use historyUse, want stretch) ([]int64, error) {
	family := s.family()
	key, familyKey := historyKey{s.id, use}, historyKey{s.root().id, wholeFamily}
	reach, predecessors := reach{want.towards, want.limit, firstMargin}, 0
	for _, kept := range []historyKey{key, familyKey} {
		h, err := r.keptHistory(kept, s, family)
		if err != nil {
			return nil, err
		}
		if h == nil {
			continue
		}
		if ids, sure := h.messageIDs(s, want); sure {
			return ids, nil
		}
		if predecessors = h.predecessors + 1; h.first <= want.bound && want.bound <= h.last { // someone is reading on
			reach.messages *= 3
		}
	}
	// Only a whole family shows that a message_uid is new.
	for ; !r.schema.hasUID && (predecessors < sortsPerRead || r.schema.version >= firstIDIndexSchema); reach = reach.wider() {
		h, err := r.readExcerpt(s, family, want.bound, reach)
		if errors.Is(err, errLongExcerpt) {
			break
		} else if err != nil {
			return nil, err
		}
		if ids, sure := h.messageIDs(s, want); sure {
			h.predecessors, h.marksNeeded = predecessors, h.marks
			r.histories.put(key, h)
			return ids, nil
		}
		if h.first == 0 && h.last == math.MaxInt64 {
			break
		}
	}
	h := newHistory(r, family)
	if err := h.extend(r, family, h.admit); err != nil {
		return nil, err
	}
	r.histories.take(key)
	r.histories.put(familyKey, h)
	ids, _ := h.messageIDs(s, want)
	return ids, nil
}

// isMessage reports whether a row of a session that has an owner is a message rather than a copy.
func (r *reader) isMessage(s *session, id int64) (bool, error) {
	ids, err := r.judged(s, forHits, stretch{bound: id + 1, towards: older, limit: 1, notBelow: id})
	return slices.Contains(ids, id), err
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
	if len(conv.sessions) == 1 {
		return r.judged(conv.sessions[0], forPages, stretch{bound: bound, towards: towards, limit: limit})
	}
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
		nearer, _ := slices.BinarySearchFunc(ids, nearEdge(s), func(id, edge int64) int { return cmp.Compare(distance(id), edge) })
		if nearer == limit {
			break
		}
		found, err := r.judged(s, forPages, stretch{bound: bound, towards: towards, limit: limit - nearer})
		if err != nil {
			return nil, err
		}
		ids = append(ids, found...)
		slices.SortFunc(ids, func(a, b int64) int { return cmp.Compare(distance(a), distance(b)) })
		ids = ids[:min(len(ids), limit)]
	}
	return ids, nil
}

// messageIDs is sure unless the answer depends on rows that an excerpt lacks.
func (h *history) messageIDs(s *session, want stretch) (ids []int64, sure bool) {
	t := h.tracks[s.id]
	if want.bound < h.first || want.bound > h.last {
		return nil, false
	}
	i := len(t.marks) - len(t.from(want.bound))
	if want.towards == older {
		i--
	}
	for ; i >= 0 && i < len(t.marks) && t.marks[i].id >= h.first; i += int(want.towards) {
		switch m := &t.marks[i]; {
		case len(ids) == want.limit || m.id < want.notBelow:
			return ids, true
		case m.text == 0 || m.id == want.bound:
		case m.open && h.partial:
			return nil, false
		case !m.copied:
			ids = append(ids, m.id)
		}
	}
	return ids, len(ids) == want.limit || want.towards == older && h.first == 0 || want.towards == newer && h.last == math.MaxInt64
}
