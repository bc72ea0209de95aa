package sessionstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The bounds of one search. It says so when it stops at one.
const (
	MaxSearchRows = 50_000
	MaxSearchTime = 5 * time.Second
)

const (
	snippetLength = 300
	snippetLead   = 80
	// Other calls get their turn, and Hermes its lock, between batches.
	maxSearchBatch = 2000
	// wideBatches is how many batches may go by before SQLite is asked to
	// skip other sessions' rows, which is slow to set up but then exact.
	wideBatches = 2
)

// SearchQuery selects messages across conversations. Zero filters match everything.
type SearchQuery struct {
	// Text is plain words that must all occur; double quotes make a phrase.
	Text       string
	SessionKey string
	Platform   string
	Sender     string // part of a name, in any case, or a whole user id
	Role       string
	// Since is inclusive and Until exclusive.
	Since, Until time.Time
	Before       int64 // a message id
	Limit        int
}

// Found is the result of a search, newest first. Each Text is a snippet.
type Found struct {
	Messages []Message
	// NextBefore is the Before that continues the search; 0 if it is complete.
	NextBefore int64
	// Stopped says that a bound, not the limit, ended the search.
	Stopped bool
	// Warning says why nothing can match.
	Warning *problem.Error
}

type search struct {
	SearchQuery
	terms terms

	// indexes are the FTS tables that between them find every match; none for a scan.
	indexes []string
	// sessions are those that may hold a match.
	sessions []string
	// The ids left to examine, inclusive.
	lowest, highest   int64
	batches, examined int
	found             []Message
	warning           *problem.Error
}

// Search finds messages in the whole history of the conversations in scope.
func (s *Store) Search(ctx context.Context, query SearchQuery) (Found, error) {
	parsed, err := parseTerms(query.Text)
	if err != nil {
		return Found{}, err
	}
	query.Sender = strings.ToLower(query.Sender)
	state := &search{SearchQuery: query, terms: parsed}
	if err := s.read(ctx, state.plan); err != nil {
		return Found{}, err
	}
	return state.run(ctx, s)
}

// plan picks the sessions, the range of ids and the indexes.
func (q *search) plan(r *reader) (err error) {
	if err := q.pickSessions(r); err != nil {
		return err
	}
	q.lowest, q.highest, q.warning = 1, r.state.head, r.catalog.unknownPlatform(q.Platform)
	if len(q.sessions) == 0 {
		q.highest = 0
	} else if !q.Since.IsZero() || !q.Until.IsZero() {
		since, until := q.period()
		err := r.get("SELECT coalesce(min(+id), 1), coalesce(max(+id), 0) FROM messages WHERE session_id IN "+jsonList+
			" AND timestamp >= ? AND timestamp < ?",
			[]any{asJSON(q.sessions), float64(since), float64(until)}, &q.lowest, &q.highest)
		if err != nil {
			return err
		}
	}
	if q.Before > 0 {
		q.highest = min(q.highest, q.Before-1)
	}
	if len(q.terms) == 0 {
		return nil
	}
	// The word index folds accents, but misses a word that touches an emoji or CJK text. Trigrams find those.
	q.indexes, err = r.usableIndexes()
	q.indexes = slices.DeleteFunc(q.indexes, func(index string) bool { return q.terms.ftsQuery(index) == "" })
	return err
}

func (q *search) pickSessions(r *reader) error {
	conversations := r.catalog.recent
	if q.SessionKey != "" {
		conv, err := r.conversation(q.SessionKey)
		if err != nil {
			return err
		}
		conversations = []*conversation{conv}
	} else if err := r.routingProblem(); err != nil && !r.catalog.file.loaded {
		return err
	}
	if err := r.refreshWritten(); err != nil {
		return err
	}
	if !q.Since.IsZero() {
		if err := r.dateSessions(allSessions(conversations)); err != nil {
			return err
		}
	}
	for _, conv := range conversations {
		if conv.matches(q.Platform, time.Time{}) {
			for _, s := range conv.sessions {
				if q.Since.IsZero() || s.lastStamp >= secondsOf(q.Since) {
					q.sessions = append(q.sessions, s.id)
				}
			}
		}
	}
	return nil
}

func (q *search) period() (since, until seconds) {
	since, until = -math.MaxFloat64, math.MaxFloat64
	if !q.Since.IsZero() {
		since = secondsOf(q.Since)
	}
	if !q.Until.IsZero() {
		until = secondsOf(q.Until)
	}
	return since, until
}

// usableIndexes lists the FTS tables that exist, unless Hermes is refilling them.
func (r *reader) usableIndexes() ([]string, error) {
	var rebuilding bool
	if r.schema.has("state_meta") {
		if err := r.get("SELECT 1 FROM state_meta WHERE key = 'fts_rebuild_high_water'", nil, &rebuilding); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc([]string{wordIndex, trigramIndex}, func(index string) bool {
		return rebuilding || !r.schema.has(index)
	}), nil
}

func (q *search) run(ctx context.Context, s *Store) (Found, error) {
	bounded, cancel := context.WithTimeout(ctx, MaxSearchTime)
	defer cancel()
	for len(q.found) <= q.Limit && q.highest >= q.lowest {
		var err error
		if q.examined < MaxSearchRows {
			err = s.read(bounded, q.examineBatch)
		}
		switch {
		case ctx.Err() != nil:
			return Found{}, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded),
			err == nil && q.examined >= MaxSearchRows && len(q.found) <= q.Limit && q.highest >= q.lowest:
			return Found{Messages: q.found, NextBefore: q.highest + 1, Stopped: true}, nil
		case len(q.indexes) > 0 && (problem.Is(err, guestdb.CodeCorrupt) || problem.Is(err, guestdb.CodeUnreadable)):
			q.indexes = nil // a damaged index need not hide sound rows
		case err != nil:
			return Found{}, err
		}
	}
	if len(q.found) > q.Limit {
		return Found{Messages: q.found[:q.Limit], NextBefore: q.found[q.Limit-1].ID}, nil
	}
	return Found{Messages: q.found, Warning: q.warning}, nil
}

func (q *search) examineBatch(r *reader) error {
	size := min(3*(q.Limit+1)<<min(2*q.batches, 10), maxSearchBatch)
	ids, lowest, err := q.candidates(r, size)
	if err != nil {
		return err
	}
	found := q.found
	err = r.eachRow("messages WHERE id IN "+jsonList+" AND role IN ('user', 'assistant') ORDER BY id DESC",
		[]any{asJSON(ids)}, func(row *row) error {
			message, ok := q.match(r, row)
			if !ok {
				return nil
			}
			original, err := r.isMessage(r.catalog.sessions[row.sessionID], row.id)
			if err != nil {
				return err
			}
			if original {
				found = append(found, message)
			}
			if len(found) > q.Limit {
				return guestdb.Stop
			}
			return nil
		})
	if err != nil {
		return err
	}
	q.found, q.batches, q.examined = found, q.batches+1, q.examined+len(ids)
	q.highest = lowest - 1
	return nil
}

// candidates returns every id that may match, from the search's position down to lowest.
func (q *search) candidates(r *reader, size int) (ids []int64, lowest int64, err error) {
	indexes := q.indexes
	if len(indexes) == 0 {
		indexes = []string{""}
	}
	lowest = q.lowest
	for _, index := range indexes {
		found, err := q.lookUp(r, index, lowest, size)
		if err != nil {
			return nil, 0, err
		}
		if ids = append(ids, found...); len(found) == size {
			lowest = found[size-1]
		}
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id int64) bool { return id < lowest }), lowest, nil
}

// lookUp returns the newest ids that an index, or "" for the table itself, offers.
func (q *search) lookUp(r *reader, index string, lowest int64, size int) (ids []int64, err error) {
	narrow := q.SessionKey != "" || q.batches >= wideBatches && (len(q.terms) == 0 || q.Platform != "")
	query, args := "SELECT rowid FROM messages WHERE rowid BETWEEN ? AND ?", []any{lowest, q.highest}
	ofSessions := " AND session_id IN " + jsonList
	if index != "" {
		query = "SELECT rowid FROM " + index + " WHERE rowid BETWEEN ? AND ? AND " + index + " MATCH ?"
		args = append(args, q.terms.ftsQuery(index))
		ofSessions = " AND +rowid IN (SELECT id FROM messages WHERE session_id IN " + jsonList + ")"
	}
	if narrow {
		query, args = query+ofSessions, append(args, asJSON(q.sessions))
	}
	if err := r.begin(); err != nil {
		return nil, err
	}
	// The driver can interrupt a statement only until its first row.
	err = r.tx.Search(r.ctx, "WITH hits(id) AS MATERIALIZED ("+query+" ORDER BY rowid DESC LIMIT +?) SELECT id FROM hits ORDER BY id DESC",
		append(args, size), appendTo(&ids))
	return ids, err
}

// match applies the filters, and the terms again: the indexes also hold
// summaries, tool calls and inline images.
func (q *search) match(r *reader, row *row) (Message, bool) {
	conv := r.catalog.visibleOwner(row.sessionID)
	since, until := q.period()
	if conv == nil || !conv.matches(q.Platform, time.Time{}) || q.SessionKey != "" && conv.key != q.SessionKey ||
		q.Role != "" && row.role != q.Role || row.stamp < since || row.stamp >= until || row.is(rowUndone) {
		return Message{}, false
	}
	text, _ := row.text()
	if text == "" || q.Sender != "" && !q.sentBy(conv, conv.sender(row, text)) {
		return Message{}, false
	}
	var offset int
	if len(q.terms) > 0 {
		var ok bool
		if offset, ok = q.terms.match(text); !ok {
			return Message{}, false
		}
	}
	message := conv.message(row, text, snippetLength)
	if message.Truncated {
		message.Text = snippet(text, offset)
	}
	return message, true
}

func (q *search) sentBy(conv *conversation, sender string) bool {
	return strings.Contains(strings.ToLower(sender), q.Sender) ||
		sender != "" && !conv.shared() && strings.EqualFold(conv.route.userID, q.Sender)
}

// snippet returns the text around offset, with … where it was cut.
func snippet(text string, offset int) string {
	for lead := 0; lead < snippetLead && offset > 0; lead++ {
		_, size := utf8.DecodeLastRuneInString(text[:offset])
		offset -= size
	}
	part := Clip(text[offset:], snippetLength)
	if offset+len(part) < len(text) {
		part += "…"
	}
	if offset > 0 {
		part = "…" + part
	}
	return part
}
