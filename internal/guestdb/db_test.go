package guestdb_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/jmoiron/sqlx"
)

func TestGuestChangesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% 名")
	path := filepath.Join(dir, "state.db")
	db := guestdb.New(path)
	Must(t, os.Mkdir(dir, 0o700))
	_, err := db.Begin(t.Context(), time.Now(), guestdb.Locked)
	Equal(t, "a missing file", problem.Is(err, guestdb.CodeMissing), true)
	entries, err := os.ReadDir(dir)
	Must(t, err)
	Equal(t, "files created", len(entries), 0)

	Must(t, CreateHome(t, dir, sample.Options{}).Close())
	before, stamp := ReadFile(t, path), db.Stamp()
	tx, err := db.Begin(t.Context(), time.Now(), guestdb.Locked)
	Must(t, err)
	var version int
	Must(t, tx.Get("SELECT version FROM schema_version", nil, &version))
	Equal(t, "version", version, 25)
	Equal(t, "a write is refused", tx.Get("DELETE FROM schema_version RETURNING version", nil, &version) != nil, true)
	Must(t, tx.End())
	Equal(t, "the file is unchanged", ReadFile(t, path) == before, true)
	Equal(t, "our own read is no change", db.Stamp().Equal(stamp), true)
}

func TestARehearsedQueryAnswersFromTheNextCommit(t *testing.T) {
	home := CreateHome(t, t.TempDir(), sample.Options{})
	db := guestdb.New(filepath.Join(home.Dir, "state.db"))
	defer db.Close()
	read := func(query string) (value int) {
		tx, err := db.Begin(t.Context(), time.Now(), guestdb.Locked)
		Must(t, err)
		Must(t, tx.Get(query, nil, &value))
		tx.KeepWarm()
		Must(t, tx.End())
		return value
	}
	home.Exec("CREATE TABLE notes AS SELECT 0 AS value")
	// The connection is let go if this machine stalls, so the round is repeated until one is rehearsed.
	for round, rehearsed := 1, false; !rehearsed; round++ {
		if round > 100 {
			t.Fatal("nothing was rehearsed")
		}
		db.Close()
		Equal(t, "without a connection", db.Rehearse(time.Hour), false)
		read("SELECT 0")
		rehearsed = db.Rehearse(time.Hour)
		Equal(t, "a second time", db.Rehearse(time.Hour), false)
		home.Exec(fmt.Sprint("DROP TABLE notes; CREATE TABLE notes AS SELECT 'moved' AS other, ", round, " AS value"))
		Equal(t, "value", read("SELECT value FROM notes"), round)
	}
}

func TestALongReadIsGivenUp(t *testing.T) {
	home := CreateHome(t, t.TempDir(), sample.Options{})
	for took, code := range map[time.Duration]string{10 * time.Second: "", 10*time.Second + 1: guestdb.CodeBusy} {
		synctest.Test(t, func(t *testing.T) {
			db := guestdb.New(filepath.Join(home.Dir, "state.db"))
			defer db.Close()
			tx, err := db.Begin(t.Context(), time.Now(), guestdb.Locked)
			Must(t, err)
			stall := sync.OnceFunc(func() { time.Sleep(took) })
			err = tx.Each("WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 200) SELECT i FROM n", nil, func(*sqlx.Rows) error {
				stall()
				return nil
			})
			Equal(t, fmt.Sprint("after ", took), code == "" && err == nil || problem.Is(err, code), true)
			Must(t, tx.End())
		})
	}
}
