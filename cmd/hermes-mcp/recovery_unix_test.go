//go:build unix

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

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
