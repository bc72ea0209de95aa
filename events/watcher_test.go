package events

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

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
