package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/server"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

// Each of these tokens is the name of its profile, after "as-".
const testTokens = "BOARD_MCP_TOKENS=as-admin:admin, as-reader:Reader,as-builder:builder,as-planner:planner,as-ghost:ghost,as-anyone,"

func as(profile string) string { return "Authorization: Bearer as-" + profile }

func start(t *testing.T, home string, flags ...string) listening {
	return listen(t, command(home, append([]string{"start", "-v"}, flags...)...), "PORT=0", testTokens)
}

func rpc(method string, params args) string {
	line, _ := json.Marshal(args{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	return string(line)
}

// call is a bare tools/call, as curl sends it.
func (l listening) call(tool string, arguments args, headers ...string) stdioclient.Reply {
	l.t.Helper()
	_, reply := l.request(http.MethodPost, "/mcp", rpc("tools/call", args{"name": tool, "arguments": arguments}), headers...)
	return stdioclient.Reply{Line: reply}
}

func (l listening) tools(headers ...string) []string {
	_, reply := l.request(http.MethodPost, "/mcp", rpc("tools/list", args{}), headers...)
	return column(gjson.Parse(reply), "result.tools", "name")
}

func (l listening) logs(text string, count int) {
	l.t.Helper()
	Eventually(l.t, "the log says "+text, func() bool { return strings.Count(l.stderr.String(), text) >= count })
}

// hold opens a wait on a connection of its own.
func (l listening) hold(header string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(l.url, "http://"))
	Must(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	body := rpc("tools/call", args{"name": "events_wait", "arguments": args{"timeout_ms": 300_000}})
	fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", header, len(body), body)
	return conn
}

func answerOn(t *testing.T, conn net.Conn) string {
	answer := make([]byte, 4096)
	size, err := conn.Read(answer)
	Must(t, err)
	return string(answer[:size])
}

func TestWhoIsAdmitted(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	strict, trusting := start(t, home.Dir), start(t, home.Dir, "--trust-loopback", "--public-host", "https://MCP.example.org/")
	always := listen(t, command(home.Dir, "start", "--trust-loopback", "--port", "0"), testTokens, "BOARD_MCP_REQUIRE_AUTH=always")
	for _, c := range []struct {
		server  listening
		headers []string
		want    int
	}{
		{strict, nil, 401}, {always, nil, 401}, {trusting, nil, 200}, {strict, []string{as("admin")}, 200},
		{trusting, []string{as("nobody")}, 401}, {strict, []string{"Authorization: as-admin"}, 401}, {strict, []string{"Authorization: Bearer as-admin:admin"}, 401},
		{trusting, []string{"X-Forwarded-For: 127.0.0.1"}, 401}, {trusting, []string{"Forwarded: for=x"}, 401}, {trusting, []string{"X-Real-IP: x"}, 401},
		{trusting, []string{"Host: mcp.example.org"}, 401}, {trusting, []string{"Host: mcp.example.org:443", as("admin")}, 200},
		{strict, []string{"Host: mcp.example.org", as("admin")}, 403}, {trusting, []string{"Origin: http://localhost:3000"}, 403},
		{trusting, []string{"Origin: null"}, 403}, {trusting, []string{"Origin: " + trusting.url}, 200},
		{strict, []string{as("ghost")}, 403}, {strict, []string{as("anyone"), "X-Hermes-Profile: planner"}, 200},
		{strict, []string{as("anyone"), "X-Hermes-Profile: reader"}, 403}, {trusting, []string{"X-Hermes-Profile: admin"}, 403},
	} {
		status, reply := c.server.request(http.MethodPost, "/mcp", rpc("tools/list", args{}), c.headers...)
		Equal(t, fmt.Sprint(c.headers, reply[:min(80, len(reply))]), status, c.want)
	}
	Equal(t, "a bound token ignores the header", strict.tools(as("builder"), "X-Hermes-Profile: planner"), strict.tools(as("builder")))
	status, health := strict.request(http.MethodGet, "/health", "")
	Equal(t, "health", fmt.Sprint(status, " ", health), "200 {\"service\":\"hermes-mcp\",\"status\":\"ok\"}\n")
	status, _ = strict.request(http.MethodPost, "/mcp", rpc("ping", args{"x": strings.Repeat("x", server.MaxLineBytes)}), as("admin"))
	Equal(t, "an oversized body", status, http.StatusRequestEntityTooLarge)
	Lacks(t, strict.stderr.String(), "as-admin", "as-ghost")

	for variable, want := range map[string]string{
		"X=y": "openssl rand", "BOARD_MCP_TOKENS=hush:": "malformed", "BOARD_MCP_TOKENS=hush:a,hush:b": "repeats",
		"BOARD_MCP_REQUIRE_AUTH=yes": "always", "BOARD_MCP_POLICY=/no/such.yaml": "/no/such.yaml",
	} {
		cmd := command(home.Dir, "start")
		cmd.Env = append(cmd.Env, variable)
		refusal := run(t, cmd).stderr
		Contains(t, refusal, want)
		Lacks(t, refusal, "hush")
	}
}

func TestOnePredicateDecidesListingCallingAndEvents(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	board := NewBoard(t, home.Dir, "default")
	gateway := StartGateway(t, home.Dir, "")
	l := start(t, home.Dir)
	chat.Say("user", "a secret")
	gateway.Do(args{"key": chat.Key, "command": "rm secret"})
	board.Add("a task", nil)
	Equal(t, "approvals", l.call("permissions_list_open", nil, as("reader")).Get("count").Int(), 1)

	all := l.tools(as("admin"))
	for profile, count := range map[string]int{"anyone": 6, "builder": 10, "planner": 22, "reader": 19, "admin": 38} {
		listed := l.tools(as(profile))
		Equal(t, profile+" tools", len(listed), count)
		for _, tool := range all {
			// An unknown argument is refused only by a tool that may be called.
			Equal(t, profile+" may call "+tool, l.call(tool, args{"no_such": 1}, as(profile)).Get("code").Str, map[bool]string{true: "invalid_argument", false: "forbidden"}[slices.Contains(listed, tool)])
		}
		events := l.call("events_poll", nil, as(profile)).Body()
		Contains(t, events.Raw, "a task")
		Equal(t, profile+" sees chats", strings.Count(events.Raw, "secret"), map[bool]int{true: 2}[slices.Contains(listed, "messages_read")])
	}
	Contains(t, l.call("messages_read", nil, as("builder")).Get("error").Str, `Profile "builder" is not allowed to call tool "messages_read"`)
	Equal(t, "by name", l.call("events_wait", args{"types": "message"}, as("builder")).Get("code").Str, "invalid_argument")

	quiet := listen(t, command(home.Dir, "start", "--port=0"), testTokens)
	quiet.call("hb_list_tasks", nil, as("builder"))
	quiet.call("messages_send", args{"target": "telegram", "message": "hush"}, as("builder"))
	quiet.call("messages_send", args{"target": "telegram", "message": "hush"}, as("admin"))
	quiet.logs("tool=messages_send", 2)
	Contains(t, quiet.stderr.String(), "tool=messages_send outcome=forbidden", "tool=messages_send outcome=ok", "caller=token-", "profile=builder")
	Lacks(t, quiet.stderr.String(), "hush", "hb_list_tasks")
}

func TestJobsBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	home, api := homeWithAPI(t)
	l := listen(t, command(home, "start", "--port=0"), "BOARD_MCP_TOKENS=as-one:admin,as-two:admin")
	for _, caller := range []string{"one", "two"} {
		Must(t, l.call("hermes_ask", args{"prompt": "hi", "session_id": "same"}, as(caller)).Err())
	}
	started, _ := api.Seen()
	Lacks(t, started[1], "conversation_history")
	job := l.call("hermes_ask", args{"prompt": "RUN: secret"}, as("one"))
	for tool, arguments := range map[string]args{
		"hermes_check": {"job_id": job.Get("job_id").Str}, "hermes_cancel": {"job_id": job.Get("job_id").Str},
		"permissions_respond": {"id": job.Get("approvals.0.id").Str, "decision": "allow-once"},
	} {
		Equal(t, tool, l.call(tool, arguments, as("two")).Get("code").Str, "not_found")
	}
	Equal(t, "reset", l.call("hermes_reset", nil, as("two")).Get("count").Int(), 0)
	Equal(t, "events", column(l.call("events_poll", nil, as("two")).Body(), "events", "type"), []string{"job"})
}

func TestReload(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	dir := filepath.Dir(home.Dir)
	env := WriteFile(t, filepath.Join(dir, "env"), "\ufeff# tokens\r\n\r\nBOARD_MCP_TOKENS=as-old:all,as-kept:all,as-legacy:legacy\r\nPORT=0\r\nHERMES_MCP_VERBOSE=1\r\n")
	const policy = "profiles:\r\n  All: {toolsets: [Messaging], tools: ['*']}\r\n  legacy:\r\n    tools: ['*', messages_read]\r\n"
	policyFile := WriteFile(t, filepath.Join(dir, "policy.yaml"), "\ufeff"+policy)
	l := listen(t, command(home.Dir, "start", "--env-file", env), "BOARD_MCP_TOKENS=as-old:all")
	Lacks(t, fmt.Sprint(l.tools(as("legacy"))), "message", "hermes_ask", "permissions")
	Lacks(t, l.call("hermes_status", nil, as("legacy")).Body().Raw, "conversations", "state.db")
	Contains(t, l.stderr.String(), "legacy: messages_read")

	revoked, kept := l.hold(as("old")), l.hold(as("kept"))
	for i, broken := range []string{strings.Replace(policy, "  tools:", "  tolls:", 1), strings.Replace(policy, "Messaging", "mesaging", 1), "profiles: [", ""} {
		WriteFile(t, policyFile, broken)
		Must(t, l.Process.Signal(syscall.SIGHUP))
		l.logs("keeping the old", i+1)
	}
	Contains(t, l.stderr.String(), "line 4", "line 2")
	Must(t, l.call("conversations_list", nil, as("old")).Err())

	WriteFile(t, policyFile, policy)
	WriteFile(t, env, "BOARD_MCP_TOKENS=as-kept:all,as-new:all")
	Must(t, l.Process.Signal(syscall.SIGHUP))
	l.logs("calls_ended=1", 1)
	chat.Say("user", "after the reload")
	Contains(t, answerOn(t, revoked), "cancelled")
	Contains(t, answerOn(t, kept), "after the reload")
	Equal(t, "old and new", []bool{len(l.tools(as("old"))) > 0, len(l.tools(as("new"))) > 0}, []bool{false, true})

	WriteFile(t, env, "")
	Must(t, l.Process.Signal(syscall.SIGHUP))
	l.logs("tokens=0", 1)
	Equal(t, "with every token gone", l.tools(as("old")), nil)
}

func TestCallsEndWithTheirClientAndAreBounded(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	l := start(t, home.Dir)
	var waits []net.Conn
	for range server.MaxCallerRequests {
		waits = append(waits, l.hold(as("reader")))
	}
	Eventually(t, "the caller is at its limit", func() bool {
		status, _ := l.request(http.MethodPost, "/mcp", rpc("ping", args{}), as("reader"))
		if status != http.StatusTooManyRequests { // the ping may have cost a wait its place
			waits = append(waits, l.hold(as("reader")))
		}
		return status == http.StatusTooManyRequests
	})
	Must(t, l.call("conversations_list", nil, as("admin")).Err())
	for _, wait := range waits {
		Must(t, wait.Close())
	}
	l.logs("tool=events_wait outcome=cancelled", server.MaxCallerRequests)

	var batch []string
	for id := range server.MaxCallerRequests + 200 {
		batch = append(batch, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"events_wait","arguments":{"timeout_ms":4000}}}`, id))
	}
	_, reply := l.request(http.MethodPost, "/mcp", "["+strings.Join(batch, ",")+"]", as("admin"))
	Contains(t, reply, "Too many calls")
}

func TestSIGTERMEndsWaitsAndFinishesWrites(t *testing.T) {
	t.Parallel()
	home, cli := homeWithChannels(t), NewCLI(t)
	cli.Script(`while [ ! -e "$0.go" ]; do sleep 0.05; done; echo '{"success": true}'`)
	l := start(t, home.Dir, "--hermes-bin", cli.Path)
	wait, sent := l.hold(as("admin")), make(chan stdioclient.Reply)
	go func() { sent <- l.call("messages_send", args{"target": "telegram:2", "message": "x"}, as("admin")) }()
	Eventually(t, "the send starts", func() bool { return cli.Runs() == 1 })
	Must(t, l.Process.Signal(syscall.SIGTERM))
	Contains(t, answerOn(t, wait), "cancelled")
	WriteFile(t, cli.Path+".go", "")
	Must(t, (<-sent).Err())
	Must(t, l.Wait())
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func TestOldAndNewRevisionsOverHTTP(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	l := start(t, home.Dir)
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		_, reply := l.request(http.MethodPost, "/mcp", rpc("initialize", args{"protocolVersion": revision, "capabilities": args{}, "clientInfo": args{"name": "t", "version": "1"}}),
			as("reader"), "Accept: application/json, text/event-stream")
		Contains(t, reply, "data: ", `"protocolVersion":"`+revision)
	}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).
		Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: l.url + "/mcp", HTTPClient: &http.Client{Transport: bearer("as-builder")}}, nil)
	Must(t, err)
	defer client.Close()
	Equal(t, "revision", client.InitializeResult().ProtocolVersion, "2026-07-28")
	listed, err := client.ListTools(t.Context(), nil)
	Must(t, err)
	Equal(t, "list", fmt.Sprint(len(listed.Tools), listed.CacheScope), "10private")
	for tool, refused := range map[string]bool{"hb_list_boards": false, "conversations_list": true} {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
		Must(t, err)
		Equal(t, tool, result.IsError, refused)
	}
}

func TestBehindCaddy(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("caddy"); err != nil {
		t.Skip(err)
	}
	home, chat := chatWithPast(t, Current)
	l, port, dir := start(t, home.Dir, "--trust-loopback", "--public-host", "mcp.example.org", "--policy-file", Root("deploy", "policy.yaml")), realhermes.FreePort(), t.TempDir()
	Lacks(t, l.stderr.String(), "globs match no tool")
	config := WriteFile(t, filepath.Join(dir, "Caddyfile"), "{\nadmin off\ndefault_bind 127.0.0.1\n}\nimport "+Root("deploy", "Caddyfile"))
	cmd := exec.Command("caddy", "run", "--config", config)
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir, fmt.Sprint("MCP_SITE=http://:", port), "MCP_UPSTREAM="+strings.TrimPrefix(l.url, "http://"))
	caddy, err := realhermes.Start(cmd, filepath.Join(dir, "log"), port)
	Must(t, err)
	defer caddy.Kill()
	l.url = fmt.Sprint("http://127.0.0.1:", port)

	chat.Say("user", "a secret")
	for _, host := range []string{"Host: mcp.example.org", "Host: localhost"} {
		status, _ := l.request(http.MethodPost, "/mcp", rpc("tools/list", args{}), host)
		Equal(t, host, status, http.StatusUnauthorized)
		Lacks(t, fmt.Sprint(l.tools(host, as("builder"))), "message", "conversation")
		Equal(t, "a call", l.call("messages_search", nil, host, as("builder")).Get("code").Str, "forbidden")
		Equal(t, "events", l.call("events_poll", nil, host, as("builder")).Get("events").Raw, "[]")
		Contains(t, l.call("events_poll", nil, host, as("admin")).Line, "a secret")
	}
	wait := l.hold(as("builder"))
	l.call("hb_list_boards", nil, as("builder"))
	Must(t, wait.Close())
	l.logs("tool=events_wait outcome=cancelled", 1)
}
