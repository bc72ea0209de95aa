package sessionstore

import (
	"cmp"
	"hash/maphash"
	"path/filepath"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
)

var hashSeed = maphash.MakeSeed()

// route says where a conversation is held and which session it is in now.
type route struct {
	sessionID string
	chat      chatscope.Chat
	chatType  string
	userID    string
	// The names are nil where Hermes recorded null.
	displayName, chatName, userName *string

	// Before 0.18 these are the only record of a conversation's times and cost.
	createdAt, updatedAt                   string
	inputTokens, outputTokens, totalTokens int64
}

// parseRoute reads a routing entry. Its strings are copied, to let go of the source.
func parseRoute(entry gjson.Result) *route {
	r := &route{}
	var origin gjson.Result
	for key, value := range entry.ForEach {
		switch key.Str {
		case "session_id":
			r.sessionID = ownedText(value)
		case "platform":
			r.chat.Platform = ownedText(value)
		case "chat_type":
			r.chatType = ownedText(value)
		case "display_name":
			r.displayName = nullableText(value)
		case "created_at":
			r.createdAt = ownedText(value)
		case "updated_at":
			r.updatedAt = ownedText(value)
		case "input_tokens":
			r.inputTokens = value.Int()
		case "output_tokens":
			r.outputTokens = value.Int()
		case "total_tokens":
			r.totalTokens = value.Int()
		case "origin":
			origin = value
		}
	}
	r.setOrigin(origin)
	return r
}

func (r *route) setOrigin(origin gjson.Result) {
	for key, value := range origin.ForEach {
		switch key.Str {
		case "platform":
			r.chat.Platform = cmp.Or(r.chat.Platform, ownedText(value))
		case "chat_type":
			r.chatType = cmp.Or(r.chatType, ownedText(value))
		case "chat_id":
			r.chat.ID = ownedText(value)
		case "thread_id":
			r.chat.ThreadID = ownedText(value)
		case "parent_chat_id":
			r.chat.ParentID = ownedText(value)
		case "user_id":
			r.userID = ownedText(value)
		case "chat_name":
			r.chatName = nullableText(value)
		case "user_name":
			r.userName = nullableText(value)
		}
	}
}

func ownedText(value gjson.Result) string { return strings.Clone(value.String()) }

func nullableText(value gjson.Result) *string {
	if value.Type == gjson.Null {
		return nil
	}
	return new(ownedText(value))
}

// routeTable is the gateway_routing table, the truth about routing from 0.18.1.
type routeTable struct {
	byKey map[string]*route
	// byHash spares parsing the entries that did not change.
	byHash map[uint64]*route
	digest uint64
}

// sync reports whether any entry changed. Hermes rewrites entries in place,
// so nothing short of their text tells.
func (t *routeTable) sync(r *reader) (bool, error) {
	if !r.schema.has("gateway_routing") {
		changed := len(t.byKey) > 0
		*t = routeTable{}
		return changed, nil
	}
	type tableRow struct {
		rowid int64
		hash  uint64
		route *route
	}
	rows := make([]tableRow, 0, len(t.byKey))
	var (
		rowid  int64
		entry  string
		digest uint64
	)
	err := r.each("SELECT rowid, coalesce(entry_json, '') FROM gateway_routing", nil, func(result *sqlx.Rows) error {
		if err := result.Scan(&rowid, &entry); err != nil {
			return err
		}
		hash := maphash.String(hashSeed, entry)
		parsed := t.byHash[hash]
		if parsed == nil {
			parsed = parseRoute(gjson.Parse(entry))
		}
		digest += maphash.Comparable(hashSeed, [2]uint64{hash, uint64(rowid)})
		rows = append(rows, tableRow{rowid, hash, parsed})
		return nil
	})
	if err != nil || digest == t.digest {
		return false, err
	}

	synced := routeTable{byHash: make(map[uint64]*route, len(rows)), digest: digest}
	byRowid := make(map[int64]*route, len(rows))
	for _, row := range rows {
		synced.byHash[row.hash], byRowid[row.rowid] = row.route, row.route
	}
	if synced.byKey, err = r.routesByKey(byRowid); err != nil {
		return false, err
	}
	*t = synced
	return true, nil
}

// routesByKey picks each key's entry: the one scoped to this home, else the
// newest. A home that was moved or mounted has entries under other paths.
func (r *reader) routesByKey(byRowid map[int64]*route) (map[string]*route, error) {
	ownScope := r.home.Path("sessions")
	if resolved, err := filepath.EvalSymlinks(ownScope); err == nil {
		ownScope = resolved
	}
	byKey := make(map[string]*route, len(byRowid))
	var (
		rowid int64
		key   string
	)
	visit := func(rows *sqlx.Rows) error {
		err := rows.Scan(&rowid, &key)
		if entry := byRowid[rowid]; entry != nil && entry.sessionID != "" {
			byKey[key] = entry
		}
		return err
	}
	const query = "SELECT rowid, session_key FROM gateway_routing"
	if err := r.each(query, nil, visit); err != nil || len(byKey) == len(byRowid) {
		return byKey, err
	}
	return byKey, r.each(query+" ORDER BY scope = ?, updated_at", []any{ownScope}, visit)
}

// parseRouteFile reads sessions.json, leaving out the keys that table has.
func parseRouteFile(file gjson.Result, table map[string]*route) map[string]*route {
	routes := map[string]*route{}
	for key, entry := range file.ForEach {
		if entry.IsObject() && !strings.HasPrefix(key.Str, "_") && table[key.Str] == nil {
			routes[ownedText(key)] = parseRoute(entry)
		}
	}
	return routes
}

// routesFromSessions describes conversations that have no routing entry any
// more by what their newest sessions recorded.
func (r *reader) routesFromSessions(newest []*session) (map[string]*route, error) {
	routes := make(map[string]*route, len(newest))
	byID := make(map[string]*route, len(newest))
	for _, s := range newest {
		routes[s.key] = &route{sessionID: s.id, chat: chatscope.Chat{Platform: s.source}}
		byID[s.id] = routes[s.key]
	}
	if len(newest) == 0 {
		return routes, nil
	}
	query := "SELECT " + r.schema.originColumns + " FROM sessions WHERE id IN " + jsonList
	return routes, r.each(query, []any{asJSON(sessionIDs(newest))}, func(rows *sqlx.Rows) error {
		var id, origin, name, chatID, chatType, threadID, userID string
		if err := rows.Scan(&id, &origin, &name, &chatID, &chatType, &threadID, &userID); err != nil {
			return err
		}
		found := byID[id]
		found.displayName, found.chatType, found.userID = &name, chatType, userID
		found.chat.ID, found.chat.ThreadID = chatID, threadID
		found.setOrigin(gjson.Parse(origin))
		return nil
	})
}
