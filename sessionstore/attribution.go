package sessionstore

import (
	"cmp"
	"slices"
	"strings"
)

// conversation is a session key and every session that can be attributed to it.
type conversation struct {
	key      string
	route    *route
	inScope  bool
	sessions []*session
	// current is nil while the routing entry names a session not yet created.
	current *session
	// entryIsRecord is true where the routing entry's times and token counts
	// are the ones that Hermes reports, as before 0.18.
	entryIsRecord bool
	entryUpdated  seconds

	searchable string // lower-case key and names; filled on first use
	preview    preview
}

func (c *conversation) updatedAt() seconds {
	if c.entryIsRecord {
		return c.entryUpdated
	}
	return c.current.updatedAt()
}

// lastActivity is a time that nothing in the conversation is later than.
func (c *conversation) lastActivity() seconds {
	latest := c.updatedAt()
	for _, s := range c.sessions {
		latest = max(latest, s.lastStamp)
	}
	return latest
}

func (c *conversation) nameContains(lowerCase string) bool {
	if c.searchable == "" {
		c.searchable = strings.ToLower(c.key + "\x00" + deref(c.route.displayName) + "\x00" + deref(c.route.chatName))
	}
	return strings.Contains(c.searchable, lowerCase)
}

// namesChat reports whether the session's own key makes it part of a conversation.
func (s *session) namesChat() bool { return s.key != "" && !s.subagent() && s.source != "cron" }

func newestOfUnroutedKeys(sessions map[string]*session, routes map[string]*route) []*session {
	newest := map[string]*session{}
	for _, s := range sessions {
		if !s.namesChat() || routes[s.key] != nil || s.source == "cli" {
			continue
		}
		// After /resume the newest session is the ended one.
		best := newest[s.key]
		if best == nil || cmp.Or(compareBool(s.endedAt == 0, best.endedAt == 0), compareStart(s, best)) > 0 {
			newest[s.key] = s
		}
	}
	list := make([]*session, 0, len(newest))
	for _, s := range newest {
		list = append(list, s)
	}
	return list
}

func compareStart(a, b *session) int {
	return cmp.Or(cmp.Compare(a.startedAt, b.startedAt), cmp.Compare(a.rowid, b.rowid))
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// attribute gives each session its conversation: by routing entry, else by
// its own key, else through a rotation to or from a session that has one.
func (c *catalog) attribute(keyed bool) {
	successors := c.linkSessions()
	all := make(map[string]*conversation, len(c.routes)+len(c.unrouted))
	for _, routes := range []map[string]*route{c.routes, c.unrouted} {
		for key, route := range routes {
			conv := &conversation{key: key, route: route, inScope: c.scope.Allows(route.chat)}
			all[key] = conv
			// After a rotation the entry names the parent until the turn ends.
			for s := c.sessions[route.sessionID]; s != nil; s = successors[s] {
				conv.current = s
				if s.owner == nil || conv.outranks(s.owner, s) {
					s.owner = conv
				}
			}
			if conv.current == nil || !keyed {
				conv.entryIsRecord, conv.entryUpdated = true, parseISO(route.updatedAt)
			}
		}
	}
	for _, s := range c.sessions {
		// A session stays hidden with the chat that it names, whoever resumes it.
		if named := all[s.key]; named != nil && s.namesChat() && (s.owner == nil || !named.inScope) {
			s.owner = named
		}
	}
	for _, s := range c.sessions {
		s.claimRotations(successors)
	}
	for _, s := range c.sessions {
		if s.owner != nil {
			s.owner.sessions = append(s.owner.sessions, s)
		}
	}

	c.recent, c.sorted = make([]*conversation, 0, len(all)), false
	for key, conv := range all {
		if conv.inScope {
			c.recent = append(c.recent, conv)
		} else {
			delete(all, key)
		}
	}
	c.conversations = all
}

// outranks settles which of two conversations routed to one session owns it.
func (c *conversation) outranks(other *conversation, s *session) bool {
	return cmp.Or(compareBool(c.key == s.key, other.key == s.key), cmp.Compare(other.key, c.key)) > 0
}

// linkSessions sets each session's parent and returns what each rotated
// session became. A parent is always the older row, so links cannot loop.
func (c *catalog) linkSessions() map[*session]*session {
	successors := map[*session]*session{}
	for _, s := range c.sessions {
		s.owner, s.parent = nil, nil
		parent := c.sessions[s.parentID]
		if parent == nil || compareStart(parent, s) >= 0 || s.reset || s.subagent() {
			continue
		}
		s.parent = parent
		rival := successors[parent]
		if s.continues(parent) && (rival == nil || cmp.Or(compareBool(s.key != "", rival.key != ""), compareStart(rival, s)) > 0) {
			successors[parent] = s
		}
	}
	return successors
}

// claimRotations passes the session's owner to unowned sessions that it was
// rotated from or into.
func (s *session) claimRotations(successors map[*session]*session) {
	if s.owner == nil {
		return
	}
	for child := s; child.parent != nil && child.parent.owner == nil && child.parent.compressed; child = child.parent {
		child.parent.owner = s.owner
	}
	for next := successors[s]; next != nil && next.owner == nil; next = successors[next] {
		next.owner = s.owner
	}
}

// lineage returns the session and those it was copied from, oldest first.
func (s *session) lineage() []*session {
	var lineage []*session
	for ; s != nil; s = s.parent {
		lineage = append(lineage, s)
	}
	slices.Reverse(lineage)
	return lineage
}

// root returns the oldest ancestor within the session's conversation.
func (s *session) root() *session {
	for s.parent != nil && s.parent.owner == s.owner {
		s = s.parent
	}
	return s
}

// visibleOwner returns the conversation, if in scope, that a session belongs to.
func (c *catalog) visibleOwner(sessionID string) *conversation {
	if s := c.sessions[sessionID]; s != nil && s.owner != nil && s.owner.inScope {
		return s.owner
	}
	return nil
}
