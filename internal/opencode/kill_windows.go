package opencode

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killTree ends root and its descendants. Windows does not show other processes' environments.
func killTree(_ string, root int) {
	if root != 0 {
		_ = exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(root)).Run() // it may have gone
	}
}

func returnCode(exit *os.ProcessState) int { return exit.ExitCode() }
