//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

const (
	targetPrefix = "oc@vm@127.0.0.1: "
	answerEvents = `{"type":"text","sessionID":"ses_1","part":{"text":%q}}` + "\n" + `{"type":"step_finish","sessionID":"ses_1","part":{"reason":"stop"}}` + "\n"
	// strayWork leaves processes as OpenCode does: in a session of their own, orphaned, or with no environment.
	strayWork = `(python3 -c 'import os,time; os.setsid(); print(os.getpid(), flush=True); time.sleep(200)' >>../pids &)
(env -i /bin/sleep 200 & echo $! >>../pids; wait) & echo $$ >>../pids; wait`
)

// workshop is a repository, its target "app", and a stand-in for OpenCode that runs its prompt as a shell script.
type workshop struct {
	t                      *testing.T
	home, dir, repo, state string
	variables              []string
}

func targetJSON(id, repo, more string) string {
	return fmt.Sprintf(`{"target_id": %q, "node_id": "n", "hostname": "localhost", "vm_name": "vm", "ip_address": "127.0.0.1", "repo_path": %q, "opencode_ready": true%s}`, id, repo, more)
}

func newWorkshop(t *testing.T, version string) workshop {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	w := workshop{t: t, home: filepath.Join(dir, "no-hermes"), dir: dir, repo: filepath.Join(dir, "app"), state: filepath.Join(dir, ".local", "state", "hermes-mcp")}
	WriteFile(t, filepath.Join(w.repo, "src", "main.txt"), "old\n")
	w.targets("[" + targetJSON("app", w.repo, "") + "]")
	program := WriteFile(t, filepath.Join(dir, "stand-in"), fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && { echo '%s'; exit; }\n"+
		"echo \"$*\" >%[2]s/argv; cat >%[2]s/prompt; . %[2]s/prompt\n", version, dir))
	Must(t, os.Chmod(program, 0o700))
	w.variables = []string{"HERMES_MCP_TOOLSETS=opencode", "HERMES_MCP_OPENCODE_BIN=" + program, "PATH=" + os.Getenv("PATH")}
	return w
}

func (w workshop) targets(text string) {
	WriteFile(w.t, filepath.Join(w.dir, ".config", "hermes-mcp", "targets.json"), text)
}

func (w workshop) serve(variables ...string) *session {
	return serveWith(w.t, w.home, append(variables, w.variables...)...)
}

func (w workshop) answer(text string) string {
	return "cat " + WriteFile(w.t, filepath.Join(w.t.TempDir(), "events"), fmt.Sprintf(answerEvents, text))
}

func coding(text string, more ...any) args {
	task := args{"target_id": "app", "text": text, "directory": "."}
	for i := 0; i < len(more); i += 2 {
		task[fmt.Sprint(more[i])] = more[i+1]
	}
	return task
}

func idOf(task gjson.Result) args { return args{"task_id": task.Get("task_id").Str} }

func endingOf(task gjson.Result) string {
	return task.Get("status").Str + " " + task.Get("metadata.dispatch_status").Str
}

func (s *session) wholeSummary(task gjson.Result) string {
	whole := task.Get("summary").Str
	for task.Get("next_offset").Exists() {
		task = s.ok("get_task", args{"task_id": task.Get("task_id").Str, "offset": task.Get("next_offset").Int()})
		whole += task.Get("summary").Str
	}
	return whole
}

// awaitStrays waits for three processes to name themselves, and returns a check that they are gone.
func (w workshop) awaitStrays() (gone func()) {
	var pids []string
	Eventually(w.t, "the task's processes", func() bool {
		text, _ := os.ReadFile(filepath.Join(w.dir, "pids"))
		pids = strings.Fields(string(text))
		return len(pids) == 3
	})
	Must(w.t, os.Remove(filepath.Join(w.dir, "pids")))
	return func() {
		w.t.Helper()
		for _, text := range pids {
			pid, _ := strconv.Atoi(text)
			Eventually(w.t, "the end of process "+text, func() bool {
				stat, _ := os.ReadFile("/proc/" + text + "/stat")
				return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
			})
		}
	}
}

func TestRecordedOpenCodeRuns(t *testing.T) {
	t.Parallel()
	failures := map[string]string{
		"length-limit": "token limit", "model-error-400": "fake model failure", "model-error-500": "fake model failure", "model-error-after-text": "fake model failure",
		"model-unreachable": "connect", "permission-rejected": "rejected permission", "unknown-model": "error", "unknown-agent": "not found", "stream-cut-loop.head": "broke off",
	}
	for version, flags := range map[string]string{"1.19.5": "run --pure --format json --dir /", "opencode v2.2.5": "run --standalone --format json --title="} {
		w := newWorkshop(t, version)
		s := w.serve()
		recordings, _ := filepath.Glob(filepath.Join(Shared(t, "recordings", "opencode", "cli-"+strings.TrimPrefix(version, "opencode v")), "*.jsonl"))
		for _, path := range recordings {
			name, script := strings.TrimSuffix(filepath.Base(path), ".jsonl"), "cat "+path
			if strings.HasPrefix(name, "model-") || strings.HasPrefix(name, "unknown-") {
				script += "; exit 1"
			} else if strings.HasSuffix(name, ".head") {
				script = "while sleep 0.01; do " + script + "; done"
			}
			task, want := s.ok("run_task", coding(script)), "succeeded completed"
			if cause := failures[name]; cause != "" {
				want = "failed failed"
				Contains(t, task.Get("error").Str, targetPrefix, cause)
				Lacks(t, task.Get("error").Str, "content-type")
			}
			Equal(t, name, endingOf(task), want)
			Contains(t, task.Get("metadata.execution_handle").Str, "session:ses_")
		}
		Contains(t, ReadFile(t, filepath.Join(w.dir, "argv")), flags)
	}
}

func TestCodingTaskTellsTheTruth(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	for _, name := range []string{"same", "gone"} {
		WriteFile(t, filepath.Join(w.repo, name), "same\n")
	}
	s := w.serve("HERMES_MCP_SECRET=ours")
	prompt := "# --version \"x\" api_key=kept\ncp -p main.txt ../../time; echo new >main.txt; touch -r ../../time main.txt; echo \"$PWD$HERMES_MCP_SECRET\" >../made; echo same >../same; rm ../gone; " + w.answer("oc@a@b: done\u2028token=\"a b\", next")
	reply := s.Call("run_task", coding(prompt, "directory", "src", "session_id", nil, "agent", "-x", "timeout_ms", nil))
	task := reply.Body()
	Equal(t, "structured", gjson.Get(reply.Line, "result.structuredContent").Raw, task.Raw)
	Equal(t, "summary", task.Get("summary").Str, targetPrefix+"done\u2028token=[REDACTED], next")
	Equal(t, "prompt", ReadFile(t, filepath.Join(w.dir, "prompt")), prompt)
	Equal(t, "folder", ReadFile(t, filepath.Join(w.repo, "made")), w.repo+"/src\n")
	Contains(t, ReadFile(t, filepath.Join(w.dir, "argv")), "--agent=-x")
	Equal(t, "artifacts", s.ok("get_artifacts", idOf(task)).Get("artifacts.#.[filename,change]").Raw, `[["gone","deleted"],["made","added"],["main.txt","modified"]]`)

	s.fails("invalid_argument", "run_task", coding("true", "session_id", "ses_1"))
	s.fails("not_found", "run_task", coding("true", "session_id", "ses_other"))
	long := strings.Repeat("é<\"word\"> ", 40_000) + "end"
	task = s.ok("run_task", coding(w.answer(long), "session_id", "ses_1", "directory", "src"))
	Equal(t, "a long answer is whole", s.wholeSummary(task) == targetPrefix+long, true)

	for script, cause := range map[string]string{
		"printf '\\033[91mno such\\033[0m thing' >&2; exit 1": "status 1: no such thing", "echo 1.19.5": "before the model finished",
		"echo 'Falling back to default agent' >&2; sleep 60": "no primary agent", "head -c 68000000 /dev/zero; sleep 60": "64 MiB",
	} {
		Contains(t, s.ok("run_task", coding(script)).Get("error").Str, cause)
	}
	rejected := `echo '{"type":"tool_use","part":{"tool":"write","state":{"status":"error","error":"This run cannot ask the user for permission"}}}'; `
	reply = <-s.Request("tools/call", args{"name": "run_task", "arguments": coding(rejected + w.answer("done")), "_meta": args{"progressToken": 1}})
	Contains(t, reply.Get("error").Str, "refused a permission")
	Contains(t, <-s.Other, "notifications/progress", "used write (error)")
	_ = s.Close()
	for line := range strings.Lines(s.stderr.String()) {
		Equal(t, "a log line is JSON", gjson.Get(line, "msg").Str, "task ended")
		Lacks(t, line, "api_key", "done", "thing")
	}
}

func TestNoProcessOutlivesItsTask(t *testing.T) {
	t.Parallel()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // under nohup the servers would inherit its being ignored
	w := newWorkshop(t, "1.19.5")
	other := w.serve()
	finished := other.ok("run_task", coding(w.answer("kept")))
	for want, end := range map[string]func(s *session, task args){
		"cancelled cancelled_during_execution by another server": func(_ *session, task args) { other.ok("cancel_task", task) },
		"cancelled cancelled_during_execution at end of input":   func(s *session, _ args) { _ = s.Close() },
		"cancelled cancelled_during_execution at a hang-up": func(s *session, _ args) {
			Must(t, s.Cmd.Process.Signal(syscall.SIGHUP))
			_ = s.Wait()
		},
		"failed interrupted_on_startup": func(s *session, _ args) {
			s.Kill()
			Equal(t, "recovered", w.serve().ok("health", nil).Get("startup_recovered_tasks").Int(), 1)
			Equal(t, "target", other.ok("get_target", args{"target_id": "app"}).Get("state").Str, "degraded")
		},
	} {
		s := w.serve()
		task := idOf(s.ok("submit_task", coding(strayWork)))
		gone := w.awaitStrays()
		Equal(t, "a live server's task", endingOf(w.serve().ok("get_task", task)), "running running")
		Contains(t, other.fails("busy", "submit_task", coding("true")), "target busy: app")
		end(s, task)
		gone()
		Contains(t, want, endingOf(other.ok("get_task", task)))
	}
	running := other.Go("run_task", coding(`echo '{"type":"step_start","sessionID":"ses_2"}'; `+strayWork, "timeout_ms", 3000))
	gone := w.awaitStrays()
	Equal(t, "other calls go on", other.ok("list_targets", nil).Get("targets.0.state").Str, "busy")
	Contains(t, (<-running).Body().Raw, "timed out", "session:ses_2")
	gone()
	Equal(t, "a finished task", w.serve().ok("cancel_task", idOf(finished)).Raw, finished.Raw)
}

func TestFailedImportDoesNotUndoRecovery(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	WriteFile(t, filepath.Join(w.state, "tasks_state.json"), "[{")
	survivor, killed := w.serve(), w.serve()
	survivor.ok("health", nil)
	killed.ok("submit_task", coding(strayWork))
	gone := w.awaitStrays()
	killed.Kill()
	Contains(t, survivor.ok("health", nil).Raw, "was not imported", `"startup_recovered_tasks":1`)
	gone()
}

func TestCreatedTasksBlockNothing(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "2.2.5")
	s := w.serve()
	first, second := idOf(s.ok("create_task", coding(w.answer("first")))), idOf(s.ok("create_task", coding("true")))
	Equal(t, "cancelled", endingOf(s.ok("cancel_task", second)), "cancelled cancelled_before_dispatch")
	s.fails("already_started", "submit_task", second)
	later := w.serve()
	Equal(t, "submitted", later.ok("submit_task", first).Get("status").Str, "queued")
	Eventually(t, "its end", func() bool { return s.ok("get_task", first).Get("summary").Str == targetPrefix+"first" })

	Must(t, os.Remove(filepath.Join(w.dir, "stand-in")))
	Equal(t, "no program", endingOf(s.ok("run_task", coding("true"))), "failed failed_before_completion")
	Contains(t, s.ok("health", nil).Raw, `"ok":false`, "--opencode-bin")
	Contains(t, w.serve("HERMES_MCP_EXECUTOR=mock").ok("run_task", coding("x")).Raw, `"status":"succeeded"`, `"mock:task_`, `"artifacts":[]`)
	Contains(t, run(t, command(w.home, "serve", "--toolsets", "kanban,opencode")).stderr, "both have")
}

func TestTargetsHoldTheirTasks(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	s := w.serve()
	Must(t, os.Symlink(w.dir, filepath.Join(w.repo, "link")))
	for _, directory := range []string{"..", w.repo + "/../.config", "link", "missing", "src/main.txt", w.dir} {
		s.fails("invalid_argument", "create_task", coding("x", "directory", directory))
	}
	for _, bad := range []args{coding(" "), coding(strings.Repeat("x", 20_001)), coding("x", "timeout_ms", 0), coding("x", "task_id", "task_1"), {"task_id": "task_1", "timeout_ms": 5}, {}} {
		s.fails("invalid_argument", "submit_task", bad)
	}
	app := targetJSON("app", w.repo, "")
	for text, cause := range map[string]string{
		"[]": "no target", "[\n" + app + ",\n" + app + "]": "line 3", "[\n\n" + app + ",]": "line 3", `[{"target_id": "x"}]`: "node_id is required",
		"[" + targetJSON("app", w.repo, `, "git_ready": "false"`) + "]": "git_ready", "[" + targetJSON("app", w.repo, `, "chat_id": 1`) + "]": "chat_id",
		"[" + targetJSON("app", w.repo, `, "opencode_ready": false`) + "]": "twice",
	} {
		w.targets(text)
		Contains(t, s.fails("invalid_file", "list_targets", nil), "targets.json", cause)
	}
	w.targets("\ufeff[\r\n" + targetJSON("inner", w.repo+"/src", "") + ",\r\n\r\n" + targetJSON("outer", w.repo, "") + "," + targetJSON("off", w.repo, `, "state": "Offline"`) + "]")
	s.fails("not_found", "run_task", coding("x"))
	s.fails("target_unavailable", "run_task", coding("x", "target_id", "off"))
	s.ok("submit_task", coding("sleep 60", "target_id", "inner"))
	s.fails("busy", "run_task", coding("x", "target_id", "outer"))

	w.targets("[" + targetJSON("app", w.dir+"/missing", "") + "]")
	Contains(t, run(t, command(w.home, "doctor", "--toolsets=opencode", "--opencode-bin=/usr/bin/false")).stdout, "repo_path", "gave no version")
}

func TestGitObeysTheTarget(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	setup := exec.Command("sh", "-ec", "git init -q --bare ../origin; git init -q; git remote add origin "+w.dir+"/origin; git -c user.name=t -c user.email=t@t commit -qm t --allow-empty")
	setup.Dir = w.repo
	Must(t, setup.Run())
	s := w.serve()
	for _, push := range []bool{false, true} {
		for _, pull := range []bool{false, true} {
			w.targets("[" + targetJSON("app", w.repo, fmt.Sprintf(`, "push_allowed": %t, "pull_allowed": %t`, push, pull)) + "]")
			s.ok("run_task", coding("for verb in '-c a.b=c push origin HEAD' '-C src fetch'; do git $verb >&2 && echo true || echo false; done >../allowed"))
			Equal(t, "push and pull", ReadFile(t, filepath.Join(w.dir, "allowed")), fmt.Sprintf("%t\n%t\n", push, pull))
		}
	}
}

func TestExecutorState(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	peers, peerFile := ReadFile(t, Shared(t, "recordings", "opencode", "peer", "state", "tasks_state.json")), filepath.Join(w.state, "tasks_state.json")
	WriteFile(t, peerFile, peers[:900])
	Contains(t, w.serve().ok("health", nil).Raw, "was not imported")
	WriteFile(t, peerFile, peers)
	s := w.serve()
	for _, task := range gjson.Parse(peers).Array() {
		if task.Get("completed_at").Str != "" {
			Equal(t, "an imported task", s.ok("get_task", idOf(task)).Value(), task.Value())
		}
	}
	WriteFile(t, peerFile, "it is not read again")
	Equal(t, "healthy", w.serve().ok("health", nil).Get("ok").Bool(), true)
	path := filepath.Join(w.state, "opencode.db")
	for _, suffix := range []string{"", "-wal"} {
		info, err := os.Stat(path + suffix)
		Must(t, err)
		Equal(t, "permissions", info.Mode().Perm(), 0o600)
	}
	db := sqlx.MustOpen("sqlite", path)
	defer db.Close()
	db.MustExec("PRAGMA user_version = 99")
	Contains(t, w.serve().fails("state_unusable", "create_task", coding("x")), "upgrade")
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob(Root("testdata", "stored", "opencode-*.sql"))
	Must(t, err)
	Equal(t, "there are dumps", len(dumps) > 0, true)
	for _, dump := range dumps {
		w := newWorkshop(t, "1.19.5")
		Must(t, os.MkdirAll(w.state, 0o700))
		db, records := sqlx.MustOpen("sqlite", filepath.Join(w.state, "opencode.db")), []string{}
		db.MustExec(strings.ReplaceAll(ReadFile(t, dump), "/srv/app", w.repo))
		Must(t, db.Select(&records, "SELECT record FROM tasks"))
		Must(t, db.Close())
		s := w.serve()
		for _, record := range records {
			Equal(t, dump, s.ok("get_task", idOf(gjson.Parse(record))).Value(), gjson.Parse(record).Value())
		}
		Equal(t, "its session goes on", s.ok("run_task", coding(w.answer("more"), "session_id", "ses_1")).Get("status").Str, "succeeded")
	}
}

func TestArtifactsPastTheirLimitAreCounted(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	task := w.serve().ok("run_task", coding("seq 10001 | xargs touch; "+w.answer("done")))
	Equal(t, "kept and omitted", task.Get("[artifacts_total,metadata.artifacts_omitted]").Raw, "[10000,1]")
}

func TestCancellingTheCallEndsItsTask(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "1.19.5")
	s := w.serve()
	task := idOf(s.ok("create_task", coding("sleep 200")))
	status := func(want string) func() bool {
		return func() bool { return s.ok("get_task", task).Get("status").Str == want }
	}
	s.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":"run","method":"tools/call","params":{"name":"run_task","arguments":{"task_id":%q}}}`, task["task_id"]))
	Eventually(t, "it runs", status("running"))
	s.Notify("notifications/cancelled", args{"requestId": "run"})
	Eventually(t, "it is cancelled", status("cancelled"))
}
