package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

type footprint struct {
	// residentMB is the most seen in each tenth of the run.
	residentMB              [10]int
	descriptors, goroutines int
}

// soak keeps a server busy beside Hermes's own writer, and returns its footprint once it has come to rest.
func soak(t *testing.T, length time.Duration) (after footprint) {
	chat := newRealChat(t, "wal")
	board := NewBoard(t, chat.home, "default")
	s := serve(t, chat.home)
	s.news()
	process, turns := fmt.Sprint("/proc/", s.Cmd.Process.Pid), 0
	for started := time.Now(); time.Since(started) < length && !t.Failed(); turns++ {
		var size, pages int
		_, err := fmt.Sscan(ReadFile(t, process+"/statm"), &size, &pages)
		Must(t, err)
		tenth := min(10*time.Since(started)/length, 9)
		after.residentMB[tenth] = max(after.residentMB[tenth], pages*os.Getpagesize()>>20)
		text := fmt.Sprint("turn ", turns, strings.Repeat(" words", 40))
		chat.say(text)
		Equal(t, "event", s.await("message").Get("content").Str, text)
		board.Add(text, nil)
		for tool, arguments := range map[string]args{
			"messages_read": {"session_key": ada.Key()}, "messages_search": {"query": "turn"}, "conversations_list": nil,
			"hb_get_stats": nil, "events_wait": {"timeout_ms": 1, "session_key": "nobody"},
		} {
			s.ok(tool, arguments)
		}
		time.Sleep(time.Duration(turns%4) * 40 * time.Millisecond) // both with the store held and let go
		if turns%100 == 0 {
			time.Sleep(300 * time.Millisecond) // a chat that never pauses is judged, and kept, as a whole
		}
	}
	checkLetsGo(t, s)
	descriptors, _ := filepath.Glob(process + "/fd/*")
	Must(t, s.Cmd.Process.Signal(syscall.SIGQUIT)) // Go lists its goroutines
	_ = s.Wait()
	after.descriptors, after.goroutines = len(descriptors), strings.Count(s.stderr.String(), "\ngoroutine ")
	t.Logf("after %v and %d turns: %+v", length, turns, after)
	return after
}

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(os.Getenv("HERMES_MCP_TEST_SOAK"))
	if err != nil {
		t.Skip("set HERMES_MCP_TEST_SOAK to a duration such as 10m")
	}
	early, late := soak(t, length/20), soak(t, length)
	// The event log takes about three minutes to fill up.
	grew := late.residentMB[9] > early.residentMB[9]+16 || late.residentMB[9] > late.residentMB[4]+2
	if early.goroutines == 0 || late.goroutines > early.goroutines+2 || late.descriptors > early.descriptors || grew {
		t.Errorf("the server grew from %+v to %+v", early, late)
	}
}
