package sessionstore

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// catalog is the derived view of which conversations exist and which sessions
// are theirs. Each call checks it against the files first.
type catalog struct {
	scope chatscope.Scope

	// version rises whenever the store may have changed. Whatever is read
	// lazily remembers the version it was read at.
	version   int
	freshness guestdb.Freshness
	snapshot  guestdb.Version
	head      int64
	census    sessionCensus

	table routeTable
	file  jsonFile[routeFile]
	// routesChanged and sessionsChanged stay set until acted on, so that a
	// failed refresh is taken up again.
	routesChanged, sessionsChanged bool

	routes   map[string]*route // the table's, then the file's
	unrouted map[string]*route // for keys that only sessions remember
	sessions map[string]*session

	// conversations holds only those in scope: this is where scope is enforced.
	conversations map[string]*conversation
	recent        []*conversation
	sorted        bool
	// written holds the sessions with rows newer than their activity.
	written map[*session]bool
	recency recency
}

// recency sums up what orders a list besides new rows.
type recency struct {
	checked   int // the catalog version
	ends      float64
	heartbeat seconds
}

// sessionCensus changes when a session is added, removed or given a key.
type sessionCensus struct {
	count, keyed, lastRowid int64
	lastID                  string
}

func newCatalog(home hermeshome.Home, scope chatscope.Scope) catalog {
	return catalog{
		scope:           scope,
		file:            jsonFile[routeFile]{path: home.Path("sessions", "sessions.json")},
		sessionsChanged: true,
	}
}

func (c *catalog) invalidate() { c.sessionsChanged = true }

// syncCatalog brings the catalog up to date. If stat shows no change it opens nothing.
func (r *reader) syncCatalog() error {
	stamp := r.db.Stamp()
	// A snapshot taken before the stamp says nothing about it.
	stampIsOlder, mayHaveChanged := r.tx == nil, r.tx != nil || !r.catalog.freshness.Holds(stamp) || r.catalog.head != r.state.head
	if mayHaveChanged {
		if err := r.observe(); err != nil {
			return err
		}
	}
	c := &r.catalog
	var fileChanged bool
	var reading sync.WaitGroup
	syncFile := func() { fileChanged = c.file.sync(parseRouteFile) }
	if c.file.needed = !r.schema.keyed; c.file.loaded {
		syncFile()
	} else {
		reading.Go(syncFile) // at start-up it takes as long as the sessions
	}
	var err error
	var keyed map[string]*session
	if mayHaveChanged {
		keyed, err = r.noteStoreChanges()
	}
	reading.Wait()
	if c.routesChanged = c.routesChanged || fileChanged; err != nil {
		return err
	}
	if mayHaveChanged && stampIsOlder {
		c.freshness.Confirm(stamp)
	}
	if !c.routesChanged && !c.sessionsChanged {
		return nil
	}
	return r.rebuildCatalog(keyed)
}

// noteStoreChanges returns the keyed sessions if it had to read them again.
func (r *reader) noteStoreChanges() (keyed map[string]*session, err error) {
	c := &r.catalog
	if c.snapshot == r.tx.Version() {
		return nil, nil
	}
	c.version++
	c.freshness.Doubt()
	if err = r.noteSessionChanges(); err == nil && c.sessionsChanged {
		keyed, err = r.loadKeyedSessions()
	}
	if err == nil {
		err = r.noteRouteChanges()
	}
	if err == nil && !c.sessionsChanged && r.state.head > c.head {
		err = r.noteWrittenSessions()
	}
	if err == nil {
		c.snapshot, c.head = r.tx.Version(), r.state.head
	}
	return keyed, err
}

func (r *reader) noteSessionChanges() error {
	c, keyed := &r.catalog, "0"
	if r.schema.keyed {
		keyed = "(SELECT count(*) FROM sessions WHERE session_key > '')"
	}
	var census sessionCensus
	err := r.get("SELECT (SELECT count(*) FROM sessions), "+keyed+
		", coalesce(max(rowid), 0), coalesce(id, '') FROM sessions",
		nil, &census.count, &census.keyed, &census.lastRowid, &census.lastID)
	if err == nil && census != c.census && !c.sessionsChanged {
		c.sessionsChanged, err = r.concernsChats(census)
	}
	if err == nil {
		c.census = census
	}
	return err
}

// concernsChats is false if sessions were only added, and are none of any
// conversation's, as with each run of a cron job.
func (r *reader) concernsChats(now sessionCensus) (concerns bool, err error) {
	c := &r.catalog
	if now.keyed != c.census.keyed || now.count-c.census.count != now.lastRowid-c.census.lastRowid {
		return true, nil
	}
	added := map[string]bool{}
	concerns = true
	err = r.eachSession("rowid >= ? ORDER BY rowid", []any{c.census.lastRowid}, func(s *session) {
		if s.rowid == c.census.lastRowid {
			concerns = s.id != c.census.lastID
		} else {
			added[s.id], concerns = true, concerns || s.key != "" || c.sessions[s.parentID] != nil && !s.subagent()
		}
	})
	for _, route := range c.routes {
		concerns = concerns || added[route.sessionID]
	}
	return concerns, err
}

func (r *reader) noteRouteChanges() error {
	c := &r.catalog
	saved, reloaded, err := c.table.sync(r, c.sessionsChanged)
	c.routesChanged = c.routesChanged || reloaded
	// Each turn saves its entry, which mostly leaves the chat where it was.
	for key, route := range saved {
		conv := c.conversations[key]
		if conv == nil || conv.entryIsRecord || conv.route.sessionID != route.sessionID || conv.route.chat != route.chat {
			c.routesChanged = true
		} else if conv.route != route {
			conv.route, conv.searchable, c.routes[key] = route, "", route
		}
	}
	return err
}

func (r *reader) noteWrittenSessions() error {
	c := &r.catalog
	ids, err := column[string](r,
		"SELECT DISTINCT coalesce(session_id, '') FROM messages NOT INDEXED WHERE id > ?", c.head)
	for _, id := range ids {
		if s := c.sessions[id]; s != nil {
			if s.span, c.written[s] = nil, true; s.owner != nil {
				s.owner.preview.finalRow = rowPrint{}
			}
		}
	}
	return err
}

// rebuildCatalog takes the keyed sessions if they have just been read, or nil.
func (r *reader) rebuildCatalog(sessions map[string]*session) (err error) {
	c := &r.catalog
	if slices.ContainsFunc(c.file.value.passedOver, func(key string) bool { return c.table.byKey[key] == nil }) {
		c.file.current = false
		c.file.sync(parseRouteFile)
	}
	c.file.value.keepBeside(c.table.byKey)
	routes := make(map[string]*route, len(c.table.byKey)+len(c.file.value.routes))
	maps.Copy(routes, c.file.value.routes)
	maps.Copy(routes, c.table.byKey)

	sameSessions := maps.EqualFunc(routes, c.routes, func(a, b *route) bool { return a.sessionID == b.sessionID })
	if c.sessionsChanged || !sameSessions {
		if sessions == nil {
			if sessions, err = r.loadKeyedSessions(); err != nil {
				return err
			}
		}
		if err := r.loadRelatives(sessions, routes); err != nil {
			return err
		}
		unrouted, err := r.routesFromSessions(newestOfUnroutedKeys(sessions, routes))
		if err != nil {
			return err
		}
		c.sessions, c.unrouted, c.written = sessions, unrouted, map[*session]bool{}
		// Nothing equals NaN, so the next change rereads which sessions have ended.
		c.recency.checked, c.recency.ends = c.version, math.NaN()
	}
	c.routes = routes
	c.attribute(r.schema.keyed)
	if err := r.dateSessions(currentSessions(c.recent)); err != nil {
		return err
	}
	c.routesChanged, c.sessionsChanged = false, false
	return nil
}

// routingProblem says why conversations may be missing or out of date. From
// 0.18 the database knows them without sessions.json.
func (r *reader) routingProblem() *problem.Error {
	if r.catalog.file.err == nil || r.schema.keyed {
		return nil
	}
	return problem.New("routing_unreadable", "Cannot read the list of chats: %v", r.catalog.file.err).
		WithHint("If Hermes is writing it, try again. Otherwise restore the file or restart the gateway.")
}
