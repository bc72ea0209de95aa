//go:build unix && !linux

package opencode

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
)

// ownGroup keeps a terminal's Ctrl-C for us to handle.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func processes(mark string) (all []process) {
	listing, _ := exec.Command("ps", "-axwwE", "-o", "pid=,ppid=,command=").Output() // without it only OpenCode itself is ended
	for line := range strings.Lines(string(listing)) {
		p := process{marked: strings.Contains(line, mark)}
		if _, err := fmt.Sscan(line, &p.pid, &p.parent); err == nil {
			all = append(all, p)
		}
	}
	return all
}
