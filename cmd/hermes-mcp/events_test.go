package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

// chatWithPast returns a chat of three turns, whose further rows bear the real time.
func chatWithPast(t *testing.T, release string) (*sample.Home, *sample.Chat) {
	home := NewHome(t, release)
	chat := home.Chat(ada)
	chat.Turn("one", "1")
	chat.Turn("two", "2")
	chat.Turn("three", "3")
	home.SetClock(time.Time{})
	return home, chat
}

func TestCursorSurvivesKill(t *testing.T) {
	t.Parallel()
	for _, release := range Releases {
		t.Run(release, func(t *testing.T) {
			home, chat := chatWithPast(t, release)
			first := serve(t, home.Dir)
			chat.Say("user", "seen")
			Equal(t, "before the kill", first.news(), []string{"seen"})
			first.Kill()
			chat.Turn("down 1", "down 2")
			chat.Say("user", "down 3")

			second := serve(t, home.Dir)
			chat.Say("assistant", "up 1")
			chat.Say("user", "up 2")
			Equal(t, "since the restart", second.news(), []string{"up 1", "up 2"})
			second.cursor = first.cursor
			Equal(t, "since the saved cursor", second.news(), []string{"down 1", "down 2", "down 3", "up 1", "up 2"})
			Equal(t, "afterwards", second.news(), nil)
		})
	}
}

func TestRetryAsFirstChange(t *testing.T) {
	t.Parallel()
	for _, release := range Releases[1:] {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprint(release, " down=", down), func(t *testing.T) {
				home, chat := chatWithPast(t, release)
				home.Chat(sample.DM("slack", "D1", "Ben")).Turn("said", "last")
				s := serve(t, home.Dir)
				Equal(t, "at the start", s.news(), nil)
				if down {
					s.Kill()
				}
				chat.Retry()
				time.Sleep(time.Millisecond)
				chat.Say("assistant", "3 again")
				if cursor := s.cursor; down {
					s = serve(t, home.Dir)
					s.cursor = cursor
				}
				Equal(t, "prompt", s.await().Get("content").Str, "three")
				Equal(t, "reply", s.await().Get("content").Str, "3 again")
				Equal(t, "the rest", s.news(), nil)
			})
		}
	}
}

// With the cursor's own row deleted, nothing says when it was issued.
func TestUndatableRetryLosesNothingAndSaysSo(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	first := serve(t, home.Dir)
	first.poll()
	first.Kill()
	chat.Retry()
	chat.Say("assistant", "3 again")
	second := serve(t, home.Dir)
	second.cursor = first.cursor
	events, gaps := second.poll()
	Equal(t, "the end", texts(events[len(events)-2:], "content"), []string{"three", "3 again"})
	Contains(t, fmt.Sprint(gaps), "may be repeats")
}

func TestCatchingUpAfterAnotherReaderHidesNoLossOrRepeat(t *testing.T) {
	t.Parallel()
	for _, between := range []int{1, 600} { // the /retry's copies lie in the first look at the store, or in a later one
		for _, loses := range []bool{false, true} {
			home, chat := chatWithPast(t, Current)
			other, first := home.Chat(sample.DM("slack", "D1", "Ben")), serve(t, home.Dir)
			other.Turn("dates", "the cursor")
			first.poll()
			early := first.cursor
			chat.Turn("heard by", "the later reader")
			chat.Turn("asked", "answered")
			home.Transaction(func() {
				for i := range between {
					other.Say("assistant", fmt.Sprint("filler ", i))
				}
			})
			first.poll()
			first.Kill()
			if loses {
				chat.Turn("asked", "lost")
			}
			chat.Retry()

			second := serve(t, home.Dir)
			second.cursor = early
			second.poll()
			second.cursor = first.cursor
			if events, gaps := second.poll(); loses || !slices.Equal(texts(events, "content"), []string{"asked"}) {
				Contains(t, fmt.Sprint(gaps), "deleted rows")
			}
		}
	}
}

func TestUndoneTextIsGoneFromTheNextCall(t *testing.T) {
	t.Parallel()
	for _, release := range Releases {
		t.Run(release, func(t *testing.T) {
			home, chat := chatWithPast(t, release)
			chat.Turn("a regret", "about the regret")
			s := serve(t, home.Dir)
			calls := map[string]args{
				"conversations_list": nil, "messages_read": {"session_key": chat.Key}, "messages_search": {"query": "regret"},
			}
			for tool, arguments := range calls {
				Contains(t, s.ok(tool, arguments).Raw, "regret")
			}
			chat.Undo()
			for tool, arguments := range calls {
				Lacks(t, s.ok(tool, arguments).Raw, "regret")
			}
		})
	}
}

// SQLite writes its log beside the link's target.
func TestLinkedStoreIsFollowedAfterARest(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	linked := ScratchHome(t)
	Must(t, os.MkdirAll(linked, 0o700))
	Must(t, os.Symlink(filepath.Join(home.Dir, "state.db"), filepath.Join(linked, "state.db")))
	s := serve(t, linked)
	for _, text := range []string{"before any rest", "after one"} {
		s.news()
		chat.Say("user", text)
		Contains(t, s.ok("messages_read", args{"session_key": chat.Key}).Raw, text)
		Equal(t, "events", s.news(), []string{text})
		time.Sleep(guestdb.Settle + 500*time.Millisecond)
		s.ok("messages_read", args{"session_key": chat.Key})
	}
}

func TestBurstReachesASlowReader(t *testing.T) {
	t.Parallel()
	const total, chats, perCommit = 50_000, 50, 500
	// Without its full-text triggers the store fills many times faster.
	home := NewHome(t, Current)
	var triggers []string
	home.Select(&triggers, "SELECT name FROM sqlite_schema WHERE type = 'trigger'")
	for _, name := range triggers {
		home.Exec("DROP TRIGGER " + name)
	}
	var writers []*sample.Chat
	for i := range chats {
		writers = append(writers, home.Chat(sample.DM("discord", fmt.Sprint(i), "Someone")))
	}
	home.SetClock(time.Time{})
	s := serve(t, home.Dir)
	text := func(i int) string { return fmt.Sprint(i, strings.Repeat(" and so on", 30)) }

	next := 0
	read := func(limit int) bool {
		page := s.ok("events_poll", args{"after_cursor": s.cursor, "limit": limit})
		if page.Get("gap.types.#(==message)").Exists() || page.Get("next_cursor").Int() < s.cursor {
			t.Fatalf("after cursor %d: %.500s", s.cursor, page.Raw)
		}
		for _, content := range column(page, "events", "content") {
			if content != text(next) {
				t.Fatalf("message %d is %.20q", next, content)
			}
			next++
		}
		s.cursor = page.Get("next_cursor").Int()
		return page.Get("has_more").Bool()
	}
	for i := 0; i < total; read(3) {
		home.Transaction(func() {
			for end := i + perCommit; i < end; i++ {
				writers[i%chats].Say([]string{"user", "assistant"}[i/chats%2], text(i))
			}
		})
	}
	for more := true; more; {
		more = read(200)
	}
	Equal(t, "messages read", next, total)
	if runtime.GOOS == "linux" {
		peak, err := stdioclient.PeakMemory(s.Cmd.Process.Pid)
		Must(t, err)
		if t.Logf("peak memory: %.1f MB", float64(peak)/1e6); peak > 64e6 {
			t.Errorf("the server grew to %d bytes", peak)
		}
	}
}

func TestListAnswersWhileManyWait(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	s := serve(t, home.Dir)
	var waits []<-chan stdioclient.Reply
	for range 500 {
		waits = append(waits, s.Go("events_wait", args{"timeout_ms": 120_000}))
	}
	Equal(t, "chats", s.ok("conversations_list", nil).Get("count").Int(), 1)
	chat.Say("user", "for everyone")
	for _, wait := range waits {
		Equal(t, "event", (<-wait).Get("event.content").Str, "for everyone")
	}
}

func TestEventFilters(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	other := home.Chat(sample.DM("slack", "D1", "Ben"))
	s := serve(t, home.Dir)
	chat.Say("user", strings.Repeat("é", 600))
	other.Say("user", "from Ben")
	home.Unrouted("cli", "").Turn("at the terminal", "never shown")
	home.Unrouted("subagent", chat.SessionID).Turn("delegated", "never shown")
	chat.Say("tool", "never shown")

	Equal(t, "one chat", column(s.ok("events_poll", args{"session_key": other.Key}), "events", "content"), []string{"from Ben"})
	none := s.ok("events_wait", args{"session_key": "nobody", "timeout_ms": 0})
	Equal(t, "reason", none.Get("reason").Str, "timeout")
	Equal(t, "past the filtered", s.ok("events_poll", args{"after_cursor": none.Get("next_cursor").Int()}).Get("events").Raw, "[]")
	Equal(t, "from now", s.ok("events_poll", args{"from_now": true}).Get("events").Raw, "[]")
	s.fails("invalid_argument", "events_poll", args{"types": "mesage"})

	long := s.await("message")
	Equal(t, "a cut is marked", long.Get("[truncated,length,sender]").Raw, `[true,600,"Ada"]`)
	Equal(t, "the rest", s.news(), []string{"from Ben"})

	unreachable := s.ok("events_wait", args{"after_cursor": s.cursor + 1<<40, "timeout_ms": 300_000})
	Equal(t, "a cursor from elsewhere", unreachable.Get("gap.types.#(==message)").Str, "message")
}

func TestWaitingForAReplySkipsOurOwnMessage(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	s := serve(t, home.Dir)
	chat.Say("assistant", "as mirrored")
	NewBoard(t, home.Dir, "default").Add("no message", nil)
	chat.Say("user", "the reply")
	Equal(t, "event", s.ok("events_wait", args{"role": "user"}).Get("event.content").Str, "the reply")
}
