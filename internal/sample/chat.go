package sample

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"
)

// The schema versions at which Hermes changed how it writes.
const (
	bulkRewrites    = 11
	keptTimestamps  = 16
	atomicRotations = 23
)

// Origin says where a chat is held, in the form that Hermes records.
type Origin struct {
	Platform     string `json:"platform"`
	ChatID       string `json:"chat_id"`
	ChatName     string `json:"chat_name"`
	ChatType     string `json:"chat_type"`
	UserID       string `json:"user_id"`
	UserName     string `json:"user_name"`
	ThreadID     string `json:"thread_id,omitempty"`
	ParentChatID string `json:"parent_chat_id,omitempty"`
}

// DM returns the origin of a direct chat with one person.
func DM(platform, id, name string) Origin {
	return Origin{Platform: platform, ChatID: id, ChatName: name, ChatType: "dm", UserID: id, UserName: name}
}

// Key returns the session key that Hermes derives from the origin.
func (o Origin) Key() string {
	parts := []string{"agent", "main", o.Platform, o.ChatType, o.ChatID}
	if o.ThreadID != "" {
		parts = append(parts, o.ThreadID)
	} else if o.ChatType != "dm" {
		parts = append(parts, o.UserID)
	}
	return strings.Join(parts, ":")
}

// Row is a row of a transcript.
type Row struct {
	Role      string  `db:"role"`
	Content   string  `db:"content"`
	Timestamp float64 `db:"timestamp"`
}

// Chat writes one conversation.
type Chat struct {
	Origin    Origin
	Key       string
	SessionID string

	home      *Home
	createdAt float64
}

// Chat starts a conversation with an empty session.
func (h *Home) Chat(origin Origin) *Chat {
	c := &Chat{Origin: origin, Key: origin.Key(), home: h}
	h.Transaction(func() { c.route(c.newSession("", nil)) })
	return c
}

// Rejoin goes on with a conversation that an opened home already holds, in its newest session.
func (h *Home) Rejoin(origin Origin) *Chat {
	var newest []string
	h.Select(&newest, "SELECT id FROM sessions WHERE source = ? AND user_id = ? ORDER BY started_at DESC LIMIT 1", origin.Platform, origin.UserID)
	if len(newest) == 0 {
		h.fail(fmt.Errorf("%s has no session", origin.Key()))
	}
	return &Chat{Origin: origin, Key: origin.Key(), SessionID: strings.Join(newest, ""), home: h, createdAt: h.now()}
}

// Unrouted starts a session that is no conversation, such as "cli" or "subagent".
func (h *Home) Unrouted(source, parentID string) *Chat {
	c := &Chat{Origin: Origin{Platform: source}, home: h}
	h.Transaction(func() { c.SessionID = c.newSession(parentID, nil) })
	return c
}

func (c *Chat) newSession(parentID string, config map[string]any) string {
	h, origin := c.home, c.Origin
	h.sessions++
	c.createdAt = h.now()
	id := fmt.Sprintf("%s_%08x", time.Unix(int64(c.createdAt), 0).UTC().Format("20060102_150405"), h.sessions)
	session := map[string]any{"id": id, "source": origin.Platform, "started_at": c.createdAt, "model": "sample-model"}
	if c.Key != "" {
		session["session_key"], session["origin_json"], session["display_name"] = c.Key, h.encode(origin), origin.ChatName
		session["chat_id"], session["chat_type"], session["user_id"] = origin.ChatID, origin.ChatType, origin.UserID
	}
	if origin.ThreadID != "" {
		session["thread_id"] = origin.ThreadID
	}
	if parentID != "" {
		session["parent_session_id"], session["model_config"] = parentID, h.encode(config)
	}
	h.Insert("sessions", session)
	return id
}

func (c *Chat) route(sessionID string) {
	c.SessionID = sessionID
	c.Touch()
	c.home.entriesChanged = true
}

// Touch brings the routing entry's time up to date, as the end of a turn does.
func (c *Chat) Touch() {
	h, now := c.home, c.home.now()
	iso := func(t float64) string { return time.UnixMicro(int64(t * 1e6)).Format("2006-01-02T15:04:05.000000") }
	entry := map[string]any{
		"session_key": c.Key, "session_id": c.SessionID, "created_at": iso(c.createdAt), "updated_at": iso(now),
		"display_name": c.Origin.ChatName, "platform": c.Origin.Platform, "chat_type": c.Origin.ChatType, "origin": c.Origin,
		"metadata": map[string]any{}, "cost_status": "unknown", "estimated_cost_usd": 0,
	}
	// The rest of a real entry, which a reader must get past.
	for _, name := range []string{"input", "output", "cache_read", "cache_write", "total", "last_prompt"} {
		entry[name+"_tokens"] = 0
	}
	for _, name := range []string{"expiry_finalized", "suspended", "resume_pending", "is_fresh_reset", "was_auto_reset", "reset_had_activity"} {
		entry[name] = false
	}
	for _, name := range []string{"resume_reason", "last_resume_marked_at", "auto_reset_reason", "prev_session_id"} {
		entry[name] = nil
	}
	h.Transaction(func() {
		h.entries[c.Key] = entry
		h.entriesChanged = h.entriesChanged || !h.HasRoutingTable()
		h.Insert("gateway_routing", map[string]any{
			"scope": filepath.Join(h.Dir, "sessions"), "session_key": c.Key, "entry_json": h.encode(entry), "updated_at": now,
		})
	})
}

// Say appends a row and returns its id. Telegram stamps prompts in whole seconds.
func (c *Chat) Say(role, content string) int64 {
	stamp := c.home.now()
	if role == "user" && c.Origin.Platform == "telegram" && c.home.version >= keptTimestamps {
		stamp = math.Floor(stamp)
	}
	return c.Append(Row{role, content, stamp})
}

// Turn appends a prompt and its reply.
func (c *Chat) Turn(prompt, reply string) {
	c.Say("user", prompt)
	c.Say("assistant", reply)
}

// Append adds a row as given, stamped now if it has no timestamp.
func (c *Chat) Append(row Row) (id int64) {
	h := c.home
	if row.Timestamp == 0 {
		row.Timestamp = h.now()
	}
	h.Transaction(func() {
		id = h.Exec("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)",
			c.SessionID, row.Role, row.Content, row.Timestamp)
		h.Exec("UPDATE sessions SET message_count = message_count + 1, input_tokens = input_tokens + ? WHERE id = ?",
			len(row.Content)/4, c.SessionID)
	})
	return id
}

// End ends the current session and leaves the routing entry naming it.
func (c *Chat) End(reason string) {
	c.home.Transaction(func() {
		c.home.Exec("UPDATE sessions SET ended_at = ?, end_reason = ? WHERE id = ?", c.home.now(), reason, c.SessionID)
	})
}

// Reset is /reset: the chat goes on in an empty session.
func (c *Chat) Reset() {
	c.home.Transaction(func() {
		c.End("session_reset")
		c.route(c.newSession("", nil))
	})
}

// Resume is /resume: the chat goes back to an earlier session.
func (c *Chat) Resume(sessionID string) {
	c.home.Transaction(func() {
		c.End("session_switch")
		c.home.Exec("UPDATE sessions SET ended_at = NULL, end_reason = NULL WHERE id = ?", sessionID)
		c.route(sessionID)
	})
}

// Prune deletes a session and its rows.
func (h *Home) Prune(sessionID string) {
	h.Transaction(func() {
		h.Exec("DELETE FROM messages WHERE session_id = ?", sessionID)
		h.Exec("UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?", sessionID)
		h.Exec("DELETE FROM sessions WHERE id = ?", sessionID)
	})
}

// WriteDirectory writes channel_directory.json for the chats.
func (h *Home) WriteDirectory(chats ...*Chat) {
	platforms := map[string][]map[string]any{}
	for _, c := range chats {
		origin := c.Origin
		entry := map[string]any{"id": origin.ChatID, "name": cmp.Or(origin.ChatName, origin.UserName), "type": origin.ChatType}
		if origin.ThreadID != "" {
			entry["id"], entry["thread_id"] = origin.ChatID+":"+origin.ThreadID, origin.ThreadID
		}
		platforms[origin.Platform] = append(platforms[origin.Platform], entry)
	}
	h.WriteJSON("channel_directory.json", map[string]any{"platforms": platforms})
}
