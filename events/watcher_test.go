package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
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

func TestNotificationsFollowALinkThatIsMadeOrChanged(t *testing.T) {
	if !NotifyIsSafe {
		t.Skip("this platform only polls")
	}
	link := filepath.Join(t.TempDir(), "state.db")
	n := newNotifier(link, true, slog.New(slog.DiscardHandler))
	defer n.close()
	for range 2 {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		Must(t, err)
		_ = os.Remove(link) // there is none at first
		Must(t, os.Symlink(WriteFile(t, filepath.Join(dir, "state.db"), "pages"), link))
		n.follow(guestdb.New(link).Target())
		Equal(t, "watched", n.watcher.WatchList(), []string{dir})
	}
}

// A log that we kept a writer from folding away would be replayed over a restored store.
func TestAWriterThatComesAndGoesLeavesNoLog(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("arrivals are told by file notifications")
	}
	home, ada := NewHome(t, Current), sample.DM("telegram", "1", "Ada")
	home.Chat(ada)
	Must(t, home.Close())
	store := sessionstore.New(hermeshome.Home{Dir: home.Dir, Profile: hermeshome.DefaultProfile}, sessionstore.Options{})
	feed := NewFeed(store, slog.New(slog.DiscardHandler))
	defer feed.Close()
	Must(t, feed.Sync(t.Context()))
	const visits = 10
	logsLeft := 0
	for visit := range visits {
		time.Sleep(100 * time.Millisecond)
		visitor, err := sample.Open(home.Dir)
		Must(t, err)
		visitor.Rejoin(ada).Say("user", fmt.Sprint("message ", visit))
		time.Sleep(3 * time.Millisecond)
		Must(t, visitor.Close())
		Eventually(t, "the message is in the log", func() bool {
			page, err := feed.Log.Read(t.Context(), Query{Types: []Type{Message}, Limit: visits})
			return err == nil && len(page.Events) == visit+1
		})
		if _, hasLog := store.DB().Stamp().LogAge(); hasLog {
			logsLeft++
		}
	}
	// A look can still fall on the moment of leaving by chance.
	Equal(t, fmt.Sprint(logsLeft, " logs left is few"), logsLeft < visits/2, true)
}

// A commit is published after its fsync, with no sign that stat can see.
func TestAStalledCommitIsStillLookedFor(t *testing.T) {
	path := WriteFile(t, filepath.Join(t.TempDir(), "state.db"), "pages")
	log := WriteFile(t, path+"-wal", "frames")
	for _, stall := range []time.Duration{time.Second, 3 * time.Second, 9 * time.Second, slowestCommit} {
		synctest.Test(t, func(t *testing.T) {
			written, lastLook, lastSettled := time.Now(), time.Time{}, time.Time{}
			Must(t, errors.Join(os.Chtimes(path, written, written), os.Chtimes(log, written, written)))
			look := func(context.Context) (Outcome, error) { lastLook = time.Now(); return Outcome{}, nil }
			w := NewWatcher(guestdb.New(path), look, func() bool { return false }, slog.New(slog.DiscardHandler))
			w.NoNotify, w.settled = true, func(context.Context) { lastSettled = time.Now() }
			ctx, cancel := context.WithTimeout(t.Context(), 2*stall+guestdb.Settle)
			defer cancel()
			w.Run(ctx)
			Equal(t, fmt.Sprint("looked and refreshed after ", stall), lastLook.Sub(written) >= stall && lastSettled.Equal(lastLook), true)
		})
	}
}
