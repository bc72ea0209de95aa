// Package guestdb reads another program's SQLite file without harming it.
//
// A guest never writes, keeps its transactions short and lets go of the file
// when idle: a reader that stays attached keeps the owner's write-ahead log
// alive, which corrupts a later restore, and makes Hermes postpone repairs.
// Only a standby opens the files outside SQLite, because closing any descriptor
// drops the whole process's POSIX locks.
package guestdb

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// linger is how long a connection waits for the next call of a burst, and
	// grace how long after any read: about the length of the commit that is awaited.
	linger = 50 * time.Millisecond
	grace  = 10 * time.Millisecond
	// LockWait is how long a read waits for the owner to release its lock.
	LockWait = 2 * time.Second
)

var connectionCount atomic.Int64

// OFD locks belong to a descriptor rather than to the process. They can be asked
// for only before SQLite's first lock on any file, and only Linux grants them.
func init() { _, _ = sqlite.OFDLocking(true) }

// DB is a SQLite file that someone else owns. It is safe for concurrent use,
// and the file need not exist yet.
type DB struct {
	path string

	// claims counts the callers that wait for mu in order to take the connection.
	claims atomic.Int32
	mu     sync.Mutex
	idle   *connection
	// script holds the queries that followed the latest commit seen, in order.
	script []string

	// spare is an engine without a file, for the next connection.
	spare atomic.Pointer[engine]
	// standby is nil while a read has it.
	standby atomic.Pointer[connection]
}

// New returns a DB for the file at the absolute path. Nothing is opened.
func New(path string) *DB { return &DB{path: path} }

// Path returns the file's path.
func (db *DB) Path() string { return db.path }

// Target returns the file that the path names now. SQLite keeps its sidecars beside that, not beside a link to it.
func (db *DB) Target() string {
	if _, err := os.Readlink(db.path); err == nil { // one system call for the many that are no link
		if target, err := filepath.EvalSymlinks(db.path); err == nil {
			return target
		}
	}
	return db.path
}

// Close lets go of the file at once, and of all that was kept for the next read. The DB stays usable.
func (db *DB) Close() {
	for _, conn := range []*connection{db.takeIdle(), db.standby.Swap(nil)} {
		if conn != nil {
			conn.close()
		}
	}
	if spare := db.spare.Swap(nil); spare != nil {
		spare.close()
	}
}

// Leave lets go of the file, unless a read has asked to keep the connection warm.
func (db *DB) Leave() {
	db.dropIdleIf(func(idle *connection) bool { return time.Now().After(idle.keepUntil) })
}

// Mode says how a read is kept from seeing part of a write.
type Mode int

const (
	// Locked takes SQLite's locks, wherever that cannot harm the owner.
	Locked Mode = iota
	// Optimistic uses the standby, if there is one. The caller repeats the read if End fails.
	Optimistic
)

// Begin starts a read of one snapshot. While the owner holds the lock it
// retries until deadline. The caller must call End.
func (db *DB) Begin(ctx context.Context, deadline time.Time, mode Mode) (*Tx, error) {
	for started := time.Now(); ; {
		tx, err := db.tryBegin(ctx, mode)
		if err == nil {
			return tx, nil
		}
		if !isTransient(err) || time.Now().After(deadline) {
			return nil, db.explain(err)
		}
		// SQLite's own busy handler sleeps in steps longer than a whole commit.
		pause := min(time.Since(started)/16, 50*time.Millisecond)
		if pause < time.Millisecond {
			Pause(pause)
			continue
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (db *DB) tryBegin(ctx context.Context, mode Mode) (*Tx, error) {
	stamp := db.Stamp()
	if stamp.err != nil {
		return nil, stamp.err
	}
	if mode == Optimistic {
		if tx := db.beginOnStandby(ctx, stamp); tx != nil {
			return tx, nil
		}
	}
	if conn := db.takeIdle(); conn != nil {
		// SQLite would not notice that the file was replaced or overwritten. With a
		// journal beside it, the change is the owner's commit, which it does notice.
		unchanged, wasCommitting := conn.opened.file.Equal(stamp.file), conn.committing
		conn.committing = !stamp.wal.Exists() && !stamp.emptyLog && db.hasJournal()
		if unchanged || conn.opened.SameFile(stamp) && (wasCommitting || conn.committing) {
			conn.opened = stamp
			return db.beginOn(ctx, conn)
		}
		db.detach(conn)
	}
	// Sidecars made by another user would lock the owner out of its own store.
	if !ownsOrRoot(stamp.file.Info()) && !db.hasSidecars() {
		return db.beginLockless(ctx, stamp)
	}
	tx, err := db.openAndBegin(ctx, stamp, false)
	if code := errorCode(err); code == sqlite3.SQLITE_READONLY_DIRECTORY || code&0xff == sqlite3.SQLITE_CANTOPEN {
		return db.beginLockless(ctx, stamp)
	}
	return tx, err
}

// beginLockless reads without locks or sidecars. That is sound only while no
// log or journal holds part of the data; End checks that none appeared.
func (db *DB) beginLockless(ctx context.Context, stamp Stamp) (*Tx, error) {
	switch {
	case stamp.wal.Exists():
		return nil, errOrphanedLog
	case db.hasJournal():
		return nil, errJournal
	}
	tx, err := db.openAndBegin(ctx, stamp, true)
	if err != nil && !db.Stamp().Equal(stamp) {
		return nil, errChanged // what looked damaged was half written
	}
	return tx, err
}

func (db *DB) openAndBegin(ctx context.Context, stamp Stamp, lockless bool) (tx *Tx, err error) {
	e := db.spare.Swap(nil)
	if e == nil {
		if e, err = newEngine(""); err != nil {
			return nil, err
		}
	}
	options := "mode=ro"
	if lockless {
		options += "&immutable=1"
	}
	conn, err := e.attach(FileURL(db.path, options), stamp)
	if err != nil {
		db.keepSpare(e)
		return nil, err
	}
	conn.lockless, conn.committing = lockless, db.hasJournal()
	// A connection is too short-lived to gain from more; the default is 2 MB, and takes twice that.
	if err := conn.exec("PRAGMA store.cache_size = -128"); err != nil {
		conn.close()
		return nil, err
	}
	return db.beginOn(ctx, conn)
}

func (db *DB) beginOn(ctx context.Context, conn *connection) (*Tx, error) {
	tx := &Tx{db: db, conn: conn, ctx: ctx, version: Version{connection: conn.id}}
	err := conn.exec("BEGIN")
	if err == nil {
		// The first statement takes the lock and fixes the snapshot.
		err = tx.each(context.WithoutCancel(ctx), "PRAGMA store.data_version", nil, func(rows *sqlx.Rows) error {
			return rows.Scan(&tx.version.data)
		})
	}
	if err != nil {
		tx.release(!conn.lockless && isTransient(err))
		return nil, err
	}
	conn.firstVersion = cmp.Or(conn.firstVersion, tx.version)
	conn.sawCommit = tx.version != conn.firstVersion
	return tx, nil
}

// FileURL returns the SQLite address of path, whatever characters it holds.
func FileURL(path, options string) string {
	path = filepath.ToSlash(path)
	if !strings.HasPrefix(path, "/") {
		path = "/" + path // a Windows drive
	}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String()
}
