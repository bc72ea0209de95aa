package sessionstore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The reasons that a Tail gives for a doubt.
const (
	doubtReplaced = "Hermes's store was replaced, so messages from around then may be missing"
	doubtDeleted  = "Hermes deleted rows (/retry or pruning) before they could be delivered"
	doubtRetried  = "Hermes rewrote a transcript (/retry) unobserved, so some of these messages may be repeats"
	doubtUnrouted = "some messages are in a session that cannot be attributed to a chat"
)

const (
	// horizonRows is how many rows date a position: the last ones can be
	// copies, or bear a platform's earlier time.
	horizonRows = 64
	// retriedTurnRows is the least that a /retry drops: a prompt and its reply.
	retriedTurnRows = 2
	// platformLag is how late a prompt usually arrives. An older one that opens
	// an established session is either held up, or all that a /retry kept.
	platformLag seconds = 30
)

// horizon is what a Tail knows of the past without having read it.
type horizon struct {
	// position is where the Tail began.
	position int64
	// time is the latest stamp at or below the Tail's position. A replay does
	// not move it, because rows deleted since were never seen.
	time seconds
	// undated counts the deleted rows near position, which may have been later than time.
	undated int64
	// lastSession is the newest sessions rowid that can have had rows by then.
	lastSession int64
}

func (r *reader) horizonAt(position int64, live bool) (horizon, error) {
	h := horizon{position: position, lastSession: math.MaxInt64}
	// Only Hermes's own rows date a position for sure, so deletions count back to the last of them.
	dated, passed, rowsRead := false, position+1, 0
	err := r.each("SELECT id, "+viaIndex("timestamp")+`, role IS 'user', (SELECT started_at FROM sessions WHERE id = messages.session_id)
		FROM messages WHERE id <= ? ORDER BY id DESC LIMIT +?`, []any{position, horizonRows}, func(rows *sqlx.Rows) error {
		var id int64
		var stamp, started seconds
		var isPrompt bool
		err := rows.Scan(&id, &stamp, &isPrompt, &started)
		if h.time = max(h.time, stamp.trusted(isPrompt), started); !dated {
			h.undated, dated, passed = h.undated+passed-id-1, !isPrompt, id
		}
		rowsRead++
		return err
	})
	if live && problem.Is(err, guestdb.CodeCorrupt) { // a damaged row of the past need not hide new ones
		h.time, err = secondsOf(time.Now()), nil
	}
	if err != nil || !live {
		if !dated && rowsRead < horizonRows {
			h.undated += passed - 1
		}
		return h, err
	}
	h.undated = 0
	err = r.get("SELECT coalesce(max(rowid), 0) FROM sessions", nil, &h.lastSession)
	return h, err
}

// noteRewrites finds out, for the sessions that have rows yet to be marked, whether those marked so far are still live.
func (t *timeline) noteRewrites(r *reader, sessions []*session) error {
	for _, s := range sessions {
		track, grown := t.track(s), false
		if err := r.get("SELECT 1 FROM messages WHERE session_id = ? AND id > ? LIMIT 1", []any{s.id, track.lastID}, &grown); err != nil {
			return err
		}
		if !grown {
			continue
		}
		err := r.get("SELECT coalesce(min(+live), 0) FROM "+r.schema.liveIDs, []any{s.id}, &track.firstActive)
		if err != nil {
			return err
		}
		if len(track.marks) > 0 && track.firstActive > track.lastID {
			if err := track.noteRetirement(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteRetirement is for a track none of whose marked rows is live any more.
func (t *track) noteRetirement(r *reader) error {
	if r.schema.version < firstKeptTimestampsSchema {
		// /retry and /undo drop the last turn, so of a single turn they copy nothing.
		t.deleted, t.prompts = t.prompts > 1, 0
		return nil
	}
	archived := false
	err := r.get("SELECT 1 FROM messages WHERE id = ?", []any{t.lastID}, &archived)
	if !archived {
		t.retried.lastID = t.lastID
		t.retried.stamp = slices.MaxFunc(t.marks, func(a, b mark) int { return cmp.Compare(a.stamp, b.stamp) }).stamp
	}
	return err
}

// judgeUnseenRewrite deals with a /retry that deleted a transcript before the
// Tail had marked it, which leaves the copies without twins.
func (t *Tail) judgeUnseenRewrite(r *reader, s *session, track *track) error {
	rewritten := track.rewrittenAbove(t.position)
	if len(rewritten) == 0 {
		return nil
	}
	start := rewritten[0].id
	established := s.startedAt <= t.horizon.time && s.rowid <= t.horizon.lastSession
	if !established && t.horizon.undated == 0 {
		return nil
	}
	var survivors int64
	err := r.get("SELECT count(*) FROM messages WHERE id > ? AND id < ?",
		[]any{t.seenUpTo(), start}, &survivors)
	if err != nil {
		return err
	}
	lostUnseenRows := survivors < start-t.seenUpTo()-1

	var copies []mark
	var unsure bool
	if r.schema.version >= firstKeptTimestampsSchema {
		if established {
			copies = stampedBy(rewritten, t.horizon.time)
		}
		if slices.ContainsFunc(copies, func(m mark) bool { return m.twin == 0 }) {
			copies[len(copies)-1].endsBlock = true
		}
		unsure = t.horizon.undated > retriedTurnRows || t.horizon.undated > 0 && lostUnseenRows ||
			established && len(copies) == 0 && rewritten[0].stamp < t.horizon.time-platformLag
	} else {
		copies, unsure = restampedCopies(rewritten, r.schema.version, lostUnseenRows)
	}
	for i := range copies {
		copies[i].twin, copies[i].sureTwin = cmp.Or(copies[i].twin, unseenTwin), true
	}
	if len(copies) > 0 {
		track.judge()
	}
	if r.schema.version < firstBulkRewriteSchema {
		track.openBlock = start // the copies come row by row
	}
	if track.doubtfulFrom = 0; unsure && track.marks[0].id == start {
		track.doubtfulFrom = start
	}
	return nil
}

// rewrittenAbove returns the marks from where a transcript may have been replaced, if that lies above position.
func (t *track) rewrittenAbove(position int64) []mark {
	unseen := t.from(position + 1)
	switch {
	case len(unseen) == 0, t.firstActive != 0 && t.firstActive <= position, t.sawLiveAt(position):
		return nil
	case len(unseen) == len(t.marks), unseen[0].twin != 0:
		return unseen // a later compaction may have archived these copies in turn
	case t.firstActive == 0:
		return nil
	}
	return t.from(t.firstActive)
}

// unseenTwin stands for a row that was deleted before it was marked.
const unseenTwin = -1

// seenUpTo returns the position up to which every row was dealt with.
func (t *Tail) seenUpTo() int64 {
	if t.live() {
		return t.position
	}
	return t.horizon.position
}

// sawLiveAt reports whether the track marked a row at or below position while it was live.
func (t *track) sawLiveAt(position int64) bool {
	return t.firstSeenLive != 0 && t.firstSeenLive <= position
}

// stampedBy returns the leading rows stamped no later than limit. Prompts
// alone prove nothing, since they bear the platform's time.
func stampedBy(marks []mark, limit seconds) []mark {
	if end := slices.IndexFunc(marks, func(m mark) bool { return m.stamp > limit && !m.user }); end >= 0 {
		marks = marks[:end]
	}
	// The prompt that is submitted again can be followed at once by a compaction's head.
	for len(marks) > 0 && (marks[len(marks)-1].stamp > limit || marks[len(marks)-1].twin >= marks[0].id) {
		marks = marks[:len(marks)-1]
	}
	if !slices.ContainsFunc(marks, func(m mark) bool { return !m.user }) {
		return nil
	}
	return marks
}

// restampedCopies finds the copies of releases that stamp them afresh: a
// leading burst that cannot be a single new turn.
func restampedCopies(marks []mark, version int, lostUnseenRows bool) (copies []mark, unsure bool) {
	pace := bulkPace
	if version < firstBulkRewriteSchema {
		pace = blockPace
	}
	burst, prompts := 0, 0
	for ; burst < len(marks) && (burst == 0 || marks[burst].stamp.within(pace, marks[burst-1].stamp)); burst++ {
		if marks[burst].user {
			prompts++
		}
	}
	if version < firstBulkRewriteSchema && prompts < 2 {
		return nil, true
	}
	if burst < 2 {
		return nil, false
	}
	if lostUnseenRows {
		return nil, true // some of the burst was never delivered
	}
	return marks[:burst], false
}
