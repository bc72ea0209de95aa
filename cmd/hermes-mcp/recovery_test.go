package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestHomeAppearsLater(t *testing.T) {
	t.Parallel()
	dir := ScratchHome(t)
	s := serve(t, dir)
	for _, tool := range []string{"conversations_list", "messages_search", "channels_list", "events_poll"} {
		Contains(t, s.fails("home_not_found", tool, nil), dir, "--home")
	}
	s.fails("home_not_found", "messages_read", args{"session_key": "any"})
	Equal(t, "status", s.ok("hermes_status", nil).Get("[ok,checks.0.status]").Raw, `[false,"failed"]`)

	Must(t, os.Mkdir(dir, 0o700))
	s.fails("store_not_found", "conversations_list", nil)
	wait := s.Go("events_wait", args{"timeout_ms": 120_000})
	CreateHome(t, dir, sample.Options{}).Chat(ada).Turn("first ever", "welcome")
	Equal(t, "event", (<-wait).Get("event.content").Str, "first ever")
	Equal(t, "chats", s.ok("conversations_list", nil).Get("count").Int(), 1)
}

func TestStoreIsReplaced(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(from, to string) error{
		"by rename": os.Rename,
		"in place":  func(from, to string) error { return os.WriteFile(to, []byte(ReadFile(t, from)), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			past := sample.Options{Rollback: true, Start: time.Now().Add(-time.Hour), Step: time.Second}
			old, backup := CreateHome(t, ScratchHome(t), past), CreateHome(t, ScratchHome(t), past)
			for chat, i := old.Chat(ada), 0; i < 5; i++ {
				chat.Turn("old", "store")
			}
			restored := backup.Chat(ada)
			restored.Turn("from the", "backup")
			Must(t, old.Close())
			Must(t, backup.Close())
			s := serve(t, old.Dir)
			Equal(t, "before", len(s.history(ada.Key())), 10)
			Equal(t, "events", s.news(), nil)

			Must(t, replace(filepath.Join(backup.Dir, "state.db"), filepath.Join(old.Dir, "state.db")))
			Equal(t, "after", texts(s.history(ada.Key()), "content"), []string{"from the", "backup"})
			before := s.cursor
			events, gaps := s.poll()
			Equal(t, "history is not replayed", len(events), 0)
			Contains(t, fmt.Sprint(gaps), "replaced")

			home, err := sample.Open(old.Dir)
			Must(t, err)
			home.Rejoin(ada).Say("user", "life goes on")
			Must(t, home.Close())
			Equal(t, "the next message", s.news(), []string{"life goes on"})
			Equal(t, "cursors still rise", s.cursor > before, true)
		})
	}
}

func TestDamagedStoreRecovers(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	Must(t, home.Close())
	path := filepath.Join(home.Dir, "state.db")
	sound := ReadFile(t, path)
	WriteFile(t, path, strings.Repeat("not a database ", 500))
	s := serve(t, home.Dir)
	s.fails("store_corrupt", "conversations_list", nil)
	Equal(t, "warning", s.ok("events_poll", nil).Get("warning.code").Str, "store_corrupt")
	WriteFile(t, path, sound)
	Equal(t, "messages", len(s.history(chat.Key)), 6)
	Equal(t, "events", s.news(), nil)
}

func TestLockedStoreRecovers(t *testing.T) {
	t.Parallel()
	home := CreateHome(t, ScratchHome(t), sample.Options{Rollback: true})
	chat := home.Chat(ada)
	s := serve(t, home.Dir)
	home.Exec("BEGIN EXCLUSIVE")
	home.Exec("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', 'held up', unixepoch())", chat.SessionID)
	s.fails("store_busy", "messages_read", args{"session_key": chat.Key})
	home.Exec("COMMIT")
	Equal(t, "event", s.await().Get("content").Str, "held up")
}

func TestHalfWrittenRoutingFile(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, "v0.13")
	path := filepath.Join(home.Dir, "sessions", "sessions.json")
	s := serve(t, home.Dir)
	Equal(t, "chats", s.ok("conversations_list", nil).Get("count").Int(), 1)

	whole := ReadFile(t, path)
	WriteFile(t, path, whole[:len(whole)/2])
	Equal(t, "the last good list", s.ok("conversations_list", nil).Get("[count,warning.code]").Raw, `[1,"routing_unreadable"]`)
	chat.Say("user", "still heard")
	Equal(t, "events", s.news(), []string{"still heard"})
	Contains(t, serve(t, home.Dir).fails("routing_unreadable", "conversations_list", nil), "sessions.json, line")

	Must(t, os.Remove(path))
	chat.Say("user", "without the file")
	Equal(t, "events", s.news(), []string{"without the file"})
	Equal(t, "warning", s.ok("conversations_list", nil).Get("warning.code").Str, "routing_unreadable")

	home.Chat(sample.DM("slack", "D1", "Ben")).Say("user", "new chat")
	Equal(t, "event", s.await().Get("content").Str, "new chat")
	Equal(t, "repaired", s.ok("conversations_list", nil).Get("[count,warning]").Raw, "[2]")
}

func TestMigrationWhileRunning(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, "v0.13")
	s := serve(t, home.Dir)
	for _, release := range []string{"v0.17", "v0.18"} {
		home.Migrate(Migration(t, release))
		chat.Turn("on "+release, "regretted")
		Equal(t, "events", s.news(), []string{"on " + release, "regretted"})
		chat.Undo()
		Equal(t, "history", len(s.history(chat.Key)), 6)
	}
}

func TestDamagedRowHidesNoOtherChat(t *testing.T) {
	t.Parallel()
	home, sound := chatWithPast(t, Current)
	damaged := home.Chat(sample.DM("slack", "D1", "Ben"))
	damaged.Say("user", strings.Repeat("#", 20_000))
	Must(t, home.Close())
	// Each page of a long row starts with the number of the next.
	path := filepath.Join(home.Dir, "state.db")
	content := []byte(ReadFile(t, path))
	for page := 0; page < len(content); page += 4096 {
		if string(content[page+4:page+8]) == "####" {
			copy(content[page:], "\x7f\xff\xff\xff")
		}
	}
	WriteFile(t, path, string(content))
	s := serve(t, home.Dir)
	s.fails("store_corrupt", "messages_read", args{"session_key": damaged.Key})
	Equal(t, "list", s.ok("conversations_list", nil).Get("[count,warning.code]").Raw, `[2,"store_corrupt"]`)
	Equal(t, "the other chat", len(s.history(sound.Key)), 6)
	reopened, err := sample.Open(home.Dir)
	Must(t, err)
	reopened.Rejoin(ada).Say("user", "still heard")
	Must(t, reopened.Close())
	Equal(t, "events", s.news(), []string{"still heard"})
}
