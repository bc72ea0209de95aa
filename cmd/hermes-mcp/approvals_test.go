package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

func awaitEnded(t *testing.T, gateway *Gateway, count int) gjson.Result {
	t.Helper()
	Eventually(t, "the agent goes on", func() bool { return len(gateway.Do(nil).Get("ended").Array()) == count })
	return gateway.Do(nil)
}

func TestCompanionAnswersExactlyTheApprovalAskedFor(t *testing.T) {
	t.Parallel()
	for _, flavour := range []string{"", "request_id"} {
		home, chat := chatWithPast(t, Current)
		gateway, s := StartGateway(t, home.Dir, flavour), serve(t, home.Dir)
		var queued []gjson.Result
		for _, command := range []string{"rm a", "rm b sk-secret", "rm c"} {
			gateway.Do(args{"key": chat.Key, "command": command, "description": "delete"})
			queued = append(queued, s.await("approval_requested"))
		}
		Equal(t, "commands", texts(queued, "command"), []string{"rm a", "rm b ***", "rm c"})
		Equal(t, "times", queued[0].Get("created_at").Str < queued[0].Get("expires_at").Str, true)

		// This comes before the prompt's button is posted.
		s.ok("permissions_respond", args{"id": queued[2].Get("approval_id").Str, "decision": "Deny", "reason": "not c"})
		state := awaitEnded(t, gateway, 1)
		Equal(t, "answered", state.Get("[ended,buttons]|@ugly").Raw, `[[["rm c","deny","not c"]],[]]`)
		Equal(t, "Hermes's own resolver is used", state.Get("by_request_id.0").Str == "rm c", flavour == "request_id")

		gateway.Do(args{"key": chat.Key, "press": "session"})
		Contains(t, s.fails("already_resolved", "permissions_respond", args{"id": queued[0].Get("approval_id").Str, "decision": "deny"}), `"outcome":"allow-session"`)
		var racing []<-chan stdioclient.Reply
		for range 5 {
			racing = append(racing, s.Go("permissions_respond", args{"id": queued[1].Get("approval_id").Str, "decision": "allow-once"}))
		}
		winners := 0
		for _, reply := range racing {
			if (<-reply).Err() == nil {
				winners++
			}
		}
		Equal(t, "winners", winners, 1)
		events, _ := s.poll()
		Equal(t, "outcomes, each once", texts(events, "outcome"), []string{"deny", "allow-session", "allow-once"})
	}
}

func TestApprovalGuards(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	other := home.Chat(sample.DM("slack", "D1", "Ben"))
	gateway := StartGateway(t, home.Dir, "")
	gateway.Do(args{"key": chat.Key, "command": "rm once", "allow_permanent": false})
	gateway.Do(args{"key": chat.Key, "command": strings.Repeat("long ", 10_000)})
	gateway.Do(args{"key": other.Key, "command": "rm secret"})
	gateway.Do(args{"key": "run_ofanotherclient", "command": "rm foreign"})
	gateway.Do(args{"key": chat.Key, "command": "KEY=sk-$(reboot) ls"})
	s, trusting := serve(t, home.Dir), serve(t, home.Dir, "--allow-always", "--unattended-approvals")
	open := trusting.ok("permissions_list_open", nil).Get("approvals")
	Equal(t, "open", len(open.Array()), 4)
	var ids []string
	for _, c := range [][2]string{
		{`command=="rm once"`, `["allow-once","deny"]`}, {`note%"*too long*"`, `["deny"]`},
		{`command=="rm secret"`, `["allow-once","allow-always","deny"]`}, {`command=="KEY=*** ls"`, `["deny"]`},
	} {
		Equal(t, c[0], open.Get("#("+c[0]+").choices").Raw, c[1])
		ids = append(ids, open.Get("#("+c[0]+").id").Str)
	}
	Contains(t, s.fails("forbidden", "permissions_respond", args{"id": ids[2], "decision": "allow-always"}), "--allow-always")
	trusting.fails("forbidden", "permissions_respond", args{"id": ids[0], "decision": "allow-always"})
	s.fails("forbidden", "permissions_respond", args{"id": ids[1], "decision": "allow-once"})
	s.fails("invalid_argument", "permissions_respond", args{"id": ids[0], "decision": "session"})

	for _, flag := range []string{"--deny-chat=slack:*", "--toolsets=agent"} {
		limited := serve(t, home.Dir, flag)
		Lacks(t, limited.ok("permissions_list_open", nil).Raw+limited.ok("events_poll", nil).Raw, "rm secret")
		limited.fails("not_found", "permissions_respond", args{"id": ids[2], "decision": "allow-once"})
	}
	run(t, command(home.Dir, "companion", "remove"))
	Equal(t, "anything answered", gateway.Do(nil).Get("ended").Raw, "[]")
	trusting.ok("permissions_respond", args{"id": ids[2], "decision": "allow-always"})
	Equal(t, "choice", awaitEnded(t, gateway, 1).Get("ended.0.1").Str, "always")

	listed := func(s *session) string { return (<-s.Request("tools/list", args{})).Line }
	Contains(t, listed(s), "requiresUserInteraction")
	Lacks(t, listed(trusting), "requiresUserInteraction")
	Lacks(t, listed(serve(t, home.Dir, "--read-only")), `"permissions_respond"`, `"messages_send"`, `"hermes_ask"`)
}

func TestApprovalsFollowTheGatewaysLife(t *testing.T) {
	t.Parallel()
	// Too long a path for a socket.
	home := CreateHome(t, filepath.Join(ScratchHome(t), strings.Repeat("deep", 30)), sample.Options{})
	chat, s := home.Chat(ada), serve(t, home.Dir)
	Contains(t, s.ok("permissions_list_open", nil).Get("warning").Raw, "cannot be seen", "companion install")
	Contains(t, s.ok("events_wait", args{"types": "approval_requested", "timeout_ms": 0}).Raw, "cannot be seen")

	seen := map[string]bool{}
	for range 2 {
		gateway := StartGateway(t, home.Dir, "")
		socket, err := os.Readlink(filepath.Join(home.Dir, "hermes-mcp", "companion.sock"))
		Must(t, err)
		defer os.RemoveAll(filepath.Dir(socket))
		gateway.Do(args{"key": chat.Key, "command": "rm held"})
		id := s.await("approval_requested").Get("approval_id").Str
		Equal(t, "an id is reused", seen[id], false)
		seen[id] = true
		gateway.Do(args{"key": chat.Key, "command": "rm ignored", "timeout": 0.3})
		Equal(t, "silence", s.await("approval_resolved").Get("outcome").Str, "timeout")

		restarted := serve(t, home.Dir)
		restarted.cursor = s.cursor
		Equal(t, "announced again", restarted.await("approval_requested").Get("approval_id").Str, id)
		gateway.Kill()
		Equal(t, "closed", s.await("approval_resolved").Get("[approval_id,outcome]").Raw, fmt.Sprintf(`[%q,"gateway_stopped"]`, id))
		Contains(t, s.ok("permissions_list_open", nil).Raw, `"count":0`, "hermes gateway start")
	}
}

func TestCompanionFailsOneFeatureAtATime(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	StartGateway(t, home.Dir, "bare")
	s := serve(t, home.Dir)
	Contains(t, s.ok("hermes_status", nil).Raw, "cannot find these parts of this Hermes: approvals")
	Contains(t, s.ok("permissions_list_open", nil).Get("warning").Raw, "no approval queue")
	Equal(t, "sending", s.ok("messages_send", args{"target": "telegram", "message": "hi"}).Get("route").Str, "companion")
}

func TestCompanionSocketIsPrivateAndBounded(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	gateway, path := StartGateway(t, home.Dir, ""), filepath.Join(home.Dir, "hermes-mcp", "companion.sock")
	for name, mode := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700} {
		info, err := os.Stat(name)
		Must(t, err)
		Equal(t, name, info.Mode().Perm(), mode)
	}
	dial := func() net.Conn {
		conn, err := net.Dial("unix", path)
		Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	ask := func(line string) string {
		conn := dial()
		defer conn.Close()
		fmt.Fprintln(conn, line)
		reply, _ := bufio.NewReader(conn).ReadString('\n')
		return reply
	}
	gateway.Do(args{"key": chat.Key, "command": "rm"})
	id := gjson.Get(ask(`{"op":"list","protocol":1}`), "open.0.id").Str
	for _, line := range []string{
		"nonsense", "[]", `{"op":"list","protocol":2}`, `{"op":"eval","protocol":1}`, `{"op":"hello","x":"` + strings.Repeat("x", 1<<20) + `"}`,
		`{"op":"answer","protocol":1,"id":"` + id + `","choice":"maybe"}`,
	} {
		Contains(t, ask(line), "refused")
	}
	var idle []net.Conn
	for range 64 {
		idle = append(idle, dial())
	}
	Contains(t, ask(`{"op":"hello"}`), "too many")
	for _, conn := range idle {
		Must(t, conn.Close())
	}
	Eventually(t, "it answers again", func() bool { return strings.Contains(ask(`{"op":"list","protocol":1}`), id) })
}

func TestCompanionInstallAndRemove(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	handler := filepath.Join(home.Dir, "hooks", "hermes-mcp", "handler.py")
	other := WriteFile(t, filepath.Join(home.Dir, "hooks", "other", "handler.py"), "")
	companion := func(action string) string { return run(t, command(home.Dir, "companion", action)).stdout }
	Contains(t, companion("install"), "Installed", "hermes gateway restart")
	Contains(t, companion("install"), "up to date")
	WriteFile(t, handler, "an older version")
	Contains(t, companion("install"), "Installed")
	Contains(t, companion("remove"), "Removed")
	Contains(t, companion("remove"), "not installed")
	Equal(t, "hooks left", []bool{exists(handler), exists(other)}, []bool{false, true})
	Contains(t, run(t, command(ScratchHome(t), "companion", "install")).stderr, "No Hermes home")
}
