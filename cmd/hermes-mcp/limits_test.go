package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

// Each length that a schema states is accepted, and one more character is refused.
func TestStatedLengths(t *testing.T) {
	t.Parallel()
	tried := 0
	for _, toolsets := range []string{"messaging,agent,board,kanban", "opencode"} {
		s := serve(t, ScratchHome(t), "--demo", "--toolsets", toolsets)
		for _, tool := range gjson.Get((<-s.Request("tools/list", args{})).Line, "result.tools").Array() {
			required := args{}
			for _, name := range tool.Get("inputSchema.required").Array() {
				required[name.Str] = "x"
			}
			for name, schema := range tool.Get("inputSchema.properties").ForEach {
				for most, over := int(schema.Get("maxLength").Int()), 0; most > 0 && over <= 1; over++ {
					arguments := maps.Clone(required)
					arguments[name.Str] = strings.Repeat("x", most+over)
					hint := s.Call(tool.Get("name").Str, arguments).Get("hint").Str
					Equal(t, fmt.Sprint(tool.Get("name"), " ", name, " refused"), strings.Contains(hint, fmt.Sprint("at most ", most)), over == 1)
					tried++
				}
			}
		}
	}
	Equal(t, "limits were found", tried > 30, true)
}

// The limits that the docs state beside the schemas.
func TestJustPastEachLimit(t *testing.T) {
	t.Parallel()
	d, root := newDesk(t), t.TempDir()
	d.cli.Answer(`{"success": true}`, "", 0)
	s, text := d.serve(t, "HERMES_MCP_MEDIA_ROOT="+root), func(n int) string { return strings.Repeat("x", n) }
	file := func(size int) string {
		path := WriteFile(t, filepath.Join(root, fmt.Sprint(size)), "")
		Must(t, os.Truncate(path, int64(size)))
		return path
	}
	send := func(files ...string) args { return args{"target": "telegram:1", "message": "x", "attachments": files} }
	const fenceFrame = len("```hermes-board-spec\ntest_command: \n```")
	for i, c := range []struct {
		tool      string
		limit     int
		arguments func(n int) args
	}{
		{"hb_create_task", 128_000, func(n int) args { return args{"title": "x", "body": text(n)} }},
		{"hb_create_task", 128_000, func(n int) args { return args{"title": text(n)} }},
		{"hb_create_task", 8192, func(n int) args { return args{"title": "x", "test_command": text(n - fenceFrame)} }},
		{"hb_archive_task", 50, func(n int) args { return args{"task_ids": slices.Repeat([]string{"t_none"}, n)} }},
		{"hb_get_stats", 64, func(n int) args { return args{"board": text(n)} }},
		{"hb_import_spec", 40, func(n int) args {
			return args{"spec_ref": "openspec:x", "base_commit": strings.Repeat("a", n), "project": "none"}
		}},
		{"hermes_ask", 64, func(n int) args { return args{"prompt": "x", "session_id": text(n)} }},
		{"hermes_ask", 64, func(n int) args { return args{"prompt": "x", "profile": text(n)} }},
		{"messages_send", 10, func(n int) args { return send(slices.Repeat([]string{file(1)}, n)...) }},
		{"messages_send", 50 << 20, func(n int) args { return send(file(n)) }},
		{"messages_search", 1000, func(n int) args { return args{"query": text(n)} }},
		{"messages_search", 32, func(n int) args { return args{"query": strings.Repeat("x ", n)} }},
	} {
		Equal(t, fmt.Sprint("case ", i, " is refused at its limit"), s.Call(c.tool, c.arguments(c.limit)).Get("code").Str == "invalid_argument", false)
		s.fails("invalid_argument", c.tool, c.arguments(c.limit+1))
	}
	executor := serve(t, ScratchHome(t), "--demo", "--toolsets", "opencode")
	executor.ok("create_task", args{"target_id": "demo", "text": "x", "directory": ".", "timeout_ms": 86_400_000})
	executor.fails("invalid_argument", "create_task", args{"target_id": "demo", "text": "x", "directory": ".", "timeout_ms": 86_400_001})
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	t.Parallel()
	l := start(t, ScratchHome(t))
	for size, want := range map[int]int{31 << 10: http.StatusOK, 41 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		status, _ := l.request(http.MethodGet, "/health", "", "X-Padding: "+strings.Repeat("x", size))
		Equal(t, "status", status, want)
	}
}

func TestOnlyTheLastHundredJobsAreRemembered(t *testing.T) {
	t.Parallel()
	home, api := homeWithAPI(t)
	s := serve(t, home)
	var jobs []args
	for range 101 {
		jobs = append(jobs, args{"job_id": s.ok("hermes_ask", args{"prompt": "x"}).Get("job_id").Str})
	}
	Equal(t, "the oldest, from Hermes", s.ok("hermes_check", jobs[0]).Get("response").Str, "echo: x")
	api.Kill()
	s.fails("unreachable", "hermes_check", jobs[1]) // it made room for that one
	Equal(t, "the next, from memory", s.ok("hermes_check", jobs[2]).Get("response").Str, "echo: x")
}

func TestTheBackendsNinthWriteWaitsItsTurn(t *testing.T) {
	t.Parallel()
	d, gate := newDesk(t), filepath.Join(t.TempDir(), "gate")
	task := d.board.Add("open", args{"assignee": "builder", "created_by": "external-mcp"})
	d.cli.Script("until [ -e '" + gate + "' ]; do sleep 0.05; done; echo Comment added to it")
	backend := d.backend(t, append(allowing("default", "builder"), noDashboard))
	var writing sync.WaitGroup
	for range 9 {
		writing.Go(func() {
			status, _ := backend.request(http.MethodPost, "/v1/tasks/"+task+"/comments", `{"body": "x"}`, "Authorization: Bearer "+backendToken)
			Equal(t, "status", status, http.StatusOK)
		})
	}
	Eventually(t, "eight writes run", func() bool { return d.cli.Runs() >= 8 })
	status, _ := backend.request(http.MethodGet, "/v1/tasks/"+task, "", "Authorization: Bearer "+backendToken)
	Equal(t, "a read meanwhile, and the writes", []int{status, d.cli.Runs()}, []int{http.StatusOK, 8})
	WriteFile(t, gate, "")
	writing.Wait()
	Equal(t, "writes", d.cli.Runs(), 9)
}
