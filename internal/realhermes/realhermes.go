// Package realhermes runs an installed Hermes for tests and the benchmark:
// always with a scratch home, and never with a network beyond loopback.
package realhermes

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Variable names the `hermes` executable. The python beside it must be able
// to import Hermes, as in the virtual environment of any installation.
const Variable = "HERMES_MCP_TEST_HERMES"

// OpenCodeVariable lists real opencode programs, as PATH lists folders. They are isolated as Hermes is.
const OpenCodeVariable = "HERMES_MCP_TEST_OPENCODE"

// Path returns the executable, or "" if none was named.
func Path() string { return os.Getenv(Variable) }

// Isolate returns at once if no Hermes was named or loopback is the only
// network. Otherwise it runs this program again in a network namespace of its
// own, and exits as that does.
func Isolate() {
	if Path()+os.Getenv(OpenCodeVariable) == "" {
		return
	}
	interfaces, err := net.Interfaces()
	if err == nil && !slices.ContainsFunc(interfaces, leadsOut) {
		if err = raiseLoopback(); err == nil {
			return
		}
	}
	if err == nil {
		if err = rerunIsolated(); err == nil {
			os.Exit(0)
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	fmt.Fprintf(os.Stderr, "%s is set, but Hermes cannot be cut off from the network: %v\n", Variable, err)
	os.Exit(1)
}

func leadsOut(i net.Interface) bool { return i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 }

// Environment is all that a process which may start Hermes is given.
func Environment(home string) []string {
	return []string{
		"HOME=" + filepath.Dir(home), "HERMES_HOME=" + home, "PATH=" + filepath.Dir(Path()) + ":/usr/bin:/bin",
		"LANG=C.UTF-8", "TZ=UTC",
	}
}

// Command returns `hermes args…` for a scratch home.
func Command(home string, args ...string) *exec.Cmd { return command(home, Path(), args) }

// Python returns `python args…` in Hermes's environment.
func Python(home string, args ...string) *exec.Cmd {
	return command(home, filepath.Join(filepath.Dir(Path()), "python"), args)
}

func command(home, program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = Environment(home), filepath.Dir(home)
	return cmd
}
