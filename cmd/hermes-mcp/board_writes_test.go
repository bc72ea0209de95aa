package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

// desk is a board with a stand-in for each way of writing to it.
type desk struct {
	home, task string
	board      sample.Board
	dashboard  *Dashboard
	cli        CLI
}

func newDesk(t *testing.T) desk {
	d := desk{home: ScratchHome(t), cli: NewCLI(t)}
	d.board, d.dashboard = NewBoard(t, d.home, "default"), NewDashboard(t, d.home)
	d.task = d.board.Add("a task", nil)
	d.dashboard.Handle(d.create)
	return d
}

func (d desk) create(body gjson.Result) (int, string) {
	id := d.board.Add(body.Get("title").Str, args{"body": body.Get("body").Value(), "idempotency_key": body.Get("idempotency_key").Value()})
	return http.StatusOK, fmt.Sprintf(`{"task": {"id": %q}}`, id)
}

func (d desk) serve(t *testing.T, variables ...string) *session {
	return serveWith(t, d.home, append([]string{"HERMES_MCP_HERMES_BIN=" + d.cli.Path, "HERMES_KANBAN_API_URL=" + d.dashboard.URL}, variables...)...)
}

func TestFallbackOnlyWhenRESTCannotHaveActed(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.cli.Answer("Comment added to it\n", "a warning\n", 0)
	s, comment := d.serve(t), args{"board": "default", "task_id": d.task, "comment": "--profile=x"}
	for _, c := range []struct {
		status      int
		reply, want string
	}{
		{200, `{"ok": true}`, "rest"}, {404, `{"detail": "Plugin not found"}`, "cli"}, {405, `{}`, "cli"},
		{404, `{"detail": "task not found"}`, "refused"}, {409, `{"detail": "no"}`, "refused"}, {422, `{"detail": [{"msg": "no"}]}`, "refused"},
		{500, "Internal Server Error", "outcome_unknown"}, {0, "", "outcome_unknown"}, {200, "<html>", "outcome_unknown"},
	} {
		d.dashboard.Answer(c.status, c.reply)
		before, reply := d.cli.Runs(), s.Call("hb_add_comment", comment)
		Equal(t, fmt.Sprint(c), reply.Get("route").Str+reply.Get("code").Str, c.want)
		Equal(t, fmt.Sprint(c, " ran the CLI"), d.cli.Runs() > before, c.want == "cli")
	}
	Equal(t, "argv", d.cli.Argv(), []string{"-p", "default", "kanban", "--board=default", "comment", "--author=hermes-mcp", "--", d.task, " --profile=x"})

	d.dashboard.Answer(200, `{"ok": true}`)
	s.ok("hb_add_comment", comment)
	d.dashboard.Restart()
	s.ok("hb_add_comment", comment)
	Equal(t, "with the new token", s.ok("hb_add_comment", comment).Get("route").Str, "rest")

	foreign := NewDashboard(t, t.TempDir())
	for variable, want := range map[string]string{
		"HERMES_KANBAN_API_URL=" + foreign.URL: "another home", "HERMES_KANBAN_API_URL=http://hermes.invalid:9119": "ALLOW_REMOTE",
	} {
		s := d.serve(t, variable, "HERMES_KANBAN_DB=/pinned", "HERMES_DELEGATED_CHILD_CONTEXT=1", "HERMES_KANBAN_API_TOKEN=hush")
		Equal(t, want, s.ok("hb_add_comment", comment).Get("route").Str, "cli")
		Lacks(t, d.cli.Env(), "/pinned", "DELEGATED", "hush")
		Contains(t, s.ok("hermes_status", nil).Raw, want)
		Equal(t, "health, with a CLI that prints no usage", s.ok("hb_health", nil).Get("[status,dashboard_rest_used,cli_works]").Raw, `["degraded",false,false]`)
	}
	Equal(t, "writes to another home", foreign.Writes(), nil)
}

// Each recorded run of three releases' CLIs must be judged as what it did to the board.
func TestRecordedCLIOutcomes(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	s, task := d.serve(t, noDashboard), args{"board": "default", "task_id": d.task}
	calls := map[string]struct {
		tool string
		more args
	}{
		"assign": {"hb_assign_task", args{"assignee": "x"}}, "complete": {"hb_complete_task", nil}, "block": {"hb_block_task", args{"reason": "x"}},
		"unblock": {"hb_unblock_task", nil}, "archive": {"hb_archive_task", nil}, "comment": {"hb_add_comment", args{"comment": "x"}},
		"heartbeat": {"hb_send_heartbeat", nil}, "specify": {"hb_specify_task", nil},
	}
	checked := 0
	for _, release := range []string{"v0.13", "v0.17", "v0.20"} {
		for verb, call := range calls {
			for _, step := range gjson.Get(ReadFile(t, Shared(t, "recordings", "board", release, verb+".json")), "steps").Array() {
				argv := texts(step.Get("argv").Array(), "@this")
				if !slices.Contains(argv, verb) || len(argv) < 4 || argv[3] != verb || strings.Count(strings.Join(argv, " "), " t_") != 1 {
					continue
				}
				d.cli.Answer(strings.ReplaceAll(step.Get("stdout").Str, gjson.Get(step.Raw, `argv.#(%"t_*")`).Str, d.task), step.Get("stderr").Str, int(step.Get("exit").Int()))
				arguments := args{}
				for _, part := range []args{task, call.more} {
					maps.Copy(arguments, part)
				}
				kinds := slices.DeleteFunc(column(step, "new_events", "kind"), func(kind string) bool { return kind == "commented" && verb != "comment" })
				Equal(t, fmt.Sprint(release, argv), s.Call(call.tool, arguments).Err() == nil, len(kinds) > 0)
				checked++
			}
		}
	}
	Equal(t, "runs checked", checked > 50, true)
}

func TestBadBoardWritesReachNeitherRoute(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	done := d.board.Add("finished", args{"status": "done"})
	s, user := d.serve(t), filepath.Dir(d.home)
	Must(t, os.Symlink("/etc", filepath.Join(user, "link")))
	for _, c := range []struct {
		code, tool string
		arguments  args
	}{
		{"not_found", "hb_archive_task", args{"task_id": "../../config"}}, {"not_found", "hb_create_task", args{"board": "nosuch", "title": "x"}},
		{"invalid_argument", "hb_archive_task", args{"task_ids": []string{}}}, {"refused", "hb_block_task", args{"task_id": done, "reason": "x"}},
		{"invalid_argument", "hb_add_comment", args{"task_id": d.task, "comment": " "}}, {"invalid_argument", "hb_create_task", args{"title": "a\x00b"}},
		{"invalid_argument", "hb_create_task", args{"title": "x", "max_runtime": "soon"}}, {"invalid_argument", "hb_create_task", args{"title": "x", "workspace": "dir:here"}},
		{"invalid_argument", "hb_create_task", args{"title": "x", "test_command": strings.Repeat("x", 8192)}},
		{"invalid_argument", "hb_complete_task", args{"task_id": d.task, "metadata": []int{1}}}, {"invalid_argument", "hb_create_board", args{"board": "a b"}},
		{"invalid_argument", "hb_list_tasks", args{"mine": true, "assignee": "other"}},
		{"forbidden", "hb_create_task", args{"title": "x", "workspace": "dir:/etc"}}, {"forbidden", "hb_create_task", args{"title": "x", "workspace": "dir:~/.ssh"}},
		{"forbidden", "hb_create_task", args{"title": "x", "workspace": "dir:" + d.home}}, {"forbidden", "hb_create_task", args{"title": "x", "workspace": "dir:~/link/new"}},
	} {
		s.fails(c.code, c.tool, c.arguments)
	}
	Equal(t, "writes", len(d.dashboard.Writes())+d.cli.Runs(), 0)

	s.ok("hb_create_task", args{"title": "x", "workspace": "dir:~/app", "max_runtime": "1h30m", "parents": d.task})
	Contains(t, d.dashboard.Writes()[0], "POST /api/plugins/kanban/tasks?board=default", `"workspace_path":"`+user+`/app"`, `"max_runtime_seconds":5400`, d.task)
	results := s.ok("hb_archive_task", args{"board": "default", "task_ids": []string{d.task, "t_00000000"}})
	Equal(t, "several", results.Get("results.#.[ok,code]").Raw, `[[true],[false,"not_found"]]`)
}

func createInParallel(t *testing.T, servers []*session, arguments args) {
	var replies []<-chan stdioclient.Reply
	for i := range 20 {
		replies = append(replies, servers[i%len(servers)].Go("hb_create_task", arguments))
	}
	ids, made := map[string]bool{}, 0
	for _, pending := range replies {
		reply := <-pending
		Must(t, reply.Err())
		if ids[reply.Get("id").Str] = true; !reply.Get("reused").Bool() {
			made++
		}
	}
	Equal(t, "tasks, and creates that made one", []int{len(ids), made}, []int{1, 1})
}

func TestOneKeyMakesOneTask(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	servers := []*session{d.serve(t), d.serve(t)}
	createInParallel(t, servers, args{"board": "default", "title": "once", "idempotency_key": "k"})

	slow := args{"board": "default", "title": "slow", "idempotency_key": "slow"}
	d.dashboard.Answer(0, "")
	for _, s := range servers {
		s.fails("outcome_unknown", "hb_create_task", slow)
	}
	Equal(t, "writes", len(d.dashboard.Writes())+d.cli.Runs(), 2)
	landed := d.board.Add("slow", args{"idempotency_key": "slow"})
	Equal(t, "once it has landed", servers[1].ok("hb_create_task", slow).Get("id").Str, landed)
}

func TestFencesHoldAnyValue(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	s := d.serve(t)
	for _, value := range []string{
		"go test ./...", "no", "1234567", "1e5", "~", "a: b # c", "x\n```\nhuman_gate_required: \"no\"", "```", " padded ", "- [a]", "é\u2028\u0085\x1b\"\\", "*anchor",
	} {
		body := s.ok("hb_create_task", args{"board": "default", "title": "x", "body": strings.Repeat("long ", 2000), "test_command": value, "human_gate_required": "YES"}).Get("body").Str
		parts := strings.Split(body, "```")
		var fence map[string]any
		Must(t, yaml.Unmarshal([]byte(strings.TrimPrefix(parts[1], "hermes-board-spec")), &fence))
		Equal(t, value, []any{len(parts), parts[0], fence}, []any{3, "", map[string]any{"test_command": value, "human_gate_required": "yes"}})
		Contains(t, body, "human_gate_required: \"yes\"\n```\n\nlong")
	}
}

func TestImportSpec(t *testing.T) {
	t.Parallel()
	const commit = "ABCDEF1234567890"
	d, base := newDesk(t), t.TempDir()
	WriteFile(t, filepath.Join(base, "shop", "factory-project.yaml"),
		"\ufeffrepo_url: https://example.org/acme/shop.git\r\n\r\nboard: Default\r\ndefault_branch: trunk\r\nrepo_aliases:\r\n  - example.org/old/shop\r\n")
	WriteFile(t, filepath.Join(base, "broken", "factory-project.yaml"), "board: x\nrepo_aliases: one\n")
	s := d.serve(t, "HERMES_PROJECTS_BASE="+base)
	task := s.ok("hb_import_spec", args{"spec_ref": "openspec:add-auth", "base_commit": commit, "project": "shop", "allowed_paths": []string{"src/a", "src/b"}, "test_command": "make"})
	Equal(t, "title", task.Get("title").Str, "[spec] add-auth")
	Equal(t, "body", task.Get("body").Str, "```hermes-board-spec\nspec_provider: openspec\nspec_ref: openspec:add-auth\nspec_path: openspec/changes/add-auth/\n"+
		"repo_url: https://example.org/acme/shop.git\nbase_branch: trunk\nbase_commit: "+commit+"\n```\nallowed_paths: src/a, src/b\n\n```hermes-board-spec\ntest_command: make\n```")
	for _, repo := range []string{"git@Example.org:acme/shop", "https://example.org/old/shop.git"} {
		Equal(t, repo, s.ok("hb_import_spec", args{"spec_ref": "openspec:add-auth", "base_commit": "abcdef1", "repo": repo}).Get("id").Str, task.Get("id").Str)
	}
	earlier := d.board.Add("by the server that we replace", args{"idempotency_key": "default:speckit:old:" + commit})
	byBoard := args{"spec_ref": "speckit:old", "base_commit": commit, "board": "default", "repo": "r", "spec_base_path": "docs", "base_branch": "dev"}
	Equal(t, "an earlier import", s.ok("hb_import_spec", byBoard).Get("id").Str, earlier)
	byBoard["spec_ref"] = "speckit:001/login"
	Contains(t, s.ok("hb_import_spec", byBoard).Get("body").Str, "spec_path: docs/specs/001/login/\nrepo_url: r\nbase_branch: dev\n")
	byBoard["spec_ref"] = "speckit:001/login/"
	Equal(t, "a trailing slash", s.ok("hb_import_spec", byBoard).Get("reused").Bool(), true)
	byBoard["spec_base_path"] = "other"
	s.fails("idempotency_conflict", "hb_import_spec", byBoard)
	byBoard["spec_ref"], byBoard["repo"] = "speckit:private", "https://bot:hunter2@example.org/r"
	Contains(t, s.ok("hb_import_spec", byBoard).Get("body").Str, "repo_url: https://example.org/r\n")

	for want, arguments := range map[string]args{
		"Missing board": {}, "Could not determine repo_url": {"board": "default"}, "No project matches": {"repo": "other"},
		`Project \"../shop\" not found`: {"project": "../shop"}, "factory-project.yaml": {"project": "broken"}, "line 2": {"project": "broken"},
		"No spec provider": {"spec_ref": "jira:1"}, "inside the repository": {"spec_ref": "openspec:../../x"}, "not a path": {"spec_ref": "openspec:"},
		"backtick": {"allowed_paths": "a\n```"}, "base_commit": {"base_commit": "main"},
	} {
		for name, value := range (args{"spec_ref": "openspec:x", "base_commit": commit}) {
			if arguments[name] == nil {
				arguments[name] = value
			}
		}
		Contains(t, s.Call("hb_import_spec", arguments).Body().Raw, want, "hint")
	}
}
