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
	live  bool // when it was marked
}

// track is the part of a timeline that lies in one session.
type track struct {
	parent *track
	marks  []mark
	// lastID is the highest row examined, marked or not.
	lastID int64
	// firstActive is the session's oldest row that is still live, or 0.
	// A Tail reads it anew, since its marks outlast their rows.
	firstActive int64
	// firstSeenLive is the oldest row that was live when it was marked, or 0.
	firstSeenLive int64
	// wholeFrom is where an excerpt begins: rows before it may have no mark.
	wholeFrom int64
	// prompts counts the user rows since the transcript was last replaced.
	prompts int
	// deleted says that the next row follows the deletion of all the others.
	deleted bool
	// retried is the latest stamp and row of a transcript that was deleted. The stamp is 0 once
	// its copies have been marked, which end at a later stamp or where they are copied in turn.
	retried struct {
		stamp  seconds
		lastID int64
	}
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
	// lastLine is a short hash of the role and the text's last line.
	lastLine uint16
	// sureTwin is false if the twin could be a person saying the same thing
	// twice within one second.
	sureTwin bool

	user, summary, undone, afterDeletion bool
	// endsBlock marks the last copy of a transcript that was deleted.
	endsBlock bool

	copied, inBlock bool
	// open says that rows outside an excerpt could change the verdict.
	open bool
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
		after[s.id] = t.track(s).lastID
	}
	for _, s := range sessions {
		if s.parent != nil {
			t.track(s).parent = t.tracks[s.parent.id]
		}
	}
	grown := map[*track]bool{}
	const unexamined = "SELECT m.id FROM json_each(?) j CROSS JOIN messages m WHERE m.session_id = j.key AND m.id > j.value"
	err := r.eachRow("messages WHERE id IN ("+unexamined+") ORDER BY id", []any{asJSON(after)}, func(row *row) error {
		grown[t.examine(row, admit)] = true
		return nil
	})
	for track := range grown {
		track.judge()
	}
	return err
}

func (t *timeline) track(s *session) *track {
	if t.tracks[s.id] == nil {
		t.tracks[s.id] = &track{}
	}
	return t.tracks[s.id]
}

// examine marks a row if admit accepts it, and returns its track, which must exist.
func (t *timeline) examine(r *row, admit func(*row) bool) *track {
	track := t.tracks[r.sessionID]
	if admit(r) {
		t.add(track, r)
	}
	track.lastID = r.id
	return track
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
	if r.is(rowActive) {
		track.firstActive, track.firstSeenLive = cmp.Or(track.firstActive, r.id), cmp.Or(track.firstSeenLive, r.id)
	}

	noteTwin := func(key uint64, sure bool) {
		if twin, ok := t.lastWithStamp[key]; ok && twin.id < r.id {
			m.twin = max(m.twin, twin.id)
			retired := twin.track != track || r.is(rowActive) && (!twin.live || twin.id < track.firstActive)
			m.sureTwin = m.sureTwin || sure || retired
		}
	}
	whole, self := hashText(r.role, text), rowRef{r.id, track, r.is(rowActive)}
	noteTwin(stampKey(whole, r.stamp), !r.stamp.whole())
	if r.uid != "" {
		uid := hashText("uid", r.uid)
		noteTwin(uid, true)
		t.lastWithStamp[uid] = self
	}
	if text != "" {
		m.text, m.lastLine = whole, uint16(hashText(r.role, strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])))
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
	if track.retried.stamp != 0 && (r.stamp > track.retried.stamp || m.twin > track.retried.lastID) {
		track.marks[len(track.marks)-1].endsBlock, track.retried.stamp = true, 0
	}
	t.lastWithStamp[stampKey(whole, r.stamp)] = self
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
