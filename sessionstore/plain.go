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
	var ids []int64
	for _, a := range arrivals {
		if a.sessionID == s.id {
			ids = append(ids, a.id)
		}
	}
	// Two live prompts can share a platform's whole second without either being a copy.
	err = r.get(`SELECT coalesce((SELECT `+r.schema.active+` FROM messages WHERE session_id = ?1 AND id <= ?2 ORDER BY id DESC LIMIT 1), 0)
		AND NOT EXISTS (SELECT 1 FROM messages new WHERE new.id IN (SELECT value FROM json_each(?3)) AND EXISTS (
			SELECT 1 FROM messages WHERE session_id IN (SELECT value FROM json_each(?4)) AND timestamp = new.timestamp
			AND +id < new.id AND role = new.role
			AND (timestamp <> CAST(timestamp AS INTEGER) OR session_id <> ?1 OR NOT `+r.schema.active+`)))`,
		[]any{s.id, t.position, asJSON(ids), asJSON(sessionIDs(lineage))}, &plain)
	return plain, err
}
