package guestdb

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

func TestAFileThatChangesWhileItIsOpenedIsTriedAgain(t *testing.T) {
	db := New(filepath.Join(t.TempDir(), "state.db"))
	write := func(size int) Stamp {
		if err := os.WriteFile(db.path, []byte(strings.Repeat("x", size)), 0o600); err != nil {
			t.Fatal(err)
		}
		return db.Stamp()
	}
	before, now := write(4096), write(8192)
	for stamp, changed := range map[*Stamp]bool{&before: true, &now: false} {
		if _, err := db.beginLockless(t.Context(), *stamp); err == nil || isTransient(err) != changed {
			t.Errorf("changed = %v: %v", changed, err)
		}
	}
}

func TestAFailedOpenNamesTheCauseAndTheFix(t *testing.T) {
	db := New(filepath.Join(t.TempDir(), "state.db"))
	defer db.Close()
	_, err := db.beginLockless(t.Context(), db.Stamp())
	if got, want := problem.From(db.explain(err)).Message, "Cannot read "+db.path+": unable to open database file"; got != want {
		t.Errorf("got %q, want %q without the address", got, want)
	}
	for _, c := range []struct{ folder, message, hint string }{
		{db.path, "Cannot read " + db.path + ": disk I/O error", "as the user who runs Hermes"},
		{db.path + "-journal", db.path + " is busy: a write is under way, or was interrupted", "start Hermes once"},
	} {
		if err := os.Mkdir(c.folder, 0o700); err != nil {
			t.Fatal(err)
		}
		_, err := db.beginLockless(t.Context(), db.Stamp())
		if got := problem.From(db.explain(err)); got.Message != c.message || !strings.Contains(got.Hint, c.hint) {
			t.Errorf("got %q, with the hint %q", got.Message, got.Hint)
		}
	}
}
