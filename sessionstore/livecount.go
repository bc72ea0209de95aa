package sessionstore

import "github.com/tidwall/gjson"

// keptCounts is how many sessions' counts are remembered.
const keptCounts = 256

// liveCount is a session's number of live user and assistant rows that are
// not empty, copies and summaries included: upstream's total_in_session.
type liveCount struct {
	rows     int
	lastLive int64
	checked  int // the catalog version
}

func (r *reader) countLive(s *session) (int, error) {
	count, known := r.counts.Get(s.id)
	if known && count.checked == r.catalog.version {
		return count.rows, nil
	}
	if known {
		if same, err := r.unchanged(witness{count.lastLive, count.lastLive}); err != nil {
			return 0, err
		} else if !same {
			count = liveCount{}
		}
	}
	// From the start, the + picks the index that spares reading archived rows.
	after := "id > ?2"
	if count.lastLive == 0 {
		after = "+" + after
	}
	// Multi-part content starts with a NUL, and may hold no text.
	var plain int
	var others string
	err := r.get(`SELECT coalesce(max(live), ?2), count(*) FILTER (WHERE plain), json_group_array(live) FILTER (WHERE NOT plain) FROM (
		SELECT live, iif(role IN ('user', 'assistant') AND octet_length(content) > 0, iif(`+isHeavy+`, 0, content >= char(1)), NULL) AS plain
		FROM (SELECT id AS live FROM messages WHERE session_id = ?1 AND `+after+` AND `+r.schema.active+`) CROSS JOIN messages ON id = live)`,
		[]any{s.id, count.lastLive}, &count.lastLive, &plain, &others)
	if err != nil {
		return 0, err
	}
	var ids []int64
	for _, id := range gjson.Parse(others).Array() {
		ids = append(ids, id.Int())
	}
	err = r.eachRowByID(ids, func(row *row) error {
		if rawText(row.content) != "" {
			plain++
		}
		return nil
	})
	if count.rows, count.checked = count.rows+plain, r.catalog.version; err == nil {
		r.counts.Add(s.id, count)
	}
	return count.rows, err
}
