package sessionstore

import (
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

// storeState is enough of the last snapshot to tell the same store, grown,
// from another one at the same path.
type storeState struct {
	// generation counts the stores seen; 0 before the first.
	generation int
	version    guestdb.Version
	files      guestdb.Stamp
	// head is the highest message id ever given out, deleted or not.
	// firstHead is what it was when this store was first seen, and so the end of a commit.
	head, firstHead int64
	// lastRow and lastSession identify the newest surviving row.
	lastRow     int64
	lastSession string
}

// headColumn is an aggregate over messages. As its only one is max(id), SQLite reads just the last row.
const headColumn = `max(coalesce((SELECT max(seq) FROM sqlite_sequence WHERE name = 'messages'), 0), coalesce(max(id), 0))`

// observe opens a snapshot and brings the schema and state up to it. A store
// that was replaced, by rename or in place, starts a new generation.
func (r *reader) observe() error {
	if err := r.begin(); err != nil {
		return err
	}
	before := r.state
	if r.tx.Version() == before.version {
		return nil
	}
	now := storeState{generation: before.generation, firstHead: before.firstHead, version: r.tx.Version(), files: r.tx.Opened()}
	sameFile := now.files.SameFile(before.files)
	if err := r.syncSchema(!sameFile); err != nil {
		return err
	}
	var lastRowNow string
	err := r.get(`SELECT `+headColumn+`, coalesce(max(id), 0), coalesce(session_id, ''),
			coalesce((SELECT session_id FROM messages WHERE id = ?), ?) FROM messages`,
		[]any{before.lastRow, before.lastSession}, &now.head, &now.lastRow, &now.lastSession, &lastRowNow)
	if err != nil {
		return err
	}
	if !sameFile || now.head < before.head || lastRowNow != before.lastSession {
		now.generation, now.firstHead = now.generation+1, now.head
		r.forgetViews()
	}
	r.state = now
	return nil
}
