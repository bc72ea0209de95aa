//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

var longAnswer = strings.Repeat("a long answer. ", 27_000) + "end"

// scriptedModel does what the last prompt's "DO:" says, and answers once a tool has run.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	request := gjson.ParseBytes(raw)
	last := request.Get("messages.@reverse.0")
	_, order, _ := strings.Cut(last.Get("content").String(), "DO:")
	verb, operand, _ := strings.Cut(order, " ")
	shell, pathName := "bash", "filePath"
	if request.Get(`tools.#(function.name=="shell")`).Exists() {
		shell, pathName = "shell", "path"
	}
	delta, reason := args{"role": "assistant", "content": "All done."}, "stop"
	call := func(name string, input args) {
		arguments, _ := tools.Encode(input)
		delta, reason = args{"role": "assistant", "tool_calls": []args{{"index": 0, "id": "call_1", "type": "function", "function": args{"name": name, "arguments": arguments}}}}, "tool_calls"
	}
	switch verb {
	case "fail":
		WriteJSON(w, http.StatusBadRequest, args{"error": args{"message": "the model refuses"}})
		return
	case "ramble":
		delta["content"] = longAnswer
	case "write":
		call("write", args{pathName: operand, "content": "new\n"})
	case "shell":
		call(shell, args{"command": operand, "description": "a command"})
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, choice := range []args{{"index": 0, "delta": delta}, {"index": 0, "delta": args{}, "finish_reason": reason}} {
		chunk, _ := tools.Encode(args{"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": []args{choice}})
		fmt.Fprintf(w, "data: %s\n\n", chunk)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func TestRealOpenCode(t *testing.T) {
	programs := filepath.SplitList(os.Getenv(realhermes.OpenCodeVariable))
	if len(programs) == 0 {
		t.Skip("needs " + realhermes.OpenCodeVariable)
	}
	model := httptest.NewServer(http.HandlerFunc(scriptedModel))
	defer model.Close()
	for _, program := range programs {
		w := newWorkshop(t, "")
		Must(t, exec.Command("git", "init", "-q", w.repo).Run())
		config := filepath.Join(w.dir, ".config", "opencode")
		WriteFile(t, filepath.Join(config, "opencode.json"), `{"model": "local/m", "small_model": "local/m", "enabled_providers": ["local"], "autoupdate": false,
			"lsp": false, "formatter": false, "share": "disabled", "permission": {"edit": {"*": "allow", "*guarded*": "ask"}},
			"provider": {"local": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "`+model.URL+`/v1", "apiKey": "k"}, "models": {"m": {}}}}}`)
		// These keep it from downloading its plugin kit.
		Must(t, os.Mkdir(filepath.Join(config, "node_modules"), 0o700))
		WriteFile(t, filepath.Join(config, "package-lock.json"), `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`)
		w.variables[1] = "HERMES_MCP_OPENCODE_BIN=" + program
		s := w.serve("OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1")
		do := func(want, text string, more ...any) gjson.Result {
			t.Helper()
			task := s.ok("run_task", coding("--please DO:"+text, append(more, "timeout_ms", 50_000)...))
			Equal(t, program+": "+text+": "+task.Get("error").Str, task.Get("status").Str, want)
			return task
		}
		edit := do("succeeded", "write "+w.repo+"/made.txt")
		Equal(t, "artifacts", edit.Get("[summary,artifacts.#.filename]").Raw, `["`+targetPrefix+`All done.",["made.txt"]]`)
		Contains(t, do("failed", "fail", "session_id", edit.Get("metadata.session_id").Str).Get("error").Str, "the model refuses")
		Equal(t, "artifacts after a rejection", do("failed", "write "+w.repo+"/guarded.txt").Get("artifacts").Raw, "[]")
		Equal(t, "artifacts of an unknown agent", do("failed", "write "+w.repo+"/other.txt", "agent", "nobody").Get("artifacts").Raw, "[]")
		Equal(t, "a long answer is whole", s.wholeSummary(do("succeeded", "ramble")) == targetPrefix+longAnswer, true)
		do("succeeded", "shell git push 2>../refusal")
		Contains(t, ReadFile(t, filepath.Join(w.dir, "refusal")), "push_allowed")

		task := idOf(s.ok("submit_task", coding("DO:shell sleep 200 & echo $! $$ $PPID >../pids; wait")))
		gone := w.awaitStrays()
		Equal(t, "cancelled", endingOf(s.ok("cancel_task", task)), "cancelled cancelled_during_execution")
		gone()
	}
}

// TestLiveTarget spends one model call on the user's own configuration.
func TestLiveTarget(t *testing.T) {
	target := os.Getenv("HERMES_MCP_TEST_LIVE_TARGET")
	if target == "" {
		t.Skip("needs HERMES_MCP_TEST_LIVE_TARGET")
	}
	result := run(t, exec.Command(binary, "call", "--toolsets=opencode", "--executor=opencode", "--state-dir="+t.TempDir(),
		"run_task", "target_id="+target, "directory=.", "agent=plan", "text=Answer with the word READY, and use no tool."))
	Contains(t, result.stdout+result.stderr, `"succeeded"`)
	Contains(t, gjson.Get(result.stdout, "summary").Str, "READY")
}
