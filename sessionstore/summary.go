package sessionstore

import (
	"context"
	"slices"
)

// Summary says what a store holds and which features it supports.
type Summary struct {
	Path          string
	SchemaVersion int
	Conversations int
	// Scoped says that conversations may be left out on purpose.
	Scoped bool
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
		return err
	})
	return summary, err
}
