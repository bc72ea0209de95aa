package hermeshome

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// CLI runs the `hermes` program for a home.
type CLI struct {
	Home Home
	// Program is the executable; by default it is looked for.
	Program string
	// Disabled makes every run fail, for --demo.
	Disabled bool
}

// Output is what a finished run left.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// Complaint returns the end of what the run said on stderr, or else on stdout.
func (o Output) Complaint() string {
	text := strings.TrimSpace(o.Stderr)
	if text == "" {
		text = strings.TrimSpace(o.Stdout)
	}
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// JSON returns the value that the run printed. Plugins can print before it.
func (o Output) JSON() gjson.Result {
	rest := o.Stdout
	for line := range strings.Lines(o.Stdout) {
		if strings.ContainsAny(line[:1], "{[") && gjson.Valid(rest) {
			return gjson.Parse(rest)
		}
		rest = rest[len(line):]
	}
	return gjson.Result{}
}

// InDemo is the error of whatever needs a real Hermes under --demo.
func InDemo() error {
	return problem.New(problem.NotConfigured, "The demo has no Hermes to act on").WithHint("Run without --demo.")
}

// Find returns the executable's path.
func (c CLI) Find() (string, error) {
	if c.Disabled {
		return "", InDemo()
	}
	candidates := []string{c.Program}
	if c.Program == "" {
		// MCP clients often pass on a PATH without the user's own folders.
		candidates = []string{"hermes", "~/.local/bin/hermes", filepath.Join(c.Home.Root, "hermes-agent", "venv", "bin", "hermes")}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(ExpandUser(candidate)); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", problem.New(problem.NotConfigured, "Cannot find the program %s", candidates[0]).
		WithHint("Pass --hermes-bin with the path that `which hermes` prints.")
}

// Run runs `hermes args…` to its end. If it is cut short by ctx or limit, the
// error's code is problem.OutcomeUnknown; any other error means that it never ran.
func (c CLI) Run(ctx context.Context, limit time.Duration, stdin string, args ...string) (Output, error) {
	program, err := c.Find()
	if err == nil {
		err = c.Home.Check() // Hermes would create it
	}
	if err != nil {
		return Output{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Without -p, active_profile would pick another profile's bot and board.
	cmd := exec.CommandContext(ctx, program, append([]string{"-p", c.Home.Profile}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(stdin), &stdout, &stderr, time.Second
	cmd.Env = append(ChildEnvironment(), "HERMES_HOME="+c.Home.Dir, "PYTHONUTF8=1", "NO_COLOR=1")
	if err := cmd.Start(); err != nil {
		if errors.Is(err, context.Canceled) {
			return Output{}, err
		}
		return Output{}, problem.New(problem.NotConfigured, "Cannot run %s: %v", program, err).WithHint("Check --hermes-bin.")
	}
	if err := cmd.Wait(); !cmd.ProcessState.Exited() {
		return Output{}, problem.New(problem.OutcomeUnknown, "`hermes %s` was stopped before it finished: %v", args[0], errors.Join(ctx.Err(), err)).
			WithHint("It may have acted. Look before you try again.")
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, nil
}

// ownVariables start our settings, some of which are secrets, and those by
// which a kanban worker that started us would redirect or forbid our writes.
var ownVariables = []string{
	"HERMES_MCP_", "HERMES_BRIDGE_", "BOARD_MCP_", "HERMES_KANBAN_API_", "HERMES_KANBAN_TOKEN=", "HERMES_KANBAN_BACKEND_",
	"HERMES_KANBAN_DB=", "HERMES_KANBAN_TASK=", "HERMES_KANBAN_RUN_ID=", "HERMES_KANBAN_WORKSPACE", "HERMES_DELEGATED_CHILD_CONTEXT=",
}

// ChildEnvironment returns this process's environment without our own settings.
func ChildEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(ownVariables, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
