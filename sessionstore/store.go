// Package sessionstore is a read-only view of a Hermes home's chats: state.db,
// sessions.json and the channel directory, for Hermes 0.6 and later.
//
// Hermes rewrites transcripts (/retry, compaction, rotation, /branch) by
// inserting copies of old rows under new ids. This package is the one place
// that knows a copy from a message; docs/history.md states the rule.
package sessionstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Options narrows what a Store shows.
type Options struct {
	// Scope leaves chats out of everything the Store returns.
	Scope chatscope.Scope
	// MediaRoots are folders, besides Hermes's caches, whose images may be served.
	MediaRoots []string
}

// Store reads one Hermes home. It is safe for concurrent use, holds no file
// open when idle, and copes with files that appear or are replaced later.
type Store struct {
	home     hermeshome.Home
	options  Options
	db       *guestdb.DB
	lastList atomic.Pointer[ListQuery]

	// lock guards everything below. It is a channel so that waiting for it
	// can be cancelled, and is taken before a snapshot so that the derived
	// views only ever move forward.
	lock      chan struct{}
	schema    schema
	state     storeState
	catalog   catalog
	histories *timelineCache[historyKey, *history]
	counts    *simplelru.LRU[string, liveCount]
	heavyRows *simplelru.LRU[int64, row]
	directory jsonFile[[]Channel]
	aliases   jsonFile[[]Channel]
}

// New returns a Store for home. It touches no file.
func New(home hermeshome.Home, options Options) *Store {
	counts, _ := simplelru.NewLRU[string, liveCount](keptCounts, nil) // the sizes are valid
	heavyRows, _ := simplelru.NewLRU[int64, row](keptHeavyRows, nil)
	return &Store{
		home:      home,
		options:   options,
		db:        guestdb.New(home.Path("state.db")),
		lock:      make(chan struct{}, 1),
		catalog:   newCatalog(home, options.Scope),
		histories: newTimelineCache[historyKey, *history](historyCacheRows),
		counts:    counts,
		heavyRows: heavyRows,
		directory: jsonFile[[]Channel]{path: home.Path("channel_directory.json")},
		aliases:   jsonFile[[]Channel]{path: home.Path("channel_aliases.json"), typed: true, faultOf: faultOfAliases},
	}
}

// Home returns the home being read.
func (s *Store) Home() hermeshome.Home { return s.home }

// DB returns the database, for watching its files.
func (s *Store) DB() *guestdb.DB { return s.db }

// Close lets go of the database at once.
func (s *Store) Close() { s.db.Close() }

// reader is one caller's turn at the Store. It opens the database only if
// something has to be read, and then sees one snapshot.
type reader struct {
	*Store
	ctx      context.Context
	deadline time.Time
	mode     guestdb.Mode
	keepWarm bool
	tx       *guestdb.Tx
	// torn says afterwards that the store changed under a read without locks.
	torn bool
	// excerpted holds rows that were just read for an excerpt, and that a page is about to show.
	excerpted map[int64]row
	// liveEnd spares counting those rows again.
	liveEnd liveEnd
}

// read runs fn with an up-to-date catalog.
func (s *Store) read(ctx context.Context, fn func(*reader) error) error {
	return s.withReader(ctx, afterSync(fn))
}

// readRepeatably is a quicker read for an fn that may be run again from the start.
func (s *Store) readRepeatably(ctx context.Context, fn func(*reader) error) error {
	r := &reader{Store: s, ctx: ctx, mode: guestdb.Optimistic}
	if err := r.takeTurn(afterSync(fn)); !r.torn {
		return err
	}
	return s.read(ctx, fn)
}

func afterSync(fn func(*reader) error) func(*reader) error {
	return func(r *reader) error {
		r.keepWarm = true
		if err := r.syncCatalog(); err != nil {
			return err
		}
		return fn(r)
	}
}

func (s *Store) withReader(ctx context.Context, fn func(*reader) error) error {
	return (&reader{Store: s, ctx: ctx}).takeTurn(fn)
}

func (r *reader) takeTurn(fn func(*reader) error) (err error) {
	r.deadline = time.Now().Add(guestdb.LockWait)
	select {
	case r.lock <- struct{}{}:
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	stateBefore := r.state
	defer func() {
		defer func() { <-r.lock }()
		if r.tx == nil {
			return
		}
		if r.keepWarm {
			r.tx.KeepWarm()
		}
		if torn := r.tx.End(); torn != nil {
			r.forgetViews()
			r.state, r.schema, r.torn, err = stateBefore, schema{}, true, errors.Join(torn, err)
			r.state.version = guestdb.Version{}
		}
	}()
	return fn(r)
}

func (r *reader) begin() (err error) {
	if r.tx != nil {
		return nil
	}
	r.tx, err = r.db.Begin(r.ctx, r.deadline, r.mode)
	if problem.Is(err, guestdb.CodeMissing) || problem.Is(err, guestdb.CodeUnreadable) {
		if homeErr := r.home.Check(); homeErr != nil {
			return homeErr
		}
	}
	return err
}

func (r *reader) each(query string, args []any, visit func(*sqlx.Rows) error) error {
	if err := r.begin(); err != nil {
		return err
	}
	return r.tx.Each(query, args, visit)
}

func (r *reader) get(query string, args []any, dest ...any) error {
	if err := r.begin(); err != nil {
		return err
	}
	return r.tx.Get(query, args, dest...)
}

// column returns the single column of a query's rows.
func column[T any](r *reader, query string, args ...any) ([]T, error) {
	var values []T
	err := r.each(query, args, appendTo(&values))
	return values, err
}

func appendTo[T any](values *[]T) func(*sqlx.Rows) error {
	return func(rows *sqlx.Rows) error {
		var value T
		err := rows.Scan(&value)
		*values = append(*values, value)
		return err
	}
}

func (s *Store) forgetViews() {
	s.catalog = newCatalog(s.home, s.options.Scope)
	s.histories.clear()
	s.counts.Purge()
	s.heavyRows.Purge()
}
