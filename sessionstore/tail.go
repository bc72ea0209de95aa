package sessionstore

import (
	"context"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"
)

const (
	// EventTextLimit is the most code points kept of a message that a Tail returns.
	EventTextLimit = 500
	// tailBatchRows keeps one look at the store short, and its result small.
	tailBatchRows = 500
	// routeWait is how long a new chat's rows wait for its routing entry, and
	// brokenRouteWait how long while sessions.json cannot be read.
	routeWait       = time.Second
	brokenRouteWait = 30 * time.Second
	// maxFollowedMarks is the size above which a timeline is dropped at the next plain append,
	// so that memory does not grow with a chat. The next rewrite has it read again.
	maxFollowedMarks = 2000
	// maxStrangers bounds the memory of sessions that are not conversations.
	maxStrangers = 4096
	holdRetry    = 25 * time.Millisecond
	// lateLook is how long a live tail can have been out of touch before it counts as held up, as in a suspended process.
	lateLook = 5 * time.Second
)

// Batch is what a Tail found in one look.
type Batch struct {
	// Messages are the new ones, in order.
	Messages []Message
	// Position is the highest message id dealt with.
	Position int64
	// Started says that Position is where the Tail begins in a store. After
	// the first time, the store was replaced and earlier positions mean nothing.
	Started bool
	// Doubt says why messages around here may be missing or repeated.
	Doubt string
	// More says that rows remain. If Wait is not zero they cannot be judged before it has passed.
	More bool
	Wait time.Duration
}

// Tail yields each new message of every conversation in scope once, in order,
// however Hermes rewrites transcripts. It is not safe for concurrent use.
type Tail struct {
	store *Store
	// replayTo is where a replay ends; 0 for a live tail.
	replayTo int64

	generation int
	position   int64
	horizon    horizon
	// cutSession is the session, if any, in the middle of whose rewrite the position may lie.
	cutSession string
	// lastLook is when the store last held nothing above the position, or
	// when we first failed to read it.
	lastLook time.Time

	timelines *timelineCache[string, *timeline]
	// strangers says until when each session without a conversation holds the tail up.
	strangers map[string]time.Time
	// growing is the block that is being written row by row, if any.
	growing struct {
		lastID int64
		since  time.Time
	}
}

// Follow returns a Tail of the messages written from its first look on.
func (s *Store) Follow() *Tail {
	return &Tail{store: s, timelines: newTimelineCache[string, *timeline](tailCacheRows), strangers: map[string]time.Time{}}
}

// Replay returns a Tail of the messages with ids above after, up to and including last.
func (s *Store) Replay(after, last int64) *Tail {
	t := s.Follow()
	t.position, t.replayTo = after, last
	return t
}

func (t *Tail) live() bool { return t.replayTo == 0 }

// Unchanged stands in for a look: it says that at the given time the files were still as Next left them, with no More.
func (t *Tail) Unchanged(at time.Time) { t.lastLook = at }

// Next takes one look. After an error the position is unchanged.
func (t *Tail) Next(ctx context.Context) (batch Batch, err error) {
	now, next := time.Now(), *t
	err = t.store.withReader(ctx, func(r *reader) error {
		if err := r.observe(); err != nil {
			return err
		}
		if r.state.generation != next.generation {
			batch, err = next.start(r)
		} else {
			batch, err = next.advance(r)
		}
		return err
	})
	if err != nil {
		if t.lastLook.IsZero() {
			t.lastLook = now
		}
		return Batch{}, err
	}
	*t = next
	if !batch.More {
		t.lastLook = now
	}
	return batch, nil
}

// start takes a position in a store not seen before.
func (t *Tail) start(r *reader) (batch Batch, err error) {
	switch {
	case !t.live() && t.generation != 0:
		t.position, batch.Doubt = t.replayTo, doubtReplaced
	case t.live():
		batch.Started = true
		if t.generation != 0 {
			batch.Doubt = doubtReplaced
		}
		if t.position, err = t.firstPosition(r); err != nil {
			return batch, err
		}
	}
	t.generation = r.state.generation
	t.timelines.clear()
	if t.cutSession = ""; t.position < r.state.head && t.position != r.state.firstHead {
		if t.cutSession, err = r.rewrittenSessionAt(t.position); err != nil {
			return batch, err
		}
	}
	t.horizon, err = r.horizonAt(t.position, t.live())
	batch.Position, batch.More = t.position, t.position < t.end(r)
	return batch, err
}

// firstPosition is the end of the store, unless it appeared after we began:
// then what was written since is new. Only Hermes's own rows bear its clock.
func (t *Tail) firstPosition(r *reader) (position int64, err error) {
	if t.lastLook.IsZero() {
		return r.state.head, nil
	}
	err = r.get("SELECT id FROM messages WHERE role <> 'user' AND timestamp <= ? ORDER BY id DESC LIMIT 1",
		[]any{float64(max(secondsOf(t.lastLook), t.horizon.time))}, &position)
	if err != nil {
		return 0, err
	}
	// Prompts that follow it are history too if they are much older than us.
	err = r.get("SELECT coalesce(min(id) - 1, ?) FROM messages WHERE id > ? AND (role <> 'user' OR timestamp > ?)",
		[]any{r.state.head, position, float64(secondsOf(t.lastLook.Add(-time.Minute)))}, &position)
	return position, err
}

func (t *Tail) end(r *reader) int64 {
	if t.live() {
		return r.state.head
	}
	return t.replayTo
}

type arrival struct {
	id        int64
	sessionID string
	stamp     seconds
	user      bool
}

// arrivals returns the next rows, with a catalog that knows whose they are.
// It need not be refreshed while their sessions name the chats that it has.
func (r *reader) arrivals(after, last int64) (arrivals []arrival, err error) {
	known := true
	arrivals = make([]arrival, 0, min(last-after, tailBatchRows))
	err = r.each("SELECT id, coalesce(session_id, ''), timestamp, role IS 'user', "+r.schema.keyOfRow+
		" FROM messages WHERE id > ? AND id <= ? ORDER BY id LIMIT +?",
		[]any{after, last, tailBatchRows}, func(rows *sqlx.Rows) error {
			var a arrival
			var key string
			err := rows.Scan(&a.id, &a.sessionID, &a.stamp, &a.user, &key)
			s := r.catalog.sessions[a.sessionID]
			arrivals, known = append(arrivals, a), known && s != nil && s.owner != nil && s.owner.key == key
			return err
		})
	if err != nil || known {
		return arrivals, err
	}
	return arrivals, r.syncCatalog()
}

func (t *Tail) advance(r *reader) (batch Batch, err error) {
	end := t.end(r)
	batch.Position = t.position
	if t.position >= end {
		return batch, nil
	}
	arrivals, err := r.arrivals(t.position, end)
	if err != nil {
		return batch, err
	}

	timely := t.live() && time.Since(t.lastLook) < lateLook
	newIDs, err := t.judgeArrivals(r, arrivals, timely, &batch)
	if err != nil {
		return batch, err
	}
	if batch.Wait == 0 && len(arrivals) < tailBatchRows {
		batch.pass(end+1, timely)
		batch.Position, t.cutSession = end, ""
	}
	batch.Messages = slices.Grow(batch.Messages, len(newIDs))
	err = r.eachRowByID(newIDs, func(row *row) error {
		if text, _ := row.text(); text != "" {
			conv := r.catalog.visibleOwner(row.sessionID)
			batch.Messages = append(batch.Messages, conv.message(row, text, EventTextLimit))
		}
		return nil
	})
	t.position, batch.More = batch.Position, batch.Position < end
	return batch, err
}

// judgeArrivals returns the ids of the new messages, and moves the batch's
// position up to the first row that cannot be judged yet.
func (t *Tail) judgeArrivals(r *reader, arrivals []arrival, timely bool, batch *Batch) (newIDs []int64, err error) {
	verdicts := map[string]verdict{}
	passed, cutSession := t.horizon, t.cutSession
	for _, a := range arrivals {
		v, known := verdicts[a.sessionID]
		if !known {
			if v, err = t.judgeSession(r, a.sessionID, arrivals, batch); err != nil {
				return nil, err
			}
			verdicts[a.sessionID] = v
		}
		if v.wait {
			batch.Wait = holdRetry
			break
		}
		if v.allNew {
			newIDs = append(newIDs, a.id)
		} else if track := v.track; track != nil {
			if t.stillGrowing(r, track, a.id) {
				batch.Wait = holdRetry
				break
			}
			if m := track.find(a.id); m != nil && m.isMessage() {
				newIDs = append(newIDs, a.id)
			}
			if a.id == track.doubtfulFrom {
				batch.Doubt = doubtRetried
			}
		}
		batch.pass(a.id, timely)
		passed.time, cutSession = max(passed.time, a.stamp.trusted(a.user)), a.sessionID
		if v.allNew {
			cutSession = ""
		}
		if s := r.catalog.sessions[a.sessionID]; s != nil {
			passed.lastSession = max(passed.lastSession, s.rowid)
		}
	}
	if t.cutSession = cutSession; t.live() {
		t.horizon = passed
	}
	return newIDs, nil
}

// pass moves the position to id. The rows that a timely look skips were
// passing copies; those that a late one skips may have been messages.
func (b *Batch) pass(id int64, timely bool) {
	if id > b.Position+1 && !timely && b.Doubt == "" {
		b.Doubt = doubtDeleted
	}
	b.Position = id
}

// verdict is what a session's arrivals are. The zero verdict is for a session
// that is no conversation in scope.
type verdict struct {
	// wait says that the session may be about to become a conversation.
	wait   bool
	allNew bool
	// track has a verdict for each row.
	track *track
}

func (t *Tail) judgeSession(r *reader, sessionID string, arrivals []arrival, batch *Batch) (v verdict, err error) {
	s := r.catalog.sessions[sessionID]
	if s == nil || s.owner == nil {
		v.wait, err = t.awaitRoute(r, sessionID, batch)
		return v, err
	}
	if !s.owner.inScope {
		return v, nil
	}
	lineage := s.lineage()
	line, ok := t.timelines.take(lineage[0].id)
	if !ok || line.marks > maxFollowedMarks {
		if v.allNew, err = t.plainlyNew(r, lineage, arrivals); v.allNew || err != nil {
			return v, err
		}
	}
	if !ok {
		line = newTimeline()
	}
	if err := line.noteRewrites(r, lineage); err != nil {
		return v, err
	}
	if err := line.extend(r, lineage, func(*row) bool { return true }); err != nil {
		return v, err
	}
	v.track = line.tracks[s.id]
	if err := t.judgeUnseenRewrite(r, s, v.track); err != nil {
		return v, err
	}
	if err := t.catchUpWithUndo(r, lineage, line); err != nil {
		return v, err
	}
	t.timelines.put(lineage[0].id, line)
	return v, nil
}

func (t *Tail) awaitRoute(r *reader, sessionID string, batch *Batch) (bool, error) {
	until, known := t.strangers[sessionID]
	if !known {
		mayBecomeChat := true // the rows can come before the session's own
		err := r.eachSession("id = ?", []any{sessionID}, func(s *session) { mayBecomeChat = s.mayBecomeChat() })
		if err == nil && !mayBecomeChat && !r.schema.keyed && !t.live() {
			mayBecomeChat, err = r.carriesOnAChat(sessionID)
		}
		if err != nil {
			return false, err
		}
		if len(t.strangers) >= maxStrangers {
			clear(t.strangers)
		}
		if mayBecomeChat {
			until = time.Now().Add(routeWait)
		}
		t.strangers[sessionID] = until
	}
	if until.IsZero() {
		return false, nil
	}
	broken := r.routingProblem() != nil
	if broken {
		until = until.Add(brokenRouteWait)
	}
	if t.live() && time.Now().Before(until) {
		return true, nil
	}
	if broken || !r.schema.keyed && !t.live() {
		batch.Doubt = doubtUnrouted
	}
	return false, nil
}

// stillGrowing reports whether a row lies in a block that an old release may
// still be writing. The verdict on its last row changes as it grows.
func (t *Tail) stillGrowing(r *reader, track *track, id int64) bool {
	if !t.live() || r.schema.version >= firstAtomicRotationSchema || track.openBlock == 0 || id < track.openBlock {
		return false
	}
	if t.growing.lastID != track.lastID {
		t.growing.lastID, t.growing.since = track.lastID, time.Now()
	}
	return seconds(time.Since(t.growing.since).Seconds()) < blockPace
}

// catchUpWithUndo rereads which rows were undone, if a block is to be judged.
// Marks are made once, and /undo inserts nothing that would bring us back.
func (t *Tail) catchUpWithUndo(r *reader, lineage []*session, line *timeline) error {
	track := line.tracks[lineage[len(lineage)-1].id]
	if !track.hasBlockAbove(t.position) {
		return nil
	}
	for _, s := range lineage {
		undone, err := column[int64](r, "SELECT id FROM messages WHERE session_id = ? AND "+r.schema.undone, s.id)
		if err != nil {
			return err
		}
		for _, id := range undone {
			if m := line.tracks[s.id].find(id); m != nil {
				m.undone = true
			}
		}
	}
	track.judge()
	return nil
}

func (t *track) hasBlockAbove(position int64) bool {
	for _, m := range t.from(position + 1) {
		if m.inBlock {
			return true
		}
	}
	return false
}
