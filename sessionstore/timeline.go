package sessionstore

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
)

// timeline holds what is needed to tell copies from messages in a family of
// sessions: a mark per row, with hashes in place of text. Rows carry no
// identity, so the evidence is their timestamps, text and order.
type timeline struct {
	tracks map[string]*track
	// firstWithText maps the hash of a role and text to the first row that had them.
	firstWithText map[uint64]int64
	// lastWithStamp maps the hash of a role, text and timestamp to the latest such row.
	lastWithStamp map[uint64]rowRef
	marks         int
}

type rowRef struct {
	id    int64
	track *track
}

// track is the part of a timeline that lies in one session.
type track struct {
	parent *track
	marks  []mark
	// lastID is the highest row examined, marked or not.
	lastID int64
	// firstActive is the session's oldest row that is still live, or 0.
	firstActive int64
	// firstSeenLive is the oldest row that was live when it was marked, or 0.
	firstSeenLive int64
	// shown counts the rows that upstream's total_in_session counts.
	shown int
	// prompts counts the user rows since the transcript was last replaced.
	prompts int
	// deleted says that the next row follows the deletion of all the others.
	deleted bool
	// openBlock is the first row of a block that reaches the last mark, or 0.
	openBlock int64
	// doubtfulFrom is the first row of a rewrite whose copies cannot be told, or 0.
	doubtfulFrom int64
}

// mark is the evidence about one row, and the verdict.
type mark struct {
	id    int64
	stamp seconds
	// text hashes the role and text; 0 for a row without text.
	text uint64
	// lastPart hashes the last of the earlier texts that this one is joined from.
	lastPart uint64
	// repeats is the row by which all of this text had been said; 0 if never.
	repeats int64
	// twin is the latest earlier row with this role and timestamp whose text
	// this one starts with; 0 if none.
	twin int64
	// sureTwin is false if the twin could be a person saying the same thing
	// twice within one second.
	sureTwin bool

	user, summary, undone, afterDeletion bool

	copied, inBlock bool
}

// isMessage reports the verdict: the row has text and is not a copy.
func (m *mark) isMessage() bool { return m.text != 0 && !m.copied }

func newTimeline() *timeline {
	return &timeline{
		tracks:        map[string]*track{},
		firstWithText: map[uint64]int64{},
		lastWithStamp: map[uint64]rowRef{},
	}
}

// from returns the marks of the rows with an id of at least id.
func (t *track) from(id int64) []mark {
	i, _ := slices.BinarySearchFunc(t.marks, id, func(m mark, id int64) int { return cmp.Compare(m.id, id) })
	return t.marks[i:]
}

// find returns the mark of a row, or nil.
func (t *track) find(id int64) *mark {
	if rest := t.from(id); len(rest) > 0 && rest[0].id == id {
		return &rest[0]
	}
	return nil
}

// extend marks the rows of sessions that it has not examined, if admit
// accepts them, and judges the tracks that grew.
func (t *timeline) extend(r *reader, sessions []*session, admit func(*row) bool) error {
	after := make(map[string]int64, len(sessions))
	for _, s := range sessions {
		if t.tracks[s.id] == nil {
			t.tracks[s.id] = &track{}
		}
		after[s.id] = t.tracks[s.id].lastID
	}
	for _, s := range sessions {
		if s.parent != nil {
			t.tracks[s.id].parent = t.tracks[s.parent.id]
		}
	}

	grown := map[*track]bool{}
	err := r.eachRow(`WHERE id IN (SELECT m.id FROM json_each(?) j CROSS JOIN messages m
		WHERE m.session_id = j.key AND m.id > j.value) ORDER BY id`, []any{asJSON(after)}, func(row *row) error {
		track := t.tracks[row.sessionID]
		if !grown[track] {
			grown[track] = true
			if err := track.noteRewrite(r, row.sessionID); err != nil {
				return err
			}
		}
		track.lastID = row.id
		if admit(row) {
			t.add(track, row)
		}
		return nil
	})
	for track := range grown {
		track.judge()
	}
	return err
}

// noteRewrite finds out whether the rows marked so far are still live.
func (t *track) noteRewrite(r *reader, sessionID string) error {
	// The + keeps SQLite on the index that covers the query.
	err := r.get("SELECT coalesce(min(+id), 0) FROM messages WHERE session_id = ? AND "+r.schema.active,
		[]any{sessionID}, &t.firstActive)
	if len(t.marks) > 0 && t.firstActive > t.lastID && r.schema.version < firstKeptTimestampsSchema {
		// /retry and /undo drop the last turn, so of a single turn they copy nothing.
		t.deleted, t.prompts = t.prompts > 1, 0
	}
	return err
}

func (t *timeline) add(track *track, r *row) {
	text, summary := r.text()
	m := mark{
		id: r.id, stamp: r.stamp, user: r.role == RoleUser, summary: summary,
		undone: r.is(rowUndone), afterDeletion: track.deleted,
	}
	track.deleted = false
	if m.user {
		track.prompts++
	}
	if r.is(rowActive) && track.firstSeenLive == 0 {
		track.firstSeenLive = r.id
	}
	if r.is(rowActive) && (text != "" || rawText(r.content) != "") {
		track.shown++
	}

	noteTwin := func(key uint64, sure bool) {
		if twin, ok := t.lastWithStamp[key]; ok && twin.id < r.id {
			m.twin = max(m.twin, twin.id)
			retired := twin.track != track || twin.id < track.firstActive && r.is(rowActive)
			m.sureTwin = m.sureTwin || sure || retired
		}
	}
	whole := hashText(r.role, text)
	noteTwin(stampKey(whole, r.stamp), !r.stamp.whole())
	if r.uid != "" {
		uid := hashText("uid", r.uid)
		noteTwin(uid, true)
		t.lastWithStamp[uid] = rowRef{r.id, track}
	}
	if text != "" {
		m.text = whole
		// Neighbours of one role are merged, under the first one's timestamp.
		t.eachKnownStart(r.role, text, func(hash uint64, _ int64, _ string) {
			noteTwin(stampKey(hash, r.stamp), !r.stamp.whole())
		})
		m.repeats, m.lastPart = t.joinedFrom(r.role, text, new(maxJoinedParts))
		if first, ok := t.firstWithText[whole]; !ok {
			t.firstWithText[whole] = r.id
		} else if m.repeats == 0 || first < m.repeats {
			m.repeats = first
		}
	}
	t.lastWithStamp[stampKey(whole, r.stamp)] = rowRef{r.id, track}
	track.marks = append(track.marks, m)
	t.marks++
}

// maxJoinedParts bounds the search for the earlier texts that one is joined from.
const maxJoinedParts = 200

// joinedFrom reports whether text is two or more earlier texts joined by
// newlines: the latest row among them, and the hash of the last.
func (t *timeline) joinedFrom(role, text string, budget *int) (latest int64, lastPart uint64) {
	t.eachKnownStart(role, text, func(_ uint64, id int64, rest string) {
		if latest != 0 || *budget == 0 {
			return
		}
		*budget--
		lastPart = hashText(role, rest)
		restID, known := t.firstWithText[lastPart]
		if !known {
			restID, lastPart = t.joinedFrom(role, rest, budget)
		}
		if restID != 0 {
			latest = max(id, restID)
		}
	})
	return latest, lastPart
}

// eachKnownStart visits each run of text's first lines, short of all of them,
// that an earlier row had as its whole text.
func (t *timeline) eachKnownStart(role, text string, visit func(hash uint64, id int64, rest string)) {
	if !strings.Contains(text, "\n") {
		return
	}
	hasher := newTextHasher(role)
	for hashed, next := 0, 0; ; {
		lineLength := strings.IndexByte(text[next:], '\n')
		if lineLength < 0 {
			return
		}
		end := next + len(strings.TrimRight(text[next:next+lineLength], " \t\r"))
		blank := end == next
		next += lineLength + 1
		if blank {
			continue
		}
		_, _ = hasher.WriteString(text[hashed:end])
		hashed = end
		hash := hasher.Sum64()
		if id, known := t.firstWithText[hash]; known {
			visit(hash, id, strings.TrimSpace(text[next:]))
		}
	}
}

func newTextHasher(role string) (hasher maphash.Hash) {
	hasher.SetSeed(hashSeed)
	_, _ = hasher.WriteString(role)
	_ = hasher.WriteByte(0)
	return hasher
}

func hashText(role, text string) uint64 {
	hasher := newTextHasher(role)
	_, _ = hasher.WriteString(text)
	return hasher.Sum64()
}

func stampKey(text uint64, stamp seconds) uint64 {
	return text ^ maphash.Comparable(hashSeed, stamp)
}
