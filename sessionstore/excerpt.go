package sessionstore

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

// excerpt bounds the ids of a stretch of one session; 0 and math.MaxInt64
// stand for the session's own ends.
//
// A row is judged by its neighbours and by earlier rows, which for a rewrite's
// copies lie just before it or at the session's start. So an excerpt gets the
// verdicts of the whole family, except on the marks that it leaves open.
type excerpt struct{ first, last int64 }

// reach is what an excerpt takes around a bound: enough rows for a number of
// messages on one side, and then a margin of rows on both.
type reach struct {
	towards          direction
	messages, margin int
}

const (
	// firstMargin is room for the pauses that set a turn apart from any block.
	firstMargin = 3
	// headRows covers the first rows of a session, which each compaction copies.
	headRows = 6
	// maxGrownExcerpt is how far an excerpt that follows a live chat may outgrow twice its first size before it is read anew.
	maxGrownExcerpt = 1500
	// maxExcerptBytes bounds the rows of an excerpt, which are held until all are read.
	maxExcerptBytes = 8 << 20
	// maxExcerpted bounds the rows that one call holds on to afterwards.
	maxExcerpted = 500
)

var errLongExcerpt = errors.New("the excerpt is too long to hold")

func (r reach) wider() reach { return reach{r.towards, r.messages, 4*r.margin + 16} }

// walk reads a session's rows beyond bound, nearest first, and returns the id
// at which it stopped: 0 if that is the session's end.
func (r *reader) walk(s *session, bound int64, towards direction, messages, margin int) (rows []row, stop int64, err error) {
	beyond, order := "session_id = ? AND id > ?", " ORDER BY id"
	if towards == older {
		beyond, order = "session_id = ? AND id < ?", " ORDER BY id DESC"
	}
	if r.schema.version < firstIDIndexSchema { // sort the ids, not the rows
		beyond = "id IN (SELECT id FROM messages WHERE " + beyond + ")"
	}
	// A guess at which rows are messages will do: the verdicts show if it fell short.
	stamps, held := make(map[seconds]bool, messages), 0
	rows = make([]row, 0, messages+messages/2+margin)
	err = r.eachRow("messages WHERE "+beyond+order, []any{s.id, bound}, func(row *row) error {
		if rows, held = append(rows, *row), held+len(row.content)+128; held > maxExcerptBytes {
			return guestdb.Stop
		}
		if len(stamps) >= messages {
			if margin--; margin > 0 {
				return nil
			}
			stop = row.id
			return guestdb.Stop
		}
		text, summary := row.text()
		if text != "" && !row.is(rowUndone) {
			stamps[row.stamp] = true
		}
		if summary {
			messages += headRows
		}
		return nil
	})
	if held > maxExcerptBytes {
		return nil, 0, errLongExcerpt
	}
	return rows, stop, err
}

func (r *reader) readExcerpt(s *session, family []*session, bound int64, reach reach) (*history, error) {
	h := newHistory(r, family)
	h.partial = true
	messages := map[direction]int{reach.towards: reach.messages}
	rows, first, err := r.walk(s, bound, older, messages[older], reach.margin)
	if h.first = first; err == nil && bound < math.MaxInt64 {
		var later []row
		if later, h.last, err = r.walk(s, bound-1, newer, messages[newer], reach.margin); h.last == 0 {
			h.last = math.MaxInt64
		}
		rows = append(rows, later...)
	}
	if err == nil && first > 0 && slices.ContainsFunc(rows, func(row row) bool { _, summary := row.text(); return summary }) {
		var head []row
		head, _, err = r.walk(s, 0, newer, 0, headRows)
		rows = append(rows, slices.DeleteFunc(head, func(row row) bool { return row.id >= first })...)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	if s == s.owner.current && h.last == math.MaxInt64 {
		r.liveEnd = liveEndOf(s, first, rows)
	}
	t := h.track(s)
	if t.wholeFrom = first; s.root() != s {
		t.parent = &track{}
	}
	return h, h.extendExcerpt(r, s, family, rows)
}

// extendExcerpt marks more rows, in order, and finds out which verdicts are open.
func (h *history) extendExcerpt(r *reader, s *session, family []*session, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	t := h.tracks[s.id]
	t.marks = slices.Grow(t.marks, len(rows))
	for i := range rows {
		row := &rows[i]
		if r.excerpted != nil && row.content != "" && len(r.excerpted) < maxExcerpted {
			r.excerpted[row.id] = *row
		}
		h.examine(row, h.admit)
	}
	t.judge()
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
	outside, err := column[seconds](r, `SELECT timestamp FROM json_each(?) CROSS JOIN messages
		WHERE session_id = value AND timestamp BETWEEN ? AND ? AND +messages.id < iif(value = ?, ?, ?)`,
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
		// A prompt with its own stamp can lie in the middle of a bulk insert.
		beforeBulk := m.user && i+2 < len(marks) && marks[i+1].stamp.within(bulkPause, marks[i+2].stamp)
		if last || fresh(m) && fresh(&marks[i+1]) && marks[i+1].stamp > m.stamp+blockPace && !beforeBulk {
			for ; start <= i; start++ {
				marks[start].open = marks[start].open || unsettled
			}
			unsettled = false
		}
	}
}
