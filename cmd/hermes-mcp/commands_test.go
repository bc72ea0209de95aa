package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestCommands(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, "v0.17")
	for _, c := range []struct {
		arguments string
		status    int
		want      string
	}{
		{"version", 0, "hermes-mcp "},
		{"completion bash", 0, "hermes-mcp"},
		{"call", 0, "messages_search"},
		{"call messages_read limit=1 session_key=" + chat.Key, 0, `"content":"3"`},
		{"call messages_read session_key=nobody", 1, `"code":"not_found"`},
		{"call messages_read session_key=telegram:1001", 1, `"candidates":["` + chat.Key},
		{"call messages_read session_key=ada", 1, `"candidates":["` + chat.Key},
		{"call messages_read session_key=ada --deny-chat telegram:*", 1, `conversations_list."}`},
		{"call conversations_list platform=telegarm", 0, `"candidates":["telegram"]`},
		{"call messages_search platform=telegarm", 0, `"candidates":["telegram"]`},
		{"call messages_send target=Ada message=x", 1, `"candidates":["telegram:1001`},
		{"cal", 1, "\ncall\n"},
		{"call messages_read key=x", 1, "Valid arguments: session_key"},
		{"call messages_read oops", 1, "key=value"},
		{"call messages_read --help", 0, "call messages_read session_key=…"},
		{"call create_task --help --toolsets opencode", 0, "target_id=…"},
		{"call create_task --help", 0, "assignee=…"},
		{"call --help", 0, "TOOL --help"},
		{"config claude-code --channel --channel-from telegram:1", 0, "--channel --channel-from telegram:1"},
		{"config claude-code --channel", 1, "--channel-from"},
		{"call no_such_tool", 1, "conversations_list"},
		{"call messages_search query=flowerpot --demo", 0, "blue flowerpot"},
		{"doctor", 0, "before Hermes 0.18"},
		{"doctor --home /no/such/home", 1, "Fix: Pass --home"},
		{"doctor -p ghost", 1, `profile "ghost" does not exist`},
		{"doctor -p ../x", 1, "Invalid profile name"},
		{"serve --toolsets nope", 1, "Choose from: messaging"},
		{"serve --deny-chat 12345", 1, "platform:chat_id"},
		{"serve --allow-chat=", 1, "is empty"},
		{"doctor --deny-chat telegram:dm:1001", 0, "no known chat matches"},
		{"serve --media-root /no/such", 1, "not a folder"},
		{"serve --nope", 1, "serve --help"},
		{"config emacs", 1, "claude-code"},
	} {
		result := run(t, command(home.Dir, strings.Fields(c.arguments)...))
		Equal(t, c.arguments, result.status, c.status)
		Contains(t, result.stdout+result.stderr, c.want)
	}
	left, err := filepath.Glob(filepath.Join(filepath.Dir(home.Dir), "hermes-mcp-demo-*"))
	Must(t, err)
	Equal(t, "demo homes left behind", left, nil)
}

func TestFlagsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	list := func(variable string, flags ...string) outcome {
		cmd := command(home.Dir, append([]string{"call", "conversations_list"}, flags...)...)
		cmd.Env = append(cmd.Env, variable)
		return run(t, cmd)
	}
	Contains(t, list("HERMES_MCP_DENY_CHAT=slack:*,telegram:1001").stdout, `"count":0`)
	Contains(t, list("HERMES_MCP_HOME=/no/such", "--home", home.Dir).stdout, `"count":1`)
	Contains(t, list("HERMES_MCP_READ_ONLY=maybe").stderr, "HERMES_MCP_READ_ONLY", "Use 1 or 0")
}

func TestConfigStartsTheSameServer(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(filepath.Dir(ScratchHome(t)), `it's a "home" $HOME`)
	home := CreateHome(t, dir, sample.Options{})
	home.Chat(ada)
	home.Chat(sample.DM("slack", "D1", "Ben"))
	fromJSON := func(text string) []string {
		return texts(gjson.Get(text, "mcpServers.hermes.[command,args]|@flatten").Array(), "@this")
	}
	for client, parse := range map[string]func(string) []string{
		"claude-desktop": fromJSON,
		"cursor":         fromJSON,
		"codex": func(text string) []string {
			var file struct {
				Servers map[string]launch `toml:"mcp_servers"`
			}
			Must(t, toml.Unmarshal([]byte(text), &file))
			return append([]string{file.Servers["hermes"].Command}, file.Servers["hermes"].Args...)
		},
		"claude-code": func(text string) []string {
			_, words, _ := strings.Cut(text, " -- ")
			return strings.Split(strings.TrimSpace(run(t, exec.Command("sh", "-c", `printf '%s\n' `+words)).stdout), "\n")
		},
	} {
		argv := parse(run(t, command(dir, "config", client, "--deny-chat", "slack:*")).stdout)
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env, cmd.Dir = []string{}, os.TempDir()
		Equal(t, client, column(connect(t, cmd).ok("conversations_list", nil), "conversations", "target"), []string{"telegram:1001"})
	}
}

func TestTailPrintsInertLines(t *testing.T) {
	t.Parallel()
	const hostile = "red\x1b[31m\nnext\u202e\u009b"
	home := NewHome(t, Current)
	chat, board := home.Chat(sample.DM("telegram", "1", "Ada"+hostile)), NewBoard(t, home.Dir, "default")
	for _, flag := range []string{"--json=false", "--json"} {
		cmd, stdout, stderr := command(home.Dir, "tail", flag), &output{}, &output{}
		cmd.Stdout, cmd.Stderr = stdout, stderr
		Must(t, cmd.Start())
		Eventually(t, "tail follows", func() bool { return strings.Contains(stderr.String(), "Following") })
		chat.Say("user", hostile)
		Eventually(t, "a line is printed", func() bool { return strings.HasSuffix(stdout.String(), "\n") })
		task := board.Add(hostile, nil)
		Eventually(t, "the task is printed", func() bool { return strings.Contains(stdout.String(), task) })
		Must(t, cmd.Process.Signal(syscall.SIGINT))
		Must(t, cmd.Wait())
		line, other, _ := strings.Cut(strings.TrimSpace(stdout.String()), "\n")
		Contains(t, line, "Ada", "red", "next")
		Contains(t, other, "created", "red", "next")
		Lacks(t, line+other, "\x1b", "\n", "\u202e", "\u009b")
		if flag == "--json" {
			Equal(t, "content", gjson.Get(line, "content").Str, hostile)
		}
	}
}

func TestColourIsTheOnlyEscape(t *testing.T) {
	const hostile = "a\x1b]0;title\a\u009b2J"
	for _, s := range []screen{{}, {width: 60}, {width: 60, coloured: true}} {
		text := s.paint(red, hostile) + s.wrap(strings.Repeat(hostile+" ", 9), 10)
		Equal(t, "coloured", strings.HasPrefix(text, "\x1b[31m"), s.coloured)
		Equal(t, "wrapped", strings.Contains(text, "\n"), s.width > 0)
		Lacks(t, strings.NewReplacer("\x1b[31m", "", "\x1b[0m", "").Replace(text), "\x1b", "\a", "\u009b")
	}
}

func TestHelpShowsOnlyTheFlagsThatMatter(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"version", "completion bash", "companion install", "kanban-backend", "tail", "serve"} {
		help := run(t, command(ScratchHome(t), strings.Fields(name+" --help")...)).stdout
		Lacks(t, help, "true|false", "default false")
		Equal(t, name, strings.Contains(help, "--allow-always"), name == "serve")
		for flag := range strings.FieldsSeq(sharedFlagsOf[strings.Fields(name)[0]]) {
			Contains(t, help, "--"+flag+" ")
		}
	}
}
