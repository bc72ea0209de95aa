package guestdb_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

// notes is a guest in a store with a table of its own.
type notes struct {
	*guestdb.DB
	t     *testing.T
	owner *sample.Home
	past  time.Time
}

func newNotes(t *testing.T, rollback bool) *notes {
	home := CreateHome(t, filepath.Join(t.TempDir(), "odd ?#% 名"), sample.Options{Rollback: rollback})
	home.Exec("PRAGMA cache_size = 5; CREATE TABLE notes (value, filler)")
	n := &notes{guestdb.New(filepath.Join(home.Dir, "state.db")), t, home, time.Now().Add(-time.Hour)}
	t.Cleanup(n.Close)
	return n
}

func (n *notes) add(rows, bytes int) {
	n.owner.Exec("WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT ?) INSERT INTO notes SELECT i, zeroblob(?) FROM n", rows, bytes)
}

// read returns a digest of the table, and the version that it was read at.
func (n *notes) read(mode guestdb.Mode) (digest string, version guestdb.Version) {
	tx, err := n.Begin(n.t.Context(), time.Now(), mode)
	Must(n.t, err)
	Must(n.t, tx.Get("SELECT count(*) || ' ' || total(value * rowid) FROM notes", nil, &digest))
	Must(n.t, tx.End())
	return digest, tx.Version()
}

// standBy lets the files age if asked to, and returns the version of the standby that was made, if any.
func (n *notes) standBy(aged bool) (version guestdb.Version, made bool) {
	if n.past = n.past.Add(time.Second); aged {
		Must(n.t, os.Chtimes(n.Path(), n.past, n.past))
		_ = os.Chtimes(n.Path()+"-wal", n.past, n.past) // there may be none
	}
	n.StandBy(n.t.Context(), n.Stamp(), func(tx *guestdb.Tx) bool {
		version, made = tx.Version(), true
		return true
	})
	return version, made
}

func TestAStandbyReadsWhatALockedReadDoes(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		n, random := newNotes(t, rollback), rand.New(rand.NewPCG(1, 2))
		changes := []string{
			"UPDATE notes SET value = value + 1 WHERE rowid % 3 = 0", "DELETE FROM notes WHERE value % 2", "VACUUM",
			"PRAGMA wal_checkpoint(PASSIVE)", "PRAGMA wal_checkpoint(RESTART)", "PRAGMA wal_checkpoint(TRUNCATE)",
			"BEGIN; UPDATE notes SET value = 0; ROLLBACK", "ALTER TABLE notes ADD COLUMN other; ALTER TABLE notes DROP COLUMN other",
		}
		for step := range 150 {
			change := "an insert"
			if pick := random.IntN(len(changes) + 3); pick < len(changes) {
				change = changes[pick]
				n.owner.Exec(change)
			} else {
				n.add(1+random.IntN(20), random.IntN(6000))
			}
			what := fmt.Sprintf("rollback=%v, step %d, %s", rollback, step, change)
			want, _ := n.read(guestdb.Locked)
			got, _ := n.read(guestdb.Optimistic)
			Equal(t, what+", with the last standby", got, want)
			standby, _ := n.standBy(true)
			got, version := n.read(guestdb.Optimistic)
			Equal(t, what, got, want)
			Equal(t, what+", read by the standby", version == standby, true)
		}
	}
}

func TestAStandbyDoesNotSeeAnOpenTransaction(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		n := newNotes(t, rollback)
		n.add(1, 1)
		n.owner.Exec("BEGIN")
		n.add(100, 5000) // more than the owner's cache holds, so it reaches the files
		_, made := n.standBy(true)
		if Equal(t, "a standby was made", made, !rollback); made {
			digest, _ := n.read(guestdb.Optimistic)
			Equal(t, "digest", digest, "1 1.0")
		}
		n.owner.Exec("ROLLBACK")
	}
}

func TestAStandbyLeavesTheOwnerAlone(t *testing.T) {
	n := newNotes(t, false)
	n.add(50, 5000)
	n.read(guestdb.Locked)
	n.Leave()
	_, made := n.standBy(true)
	Equal(t, "a standby was made", made, true)
	tx, err := n.Begin(t.Context(), time.Now(), guestdb.Optimistic)
	Must(t, err)
	Must(t, n.owner.Close())
	Equal(t, "the read is called off", tx.End() != nil, true)
	_, hasLog := n.Stamp().LogAge()
	Equal(t, "a log is left", hasLog, false)

	n.standBy(true)
	n.read(guestdb.Optimistic)
	entries, err := os.ReadDir(n.owner.Dir)
	Must(t, err)
	for _, entry := range entries {
		Equal(t, entry.Name()+" is a sidecar", filepath.Ext(entry.Name()) == ".db-wal" || filepath.Ext(entry.Name()) == ".db-shm", false)
	}
	n.holdsNoFile()
}

func (n *notes) holdsNoFile() {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		Equal(n.t, target+" is held", filepath.Dir(target) == n.owner.Dir, false)
	}
}

func TestWhenThereIsNoStandby(t *testing.T) {
	n := newNotes(t, false)
	n.add(1, 1)
	n.read(guestdb.Locked)
	_, made := n.standBy(false)
	Equal(t, "just after a write", made, false)
	for size, want := range map[int64]bool{16 << 20: true, 16<<20 + 1: false} {
		Must(t, os.Truncate(n.Path()+"-wal", size))
		_, made = n.standBy(true)
		Equal(t, fmt.Sprint("with a log of ", size), made, want)
	}
}

func TestWhatFailsOnAStandbyIsLeftToALockedRead(t *testing.T) {
	n := newNotes(t, false)
	n.add(100, 50_000)
	n.read(guestdb.Locked)
	standby, _ := n.standBy(true)
	for _, read := range []struct {
		query                     string
		onStandby, answers, holds bool
	}{
		{"SELECT filler FROM notes ORDER BY -value", true, true, true}, // the sort needs a temporary file
		{"SELECT json('{')", true, false, false},
		{"SELECT json('{')", false, false, true},
	} {
		tx, err := n.Begin(t.Context(), time.Now(), guestdb.Optimistic)
		Must(t, err)
		err = tx.Get(read.query, nil, new([]byte))
		Equal(t, read.query, []bool{tx.Version() == standby, err == nil, tx.End() == nil}, []bool{read.onStandby, read.answers, read.holds})
	}
}

// The engine that outlives a read must keep nothing of it: no lock, no descriptor and no page or schema.
func TestAKeptEngineForgetsTheFile(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		n := newNotes(t, rollback)
		n.add(1, 1)
		Must(t, n.owner.Close())
		other := newNotes(t, !rollback)
		other.owner.Exec("ALTER TABLE notes DROP COLUMN value; ALTER TABLE notes ADD COLUMN value")
		other.owner.Exec("INSERT INTO notes (value) VALUES (5), (6)")
		Must(t, other.owner.Close())
		for _, want := range []string{"1 1.0", "2 17.0"} {
			digest, _ := n.read(guestdb.Locked)
			Equal(t, "digest", digest, want)
			n.Leave()
			n.holdsNoFile()
			WriteFile(t, n.Path(), ReadFile(t, other.Path()))
		}
	}
}
