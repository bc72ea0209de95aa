//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestUnreadableStoreRecovers(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	Must(t, home.Close())
	path, cmd := filepath.Join(home.Dir, "state.db"), command(home.Dir, "serve")
	if os.Geteuid() == 0 { // who can read anything
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		for _, folder := range []string{filepath.Dir(binary), cmd.Dir, filepath.Dir(cmd.Dir)} {
			if folder != os.TempDir() {
				Must(t, os.Chmod(folder, 0o755))
			}
		}
		if err := filepath.WalkDir(home.Dir, func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, nobody, nobody) }); err != nil {
			t.Skip("there is no other user to be:", err)
		}
	}
	s := connect(t, cmd)
	for _, closed := range []string{path, home.Dir} {
		Must(t, os.Chmod(closed, 0))
		Contains(t, s.fails("store_unreadable", "messages_read", args{"session_key": chat.Key}), "the user who runs Hermes")
		Equal(t, "warning", s.ok("events_poll", nil).Get("warning.code").Str, "store_unreadable")
		Must(t, os.Chmod(closed, 0o700))
		Equal(t, "messages", len(s.history(chat.Key)), 6)
		Equal(t, "warning", s.ok("events_poll", nil).Get("warning").Exists(), false)
	}
}

// A server that only idled for as long has seen all that there was to see.
func TestASuspendedServerSaysWhatItMayHaveMissed(t *testing.T) {
	t.Parallel()
	for signal, suspended := range map[syscall.Signal]bool{syscall.SIGSTOP: true, syscall.SIGCONT: false} {
		t.Run(fmt.Sprint("suspended=", suspended), func(t *testing.T) {
			t.Parallel()
			home, chat := chatWithPast(t, Current)
			s := serve(t, home.Dir)
			s.poll()
			Must(t, s.Cmd.Process.Signal(signal))
			time.Sleep(guestdb.Settle + 5500*time.Millisecond)
			home.Transaction(func() {
				chat.Turn("four", "lost")
				chat.Retry()
				chat.Say("assistant", "4")
			})
			Must(t, s.Cmd.Process.Signal(syscall.SIGCONT))
			events, gaps := s.poll()
			Equal(t, "events", texts(events, "content"), []string{"four", "4"})
			Equal(t, "a gap", strings.Contains(fmt.Sprint(gaps), "deleted rows"), suspended)
		})
	}
}
