package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
)

func TestRealBoard(t *testing.T) {
	needHermes(t)
	boards := map[string]string{}
	for _, route := range []string{"rest", "cli"} {
		t.Run(route, func(t *testing.T) {
			l := newLive(t)
			variables := append(realhermes.Environment(l.Home), noDashboard)
			if route == "rest" {
				dashboard, url, err := realhermes.StartDashboard(l.Home)
				Must(t, err)
				defer dashboard.Kill()
				variables = append(variables, "HERMES_KANBAN_API_URL="+url)
				other := newLive(t)
				Contains(t, serveWith(t, other.Home, append(realhermes.Environment(other.Home), "HERMES_KANBAN_API_URL="+url)...).ok("hb_health", nil).Raw, "another home")
			}
			s := serveWith(t, l.Home, variables...)
			Equal(t, "health", s.ok("hb_health", nil).Get("[status,dashboard_rest_used,cli_works]").Raw, fmt.Sprintf(`["ok",%t,true]`, route == "rest"))
			boards[route] = l.everyWrite(t, s, route)
			createInParallel(t, []*session{s, serveWith(t, l.Home, variables...)}, args{"board": "work", "title": "parallel", "idempotency_key": "p"})
			l.createThatTimesOut(t, s, serveWith(t, l.Home, append(variables, "HERMES_KANBAN_COMMAND_TIMEOUT=3")...))
			l.waitForHermes(t, s)
			l.bridge(t, serveWith(t, l.Home, append(variables, allowing("work", "default")...)...))
		})
	}
	Equal(t, "the boards", strings.Split(boards["rest"], `{`), strings.Split(boards["cli"], `{`))
}

func (l live) kanban(t *testing.T, arguments ...string) {
	output, err := realhermes.Command(l.Home, append([]string{"kanban", "--board", "work"}, arguments...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// everyWrite returns the resulting board, without what differs by chance.
func (l live) everyWrite(t *testing.T, s *session, route string) string {
	const awkward = "--profile=x -p 日本語 🌱\n--help 'second' line"
	var ids []string
	write := func(tool string, arguments args) string {
		arguments["board"] = "work"
		task := s.ok(tool, arguments)
		if cliOnly := strings.Contains(tool, "block") || strings.Contains(tool, "heartbeat") || strings.Contains(tool, "dispatch"); !cliOnly {
			Equal(t, tool+" route", task.Get("route").Str, route)
		}
		if tool == "hb_create_task" || tool == "hb_import_spec" {
			ids = append(ids, task.Get("id").Str)
		}
		return task.Get("status").Str
	}
	write("hb_create_board", args{"name": "-Work 計画", "description": "-d", "icon": "🌾", "color": "#88aa44", "switch_to": true})
	write("hb_create_task", args{"title": awkward, "body": awkward, "assignee": "Builder", "tenant": "-t", "priority": -2, "max_runtime": "1.5h", "skills": "review", "workspace": "dir:~/app", "test_command": "make"})
	write("hb_create_task", args{"title": "child", "parents": ids[0], "workspace": "worktree"})
	write("hb_create_task", args{"title": "idea", "triage": true})
	write("hb_import_spec", args{"spec_ref": "speckit:login", "base_commit": "abcdef1", "repo": "https://example.org/r.git"})
	Equal(t, "statuses", []string{
		write("hb_assign_task", args{"task_id": ids[1], "assignee": "Writer"}),
		write("hb_assign_task", args{"task_id": ids[1], "assignee": "none"}),
		write("hb_add_comment", args{"task_id": ids[0], "comment": awkward}),
		write("hb_block_task", args{"task_id": ids[0], "reason": awkward}),
		write("hb_unblock_task", args{"task_id": ids[0]}),
		write("hb_link_tasks", args{"parent_id": ids[0], "child_id": ids[3]}),
		write("hb_unlink_tasks", args{"parent_id": ids[0], "child_id": ids[3]}),
		write("hb_specify_task", args{"task_id": ids[2]}),
		write("hb_complete_task", args{"task_id": ids[0], "summary": awkward, "result": "-r", "metadata": args{"id": 1234567890123456789}}),
		write("hb_archive_task", args{"task_id": ids[1]}),
	}, strings.Fields("todo todo ready blocked ready todo ready ready done archived"))
	for tool, arguments := range map[string]args{
		"hb_unblock_task": {"task_id": ids[0]}, "hb_complete_task": {"task_id": ids[0]}, "hb_send_heartbeat": {"task_id": ids[0]}, "hb_specify_task": {"task_id": ids[0]},
		"hb_unlink_tasks": {"parent_id": ids[2], "child_id": ids[3]}, "hb_link_tasks": {"parent_id": ids[3], "child_id": ids[3]}, "hb_create_task": {"title": "x", "parents": "t_00000000"},
	} {
		arguments["board"] = "work"
		s.fails("refused", tool, arguments)
	}
	write("hb_dispatch_tasks", args{"dry_run": true, "max": 1})
	l.kanban(t, "claim", ids[3])
	write("hb_send_heartbeat", args{"task_id": ids[3], "note": "-50%"})
	Equal(t, "unchanged text", texts(s.ok("hb_show_task", args{"task_id": ids[0]}).Get("[title,comments.0.body,latest_summary]").Array(), "@this"), []string{awkward, awkward, awkward})

	board := s.ok("hb_list_boards", nil).Raw
	for _, id := range ids {
		board += s.ok("hb_show_task", args{"task_id": id}).Raw
	}
	for i, id := range ids {
		board = strings.ReplaceAll(board, id, fmt.Sprint("task", i))
	}
	return regexp.MustCompile(`\b\d{10}\b|:\d+"`).ReplaceAllString(strings.ReplaceAll(board, filepath.Dir(l.Home), ""), "")
}

func (l live) createThatTimesOut(t *testing.T, patient, hasty *session) {
	holder, err := sqlx.Open("sqlite", guestdb.FileURL(filepath.Join(l.Home, "kanban", "boards", "work", "kanban.db"), "_txlock=immediate&_pragma=busy_timeout(9000)"))
	Must(t, err)
	defer holder.Close()
	lock, err := holder.Begin()
	Must(t, err)
	slow := args{"board": "work", "title": "slow", "tenant": "slow", "idempotency_key": "slow"}
	hasty.fails("outcome_unknown", "hb_create_task", slow)
	hasty.fails("outcome_unknown", "hb_create_task", slow)
	Must(t, lock.Rollback())
	Eventually(t, "a retry is settled", func() bool { return patient.Call("hb_create_task", slow).Err() == nil })
	Equal(t, "tasks", patient.ok("hb_list_tasks", args{"tenant": "slow"}).Get("count").Int(), 1)
}

func (l live) waitForHermes(t *testing.T, s *session) {
	id := s.ok("hb_create_task", args{"board": "work", "title": "awaited"}).Get("id").Str
	wait := s.Go("events_wait", args{"after_cursor": s.ok("events_poll", args{"from_now": true}).Get("next_cursor").Int(), "task_id": id})
	l.kanban(t, "complete", id)
	Equal(t, "event", (<-wait).Get("event.[kind,status]").Raw, `["completed","done"]`)

	id = s.ok("hb_create_task", args{"board": "work", "title": "dispatched", "assignee": "default"}).Get("id").Str
	Equal(t, "spawned", column(s.ok("hb_dispatch_tasks", nil), "spawned", "task_id"), []string{id})
	if pid := s.ok("hb_show_task", args{"task_id": id}).Get("worker_pid").Int(); pid > 0 {
		worker, err := os.FindProcess(int(pid))
		Must(t, err)
		Must(t, worker.Kill())
	}
}

func (live) bridge(t *testing.T, s *session) {
	create := args{"title": "from outside", "assignee": "default", "idempotency_key": "p"}
	id := s.ok("create_task", create).Get("task_id").Str
	Equal(t, "the same key", s.ok("create_task", create).Get("task_id").Str, id)
	s.ok("add_task_comment", args{"task_id": id, "body": "-a note"})
	Equal(t, "task", s.ok("get_task", args{"task_id": id}).Get("[title,created_by,comments.0.author,comments.0.body]").Raw, `["from outside","external-mcp","external-mcp","-a note"]`)
}
