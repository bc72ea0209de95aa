package guestdb

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"modernc.org/sqlite"
	"modernc.org/sqlite/vfs"

	"github.com/hermes-mcp/hermes-mcp/internal/filestamp"
)

// maxStandbyLog is the longest write-ahead log that a standby reads through to
// index it. SQLite folds a log away at about 4 MB.
const maxStandbyLog = 16 << 20

// StandBy readies a connection for the Optimistic reads of files that stay as
// they were at stamp. It keeps the parsed schema and prepared statements, which
// are half the time of a read, yet is invisible to the owner: it takes no lock,
// never touches the -shm file, and has files open only during a read.
//
// Without the -shm file it would also see a commit that its writer wrote but
// never published. So it is kept only if agrees finds no sign of one, against a Locked
// read at stamp. Where there can be no standby, reads take locks.
func (db *DB) StandBy(ctx context.Context, stamp Stamp, agrees func(*Tx) bool) {
	// Closing a file would drop this process's other locks on it, unless they are OFD locks.
	if !sqlite.OFDLockingEnabled() || !stamp.atRest() || stamp.logSize() > maxStandbyLog || db.hasJournal() {
		return
	}
	old := db.standby.Swap(nil)
	if old != nil && old.opened.Equal(stamp) {
		db.keepStandby(old)
		return
	}
	if old != nil {
		old.close()
	}
	conn, err := db.openStandby(stamp)
	if err != nil {
		return
	}
	if old != nil {
		for query := range old.statements {
			_, _ = conn.prepare(query) // whoever runs the query reports the error
		}
	}
	tx := &Tx{db: db, conn: conn, ctx: ctx, version: conn.firstVersion}
	if !agrees(tx) {
		conn.close()
		return
	}
	_ = tx.End() // it keeps no standby that failed
}

func (db *DB) openStandby(stamp Stamp) (conn *connection, err error) {
	files := &restingFiles{byName: map[string]*restingFile{"db": newRestingFile(db.path, stamp.file)}}
	engineOptions, options := "", "&immutable=1"
	if stamp.wal.Exists() {
		files.byName["db-wal"] = newRestingFile(db.Target()+"-wal", stamp.wal)
		// In this mode SQLite indexes the log in its own memory. The lock is on nothing.
		engineOptions, options = "&_pragma=locking_mode(EXCLUSIVE)", ""
	}
	name, registration, err := vfs.New(files)
	if err != nil {
		return nil, err
	}
	files.registration = registration
	e, err := newEngine(engineOptions)
	if err != nil {
		files.close()
		return nil, err
	}
	if err = files.wake(); err == nil {
		conn, err = e.attach("file:db?mode=ro&vfs="+name+options, stamp)
	}
	if err == nil {
		// Its one snapshot lasts, and so does its cache.
		err = e.exec("BEGIN; PRAGMA store.cache_size = -200")
	}
	if err != nil {
		e.close()
		files.close()
		return nil, err
	}
	conn.files, conn.lockless, conn.firstVersion = files, true, Version{connection: conn.id}
	return conn, nil
}

// beginOnStandby returns nil unless a standby is ready for the files as they are.
func (db *DB) beginOnStandby(ctx context.Context, stamp Stamp) *Tx {
	conn := db.standby.Load()
	if conn == nil || !conn.opened.Equal(stamp) || !db.standby.CompareAndSwap(conn, nil) {
		return nil
	}
	if conn.files.wake() != nil {
		conn.close()
		return nil
	}
	return &Tx{db: db, conn: conn, ctx: ctx, version: conn.firstVersion}
}

func (db *DB) keepStandby(conn *connection) {
	conn.files.rest()
	if !db.standby.CompareAndSwap(nil, conn) {
		conn.close()
	}
}

// restingFiles is the file system of a standby. SQLite takes its files to be
// open all along, but they have descriptors only from wake to rest.
type restingFiles struct {
	byName       map[string]*restingFile
	registration *vfs.FS
}

func (r *restingFiles) Open(name string) (fs.File, error) {
	if file := r.byName[name]; file != nil {
		return file, nil
	}
	return nil, fs.ErrNotExist
}

func (r *restingFiles) wake() (err error) {
	for _, file := range r.byName {
		var failure error
		file.source.File, failure = os.Open(file.path)
		err = errors.Join(err, failure)
	}
	return err
}

func (r *restingFiles) rest() {
	for _, file := range r.byName {
		_ = file.source.Close() // only read, or not open
		file.source.File = nil
	}
}

func (r *restingFiles) close() {
	r.rest()
	_ = r.registration.Close() // its one connection is closed
}

type restingFile struct {
	io.ReadSeeker
	source struct{ *os.File }
	path   string
	info   fs.FileInfo
}

func newRestingFile(path string, stamp filestamp.Stamp) *restingFile {
	file := &restingFile{path: path, info: stamp.Info()}
	file.ReadSeeker = io.NewSectionReader(&file.source, 0, file.info.Size())
	return file
}

func (f *restingFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *restingFile) Close() error { return nil }
