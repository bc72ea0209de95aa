package sessionstore

// plainlyNew reports whether a session's arrivals are an ordinary append, which
// nearly all are. That takes one indexed query, where judging them would take
// reading the session. It is false whenever a row could be a copy:
//
//   - compaction and /retry leave no earlier row of the session live;
//   - any other copy keeps its original's timestamp.
//
// Both hold only where rewrites are atomic and the position lies inside none.
func (t *Tail) plainlyNew(r *reader, lineage []*session, arrivals []arrival) (plain bool, err error) {
	s := lineage[len(lineage)-1]
	if r.schema.version < firstAtomicRotationSchema || s.id == t.cutSession {
		return false, nil
	}
	// Two live prompts can share a platform's whole second without either being a copy.
	err = r.get(`SELECT coalesce((SELECT `+r.schema.active+` FROM messages WHERE session_id = ?1 AND id <= ?2 ORDER BY id DESC LIMIT 1), 0)
		AND NOT EXISTS (SELECT 1 FROM messages new CROSS JOIN json_each(?4) CROSS JOIN messages old
			WHERE new.id > ?2 AND new.id <= ?3 AND new.session_id = ?1
			AND old.session_id = value AND old.timestamp = new.timestamp AND +old.id < new.id AND old.role = new.role
			AND (old.timestamp <> CAST(old.timestamp AS INTEGER) OR value <> ?1 OR old.active IS 0))`,
		[]any{s.id, t.position, arrivals[len(arrivals)-1].id, asJSON(sessionIDs(lineage))}, &plain)
	return plain, err
}
