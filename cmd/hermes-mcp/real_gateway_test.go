package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
)

// live is Hermes's own gateway, with a scripted model and a mock Telegram.
type live struct {
	*realhermes.Gateway
	t *testing.T
}

func newLive(t *testing.T) live {
	needHermes(t)
	gateway, err := realhermes.NewGateway(ScratchHome(t), Shared(t, "mocks"))
	Must(t, err)
	t.Cleanup(gateway.Close)
	return live{gateway, t}
}

func (l live) serve(t *testing.T, flags ...string) *session {
	cmd := command(l.Home, append([]string{"serve"}, flags...)...)
	cmd.Env = realhermes.Environment(l.Home)
	return connect(t, cmd)
}

func (l live) startWithCompanion() {
	Contains(l.t, run(l.t, command(l.Home, "companion", "install")).stdout, "gateway restart")
	Must(l.t, l.Start())
	Eventually(l.t, "the companion runs", func() bool {
		return strings.Contains(run(l.t, command(l.Home, "doctor")).stdout, "chat approvals can be seen")
	})
}

func (l live) telegram(route string, body any) gjson.Result {
	reply, err := realhermes.Mock(l.Telegram, route, body)
	Must(l.t, err)
	return reply.Body
}

// folder makes a scratch folder, and returns it with the script line that asks to delete it.
func (l live) folder(name string) (path, line string) {
	path = filepath.Join(filepath.Dir(l.Home), "scratch", name)
	Must(l.t, os.MkdirAll(path, 0o700))
	return path, "RUN: rm -rf " + path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// awaitReply returns what the model said about a tool's result.
func (s *session) awaitReply() string {
	for {
		if content := s.await("message").Get("content").Str; strings.HasPrefix(content, "tool result:") {
			return content
		}
	}
}

func (s *session) respond(approval gjson.Result, decision string) {
	s.t.Helper()
	s.ok("permissions_respond", args{"id": approval.Get("approval_id").Str, "decision": decision})
}

// button returns the press of "allow once" under the prompt that names path.
func (l live) button(path string) (press args) {
	Eventually(l.t, "the prompt is posted", func() bool {
		for _, call := range l.telegram("calls", nil).Array() {
			if markup := call.Get("params.reply_markup"); markup.Exists() && strings.Contains(strings.ReplaceAll(call.Get("params.text").Str, `\`, ""), path) {
				press = args{"message_id": call.Get("message_id").Int(), "data": gjson.Get(markup.String(), "inline_keyboard.0.0.callback_data").Str}
			}
		}
		return press != nil
	})
	return press
}

func TestRealGateway(t *testing.T) {
	l := newLive(t)
	l.startWithCompanion()
	for _, step := range []struct {
		name string
		test func(*testing.T, *session)
	}{
		{"allow and deny", l.allowAndDeny}, {"three queued", l.threeQueued}, {"a person is first", l.personIsFirst},
		{"sending", l.sending}, {"asking", l.asking}, {"a job's approval", l.jobApproval}, {"restart", l.restart},
	} {
		t.Run(step.name, func(t *testing.T) { step.test(t, l.serve(t)) })
	}
}

func (l live) allowAndDeny(t *testing.T, s *session) {
	first, line := l.folder("first")
	l.telegram("message", args{"text": line})
	approval := s.await("approval_requested")
	Equal(t, "approval", approval.Get("[session_key,command,description,choices]").Raw,
		fmt.Sprintf(`["agent:main:telegram:dm:1001","rm -rf %s","recursive delete",["allow-once","deny"]]`, first))
	Equal(t, "listed", column(s.ok("permissions_list_open", nil), "approvals", "id"), []string{approval.Get("approval_id").Str})
	Equal(t, "hidden by scope", l.serve(t, "--deny-chat", "telegram:1001").ok("permissions_list_open", nil).Get("count").Int(), 0)
	s.respond(approval, "allow-once")
	Equal(t, "outcome", s.await("approval_resolved").Get("outcome").Str, "allow-once")
	s.awaitReply()
	Equal(t, "the allowed folder exists", exists(first), false)

	second, line := l.folder("second")
	l.telegram("message", args{"text": line})
	approval = s.await("approval_requested")
	l.button(second)
	l.telegram("press", l.button(first))
	Eventually(t, "the old button is refused", func() bool { return strings.Contains(l.telegram("calls", nil).Raw, "already been resolved") })
	s.ok("permissions_respond", args{"id": approval.Get("approval_id").Str, "decision": "deny", "reason": "keep the second"})
	Contains(t, s.awaitReply(), "keep the second")
	Equal(t, "the denied folder exists", exists(second), true)
}

func (l live) threeQueued(t *testing.T, s *session) {
	var paths, tasks []string
	for _, name := range []string{"a", "b", "c"} {
		path, line := l.folder("queued-" + name)
		paths, tasks = append(paths, path), append(tasks, fmt.Sprintf(`{"goal": %q}`, line))
	}
	// The parent must keep its turn open, or its children's approvals end with it.
	l.telegram("message", args{"user_id": 1002, "text": `TOOL: delegate_task {"tasks": [` + strings.Join(tasks, ", ") + "]}\nRUN: sleep 100"})
	queued := []gjson.Result{s.await("approval_requested"), s.await("approval_requested"), s.await("approval_requested")}
	chosen := strings.TrimPrefix(queued[2].Get("command").Str, "rm -rf ")
	s.respond(queued[2], "allow-once")
	Eventually(t, "the chosen command runs", func() bool { return !exists(chosen) })
	Equal(t, "still open", column(s.ok("permissions_list_open", nil), "approvals", "id"), texts(queued[:2], "approval_id"))
	s.respond(queued[1], "deny")
	s.respond(queued[0], "deny")
	Equal(t, "folders left", len(slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })), 2)
	l.telegram("message", args{"user_id": 1002, "text": "/stop"})
}

func (l live) personIsFirst(t *testing.T, s *session) {
	path, line := l.folder("pressed")
	l.telegram("message", args{"user_id": 1003, "text": line})
	approval := s.await("approval_requested")
	press := l.button(path)
	press["user_id"] = 1003
	Eventually(t, "the press is taken", func() bool {
		l.telegram("press", press)
		return s.ok("permissions_list_open", nil).Get("count").Int() == 0
	})
	Equal(t, "outcome", s.await("approval_resolved").Get("outcome").Str, "allow-once")
	for _, late := range []*session{s, l.serve(t)} {
		Contains(t, late.fails("already_resolved", "permissions_respond", args{"id": approval.Get("approval_id").Str, "decision": "deny"}), `"outcome":"allow-once"`)
	}

	config := filepath.Join(l.Home, "config.yaml")
	patient := ReadFile(t, config)
	WriteFile(t, config, strings.Replace(patient, "timeout: 120", "timeout: 2", 1))
	defer WriteFile(t, config, patient)
	path, line = l.folder("timed-out")
	l.telegram("message", args{"user_id": 1004, "text": line})
	Equal(t, "silence", s.await("approval_resolved").Get("outcome").Str, "timeout")
	Equal(t, "the folder exists", exists(path), true)
}

func (l live) sending(t *testing.T, s *session) {
	const key = "agent:main:telegram:dm:1001"
	count := func(text string) int { return strings.Count(l.telegram("calls", nil).Raw, text) }
	for _, target := range []string{"telegram:1001", "telegram", key} {
		text := fmt.Sprint("hello", len(target))
		sent := s.ok("messages_send", args{"target": target, "message": text})
		Equal(t, target, sent.Get("[target,route,mirrored,session_key]").Raw, `["telegram:1001","companion",true,"`+key+`"]`)
		Equal(t, "read back", s.ok("messages_read", args{"session_key": key, "limit": 1}).Get("messages.0.content").Str, text)
		Equal(t, "event", s.ok("events_wait", args{"after_cursor": sent.Get("cursor").Int(), "session_key": key}).Get("event.content").Str, text)
	}
	Equal(t, "a new topic", s.ok("messages_send", args{"target": "telegram:-500:7", "message": "topical"}).Get("mirrored").Bool(), false)
	Contains(t, l.telegram("calls", nil).Get(`#(params.text=="topical").params`).Raw, `"message_thread_id": "7"`)
	s.fails("ambiguous_target", "messages_send", args{"target": "telegram:#Alice", "message": "x"})
	s.fails("send_failed", "messages_send", args{"target": "telegram:404", "message": "x"})

	once := args{"target": "telegram:1001", "message": "onlyonce", "idempotency_key": "k"}
	s.ok("messages_send", once)
	restarted := l.serve(t)
	Equal(t, "replayed", restarted.ok("messages_send", once).Get("replayed").Bool(), true)
	Equal(t, "deliveries", count("onlyonce"), 1)
	once["message"] = "other"
	l.serve(t).fails("idempotency_conflict", "messages_send", once)

	root := t.TempDir()
	photo, report := WriteFile(t, filepath.Join(root, "chart.png"), string(noisePNG(t, 16))), WriteFile(t, filepath.Join(root, "a report.txt"), "text")
	s.ok("messages_send", args{"target": key, "message": "MEDIA:" + photo})
	Equal(t, "a tag attaches", count("sendPhoto"), 0)
	l.serve(t, "--media-root", root).ok("messages_send", args{"target": key, "message": "files", "attachments": []string{photo, report}})
	Equal(t, "attachments", []int{count("sendPhoto"), count("sendDocument")}, []int{1, 1})
}

func (l live) asking(t *testing.T, s *session) {
	first := s.ok("hermes_ask", args{"prompt": "my number is 42", "session_id": "notes/1.é"})
	Equal(t, "answer", first.Get("[status,session_id,response]").Raw, `["completed","notes/1.é","echo: my number is 42"]`)
	Equal(t, "event", s.await("job").Get("job_id").Str, first.Get("job_id").Str)
	Equal(t, "failure", s.ok("hermes_ask", args{"prompt": "FAIL: 400"}).Get("status").Str, "failed")

	marker := filepath.Join(filepath.Dir(l.Home), "marker")
	slow := s.ok("hermes_ask", args{"prompt": "RUN: touch " + marker + ".1 && sleep 60 && touch " + marker, "session_id": "notes/1.é", "wait_seconds": 0})
	Eventually(t, "the command starts", func() bool { return exists(marker + ".1") })
	s.fails("busy", "hermes_ask", args{"prompt": "meanwhile", "session_id": "notes/1.é"})
	s.Kill()
	s = l.serve(t)
	Equal(t, "an ended job", s.ok("hermes_check", args{"job_id": first.Get("job_id").Str}).Get("[status,session_id,response]").Raw, first.Get("[status,session_id,response]").Raw)
	Equal(t, "a running job", s.ok("hermes_check", args{"job_id": slow.Get("job_id").Str}).Get("status").Str, "running")
	Equal(t, "cancelled", s.ok("hermes_cancel", args{"job_id": slow.Get("job_id").Str}).Get("status").Str, "cancelled")
	Must(t, os.Remove(marker+".1"))

	s.ok("hermes_ask", args{"prompt": "SLEEP: 60", "session_id": "notes/1.é", "wait_seconds": 2})
	Equal(t, "reset", s.ok("hermes_reset", nil).Get("jobs.#.status").Raw, `["cancelled"]`)
	// The model acts on any directive in the newest user message, so a revived prompt would show.
	Contains(t, s.ok("hermes_ask", args{"prompt": "RECALL", "session_id": "notes/1.é"}).Get("response").Str, `earlier: ["my number is 42"`)
	Equal(t, "a cancelled prompt ran", exists(marker) || exists(marker+".1"), false)
	Equal(t, "another session", s.ok("hermes_ask", args{"prompt": "RECALL"}).Get("response").Str, "earlier: []")
	Lacks(t, s.ok("conversations_list", nil).Raw, "mcp-")
}

func (l live) jobApproval(t *testing.T, s *session) {
	path, line := l.folder("job")
	job := s.ok("hermes_ask", args{"prompt": line})
	Equal(t, "job", job.Get("[status,approvals.0.command]").Raw, `["waiting_for_approval","rm -rf `+path+`"]`)
	s.ok("permissions_respond", args{"id": job.Get("approvals.0.id").Str, "decision": "allow-once"})
	Equal(t, "status", s.ok("hermes_check", args{"job_id": job.Get("job_id").Str, "wait_seconds": 60}).Get("status").Str, "completed")
	Equal(t, "the folder exists", exists(path), false)
	Equal(t, "events", column(s.ok("events_poll", args{"types": "approval_requested,approval_resolved,job"}), "events", "type"),
		[]string{"approval_requested", "approval_resolved", "job"})
}

func (l live) restart(t *testing.T, s *session) {
	_, line := l.folder("before")
	l.telegram("message", args{"user_id": 1005, "text": line})
	before := s.await("approval_requested")
	Equal(t, "announced again", l.serve(t).await("approval_requested").Get("approval_id").Str, before.Get("approval_id").Str)
	job := s.ok("hermes_ask", args{"prompt": "SLEEP: 60", "wait_seconds": 1})
	wait := s.Go("events_wait", args{"after_cursor": s.cursor, "types": "approval_resolved", "timeout_ms": 60_000})
	l.Kill()
	Equal(t, "closed", (<-wait).Get("event.[approval_id,outcome]").Raw, `["`+before.Get("approval_id").Str+`","gateway_stopped"]`)
	Equal(t, "the job", s.ok("hermes_check", args{"job_id": job.Get("job_id").Str, "wait_seconds": 60}).Get("status").Str, "lost")
	Contains(t, s.fails("unreachable", "hermes_ask", args{"prompt": "anyone?"}), "hermes gateway start")
	Equal(t, "warning", s.ok("permissions_list_open", nil).Get("warning.code").Str, "unreachable")
	s.ok("conversations_list", nil)

	l.startWithCompanion()
	path, line := l.folder("after")
	l.telegram("message", args{"text": line})
	after := s.await("approval_requested")
	for !strings.Contains(after.Get("command").Str, path) { // Hermes resumes the interrupted turn too
		after = s.await("approval_requested")
	}
	s.fails("already_resolved", "permissions_respond", args{"id": before.Get("approval_id").Str, "decision": "allow-once"})
	s.respond(after, "allow-once")
	Eventually(t, "the new command runs", func() bool { return !exists(path) })
}

func TestRealGatewayWithoutCompanion(t *testing.T) {
	l := newLive(t)
	posts := make(chan string, 10)
	ntfy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost {
			posts <- r.URL.Path + " " + string(body)
		}
		fmt.Fprint(w, `{"id": "m1"}`)
	}))
	defer ntfy.Close()
	env := filepath.Join(l.Home, ".env")
	plain := ReadFile(t, env)
	WriteFile(t, env, plain+"NTFY_TOPIC=alerts\nNTFY_SERVER_URL="+ntfy.URL+"\n")
	s := l.serve(t)
	const text = "--profile=x 日本\nsocial media: fine"
	Equal(t, "sent", s.ok("messages_send", args{"target": "ntfy:alerts", "message": text}).Get("[target,route,mirrored]").Raw, `["ntfy:alerts","cli",false]`)
	Equal(t, "received", <-posts, "/alerts "+text)
	s.fails("send_failed", "messages_send", args{"target": "discord:1", "message": "x"})

	WriteFile(t, env, plain)
	sales := filepath.Join(l.Home, "profiles", "sales")
	Must(t, l.Configure(sales, "654321", "API_SERVER_KEY="+realhermes.APIKey+"\n", ""))
	Must(t, l.Start())
	Contains(t, s.fails("profile_unreachable", "hermes_ask", args{"prompt": "hi", "profile": "sales"}), "multiplex_profiles")
	Contains(t, s.ok("permissions_list_open", nil).Get("warning").Raw, "cannot be seen", "companion install")
	l.jobApproval(t, s)

	path, line := l.folder("unseen")
	job := s.ok("hermes_ask", args{"prompt": line})
	s.Kill()
	s = l.serve(t)
	unseen := s.ok("hermes_check", args{"job_id": job.Get("job_id").Str}).Get("approvals.0.id").Str
	s.fails("forbidden", "permissions_respond", args{"id": unseen, "decision": "allow-once"})
	s.ok("permissions_respond", args{"id": unseen, "decision": "deny"})
	Equal(t, "status", s.ok("hermes_check", args{"job_id": job.Get("job_id").Str, "wait_seconds": 60}).Get("status").Str, "completed")
	Equal(t, "the folder exists", exists(path), true)
}

func TestRealProfiles(t *testing.T) {
	l := newLive(t)
	sales, solo, soloPort := filepath.Join(l.Home, "profiles", "sales"), filepath.Join(l.Home, "profiles", "solo"), realhermes.FreePort()
	Must(t, l.Configure(sales, "654321", "API_SERVER_KEY=sales-"+realhermes.APIKey+"\n", ""))
	// Otherwise the key switches on a second listener, and Hermes skips the profile's bots.
	config := filepath.Join(sales, "config.yaml")
	WriteFile(t, config, strings.Replace(ReadFile(t, config), "platforms:\n", "platforms:\n  api_server: {enabled: false}\n", 1))
	config = filepath.Join(l.Home, "config.yaml")
	WriteFile(t, config, ReadFile(t, config)+"gateway: {multiplex_profiles: true}\n")
	l.startWithCompanion()
	s := l.serve(t)
	for _, profile := range []string{"sales", "default"} {
		job := s.ok("hermes_ask", args{"prompt": "RECALL " + profile, "profile": profile, "session_id": "same"})
		Equal(t, profile, l.serve(t).ok("hermes_check", args{"job_id": job.Get("job_id").Str}).Get("response").Str, "earlier: []")
	}
	Contains(t, s.ok("hermes_status", nil).Raw, "reachable profiles: default, sales")

	_, line := l.folder("job")
	job := s.ok("hermes_ask", args{"prompt": line, "profile": "sales"}).Get("job_id").Str
	Equal(t, "after a restart", l.serve(t).ok("hermes_check", args{"job_id": job}).Get("status").Str, "waiting_for_approval")
	s.ok("hermes_cancel", args{"job_id": job})

	ofSales := l.serve(t, "-p", "sales", "--allow-chat", "telegram:1001")
	path, line := l.folder("sales")
	l.telegram("message", args{"text": line, "bot_id": 654321})
	ofSales.respond(ofSales.await("approval_requested"), "allow-once")
	Eventually(t, "the command runs", func() bool { return !exists(path) })
	ofSales.ok("messages_send", args{"target": "telegram:1001", "message": "fromsales"})
	Equal(t, "bot", l.telegram("calls", nil).Get(`#(params.text=="fromsales").bot_id`).Int(), 654321)
	l.Kill()

	WriteFile(t, config, strings.Replace(ReadFile(t, config), "multiplex_profiles: true", "multiplex_profiles: false", 1))
	Must(t, l.Configure(solo, "777777", fmt.Sprintf("API_SERVER_KEY=solo-%s\nAPI_SERVER_PORT=%d\n", realhermes.APIKey, soloPort), ""))
	own, err := realhermes.Start(realhermes.Command(l.Home, "-p", "solo", "gateway", "run"), filepath.Join(solo, "log"), soloPort)
	Must(t, err)
	defer own.Kill()
	Equal(t, "a gateway of its own", s.ok("hermes_ask", args{"prompt": "hi", "profile": "solo"}).Get("response").Str, "echo: hi")
}
