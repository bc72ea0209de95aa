package hermestest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// CLI is a program that records how it was run, and answers as told.
type CLI struct {
	Path string
	t    testing.TB
}

// NewCLI returns a program that prints nothing and succeeds.
func NewCLI(t testing.TB) CLI {
	cli := CLI{filepath.Join(t.TempDir(), "hermes"), t}
	WriteFile(t, cli.Path, `#!/bin/sh
PATH=/usr/bin:/bin
printf '%s\0' "$@" > "$0.argv"; cat > "$0.stdin"; env > "$0.env"; printf . >> "$0.runs"
. "$0.answer"
`)
	Must(t, os.Chmod(cli.Path, 0o700))
	cli.Answer("", "", 0)
	return cli
}

// Answer sets what the next runs print, and their exit status.
func (c CLI) Answer(stdout, stderr string, status int) {
	WriteFile(c.t, c.Path+".stdout", stdout)
	WriteFile(c.t, c.Path+".stderr", stderr)
	c.Script(`cat "$0.stdout"; cat "$0.stderr" >&2; exit ` + string(rune('0'+status)))
}

// Script sets the shell commands that the next runs end with.
func (c CLI) Script(script string) { WriteFile(c.t, c.Path+".answer", script+"\n") }

// Runs counts the runs so far.
func (c CLI) Runs() int {
	runs, _ := os.ReadFile(c.Path + ".runs") // absent before the first
	return len(runs)
}

// Argv returns the latest run's arguments.
func (c CLI) Argv() []string {
	return strings.Split(strings.TrimSuffix(ReadFile(c.t, c.Path+".argv"), "\x00"), "\x00")
}

// Stdin returns the latest run's input.
func (c CLI) Stdin() string { return ReadFile(c.t, c.Path+".stdin") }

// Env returns the latest run's environment, a variable a line.
func (c CLI) Env() string { return ReadFile(c.t, c.Path+".env") }
