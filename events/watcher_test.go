package events

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// After the start nobody calls Sync or Wait, so only the way under test can wake the watcher.
func TestEachWayOfWatchingIsEnough(t *testing.T) {
	for _, notify := range []bool{true, false} {
		for _, rollback := range []bool{true, false} {
			t.Run(fmt.Sprint("notify=", notify, " rollback=", rollback), func(t *testing.T) {
				if notify && !NotifyIsSafe {
					t.Skip("this platform only polls")
				}
				t.Parallel()
				dir := filepath.Join(ScratchHome(t), "profiles", "late")
				feed := NewFeed(sessionstore.New(hermeshome.Home{Dir: dir, Profile: hermeshome.DefaultProfile}, sessionstore.Options{}), slog.New(slog.DiscardHandler))
				feed.Watcher.NoPoll, feed.Watcher.NoNotify = notify, !notify
				defer feed.Close()
				Contains(t, fmt.Sprint(feed.Sync(t.Context())), "No Hermes home")

				chat := CreateHome(t, dir, sample.Options{Rollback: rollback}).Chat(sample.DM("telegram", "1", "Ada"))
				for count := 1; count <= 4; count++ {
					if count == 4 {
						time.Sleep(2500 * time.Millisecond) // until the rechecks have ended
					}
					chat.Say("user", fmt.Sprint("message ", count))
					Eventually(t, "the message is in the log", func() bool {
						page, err := feed.Log.Read(t.Context(), Query{Types: []Type{Message}, Limit: 10})
						return err == nil && len(page.Events) == count
					})
				}
			})
		}
	}
}

// The folders appear while the notifier moves its watch down them, and later give way to others.
func TestNotifierFindsAFileBelowNewFolders(t *testing.T) {
	if !NotifyIsSafe {
		t.Skip("this platform only polls")
	}
	top := filepath.Join(t.TempDir(), "a")
	path := filepath.Join(top, "b", "c", "state.db")
	n := newNotifier(path, true, slog.New(slog.DiscardHandler))
	defer n.close()
	for round := range 300 {
		for _, dir := range []string{top, filepath.Join(top, "b"), filepath.Dir(path)} {
			Must(t, os.Mkdir(dir, 0o700))
			guestdb.Pause(time.Duration(round%100) * time.Microsecond)
		}
		Eventually(t, "the folder is watched", func() bool { return slices.Contains(n.watcher.WatchList(), filepath.Dir(path)) })
		Must(t, os.RemoveAll(top))
		Eventually(t, "the watch has moved up", func() bool { return slices.Equal(n.watcher.WatchList(), []string{filepath.Dir(top)}) })
	}
}
