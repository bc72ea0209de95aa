package guestdb_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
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
