//go:build unix

package opencode

import (
	"os"
	"syscall"
	"time"
)

type process struct {
	pid, parent int
	// marked says that its environment names the task.
	marked bool
}

// killTree ends the processes marked with a task's id, root unless it is 0, and all their descendants.
func killTree(task string, root int) {
	const rounds = 40
	for range rounds {
		all, doomed := processes(taskVariable+"="+task), map[int]bool{}
		for grown := true; grown; {
			grown = false
			for _, p := range all {
				if !doomed[p.pid] && p.pid != os.Getpid() && (p.marked || p.pid == root || doomed[p.parent]) {
					doomed[p.pid], grown = true, true
				}
			}
		}
		if len(doomed) == 0 {
			return
		}
		for pid := range doomed {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone
		}
		root = 0
		time.Sleep(5 * time.Millisecond)
	}
}

// returnCode is the exit status, or the negative of the signal that ended the process.
func returnCode(exit *os.ProcessState) int {
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return -int(status.Signal())
	}
	return exit.ExitCode()
}
