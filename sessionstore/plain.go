package sessionstore

import "database/sql"

// plainlyNew reports whether a session's arrivals are an ordinary append, which
// nearly all are. That takes one indexed query, where judging them would take
// reading the session. It is false whenever a row could be a copy:
//
//   - compaction and /retry leave no earlier row of the session live;
//   - any other copy keeps its original's timestamp.
//
// Both hold only where rewrites are atomic and the position lies inside none.
func (t *Tail) plainlyNew(r *reader, lineage []*session, arrivals []arrival) (bool, error) {
	s := lineage[len(lineage)-1]
	if r.schema.version < firstAtomicRotationSchema || s.id == t.cutSession {
		return false, nil
	}
	// NULL if the session has no earlier row, and no arrival shares a timestamp.
	// Two live prompts can share a platform's whole second without either being a copy.
	var plain sql.NullBool
	err := r.get(`SELECT (SELECT `+r.schema.active+` FROM messages WHERE session_id = ?1 AND id <= ?2 ORDER BY id DESC LIMIT 1)
		AND NOT EXISTS (SELECT 1 FROM messages new CROSS JOIN json_each(?4)
			WHERE new.id > ?2 AND new.id <= ?3 AND new.session_id = ?1
			AND EXISTS (SELECT 1 FROM messages WHERE session_id = value AND timestamp = new.timestamp AND +id < new.id AND role = new.role
				AND (timestamp <> CAST(timestamp AS INTEGER) OR value <> ?1 OR NOT `+r.schema.active+`)))`,
		[]any{s.id, t.position, arrivals[len(arrivals)-1].id, asJSON(sessionIDs(lineage))}, &plain)
	if err != nil || plain.Valid {
		return plain.Bool, err
	}
	return t.opensPlainly(r, lineage)
}

// opensPlainly reports whether a session that begins above a replay's position
// has nothing to copy: it has no parent, was never compacted, and kept no row
// from before the horizon. A live tail marks such a session while it is short,
// since marks outlast a /retry.
func (t *Tail) opensPlainly(r *reader, lineage []*session) (plain bool, err error) {
	if t.live() || len(lineage) > 1 || t.horizon.undated > 0 {
		return false, nil
	}
	err = r.get("SELECT "+r.schema.neverCompacted("?1")+" AND NOT EXISTS (SELECT 1 FROM messages WHERE session_id = ?1 AND timestamp <= ?2)",
		[]any{lineage[0].id, float64(t.horizon.time)}, &plain)
	return plain, err
}

// rewrittenSessionAt returns the session of a row, if it can hold copies with fresh timestamps.
func (r *reader) rewrittenSessionAt(id int64) (session string, err error) {
	err = r.get(`SELECT sessions.id FROM messages JOIN sessions ON sessions.id = session_id
		WHERE messages.id = ? AND (parent_session_id NOTNULL OR NOT `+r.schema.neverCompacted("sessions.id")+")", []any{id}, &session)
	return session, err
}

// neverCompacted is SQL for whether a session's first row is still live.
func (s *schema) neverCompacted(session string) string {
	return "(SELECT " + s.active + " FROM messages WHERE session_id = " + session + " ORDER BY id LIMIT 1)"
}
