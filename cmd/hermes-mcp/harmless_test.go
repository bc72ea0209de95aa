package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
)

func needHermes(t *testing.T) {
	t.Helper()
	if realhermes.Path() == "" {
		t.Skipf("set %s to run this against Hermes", realhermes.Variable)
	}
}

// realChat is a chat that Hermes's own store class writes.
type realChat struct {
	*realhermes.Writer
	t    *testing.T
	home string
}

func newRealChat(t *testing.T, journalMode string) realChat {
	needHermes(t)
	home := ScratchHome(t)
	WriteFile(t, filepath.Join(home, "config.yaml"), "database:\n  journal_mode: "+journalMode+"\n")
	writer, err := realhermes.OpenWriter(home)
	Must(t, err)
	t.Cleanup(func() { Must(t, writer.Close()) })
	c := realChat{writer, t, home}
	c.call("create_session", args{"session_id": "s1", "source": "telegram", "session_key": ada.Key(), "chat_id": ada.ChatID, "chat_type": "dm"})
	Equal(t, "journal mode", c.call("query", args{"sql": "PRAGMA journal_mode"}), `[["`+journalMode+`"]]`)
	return c
}

func (c realChat) call(method string, arguments args) string {
	result, err := c.Call(method, arguments)
	if err != nil {
		c.t.Error(err)
	}
	return result
}

func (c realChat) say(text string) {
	c.call("append_message", args{"session_id": "s1", "role": "user", "content": text})
}

func TestKillsBesideRealHermesLoseNothing(t *testing.T) {
	for _, journalMode := range []string{"wal", "delete"} {
		t.Run(journalMode, func(t *testing.T) {
			chat := newRealChat(t, journalMode)
			s := serve(t, chat.home)
			s.news()
			s.Kill()

			var said, heard []string
			var stop atomic.Bool
			var writing sync.WaitGroup
			writing.Go(func() {
				for ; !stop.Load() && !t.Failed(); time.Sleep(2 * time.Millisecond) {
					said = append(said, fmt.Sprint("row ", len(said)))
					chat.say(said[len(said)-1])
				}
			})
			defer writing.Wait()
			defer stop.Store(true)
			restart := func() {
				cursor := s.cursor
				s = serve(t, chat.home)
				s.cursor = cursor
				heard = append(heard, s.news()...)
			}
			random := rand.New(rand.NewPCG(1, 1))
			for range 200 {
				restart()
				s.Go("messages_read", args{"session_key": ada.Key()})
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				s.Kill()
			}
			stop.Store(true)
			writing.Wait()
			restart()
			t.Logf("Hermes wrote %d rows meanwhile", len(said))
			Equal(t, "events", heard, said)
			Equal(t, "rows", chat.call("query", args{"sql": "SELECT count(*) FROM messages"}), fmt.Sprintf("[[%d]]", len(said)))
			Equal(t, "integrity", chat.call("query", args{"sql": "PRAGMA integrity_check"}), `[["ok"]]`)
		})
	}
}

func TestRealHermesCheckpointsDuringAWait(t *testing.T) {
	chat := newRealChat(t, "wal")
	s := serve(t, chat.home)
	for round := range 20 {
		chat.say("before")
		s.await()
		s.ok("messages_read", args{"session_key": ada.Key()})
		wait := s.Go("events_wait", args{"after_cursor": s.cursor})
		Equal(t, "busy, log, checkpointed", chat.call("query", args{"sql": "PRAGMA wal_checkpoint(TRUNCATE)"}), "[[0, 0, 0]]")
		chat.say(fmt.Sprint("after ", round))
		Equal(t, "event", (<-wait).Get("event.content").Str, fmt.Sprint("after ", round))
		s.news()
	}
	checkLetsGo(t, s)
}

func TestNoStoreFileIsOpenWhenIdle(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	s := serve(t, home.Dir)
	s.Go("events_wait", args{"session_key": "nobody", "timeout_ms": 120_000})
	chat.Say("user", "wake up")
	s.await()
	s.ok("messages_search", args{"query": "wake"})
	checkLetsGo(t, s)
}

func checkLetsGo(t *testing.T, s *session) {
	if runtime.GOOS != "linux" {
		t.Skip("open files are read from /proc")
	}
	closed := 0
	Eventually(t, "no store file is open at 50 looks in a row", func() bool {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.Cmd.Process.Pid))
		Must(t, err)
		closed++
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.Contains(target, ".db") {
				closed = 0
			}
		}
		return closed == 50
	})
}
