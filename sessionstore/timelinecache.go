package sessionstore

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// How many rows' marks are kept, at about 130 bytes each. The family in use
// stays even if it is larger by itself.
const (
	historyCacheRows = 30_000
	tailCacheRows    = 15_000
	// familyOverhead counts a family's fixed cost, in rows.
	familyOverhead = 10
)

// timelineCache keeps the most recently used timelines, by root session.
type timelineCache[T interface{ size() int }] struct {
	entries     *simplelru.LRU[string, cached[T]]
	rows, limit int
}

type cached[T any] struct {
	value T
	rows  int
}

func (t *timeline) size() int { return t.marks + familyOverhead }

func newTimelineCache[T interface{ size() int }](limit int) *timelineCache[T] {
	cache := &timelineCache[T]{limit: limit}
	// The only error is for a size below 1.
	cache.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, evicted cached[T]) { cache.rows -= evicted.rows })
	return cache
}

// take removes and returns an entry, so that one whose update fails is not kept.
func (c *timelineCache[T]) take(root string) (T, bool) {
	entry, ok := c.entries.Peek(root)
	c.entries.Remove(root)
	return entry.value, ok
}

func (c *timelineCache[T]) put(root string, value T) {
	c.entries.Add(root, cached[T]{value, value.size()})
	for c.rows += value.size(); c.rows > c.limit && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

func (c *timelineCache[T]) clear() { c.entries.Purge() }
