package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

// The tests of this package use the built binary, as a client would.
var binary string

// noDashboard keeps tests away from a dashboard of the person who runs them. Nothing can listen on port 0.
const noDashboard = "HERMES_KANBAN_API_URL=http://127.0.0.1:0"

type args = stdioclient.Args

var ada = sample.DM("telegram", "1001", "Ada")

func TestMain(m *testing.M) {
	realhermes.Isolate()
	// With the whole program linked in, a change to any of it voids go test's cached result.
	// The compiler would drop a plainer use of it.
	fmt.Fprintf(io.Discard, "%p", any(main))
	dir, err := os.MkdirTemp("", "hermes-mcp-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "hermes-mcp")
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

// command returns the binary with a home, and nothing of the caller's own environment.
func command(home string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(binary, arguments...)
	cmd.Dir = filepath.Dir(home)
	cmd.Env = []string{"HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir, "HERMES_HOME=" + home, "TZ=UTC", noDashboard}
	return cmd
}

type outcome struct {
	stdout, stderr string
	status         int
}

func run(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// output collects what a running process writes.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// session is a running `hermes-mcp serve`.
type session struct {
	*stdioclient.Client
	t      *testing.T
	stderr *output
	cursor int64
}

func serve(t *testing.T, home string, flags ...string) *session {
	t.Helper()
	return connect(t, command(home, append([]string{"serve"}, flags...)...))
}

func connect(t *testing.T, cmd *exec.Cmd) *session {
	t.Helper()
	s := &session{t: t, stderr: &output{}}
	cmd.Stderr = s.stderr
	var err error
	if s.Client, err = stdioclient.Start(cmd); err != nil {
		t.Fatalf("%v\n%s", err, s.stderr)
	}
	t.Cleanup(func() {
		_ = s.Close() // some tests kill it
		Lacks(t, s.stderr.String(), "panic")
	})
	return s
}

// ok returns the answer of a call that must succeed.
func (s *session) ok(tool string, arguments args) gjson.Result {
	s.t.Helper()
	reply := s.Call(tool, arguments)
	if err := reply.Err(); err != nil {
		s.t.Fatalf("%s %v: %v", tool, arguments, err)
	}
	return reply.Body()
}

// fails returns the text of a call that must fail with code, and say how to go on.
func (s *session) fails(code, tool string, arguments args) string {
	s.t.Helper()
	reply := s.Call(tool, arguments)
	if reply.Err() == nil || reply.Get("code").Str != code || reply.Get("hint").Str == "" {
		s.t.Errorf("%s %v: want a failure %s with a hint, got %.1000s", tool, arguments, code, reply.Line)
	}
	return reply.Body().Raw
}

// poll returns the events since the last poll or wait, and any gaps.
func (s *session) poll() (events, gaps []gjson.Result) {
	s.t.Helper()
	for {
		page := s.ok("events_poll", args{"after_cursor": s.cursor, "limit": 200})
		s.cursor = page.Get("next_cursor").Int()
		events, gaps = append(events, page.Get("events").Array()...), append(gaps, page.Get("gap").Array()...)
		if !page.Get("has_more").Bool() {
			return events, gaps
		}
	}
}

// news returns the text of the messages since the last poll, none of which may be in doubt.
func (s *session) news() []string {
	s.t.Helper()
	events, gaps := s.poll()
	for _, gap := range gaps {
		if slices.Contains(texts(gap.Get("types").Array(), "@this"), "message") {
			s.t.Errorf("unexpected gap %s", gap.Raw)
		}
	}
	return texts(events, "content")
}

// await returns the next event, of the given types if any.
func (s *session) await(types ...string) gjson.Result {
	s.t.Helper()
	for {
		answer := s.ok("events_wait", args{"after_cursor": s.cursor, "timeout_ms": 90_000, "types": types})
		s.cursor = answer.Get("next_cursor").Int()
		if event := answer.Get("event"); event.IsObject() {
			return event
		}
		if answer.Get("reason").Str != "gap" {
			s.t.Fatalf("no event of %v came: %s\n%s", types, answer.Raw, s.stderr)
		}
	}
}

// history pages through all of a conversation, from its end.
func (s *session) history(key string) (messages []gjson.Result) {
	s.t.Helper()
	for before := ""; ; {
		page := s.ok("messages_read", args{"session_key": key, "before": before, "limit": 7})
		messages = append(page.Get("messages").Array(), messages...)
		if before = page.Get("next_before").Str; !page.Get("has_more").Bool() {
			return messages
		}
	}
}

func texts(items []gjson.Result, path string) (values []string) {
	for _, item := range items {
		values = append(values, item.Get(path).String())
	}
	return values
}

// column returns one field of each member of a list in answer.
func column(answer gjson.Result, list, field string) []string {
	return texts(answer.Get(list).Array(), field)
}
