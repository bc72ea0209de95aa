package sessionstore

import (
	"math"

	"github.com/tidwall/gjson"
)

// keptCounts is how many sessions' counts are remembered.
const keptCounts = 256

// liveCount is a session's number of live user and assistant rows that are
// not empty, copies and summaries included: upstream's total_in_session.
type liveCount struct {
	rows     int
	lastLive int64
	checked  int // the catalog version
}

// liveEnd is the part of a count that lies in the rows from first to the session's end.
type liveEnd struct {
	session *session
	first   int64
	liveCount
}

func liveEndOf(s *session, first int64, rows []row) liveEnd {
	end := liveEnd{session: s, first: first}
	for i := range rows {
		if row := &rows[i]; row.id >= first && row.is(rowActive) {
			if end.lastLive = row.id; rawText(row.content) != "" {
				end.rows++
			}
		}
	}
	return end
}

func (r *reader) countLive(s *session) (int, error) {
	count, known := r.counts.Get(s.id)
	if known && count.checked == r.catalog.version {
		return count.rows, nil
	}
	var err error
	if known {
		if known, err = r.unchanged(witness{count.lastLive, count.lastLive}); err != nil {
			return 0, err
		}
	}
	var after, before int64 = 0, math.MaxInt64
	switch {
	case known:
		after = count.lastLive
	case r.liveEnd.session == s:
		before, count = r.liveEnd.first, r.liveEnd.liveCount
	default:
		count = liveCount{}
	}
	if before > 0 {
		if err := r.addLive(&count, s, after, before); err != nil {
			return 0, err
		}
	}
	count.checked = r.catalog.version
	r.counts.Add(s.id, count)
	return count.rows, nil
}

// addLive counts the rows between two ids.
func (r *reader) addLive(count *liveCount, s *session, after, before int64) error {
	live := r.schema.liveIDs
	if after > 0 {
		live = "(SELECT id AS live FROM messages WHERE session_id = ?1 AND id > ?2 AND " + r.schema.active + ")"
	}
	// Multi-part content starts with a NUL, and may hold no text.
	var rows int
	var last int64
	var others string
	err := r.get(`SELECT coalesce(max(live), 0), count(*), json_group_array(live) FILTER (WHERE CASE WHEN `+isHeavy+` THEN 1 ELSE content < char(1) END)
		FROM `+live+` CROSS JOIN messages ON id = live
		WHERE +live < ?3 AND role IN ('user', 'assistant') AND octet_length(content) > 0`, []any{s.id, after, before}, &last, &rows, &others)
	if err != nil {
		return err
	}
	var ids []int64
	for _, id := range gjson.Parse(others).Array() {
		ids = append(ids, id.Int())
	}
	count.rows, count.lastLive = count.rows+rows-len(ids), max(count.lastLive, last)
	return r.eachRowByID(ids, func(row *row) error {
		if rawText(row.content) != "" {
			count.rows++
		}
		return nil
	})
}
