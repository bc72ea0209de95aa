package opencode

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// ownGroup keeps a terminal's Ctrl-C for us to handle, and ends OpenCode if we are killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func processes(mark string) (all []process) {
	entries, _ := os.ReadDir("/proc") // without it only OpenCode itself is ended
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// These fail for a process that has gone or is another user's.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		p, state := process{pid: pid, marked: bytes.Contains(environment, []byte(mark+"\x00"))}, ""
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent); err == nil {
			all = append(all, p)
		}
	}
	return all
}
