package main

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

const backendToken = "a-token-for-the-backend"

// listening is a command that serves HTTP.
type listening struct {
	*exec.Cmd
	t      *testing.T
	url    string
	stderr *output
}

func listen(t *testing.T, cmd *exec.Cmd, variables ...string) listening {
	t.Helper()
	l := listening{Cmd: cmd, t: t, stderr: &output{}}
	cmd.Env, cmd.Stderr = append(cmd.Env, variables...), l.stderr
	Must(t, cmd.Start())
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			Must(t, cmd.Process.Signal(syscall.SIGTERM))
			Must(t, cmd.Wait())
		}
		Lacks(t, l.stderr.String(), "panic")
	})
	Eventually(t, "it listens", func() bool {
		if strings.HasPrefix(l.stderr.String(), "hermes-mcp:") {
			t.Fatal(l.stderr)
		}
		l.url = regexp.MustCompile(`http://127.0.0.1:\d+`).FindString(l.stderr.String())
		return l.url != ""
	})
	return l
}

// request takes headers as "Name: value".
func (l listening) request(method, path, body string, headers ...string) (status int, reply string) {
	l.t.Helper()
	request, err := http.NewRequestWithContext(l.t.Context(), method, l.url+path, strings.NewReader(body))
	Must(l.t, err)
	request.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	Must(l.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	Must(l.t, err)
	return response.StatusCode, string(content)
}

func allowing(boards, assignees string) []string {
	return []string{"HERMES_MCP_TOOLSETS=kanban", "HERMES_KANBAN_ALLOWED_BOARDS=" + boards, "HERMES_KANBAN_ALLOWED_ASSIGNEES=" + assignees}
}

func (d desk) backend(t *testing.T, variables []string) listening {
	return listen(t, command(d.home, "kanban-backend", "--port", "0"), append(variables, "HERMES_KANBAN_CLI="+d.cli.Path, "HERMES_KANBAN_BACKEND_TOKEN="+backendToken)...)
}

func clientOf(t *testing.T, backend listening, variables []string) *session {
	return serveWith(t, ScratchHome(t), append([]string{"HERMES_KANBAN_URL=" + backend.url, "HERMES_KANBAN_TOKEN=" + backendToken}, variables...)...)
}

func TestBridgeIsAsStrictOnEitherSide(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	open := d.board.Add("open", args{"assignee": "builder", "created_by": "external-mcp", "workspace_path": "/secret/path"})
	d.board.Complete(open, "the summary")
	d.board.Exec(`UPDATE task_runs SET metadata = '{"tests": 3, "artifacts": ["/secret/report.md"]}'`)
	closed := d.board.Add("secret", args{"assignee": "admin"})
	d.board.Add("secret", args{"assignee": "builder", "idempotency_key": "external-mcp:planted"})
	d.board.Add("secret", args{"assignee": "builder", "idempotency_key": "theirs"})
	hidden := NewBoard(t, d.home, "private").Add("secret", args{"assignee": "builder"})
	strict, lax := allowing("Default", "builder, writer"), allowing("default,private", "builder,writer,admin")
	for name, s := range map[string]*session{
		"in-process": d.serve(t, append(strict, noDashboard)...), "strict backend": clientOf(t, d.backend(t, strict), lax), "strict client": clientOf(t, d.backend(t, lax), strict),
	} {
		Equal(t, name, column(s.ok("list_agents", nil), "agents", "name"), []string{"builder", "writer"})
		task := s.ok("get_task", args{"task_id": open})
		Equal(t, name, task.Get("[status,latest_summary,runs.0.outcome]").Raw, `["done","the summary","completed"]`)
		Lacks(t, task.Raw, "secret")

		before, create := d.cli.Runs(), func(assignee, board, key string) args {
			return args{"title": "-t", "assignee": assignee, "board": board, "idempotency_key": key}
		}
		Lacks(t, s.fails("forbidden", "create_task", create("admin", "", "k"))+s.fails("forbidden", "create_task", create("builder", "private", "k"))+
			s.fails("idempotency_conflict", "create_task", create("builder", "", "planted"))+s.fails("invalid_argument", "create_task", create("builder", "", "a b"))+
			s.fails("forbidden", "get_task", args{"task_id": hidden, "board": "private"})+s.fails("not_found", "get_task", args{"task_id": closed})+
			s.fails("not_found", "get_task", args{"task_id": d.task})+s.fails("not_found", "add_task_comment", args{"task_id": closed, "body": "x"})+
			s.fails("invalid_argument", "add_task_comment", args{"task_id": open, "body": strings.Repeat("x", 8001)}), "secret")
		Equal(t, name+" ran Hermes", d.cli.Runs(), before)

		d.cli.Answer(`{"id": "`+open+`"}`, "", 0)
		Equal(t, name, s.ok("create_task", create("builder", "", "theirs")).Get("task_id").Str, open)
		Contains(t, strings.Join(d.cli.Argv(), " "), "--created-by=external-mcp", "--workspace=scratch", "--skill=kanban-team-workflow", "--idempotency-key=external-mcp:theirs")
		d.cli.Answer("Comment added to it", "", 0)
		s.ok("add_task_comment", args{"task_id": open, "body": "x"})
		Contains(t, strings.Join(d.cli.Argv(), " "), "--author=external-mcp")
		d.cli.Answer("", "kanban: /secret/path has the key sk-secret", 1)
		Lacks(t, s.fails("backend_error", "add_task_comment", args{"task_id": open, "body": "x"}), "secret")
	}
	d.serve(t, allowing("", "")...).fails("forbidden", "list_agents", nil)

	WriteFile(t, filepath.Join(d.home, "kanban", "boards", "shop", "board.json"), `{"project_id": "p_1"}`)
	Contains(t, d.serve(t, allowing("shop", "builder")...).fails("forbidden", "create_task", args{"title": "x", "assignee": "builder", "idempotency_key": "k"}), "project")
}

func TestBackendServesNothingElse(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	rules, bearer := allowing("default", "builder"), "Authorization: Bearer "+backendToken
	backend := d.backend(t, rules)
	for _, c := range []struct {
		method, path, body, header string
		want                       int
	}{
		{"GET", "/healthz", "", "X: y", 200}, {"GET", "/v1/agents", "", bearer, 200},
		{"GET", "/v1/agents", "", "X: y", 401}, {"GET", "/v1/agents", "", bearer + "x", 401}, {"GET", "/mcp", "", "X: y", 401},
		{"POST", "/mcp", "{}", bearer, 404}, {"GET", "/v1/tasks", "", bearer, 404}, {"DELETE", "/v1/tasks/" + d.task, "", bearer, 404},
		{"POST", "/v1/tasks", `{"title":"x","assignee":"builder","idempotency_key":"k","workspace":"dir:/"}`, bearer, 400},
		{"POST", "/v1/tasks", `{"title":"` + strings.Repeat("x", 201) + `","assignee":"builder","idempotency_key":"k"}`, bearer, 400},
		{"POST", "/v1/tasks", `{"title":"` + strings.Repeat("x", 200_000) + `"}`, bearer, 400},
	} {
		status, _ := backend.request(c.method, c.path, c.body, c.header)
		Equal(t, c.method+" "+c.path, status, c.want)
	}
	Lacks(t, clientOf(t, backend, append(rules, "HERMES_KANBAN_TOKEN=wrong-token")).fails("unauthorized", "list_agents", nil)+backend.stderr.String(), "wrong-token", backendToken)
	Contains(t, clientOf(t, backend, append(rules, "HERMES_KANBAN_URL=http://hermes.invalid")).fails("not_configured", "list_agents", nil), "unencrypted")
	Contains(t, run(t, command(d.home, "kanban-backend")).stderr, "HERMES_KANBAN_BACKEND_TOKEN")

	readOnly := command(d.home, "kanban-backend", "--read-only")
	readOnly.Env = append(readOnly.Env, "HERMES_KANBAN_BACKEND_TOKEN="+backendToken)
	Contains(t, run(t, readOnly).stderr, "--read-only")

	doctor := func() outcome {
		cmd := command(d.home, "doctor")
		cmd.Env = append(cmd.Env, rules...)
		return run(t, cmd)
	}
	Contains(t, doctor().stdout, "lack the skill kanban-team-workflow")
	WriteFile(t, filepath.Join(d.home, "profiles", "builder", "skills", "devops", "kanban-team-workflow", "SKILL.md"), "")
	Equal(t, "with the skill", doctor().status, 0)
}
