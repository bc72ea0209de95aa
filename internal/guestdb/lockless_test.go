package guestdb

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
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
