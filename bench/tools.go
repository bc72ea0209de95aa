package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const toolRounds = 5

// caller is one interface to the tools.
type caller interface {
	Call(tool string, arguments args) stdioclient.Reply
}

// commandLine runs each call as a process of its own.
type commandLine struct {
	*contender
	home string
}

func (c commandLine) Call(tool string, arguments args) stdioclient.Reply {
	argv := []string{"call", tool}
	for name, value := range arguments {
		argv = append(argv, fmt.Sprint(name, "=", value))
	}
	started := time.Now()
	output, err := c.command(c.home, argv...).Output()
	took := time.Since(started)
	return stdioclient.Reply{Line: fmt.Sprintf(`{"result":{"isError":%t,"content":[{"text":%s}]}}`, err != nil, strconv.Quote(string(output))), Took: took}
}

// tour calls each tool through one interface, in an order that lets every call succeed.
type tour struct {
	*samples
	caller
	gateway *realhermes.Gateway
}

func (t *tour) time(tool string, arguments args) gjson.Result {
	reply := t.Call(tool, arguments)
	if t.check(reply.Err()) {
		t.addTime(tool, reply.Took)
	}
	return reply.Body()
}

// benchTools times every tool on stdio, over HTTP and with `call`, beside a real gateway and dashboard.
func benchTools(ours *contender) error {
	home, remove, err := copyOf("usual")
	if err != nil {
		return err
	}
	defer remove()
	g, err := realhermes.NewGateway(home, *mocks)
	if err != nil {
		return err
	}
	defer g.Close()
	targets := filepath.Join(home, "targets.json")
	_, err = buildBoard(home, 1000)
	if err := cmp.Or(
		err,
		os.WriteFile(targets, fmt.Appendf(nil, `[{"target_id": "t", "node_id": "n", "hostname": "h", "vm_name": "v", "ip_address": "127.0.0.1", "repo_path": %q, "opencode_ready": true}]`, filepath.Join(home, "cache")), 0o600),
		g.Configure(home, "123456", fmt.Sprintf("API_SERVER_KEY=%s\nAPI_SERVER_PORT=%d\nHERMES_DASHBOARD_SESSION_TOKEN=%s\n", realhermes.APIKey, g.APIPort, boardToken), "kanban: {dispatch_in_gateway: false}\n"),
		ours.command(home, "companion", "install").Run(),
		g.Start(),
	); err != nil {
		return err
	}
	dashboard, url, err := realhermes.StartDashboard(home)
	if err != nil {
		return err
	}
	defer dashboard.Kill()

	columns := []*samples{newSamples(), newSamples(), newSamples()}
	for _, group := range []struct {
		toolsets string
		steps    []func(*tour)
	}{
		{"messaging,agent,board", []func(*tour){(*tour).chats, (*tour).agent, (*tour).board}},
		{"kanban", []func(*tour){(*tour).bridge}},
		{"opencode", []func(*tour){(*tour).executor}},
	} {
		server := &contender{argv: ours.argv, env: []string{
			"HERMES_MCP_TOOLSETS=" + group.toolsets, "HERMES_KANBAN_API_URL=" + url, "HERMES_MCP_EXECUTOR=mock", "HERMES_MCP_TARGETS_FILE=" + targets,
			"HERMES_KANBAN_ALLOWED_BOARDS=default", "HERMES_KANBAN_ALLOWED_ASSIGNEES=default", "HERMES_KANBAN_SKILL=none",
		}}
		if err := tourInterfaces(server, g, group.toolsets, group.steps, columns); err != nil {
			return err
		}
	}
	fmt.Printf("\n| Tool, ms | stdio | HTTP | `call` |\n|---|---|---|---|\n")
	for _, row := range columns[0].rows {
		fmt.Printf("| %s | %s | %s | %s |\n", row, columns[0].cell(row), columns[1].cell(row), columns[2].cell(row))
	}
	return nil
}

func tourInterfaces(server *contender, g *realhermes.Gateway, toolsets string, steps []func(*tour), columns []*samples) error {
	stdio, err := server.start(g.Home)
	if err != nil {
		return err
	}
	defer stdio.Close()
	process, overHTTP, err := server.listen(g.Home)
	if err != nil {
		return err
	}
	defer process.Kill()
	offered := gjson.Get((<-stdio.Request("tools/list", args{})).Line, "result.tools.#.name").Array()
	for i, through := range []caller{stdio, overHTTP, commandLine{server, g.Home}} {
		t := &tour{samples: newSamples(), caller: through, gateway: g}
		for range toolRounds {
			for _, step := range steps {
				step(t)
			}
		}
		for _, name := range offered {
			if !slices.Contains(t.rows, name.Str) {
				t.check(errors.New("the tour leaves out " + name.Str))
			}
			row := name.Str
			if toolsets == "kanban" || toolsets == "opencode" { // they share names
				row = toolsets + " " + row
			}
			columns[i].add(row, t.values[name.Str]...)
		}
		if t.err != nil {
			return t.err
		}
	}
	return nil
}

func (t *tour) chats() {
	key := originOf(0).Key()
	t.time("conversations_list", nil)
	t.time("conversation_get", args{"session_key": key})
	message := args{"session_key": key, "message_id": t.time("messages_read", args{"session_key": key}).Get("messages.0.id").Str}
	t.time("message_get", message)
	t.time("attachments_fetch", message)
	t.time("messages_search", args{"query": latin[300]})
	t.time("channels_list", nil)
	t.time("hermes_status", nil)
	cursor := t.time("events_poll", args{"from_now": true}).Get("next_cursor").Int()
	_, err := realhermes.Mock(t.gateway.Telegram, "message", args{"text": "RUN: rm -rf " + filepath.Join(t.gateway.Home, "never")})
	for deadline := time.Now().Add(time.Minute); t.check(err) && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if t.Call("permissions_list_open", nil).Get("count").Int() > 0 {
			break
		}
	}
	t.time("events_wait", args{"after_cursor": cursor}) // with an event at hand
	t.time("permissions_respond", args{"id": t.time("permissions_list_open", nil).Get("approvals.0.id").Str, "decision": "deny"})
	time.Sleep(2 * time.Second) // the turn ends
	t.time("messages_send", args{"target": "telegram:" + realhermes.UserID, "message": "hello"})
}

func (t *tour) agent() {
	job := args{"job_id": t.time("hermes_ask", args{"prompt": "hello"}).Get("job_id").Str}
	t.time("hermes_check", job)
	t.time("hermes_cancel", job)
	t.time("hermes_reset", nil)
}

func (t *tour) board() {
	on := func(arguments args) args {
		arguments["board"] = "default"
		return arguments
	}
	create := func(arguments args) string { return t.time("hb_create_task", on(arguments)).Get("id").Str }
	id, child := create(args{"title": "A task"}), create(args{"title": "An idea", "triage": true})
	t.time("hb_health", nil)
	t.time("hb_list_boards", nil)
	t.time("hb_list_tasks", nil)
	t.time("hb_get_stats", nil)
	for _, tool := range []string{"hb_show_task", "hb_get_runs", "hb_tail_events"} {
		t.time(tool, on(args{"task_id": id}))
	}
	t.time("hb_create_board", args{"board": "other"})
	t.time("hb_import_spec", on(args{"spec_ref": "speckit:" + id, "base_commit": "abcdef1", "repo": "https://example.org/r.git"}))
	t.time("hb_specify_task", on(args{"task_id": child}))
	t.time("hb_link_tasks", on(args{"parent_id": id, "child_id": child}))
	t.time("hb_unlink_tasks", on(args{"parent_id": id, "child_id": child}))
	t.time("hb_assign_task", on(args{"task_id": id, "assignee": "worker0"}))
	t.time("hb_add_comment", on(args{"task_id": id, "comment": "A note"}))
	t.time("hb_block_task", on(args{"task_id": id, "reason": "A reason"}))
	t.time("hb_unblock_task", on(args{"task_id": id}))
	t.time("hb_dispatch_tasks", on(args{"dry_run": true}))
	t.check(realhermes.Command(t.gateway.Home, "kanban", "claim", id).Run())
	t.time("hb_send_heartbeat", on(args{"task_id": id}))
	t.time("hb_complete_task", on(args{"task_id": id, "summary": "Done"}))
	t.time("hb_archive_task", on(args{"task_id": id}))
}

func (t *tour) bridge() {
	t.time("list_agents", nil)
	id := t.time("create_task", args{"title": "A task", "assignee": "default", "idempotency_key": fmt.Sprint(time.Now().UnixNano())}).Get("task_id").Str
	t.time("get_task", args{"task_id": id})
	t.time("add_task_comment", args{"task_id": id, "body": "A note"})
}

func (t *tour) executor() {
	request := args{"target_id": "t", "text": "A task", "directory": "."}
	t.time("health", nil)
	t.time("list_targets", nil)
	t.time("get_target", args{"target_id": "t"})
	t.time("cancel_task", args{"task_id": t.time("create_task", request).Get("task_id").Str})
	task := args{"task_id": t.time("run_task", request).Get("task_id").Str}
	t.time("get_task", task)
	t.time("get_artifacts", task)
	t.time("submit_task", request)
	time.Sleep(time.Second) // it ends, and frees the target
}
