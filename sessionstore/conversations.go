package sessionstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Conversation describes a session key as it is now.
type Conversation struct {
	Key       string
	SessionID string
	Chat      chatscope.Chat
	ChatType  string
	UserID    string
	// Name is what people call the chat, or "".
	Name string
	// The other names are nil where Hermes recorded none.
	DisplayName, ChatName, UserName *string
	// The times are ISO 8601 in local time, as Hermes writes them.
	CreatedAt, UpdatedAt string
	// The counts can be out of date in a list.
	InputTokens, OutputTokens, TotalTokens int64
	// Active is false once the current session has ended.
	Active bool
	// Last is the start of the latest message. Only lists set it.
	Last *Message
}

// ListQuery selects a page of conversations. Zero filters match everything.
type ListQuery struct {
	Platform string
	Search   string // part of a name or of the key, in any case
	Since    time.Time
	Offset   int
	Limit    int
}

// List is a page of conversations, most recently active first.
type List struct {
	Conversations []Conversation
	HasMore       bool
	// Warning says why the list may be out of date, empty or without last messages.
	Warning *problem.Error
}

// Conversations lists the conversations that match query.
func (s *Store) Conversations(ctx context.Context, query ListQuery) (list List, err error) {
	s.lastList.Store(&query)
	err = s.read(ctx, func(r *reader) (err error) {
		list, err = r.list(query)
		return err
	})
	return list, err
}

func (r *reader) list(query ListQuery) (list List, err error) {
	if list.Warning = r.routingProblem(); list.Warning != nil && !r.catalog.file.loaded {
		return list, list.Warning
	}
	if err := r.refreshRecency(); err != nil {
		return list, err
	}
	if !query.Since.IsZero() {
		if err := r.dateSessions(allSessions(r.catalog.recent)); err != nil {
			return list, err
		}
	}
	var page []*conversation
	page, list.HasMore = r.catalog.page(query)
	list.Warning = cmp.Or(list.Warning, r.catalog.unknownPlatform(query.Platform))
	if err := r.refreshPreviews(page); problem.Is(err, guestdb.CodeCorrupt) {
		list.Warning = problem.From(err) // one chat's damaged row need not hide the list
	} else if err != nil {
		return list, err
	}
	list.Conversations = make([]Conversation, len(page))
	for i, conv := range page {
		list.Conversations[i] = conv.describe()
		if conv.preview.checked == r.catalog.version {
			list.Conversations[i].Last = conv.preview.message
		}
	}
	return list, nil
}

// Conversation describes the conversation with the given key.
func (s *Store) Conversation(ctx context.Context, key string) (found Conversation, err error) {
	err = s.readConversation(ctx, key, func(r *reader, conv *conversation) error {
		err := r.refreshActivity(currentSessions([]*conversation{conv}))
		found = conv.describe()
		return err
	})
	return found, err
}

// readConversation may run fn twice.
func (s *Store) readConversation(ctx context.Context, key string, fn func(*reader, *conversation) error) error {
	return s.readRepeatably(ctx, func(r *reader) error {
		conv, err := r.conversation(key)
		if err != nil {
			return err
		}
		return fn(r, conv)
	})
}

// conversation gives one answer for a key out of scope and for an unknown one.
// The candidates are the conversations in scope of which it is the target or the name.
func (r *reader) conversation(key string) (*conversation, error) {
	if conv := r.catalog.conversations[key]; conv != nil {
		return conv, nil
	}
	if err := r.routingProblem(); err != nil {
		return nil, err
	}
	missing := problem.New(problem.NotFound, "Conversation not found: %s", Clip(key, 300)).WithHint("Pass a session_key from conversations_list.")
	r.catalog.sort()
	for _, conv := range r.catalog.recent {
		meant := strings.EqualFold(key, conv.route.chat.Target()) || key != "" && strings.EqualFold(key, conv.route.name())
		if meant && len(missing.Candidates) < maxCandidates {
			missing.Candidates = append(missing.Candidates, conv.key)
		}
	}
	return nil, missing
}

// refreshWritten rereads the activity of the sessions that gained rows.
func (r *reader) refreshWritten() error {
	return r.refreshActivity(slices.Collect(maps.Keys(r.catalog.written)))
}

// heartbeatLag is how much older than its write a session's heartbeat can be.
const heartbeatLag seconds = 120

// refreshRecency rereads every session that may have moved in the list, or ended.
func (r *reader) refreshRecency() error {
	c := &r.catalog
	if c.recency.checked == c.version {
		return nil
	}
	now := recency{checked: c.version}
	var beating string
	err := r.get("SELECT total(ended_at - 1.7e9), max("+r.schema.heartbeat+"), json_group_array(id) FILTER (WHERE "+r.schema.heartbeat+" > ?) FROM sessions",
		[]any{float64(max(c.recency.heartbeat-heartbeatLag, 0))}, &now.ends, &now.heartbeat, &beating)
	if err != nil {
		return err
	}
	stale := slices.Collect(maps.Keys(c.written))
	if now.ends != c.recency.ends {
		stale = append(stale, currentSessions(c.recent)...)
	}
	for _, id := range gjson.Parse(beating).Array() {
		if s := c.sessions[id.Str]; s != nil {
			stale = append(stale, s)
		}
	}
	if err := r.refreshActivity(stale); err != nil {
		return err
	}
	now.heartbeat = min(now.heartbeat, secondsOf(time.Now()))
	c.recency = now
	return nil
}

func currentSessions(conversations []*conversation) []*session {
	sessions := make([]*session, 0, len(conversations))
	for _, conv := range conversations {
		if conv.current != nil {
			sessions = append(sessions, conv.current)
		}
	}
	return sessions
}

func allSessions(conversations []*conversation) (sessions []*session) {
	for _, conv := range conversations {
		sessions = append(sessions, conv.sessions...)
	}
	return sessions
}

func (c *catalog) sort() {
	if !c.sorted {
		slices.SortFunc(c.recent, func(a, b *conversation) int {
			if order := cmp.Compare(b.updatedAt(), a.updatedAt()); order != 0 {
				return order
			}
			return cmp.Compare(a.key, b.key)
		})
		c.sorted = true
	}
}

func (c *catalog) page(query ListQuery) (page []*conversation, more bool) {
	c.sort()
	search, skip := strings.ToLower(query.Search), query.Offset
	for _, conv := range c.recent {
		switch {
		case !conv.matches(query.Platform, query.Since), search != "" && !conv.nameContains(search):
		case skip > 0:
			skip--
		case len(page) == query.Limit:
			return page, true
		default:
			page = append(page, conv)
		}
	}
	return page, false
}

// unknownPlatform warns of a filter that no chat can pass, since a typo would look like a quiet day.
func (c *catalog) unknownPlatform(platform string) *problem.Error {
	if platform == "" || slices.ContainsFunc(c.recent, func(conv *conversation) bool { return conv.matches(platform, time.Time{}) }) {
		return nil
	}
	platforms := map[string]bool{}
	for _, conv := range c.recent {
		platforms[conv.route.chat.Platform] = true
	}
	warning := problem.New(problem.NotFound, "No chat is on the platform %.60q", platform).WithHint("Choose one of the candidates, or leave platform out.")
	warning.Candidates = slices.Sorted(maps.Keys(platforms))
	return warning
}

func (c *conversation) matches(platform string, activeSince time.Time) bool {
	return (platform == "" || strings.EqualFold(platform, c.route.chat.Platform)) &&
		(activeSince.IsZero() || c.lastActivity() >= secondsOf(activeSince))
}

func (c *conversation) describe() Conversation {
	route := c.route
	described := Conversation{
		Key: c.key, SessionID: route.sessionID, Chat: route.chat, ChatType: route.chatType, UserID: route.userID,
		Name: route.name(), DisplayName: route.displayName, ChatName: route.chatName, UserName: route.userName,
		CreatedAt: route.createdAt, UpdatedAt: route.updatedAt,
		InputTokens: route.inputTokens, OutputTokens: route.outputTokens, TotalTokens: route.totalTokens,
		Active: true,
	}
	if s := c.current; s != nil {
		described.SessionID, described.Active = s.id, s.endedAt == 0
	}
	if s := c.current; !c.entryIsRecord {
		described.DisplayName = new(cmp.Or(deref(route.displayName), deref(route.chatName)))
		described.CreatedAt, described.UpdatedAt = s.startedAt.iso(), s.updatedAt().iso()
		described.InputTokens, described.OutputTokens = s.inputTokens, s.outputTokens
		described.TotalTokens = s.inputTokens + s.outputTokens
	}
	return described
}
