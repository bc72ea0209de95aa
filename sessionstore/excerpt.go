package sessionstore

import (
	"math"
	"slices"
)

// excerpt bounds the ids of a stretch of one session; 0 and math.MaxInt64
// stand for the session's own ends.
//
// A row is judged by its neighbours and by earlier rows, which for a rewrite's
// copies lie just before it or at the session's start. So an excerpt gets the
// verdicts of the whole family, except on the marks that it leaves open.
type excerpt struct{ first, last int64 }

// reach is how many rows an excerpt takes on each side of a bound.
type reach struct{ older, newer int }

const (
	// margin is room for the pauses that set a turn apart from any block.
	margin = 2
	// headRows covers the first rows of a session, which each compaction copies.
	headRows = 6
	// maxGrownExcerpt is the size at which an excerpt that follows a live chat is read anew.
	maxGrownExcerpt = 1500
	// maxExcerpted bounds the rows that one call holds on to.
	maxExcerpted = 500
)

// newReach allows for a tool's call and result in every other turn.
func newReach(want stretch) reach {
	if want.towards == older {
		return reach{2*want.limit + margin, margin}
	}
	return reach{margin, 2*want.limit + margin}
}

func (r reach) wider() reach { return reach{3*r.older + 16, 3*r.newer + 16} }

func (r *reader) readExcerpt(s *session, family []*session, bound int64, reach reach) (*history, error) {
	h := newHistory(r, family)
	h.partial = true
	err := r.get(`SELECT
		coalesce((SELECT id FROM messages WHERE session_id = ?1 AND id < ?2 ORDER BY id DESC LIMIT 1 OFFSET +?3), 0),
		coalesce((SELECT id FROM messages WHERE session_id = ?1 AND id >= ?2 ORDER BY id LIMIT 1 OFFSET +?4), ?5)`,
		[]any{s.id, bound, reach.older - 1, reach.newer - 1, int64(math.MaxInt64)}, &h.first, &h.last)
	if err != nil {
		return nil, err
	}
	t := h.track(s)
	if t.wholeFrom = h.first; s.root() != s {
		t.parent = &track{}
	}
	head := 0
	if h.first > 0 && reach.older+reach.newer > 4*headRows {
		head = headRows
	}
	return h, h.extendExcerpt(r, s, family, `SELECT id FROM messages WHERE session_id = ?1 AND id BETWEEN ?2 AND ?3
		UNION ALL SELECT * FROM (SELECT id FROM messages WHERE session_id = ?1 AND id < ?2 ORDER BY id LIMIT +?4)`, s.id, h.first, h.last, head)
}

// extendExcerpt marks the rows whose ids a query gives, and finds out which verdicts are open.
func (h *history) extendExcerpt(r *reader, s *session, family []*session, ids string, args ...any) error {
	t := h.tracks[s.id]
	examined := t.lastID
	admit := func(row *row) bool {
		if r.excerpted != nil && row.content != "" && len(r.excerpted) < maxExcerpted {
			r.excerpted[row.id] = *row
		}
		return h.admit(row)
	}
	if err := h.markRows(r, ids, args, admit); err != nil || t.lastID == examined {
		return err
	}
	marks := t.from(h.first)
	if h.first == 0 && len(family) == 1 { // no earlier row is missing
		for i := range marks {
			marks[i].open = false
		}
		h.openUnsettledRuns(marks, nil)
		return nil
	}
	earliest, latest := seconds(math.MaxFloat64), seconds(-math.MaxFloat64)
	for _, m := range marks {
		if m.wantsTwin() {
			earliest, latest = min(earliest, m.stamp), max(latest, m.stamp)
		}
	}
	outside, err := column[seconds](r, "SELECT timestamp FROM messages WHERE session_id IN "+jsonList+
		" AND timestamp BETWEEN ? AND ? AND +id < iif(session_id = ?, ?, ?)",
		asJSON(sessionIDs(family)), float64(earliest), float64(latest), s.id, h.first, t.lastID)
	slices.Sort(outside)
	h.openUnsettledRuns(marks, outside)
	return err
}

// wantsTwin reports whether one more twin could change the verdict on a mark or its neighbours.
func (m *mark) wantsTwin() bool { return m.twin == 0 || !m.copied }

// openUnsettledRuns splits marks where no block can cross: at a pause between
// two fresh rows. It opens each run that is cut short by the excerpt, or has a
// row whose twin may lie outside, among the rows with those sorted stamps.
func (e excerpt) openUnsettledRuns(marks []mark, outside []seconds) {
	twinMayBeOutside := func(m *mark) bool {
		_, found := slices.BinarySearch(outside, m.stamp)
		return found && m.wantsTwin()
	}
	fresh := func(m *mark) bool { return m.twin == 0 && !m.summary && !twinMayBeOutside(m) }
	start, unsettled := 0, e.first > 0
	for i := range marks {
		m, last := &marks[i], i == len(marks)-1
		unsettled = unsettled || twinMayBeOutside(m) || last && e.last < math.MaxInt64
		if last || fresh(m) && fresh(&marks[i+1]) && !m.stamp.within(blockPace, marks[i+1].stamp) {
			for ; start <= i; start++ {
				marks[start].open = marks[start].open || unsettled
			}
			unsettled = false
		}
	}
}
