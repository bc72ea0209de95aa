package sessionstore

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// How many rows' marks are kept, at about 130 bytes each. The timeline in use
// stays even if it is larger by itself.
const (
	historyCacheRows = 16_000
	tailCacheRows    = 15_000
	// familyOverhead counts a family's fixed cost, in rows.
	familyOverhead = 10
)

// timelineCache keeps the most recently used timelines, by key.
type timelineCache[K comparable, T interface{ size() int }] struct {
	entries     *simplelru.LRU[K, cached[T]]
	rows, limit int
}

type cached[T any] struct {
	value T
	rows  int
}

func (t *timeline) size() int { return t.marks + familyOverhead }

func newTimelineCache[K comparable, T interface{ size() int }](limit int) *timelineCache[K, T] {
	cache := &timelineCache[K, T]{limit: limit}
	// The only error is for a size below 1.
	cache.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, evicted cached[T]) { cache.rows -= evicted.rows })
	return cache
}

// take removes and returns an entry, so that one whose update fails is not kept.
func (c *timelineCache[K, T]) take(key K) (T, bool) {
	entry, ok := c.entries.Peek(key)
	c.entries.Remove(key)
	return entry.value, ok
}

func (c *timelineCache[K, T]) put(key K, value T) {
	c.entries.Remove(key) // Add would replace it without giving back its rows
	c.entries.Add(key, cached[T]{value, value.size()})
	for c.rows += value.size(); c.rows > c.limit && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

func (c *timelineCache[K, T]) clear() { c.entries.Purge() }
