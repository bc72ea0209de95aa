package sessionstore

import (
	"context"
	"slices"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
)

// Summary says what a store holds and which features it supports.
type Summary struct {
	Path          string
	SchemaVersion int
	Conversations int
	// Scoped says that conversations may be left out on purpose.
	Scoped bool
	// IdleGlobs are those of the scope that match no known chat.
	IdleGlobs []string
	// KeyedSessions is false before Hermes 0.18, when a session from before a
	// reset cannot be attributed to its chat.
	KeyedSessions bool
	// RoutingFileErr says why sessions.json cannot be read.
	RoutingFileErr error
	// WordIndex and TrigramIndex say which of Hermes's FTS tables can be used.
	WordIndex, TrigramIndex bool
}

// Summarize reads the store's Summary.
func (s *Store) Summarize(ctx context.Context) (summary Summary, err error) {
	err = s.read(ctx, func(r *reader) error {
		indexes, err := r.usableIndexes()
		c := &r.catalog
		summary = Summary{
			Path: r.db.Path(), SchemaVersion: r.schema.version,
			Conversations: len(c.conversations), Scoped: c.scope.Restricted(),
			KeyedSessions: r.schema.keyed, RoutingFileErr: c.file.err,
			WordIndex: slices.Contains(indexes, wordIndex), TrigramIndex: slices.Contains(indexes, trigramIndex),
		}
		if summary.Scoped {
			summary.IdleGlobs = c.scope.IdleGlobs(r.everyChat())
		}
		return err
	})
	return summary, err
}

// everyChat includes those out of scope.
func (r *reader) everyChat() (chats []chatscope.Chat) {
	r.directory.sync(parseDirectory)
	for _, channel := range r.directory.value {
		chats = append(chats, channel.Chat.SplitThread())
	}
	for _, routes := range []map[string]*route{r.catalog.unrouted, r.catalog.routes} {
		for _, route := range routes {
			chats = append(chats, route.chat)
		}
	}
	return chats
}
