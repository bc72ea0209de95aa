package guestdb

import (
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/filestamp"
)

// Settle is how long after the files last changed a commit may still become
// visible: the owner writes first and publishes after its fsync, and some file
// systems keep only whole seconds.
const Settle = 2 * time.Second

// Stamp is the state of a database's files as stat shows it.
type Stamp struct {
	file, wal filestamp.Stamp
	// emptyLog is true if there is a write-ahead log without a commit in it.
	emptyLog bool
	taken    time.Time
	err      error
}

// Stamp examines the database and its write-ahead log, where alone a WAL commit shows.
func (db *DB) Stamp() Stamp {
	stamp := Stamp{taken: time.Now()}
	stamp.file, stamp.err = filestamp.Of(db.path)
	// An empty log holds no commit, and our own open creates one.
	if wal, err := filestamp.Of(db.Target() + "-wal"); err == nil && wal.Info().Size() > 0 {
		stamp.wal = wal
	} else {
		stamp.emptyLog = err == nil
	}
	return stamp
}

// Equal reports whether stat shows no change between the two.
func (s Stamp) Equal(other Stamp) bool { return s.file.Equal(other.file) && s.wal.Equal(other.wal) }

// atRest reports whether the files are too old to change without stat showing it.
func (s Stamp) atRest() bool {
	return s.taken.Sub(s.file.ModTime()) > Settle && s.taken.Sub(s.wal.ModTime()) > Settle
}

func (s Stamp) logSize() int64 {
	if !s.wal.Exists() {
		return 0
	}
	return s.wal.Info().Size()
}

// LogAge returns how long ago the write-ahead log was written, if it holds anything.
func (s Stamp) LogAge() (age time.Duration, hasLog bool) {
	return s.taken.Sub(s.wal.ModTime()), s.wal.Exists()
}

// Exists reports whether there was a database file.
func (s Stamp) Exists() bool { return s.file.Exists() }

// SameFile reports whether both are of one database file rather than a replacement.
func (s Stamp) SameFile(other Stamp) bool { return s.file.SameFile(other.file) }

// Freshness tells whether what was last read from a database still holds.
// The zero value knows nothing.
type Freshness struct {
	stamp     Stamp
	firstSeen time.Time
	settled   bool
}

// Holds reports whether the database cannot have changed since Confirm.
func (f *Freshness) Holds(now Stamp) bool { return f.settled && f.stamp.Equal(now) }

// Doubt makes Holds false until the next Confirm.
func (f *Freshness) Doubt() { f.settled = false }

// Confirm records a successful read that began after stamp was taken.
func (f *Freshness) Confirm(stamp Stamp) {
	if f.firstSeen.IsZero() || !f.stamp.Equal(stamp) {
		f.stamp, f.firstSeen = stamp, stamp.taken
	}
	// Our own clock settles it too, for files dated in the future.
	f.settled = stamp.atRest() || stamp.taken.Sub(f.firstSeen) > Settle
}

func (db *DB) hasSidecars() bool { return exists(db.Target()+"-wal") && exists(db.Target()+"-shm") }

func (db *DB) hasJournal() bool { return exists(db.Target() + "-journal") }

func exists(path string) bool {
	_, err := filestamp.Of(path)
	return err == nil
}
