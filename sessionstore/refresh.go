package sessionstore

import (
	"cmp"
	"context"
	"math"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

// refreshedChats is how many of the latest chats are made ready to be read again.
const refreshedChats = 3

// Open connects for a read that is about to come, which is left to report a failure.
// The connection is let go within milliseconds if none does.
func (s *Store) Open(ctx context.Context) { _ = s.withReader(ctx, (*reader).begin) }

// Refresh readies what the next call is likely to need: the catalog, the latest list, the ends
// of the latest chats, and a standby connection. A failure is left for that call to report.
func (s *Store) Refresh(ctx context.Context) {
	var files guestdb.Stamp
	var head int64
	err := s.withReader(ctx, func(r *reader) error {
		r.catalog.freshness.Doubt()
		if err := r.syncCatalog(); err != nil {
			return err
		}
		files, head = r.tx.Opened(), r.state.head
		if _, err := r.list(*cmp.Or(s.lastList.Load(), &ListQuery{})); err != nil {
			return err
		}
		return r.refreshLatestChats()
	})
	if s.db.Leave(); err != nil {
		return
	}
	s.db.StandBy(ctx, files, func(tx *guestdb.Tx) bool {
		var seen int64
		return tx.Get("SELECT "+headColumn+" FROM messages", nil, &seen) == nil && seen == head
	})
}

func (r *reader) refreshLatestChats() error {
	recent := r.catalog.recent
	for _, conv := range recent[:min(len(recent), refreshedChats)] {
		if conv.current == nil || !r.counts.Contains(conv.current.id) {
			continue // a first read can take long, and may never be asked for
		}
		if _, err := r.messageIDs(conv, math.MaxInt64, older, 1); err != nil {
			return err
		}
		if _, err := r.countLive(conv.current); err != nil {
			return err
		}
	}
	return nil
}
