package sessionstore

import (
	"cmp"
	"context"
	"math"
)

// refreshedChats is how many of the latest chats are made ready to be read again.
const refreshedChats = 3

// Refresh checks against the store what the next call is likely to need: the catalog, the
// latest list, and the ends of the latest chats. A failure is left for that call to report.
func (s *Store) Refresh(ctx context.Context) {
	_ = s.withReader(ctx, func(r *reader) error {
		c := &r.catalog
		c.freshness.Doubt()
		if err := r.syncCatalog(); err != nil {
			return err
		}
		if _, err := r.list(*cmp.Or(s.lastList.Load(), &ListQuery{})); err != nil {
			return err
		}
		for _, conv := range c.recent[:min(len(c.recent), refreshedChats)] {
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
	})
}
