package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

func serveWith(t *testing.T, home string, variables ...string) *session {
	t.Helper()
	cmd := command(home, "serve")
	cmd.Env = append(cmd.Env, variables...)
	return connect(t, cmd)
}

func TestRecordedBoards(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v0.13", "v0.20"} {
		home := CopyShared(t, "boards", release)
		p := parity{session: serve(t, home)}
		recorded := strings.NewReplacer(`/home/user/.hermes/kanban.db`, home+"/kanban.db", `/home/user/.hermes/kanban/boards/field-notes/kanban.db`, home+"/kanban/boards/field-notes/kanban.db")
		for _, entry := range gjson.Parse(recorded.Replace(ReadFile(t, filepath.Join(home, "cli-answers.json")))).Array() {
			argv, want, arguments := texts(entry.Get("argv").Array(), "@this")[1:], entry.Get("stdout"), args{}
			what := release + " " + strings.Join(argv, " ")
			if argv[0] == "--board" {
				arguments["board"], argv = argv[1], argv[2:]
			}
			for _, word := range argv[1:] {
				if name, value, ok := strings.Cut(word, "="); ok {
					arguments[name[2:]] = value
				} else if word == "--archived" {
					arguments["include_archived"] = true
				} else if strings.HasPrefix(word, "t_") {
					arguments["task_id"] = word
				}
			}
			switch argv[0] {
			case "boards":
				p.holds(what, p.ok("hb_list_boards", nil).Get("boards"), want)
			case "list":
				p.holds(what, p.ok("hb_list_tasks", arguments).Get("tasks"), want)
			case "runs":
				p.holds(what, p.ok("hb_get_runs", arguments).Get("runs"), want)
			case "show":
				got := p.ok("hb_show_task", arguments)
				p.holds(what, got, want.Get("task"))
				p.holds(what, got, want.Get("{latest_summary,parents,children,comments,events,runs}"))
				p.holds(what, p.ok("hb_tail_events", arguments).Get("events"), want.Get("events"))
			case "stats":
				got := p.ok("hb_get_stats", arguments)
				Equal(t, what, got.Get("{by_status,by_assignee}").Value(), want.Get("{by_status,by_assignee}").Value())
				Equal(t, what, got.Get("now").Int()-got.Get("oldest_ready_age_seconds").Int(), want.Get("now").Int()-want.Get("oldest_ready_age_seconds").Int())
			case "assignees":
				bridge := serveWith(t, home, "HERMES_MCP_TOOLSETS=kanban", "HERMES_KANBAN_ALLOWED_BOARDS=default,field-notes",
					"HERMES_KANBAN_ALLOWED_ASSIGNEES="+strings.Join(texts(want.Array(), "name"), ","), "HERMES_KANBAN_READY_ASSIGNEES=default,builder")
				Equal(t, what, bridge.ok("list_agents", arguments).Get("agents.#.[name,ready,counts]").Value(), want.Get("#.[name,on_disk,counts]").Value())
			default:
				t.Errorf("%s is not checked", what)
			}
		}
	}
}

func TestBoardPagesReachEverything(t *testing.T) {
	t.Parallel()
	home := ScratchHome(t)
	board, long := NewBoard(t, home, "default"), strings.Repeat("長い \"line\"\n", 9000)+"end"
	var ids []string
	board.Transaction(func() {
		for i := range 300 {
			ids = append(ids, board.Add(fmt.Sprint("task ", i), args{"body": long[:len(long)*(1-min(i, 1))], "result": long[:i*13], "created_at": i, "skills": "{broken"}))
			board.Comment(ids[0], fmt.Sprint(i, long[:1300]))
		}
		board.Complete(ids[0], long)
	})
	board.Exec("ALTER TABLE tasks ADD invented_later TEXT DEFAULT 'x'")
	board.Exec("UPDATE tasks SET status = 'simmering' WHERE id = ?", ids[1])
	s := serve(t, home)
	pages := func(tool string, arguments args, each func(page gjson.Result)) {
		for {
			page := s.ok(tool, arguments)
			Equal(t, tool+" within budget", len(page.Raw) < tools.MaxResultBytes, true)
			if each(page); !page.Get("next_offset").Exists() {
				return
			}
			arguments["offset"] = page.Get("next_offset").Int()
		}
	}
	var listed, events []string
	pages("hb_list_tasks", args{"limit": 200}, func(page gjson.Result) { listed = append(listed, column(page, "tasks", "id")...) })
	Equal(t, "tasks", listed, ids)
	pages("hb_tail_events", args{"task_id": ids[0], "lines": 90}, func(page gjson.Result) { events = append(column(page, "events", "kind"), events...) })
	Equal(t, "events", events, slices.Concat([]string{"created"}, slices.Repeat([]string{"commented"}, 300), []string{"completed"}))
	Equal(t, "a long body", s.ok("hb_list_tasks", nil).Get("tasks.0.[body,body_length,skills]").Raw, fmt.Sprintf("[%d,[]]", len([]rune(long))))
	Equal(t, "a later status", column(s.ok("hb_list_tasks", args{"status": "Simmering"}), "tasks", "id"), ids[1:2])
	s.fails("invalid_argument", "hb_list_tasks", args{"status": "redy"})

	shown := s.ok("hb_show_task", args{"task_id": ids[0]})
	Equal(t, "cuts are marked", shown.Get("omitted.comments").Int()+shown.Get("comments.#").Int(), 300)
	Equal(t, "a later column", shown.Get("[invented_later,truncated]").Raw, `["x",true]`)
	for field, want := range map[string]string{"": long, "latest_summary": long, "comments.0.body": "0" + long[:1300]} {
		text := ""
		pages("hb_show_task", args{"task_id": ids[0], "field": field}, func(page gjson.Result) { text += page.Get("body").Str + page.Get("content").Str })
		Equal(t, "field "+field, text, want)
	}
	s.fails("invalid_argument", "hb_show_task", args{"task_id": ids[0], "field": "nonsense"})
	s.fails("not_found", "hb_get_runs", args{"task_id": "t_00000000"})
	s.fails("not_found", "hb_get_stats", args{"board": "nosuch"})
	s.fails("invalid_argument", "hb_get_stats", args{"board": "../x"})

	board.Exec("UPDATE tasks SET priority = 9 WHERE id = ?", ids[7])
	Equal(t, "after a change", s.ok("hb_list_tasks", nil).Get("tasks.0.id").Str, ids[7])
}

func TestWhereBoardsLive(t *testing.T) {
	t.Parallel()
	home, elsewhere := ScratchHome(t), t.TempDir()
	NewBoard(t, home, "named").Add("named", nil)
	NewBoard(t, elsewhere, "default").Add("elsewhere", nil)
	WriteFile(t, filepath.Join(home, "kanban", "boards", "old_one", "board.json"), `{"archived": true}`)
	WriteFile(t, filepath.Join(home, "kanban", "boards", "half-made", "board.json"), `{"name": `)
	WriteFile(t, filepath.Join(home, "profiles", "work", ".env"), "")
	titles := func(variables ...string) []string {
		return column(serveWith(t, home, variables...).ok("hb_list_tasks", nil), "tasks", "title")
	}
	Equal(t, "boards", column(serve(t, home).ok("hb_list_boards", nil), "boards", "name"), []string{"Default", "Half Made", "Named"})
	Equal(t, "no file yet", titles(), nil)
	WriteFile(t, filepath.Join(home, "kanban", "current"), "\ufeffNamed\r\n")
	Equal(t, "current", titles("HERMES_MCP_PROFILE=work", "HERMES_KANBAN_BOARD=nosuch", "HERMES_KANBAN_DB="+elsewhere+"/kanban.db"), []string{"named"})
	Equal(t, "another root", titles("HERMES_KANBAN_HOME="+elsewhere), []string{"elsewhere"})
	Equal(t, "created", exists(filepath.Join(home, "kanban.db")), false)
}

func TestLinkedBoardIsFollowedAfterARest(t *testing.T) {
	t.Parallel()
	elsewhere, home := t.TempDir(), NewHome(t, Current).Dir
	board := NewBoard(t, elsewhere, "default")
	Must(t, os.Symlink(filepath.Join(elsewhere, "kanban.db"), filepath.Join(home, "kanban.db")))
	s := serve(t, home)
	s.poll()
	var ids []string
	for _, title := range []string{"before any rest", "after one"} {
		ids = append(ids, board.Add(title, nil))
		Equal(t, "tasks", len(column(s.ok("hb_list_tasks", nil), "tasks", "id")), len(ids))
		Equal(t, "event", s.await("task").Get("title").Str, title)
		time.Sleep(guestdb.Settle + 500*time.Millisecond)
		s.ok("hb_list_tasks", nil)
	}
}

func TestWaitingForATask(t *testing.T) {
	t.Parallel()
	home := ScratchHome(t)
	board := NewBoard(t, home, "default")
	id, s := board.Add("slow", nil), serve(t, home)
	for assignee, note := range map[string]string{"": "no assignee", "ghost": "hb_assign_task: default", "default": "No gateway"} {
		board.Exec("UPDATE tasks SET assignee = nullif(?, '')", assignee)
		Contains(t, s.ok("hb_show_task", args{"task_id": id, "wait_seconds": 1}).Get("[status,note]").Raw, "ready", note)
	}
	wait := s.Go("hb_show_task", args{"task_id": id, "wait_seconds": 120})
	board.Comment(id, "not yet")
	s.ok("events_wait", args{"task_id": id})
	board.Complete(id, "fine")
	Equal(t, "when it ends", (<-wait).Get("[status,latest_summary]").Raw, `["done","fine"]`)
	Equal(t, "afterwards", s.ok("hb_show_task", args{"task_id": id, "wait_seconds": 3600}).Get("status").Str, "done")
	s.fails("not_found", "hb_show_task", args{"task_id": "t_none", "wait_seconds": 3600})
	Equal(t, "events of no task", s.ok("events_wait", args{"task_id": "t_none", "timeout_ms": 1}).Get("warning.code").Str, "not_found")
}

func TestOddTasksHideNoOthers(t *testing.T) {
	t.Parallel()
	home := ScratchHome(t)
	board := NewBoard(t, home, "default")
	s := serve(t, home)
	odd := board.Add("odd", args{"title": []byte("b\xff"), "priority": "high", "created_at": "once", "skills": "{", "assignee": 7, "status": "unheard-of"})
	board.Exec("UPDATE task_events SET payload = x'00', created_at = 9e999")
	sound := board.Add("sound", nil)
	Equal(t, "tasks", column(s.ok("hb_list_tasks", nil), "tasks", "id"), []string{odd, sound})
	Equal(t, "events", column(s.ok("events_poll", nil), "events", "task_id"), []string{odd, sound})
	Equal(t, "stats", s.ok("hb_get_stats", nil).Get("by_status.ready").Int(), 1)
	s.ok("hb_show_task", args{"task_id": odd})
}

func TestTaskEvents(t *testing.T) {
	t.Parallel()
	home := NewHome(t, Current)
	board := NewBoard(t, home.Dir, "default")
	old := board.Add("before the start", nil)
	s := serve(t, home.Dir)
	wait := s.Go("events_wait", args{"task_id": old, "timeout_ms": 120_000})
	board.Event(old, "heartbeat")
	home.Chat(ada).Say("user", "a message")
	other := board.Add("another", nil)
	board.Complete(old, "fine")
	Equal(t, "event", (<-wait).Get("event.[type,board,task_id,kind,status,title]").Raw, `["task","default","`+old+`","completed","done","before the start"]`)

	wait = s.Go("events_wait", args{"board": "Later", "timeout_ms": 120_000})
	later := NewBoard(t, home.Dir, "later")
	first := later.Add("on a new board", nil)
	Equal(t, "a new board", (<-wait).Get("event.task_id").Str, first)
	page := s.ok("events_poll", args{"types": "task"})
	Equal(t, "each once", column(page, "events", "task_id"), []string{other, old, first})

	Must(t, later.Close())
	Must(t, os.RemoveAll(later.Dir))
	remade, err := sample.CreateBoard(home.Dir, "later")
	Must(t, err)
	restored := remade.Add("restored", nil)
	remade.Exec("UPDATE task_events SET created_at = ?", time.Now().Add(-time.Hour).Unix())
	fresh := remade.Add("fresh", nil)
	Must(t, remade.Close())
	page = s.ok("events_poll", args{"board": "later", "after_cursor": page.Get("next_cursor").Int()})
	Equal(t, "a board made again", slices.DeleteFunc(column(page, "events", "task_id"), func(id string) bool { return id == restored }), []string{fresh})
	Contains(t, page.Get("gap").Raw, "task", "replaced")
	Lacks(t, serve(t, home.Dir, "--toolsets", "board").fails("invalid_argument", "events_poll", args{"types": "message"}), "approval")
}
