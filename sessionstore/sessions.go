package sessionstore

import (
	"maps"
	"slices"

	"github.com/jmoiron/sqlx"
	"github.com/tidwall/gjson"
)

// rotationSlack allows for a rotation's child being created just before its parent ends.
const rotationSlack seconds = 1

// unattendedSources are the sources of sessions that are not chats.
var unattendedSources = []string{"cli", "tui", "cron", "subagent", "tool", "acp", "api_server", "desktop", "kanban"}

// session is one row of the sessions table.
type session struct {
	rowid     int64
	id        string
	key       string
	source    string
	parentID  string
	startedAt seconds
	// delegated marks a subagent, branched a /branch, and reset a session
	// that names its parent but starts empty.
	delegated, branched, reset bool
	sessionActivity
	// lastStamp is the latest of its rows'. For an ended session it is read only when needed.
	lastStamp seconds
	dated     bool

	// The catalog sets these.
	parent *session // the session whose rows this one begins by copying
	owner  *conversation
	// checked is the catalog version at which the activity was read.
	checked int
	// span bounds the ids of the session's rows; nil until first needed.
	span *idSpan
}

// sessionActivity is the part of a session that changes as it is used.
type sessionActivity struct {
	endedAt                   seconds
	compressed                bool
	heartbeat                 seconds
	inputTokens, outputTokens int64
	rows                      int64
}

func (a *sessionActivity) fields() []any {
	return []any{&a.endedAt, &a.compressed, &a.heartbeat, &a.inputTokens, &a.outputTokens, &a.rows}
}

type idSpan struct{ first, last int64 }

func (s *session) updatedAt() seconds {
	if latest := max(s.heartbeat, s.lastStamp); latest > 0 {
		return latest
	}
	return s.startedAt
}

// subagent reports whether the session was spawned by another one's agent.
func (s *session) subagent() bool {
	return s.delegated || s.source == "subagent" || s.source == "tool"
}

// continues reports whether s is what parent was rotated into. Subagents are
// children too, and before 0.17 only their start time tells them apart.
func (s *session) continues(parent *session) bool {
	return parent.compressed && !s.subagent() && !s.branched && !s.reset &&
		s.startedAt >= parent.endedAt-rotationSlack
}

// mayBecomeChat reports whether a session that no conversation owns looks
// like a chat whose routing has yet to be written.
func (s *session) mayBecomeChat() bool {
	return s.parentID == "" && !slices.Contains(unattendedSources, s.source)
}

// carriesOnAChat reports whether a session looks like a chat's rotation or branch,
// which unlike a subagent starts when its parent ends.
func (r *reader) carriesOnAChat(id string) (carries bool, err error) {
	err = r.eachSession("id = ? AND started_at >= (SELECT ended_at FROM sessions parent WHERE parent.id = sessions.parent_session_id) - ?",
		[]any{id, float64(rotationSlack)}, func(s *session) { carries = !s.subagent() && !slices.Contains(unattendedSources, s.source) })
	return carries, err
}

func sessionIDs(sessions []*session) []string {
	ids := make([]string, len(sessions))
	for i, s := range sessions {
		ids[i] = s.id
	}
	return ids
}

// eachSession visits the sessions that match an SQL condition.
func (r *reader) eachSession(condition string, args []any, visit func(*session)) error {
	query := "SELECT " + r.schema.sessionColumns + " FROM sessions WHERE id NOTNULL AND " + condition
	var (
		s      session
		config string
	)
	dest := slices.Concat([]any{&s.rowid, &s.id, &s.key, &s.source, &s.parentID, &config, &s.startedAt}, s.fields(), []any{&s.lastStamp})
	return r.each(query, args, func(rows *sqlx.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		found := s
		found.checked, found.dated = r.catalog.version, s.endedAt == 0
		if config != "" {
			// A rotation's child can inherit its parent's markers.
			found.delegated = gjson.Get(config, "_delegate_from").Exists()
			found.branched = gjson.Get(config, "_branched_from").Str == s.parentID
			found.reset = gjson.Get(config, "_reset_from").Str == s.parentID
		}
		visit(&found)
		return nil
	})
}

// loadKeyedSessions reads the sessions that name a chat.
func (r *reader) loadKeyedSessions() (map[string]*session, error) {
	census := r.catalog.census
	sessions := make(map[string]*session, census.keyed)
	if !r.schema.keyed {
		return sessions, nil
	}
	// Where most sessions are chats, a scan beats the index, which the + rules out.
	condition := "session_key > ''"
	if 4*census.keyed > census.count {
		condition = "+" + condition
	}
	return sessions, r.eachSession(condition, nil, func(s *session) { sessions[s.id] = s })
}

// loadRelatives adds the other sessions that may belong to a conversation: the
// routed, and those that any were rotated from or into. The rest can be far more.
func (r *reader) loadRelatives(sessions map[string]*session, routes map[string]*route) error {
	added := slices.AppendSeq(make([]*session, 0, len(sessions)), maps.Values(sessions))
	add := func(s *session) {
		if sessions[s.id] == nil {
			sessions[s.id] = s
			added = append(added, s)
		}
	}
	var wanted []string
	for _, route := range routes {
		if sessions[route.sessionID] == nil {
			wanted = append(wanted, route.sessionID)
		}
	}
	for {
		var rotated []string
		for _, s := range added {
			if s.parentID != "" && sessions[s.parentID] == nil {
				wanted = append(wanted, s.parentID)
			}
			if s.compressed {
				rotated = append(rotated, s.id)
			}
		}
		if len(wanted)+len(rotated) == 0 {
			return nil
		}
		added = nil
		err := r.eachSession("(id IN "+jsonList+" OR parent_session_id IN "+jsonList+")",
			[]any{asJSON(wanted), asJSON(rotated)}, add)
		if err != nil {
			return err
		}
		wanted = nil
	}
}

// refreshActivity rereads those of the sessions that may have changed.
func (r *reader) refreshActivity(sessions []*session) error {
	c := &r.catalog
	stale := slices.DeleteFunc(slices.Clone(sessions), func(s *session) bool { return s.checked == c.version })
	if len(stale) == 0 {
		return nil
	}
	var (
		id               string
		fresh            sessionActivity
		lastStamp        seconds
		changed, perhaps []string
		err              error
	)
	for _, s := range stale {
		if c.written[s] {
			changed = append(changed, s.id)
		} else {
			perhaps = append(perhaps, s.id)
		}
	}
	// One statement serves both passes, since preparing it takes as long as running it.
	query := "SELECT " + r.schema.activityColumns + ", sessions.id, iif(?, " + lastStampColumn + ", 0)" +
		" FROM json_each(?) CROSS JOIN sessions ON sessions.id = value"
	dest := append(fresh.fields(), &id, &lastStamp)
	if len(perhaps) > 0 {
		err = r.each(query, []any{false, asJSON(perhaps)}, func(rows *sqlx.Rows) error {
			err := rows.Scan(dest...)
			if c.sessions[id].sessionActivity != fresh {
				changed = append(changed, id)
			}
			return err
		})
	}
	if err == nil && len(changed) > 0 {
		c.sorted = false
		err = r.each(query, []any{true, asJSON(changed)}, func(rows *sqlx.Rows) error {
			err := rows.Scan(dest...)
			s := c.sessions[id]
			s.sessionActivity, s.lastStamp, s.dated = fresh, lastStamp, true
			return err
		})
	}
	if err != nil {
		return err
	}
	for _, s := range stale {
		s.checked = c.version
		delete(c.written, s)
	}
	return nil
}

// dateSessions makes sure that each session's lastStamp is known.
func (r *reader) dateSessions(sessions []*session) error {
	var undated []string
	for _, s := range sessions {
		if !s.dated {
			undated = append(undated, s.id)
		}
	}
	if len(undated) == 0 {
		return nil
	}
	slices.Sort(undated) // as the index has them
	var id string
	var lastStamp seconds
	return r.each("SELECT id, "+lastStampColumn+" FROM (SELECT value AS id FROM json_each(?)) sessions", []any{asJSON(undated)}, func(rows *sqlx.Rows) error {
		err := rows.Scan(&id, &lastStamp)
		r.catalog.sessions[id].lastStamp, r.catalog.sessions[id].dated = lastStamp, err == nil
		return err
	})
}

// loadSpans makes sure that each session's span is known. Deleting rows
// leaves a span true, and the catalog drops it when rows are added.
func (r *reader) loadSpans(sessions []*session) error {
	var unknown []string
	for _, s := range sessions {
		if s.span == nil {
			unknown = append(unknown, s.id)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	const query = `SELECT value,
		coalesce((SELECT min(id) FROM messages WHERE session_id = value), 0),
		coalesce((SELECT max(id) FROM messages WHERE session_id = value), 0) FROM json_each(?)`
	return r.each(query, []any{asJSON(unknown)}, func(rows *sqlx.Rows) error {
		var id string
		var span idSpan
		if err := rows.Scan(&id, &span.first, &span.last); err != nil {
			return err
		}
		r.catalog.sessions[id].span = &span
		return nil
	})
}
