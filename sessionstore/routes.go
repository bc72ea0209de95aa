package sessionstore

import (
	"cmp"
	"hash/maphash"
	"maps"
	"path/filepath"
	"strings"
	"sync"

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

// parse reads a routing entry into r. Its strings are copied, to let go of the source.
func (r *route) parse(entry gjson.Result) *route {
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

func (r *route) name() string {
	return cmp.Or(deref(r.displayName), deref(r.chatName), deref(r.userName))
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
	tally  routeTally
	// shares holds each key's part of the checksum.
	shares map[string]int64
}

// routeTally changes with any write by Hermes, which dates each entry that it saves.
type routeTally struct {
	count, checksum int64
	latest          seconds
}

// routeChecksum is an entry's share of routeTally.checksum. Sums of it cannot overflow.
const routeChecksum = "(coalesce(CAST(updated_at * 1e6 AS INTEGER), 0) & 0xffffffff) + coalesce(octet_length(entry_json), 0)"

// sync returns the entries that were saved since the last time, if that is all
// that happened, and otherwise reports whether any may have changed.
func (t *routeTable) sync(r *reader, thorough bool) (saved map[string]*route, reloaded bool, err error) {
	if !r.schema.has("gateway_routing") {
		reloaded = len(t.byKey) > 0
		*t = routeTable{}
		return nil, reloaded, nil
	}
	if !thorough {
		if saved, enough, err := t.loadSaved(r); enough || err != nil {
			return saved, false, err
		}
	}
	byHash := make(map[uint64]*route, len(t.byKey))
	t.shares, t.tally = make(map[string]int64, len(t.byKey)), routeTally{}
	byKey, tally, err := t.load(r, byHash, "")
	if err == nil && int64(len(byKey)) < tally.count {
		// A home that was moved or mounted has entries under other paths. Ours wins, else the newest.
		ownScope := r.home.Path("sessions")
		if resolved, err := filepath.EvalSymlinks(ownScope); err == nil {
			ownScope = resolved
		}
		byKey, _, err = t.load(r, byHash, "ORDER BY scope = ?, updated_at", ownScope)
	}
	if err != nil {
		return nil, false, err
	}
	*t = routeTable{byKey, byHash, tally, t.shares}
	return nil, true, nil
}

// loadSaved takes in the entries with a later date, and reports whether that brought the table up to date.
func (t *routeTable) loadSaved(r *reader) (saved map[string]*route, enough bool, err error) {
	var now routeTally
	var later string
	err = r.get("SELECT count(*), coalesce(sum("+routeChecksum+"), 0), max(updated_at), json_group_array(rowid) FILTER (WHERE updated_at > ?) FROM gateway_routing",
		[]any{float64(t.tally.latest)}, &now.count, &now.checksum, &now.latest, &later)
	if err != nil || now == t.tally {
		return nil, true, err
	}
	// An entry under another scope may outrank the saved one.
	if now.count != t.tally.count || now.count != int64(len(t.byKey)) || now.latest <= t.tally.latest || len(t.byHash) >= 2*len(t.byKey) {
		return nil, false, nil
	}
	if saved, _, err = t.load(r, t.byHash, "WHERE rowid IN "+jsonList, later); err != nil {
		return nil, false, err
	}
	// After the clock is set back, an entry can be saved with an earlier date.
	var explained int64
	for _, share := range t.shares {
		explained += share
	}
	if maps.Copy(t.byKey, saved); now.count != int64(len(t.byKey)) || now.checksum != explained {
		return nil, false, nil
	}
	t.tally = now
	return saved, true, nil
}

// load reads entries, of which the last for a key wins, and notes them in byHash and shares.
func (t *routeTable) load(r *reader, byHash map[uint64]*route, selection string, args ...any) (byKey map[string]*route, tally routeTally, err error) {
	const batchSize = 128
	type keyedRoute struct {
		key string
		*route
	}
	var (
		loaded     []keyedRoute
		key, entry string
		share      routeTally
		// Parsing takes as long as reading, so full batches are parsed meanwhile.
		parsing sync.WaitGroup
		batch   = map[*route]string{}
	)
	parse := func(batch map[*route]string) {
		for blank, entry := range batch {
			blank.parse(gjson.Parse(entry))
		}
	}
	query := "SELECT coalesce(session_key, ''), coalesce(entry_json, ''), updated_at, " + routeChecksum + " FROM gateway_routing " + selection
	err = r.each(query, args, func(rows *sqlx.Rows) error {
		err := rows.Scan(&key, &entry, &share.latest, &share.checksum)
		tally = routeTally{tally.count + 1, tally.checksum + share.checksum, max(tally.latest, share.latest)}
		t.shares[key] = share.checksum
		hash := maphash.String(hashSeed, entry)
		found := cmp.Or(t.byHash[hash], byHash[hash])
		if found == nil {
			found = &route{}
			batch[found] = entry
		}
		byHash[hash], loaded = found, append(loaded, keyedRoute{key, found})
		if full := batch; len(full) == batchSize {
			batch = make(map[*route]string, batchSize)
			parsing.Go(func() { parse(full) })
		}
		return err
	})
	parse(batch)
	parsing.Wait()
	byKey = make(map[string]*route, len(loaded))
	for _, each := range loaded {
		if each.sessionID != "" {
			byKey[each.key] = each.route
		}
	}
	return byKey, tally, err
}

// routeFile is sessions.json, which counts only for keys that the table lacks.
type routeFile struct {
	// entries are as yet unparsed, and keep the whole text in memory.
	entries map[string]string
	routes  map[string]*route
	// passedOver holds the keys that were left to the table.
	passedOver []string
}

func parseRouteFile(file gjson.Result) routeFile {
	entries := map[string]string{}
	for key, entry := range file.ForEach {
		if entry.IsObject() && !strings.HasPrefix(key.Str, "_") {
			entries[key.Str] = entry.Raw
		}
	}
	return routeFile{entries: entries}
}

// keepBeside parses the entries that table lacks, and lets go of the rest.
func (f *routeFile) keepBeside(table map[string]*route) {
	if f.entries == nil {
		return
	}
	f.routes = map[string]*route{}
	for key, entry := range f.entries {
		if key = strings.Clone(key); table[key] != nil {
			f.passedOver = append(f.passedOver, key)
		} else {
			f.routes[key] = new(route).parse(gjson.Parse(entry))
		}
	}
	f.entries = nil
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
