package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

// Each file that people type works as editors save it, and a typo names the file and the line.
func TestFilesThatPeopleType(t *testing.T) {
	t.Parallel()
	const target = `[{"target_id": "app", "node_id": "n", "hostname": "h", "vm_name": "v",` + "\n" + `"ip_address": "127.0.0.1", "repo_path": "~",` + "\n" + `"role": "mixed-node", "git_ready": true}]`
	for _, c := range []struct {
		file, text, arguments, proof string
		// typos gives the line of each replacement, written as old>new.
		typos map[string]int
	}{{
		"my.env", "# mine\nHERMES_MCP_TOOLSETS=board\nhermes_mcp_read_only=1\n", "call --env-file ~/my.env hb_add_comment", "runs with --read-only",
		map[string]int{"read_only>readonly": 3, "MCP_TOOLSETS>BRIDGE_URL": 2, "=board>='board": 2, "=1> 1": 3, "=1>=ture": 3, "=board>=bord": 2, "TOOLSETS>DENY_CHAT": 2},
	}, {
		"policy.yaml", "# for each message\nprofiles:\n  a:\n    toolsets: [Messaging]\n    read_only: true\n  b: {}\n", "start", "profiles=2",
		map[string]int{"[Messaging]>[message]": 4, "read_only>readonly": 5, " true>": 5, "  b:>  A:": 6, "  a:\n    toolsets: [Messaging]>  a:\n    tools: [hb]\n    toolsets: [hb]": 5, "  b:>  a:": 6},
	}, {
		".config/hermes-mcp-bridge/config.toml", "API_KEY = 'k'\napi_url = 'http://hermes.invalid'\n", "call hermes_ask prompt=x", "to hermes.invalid unencrypted",
		map[string]int{"api_url>api_ulr": 2, "'k'>k": 1, "'k'>1": 1, "http:>htp:": 2},
	}, {
		".config/hermes-mcp/targets.json", target, "call --toolsets opencode list_targets", `"role":"mixed-node"`,
		map[string]int{"git_ready>git_redy": 3, "true>\"yes\"": 3, "mixed->mix-": 3, `"~">"app"`: 2, `"~",>"~"`: 3, `"~",>"~,`: 2},
	}, {
		"projects/shop/factory-project.yaml", "owner: someone\nrepo_url: r\nBoard: sales\nrepo_urls: []\n", "call hb_import_spec project=shop spec_ref=openspec:x base_commit=abcdef1", `Board \"sales\"`,
		map[string]int{"Board>bord": 3, "Board>baord": 3, "repo_url>repo-url": 2, "sales>my board": 3, "owner>repo_alias": 1, ": r\n>: [r]\n": 2},
	}, {
		".hermes/channel_aliases.json", "{\"Telegram\":\n{\"7\": \"Lab\"}}", "call channels_list", `"target":"telegram:7"`,
		map[string]int{`"Lab">Lab`: 2, `"Lab">7`: 2, `{"7": "Lab"}>["7"]`: 1, "Telegram>telegarm": 1, "Telegram>Whatsap": 1, `m":>m:`: 1},
	}} {
		home := filepath.Join(t.TempDir(), ".hermes")
		WriteFile(t, filepath.Join(home, "channel_directory.json"), "{}")
		saidOf := func(text string) string {
			WriteFile(t, filepath.Join(filepath.Dir(home), c.file), text)
			cmd := command(home, strings.Fields(c.arguments)...)
			cmd.Env = append(cmd.Env, "HERMES_PROJECTS_BASE=~/projects")
			result := run(t, cmd)
			return result.stdout + result.stderr
		}
		for _, saved := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n"), strings.ReplaceAll(c.text, "\n", "\r"), "\n" + strings.ReplaceAll(c.text, "\n", "  \n\n")} {
			Contains(t, saidOf(saved), c.proof)
		}
		Lacks(t, saidOf(""), "panic", "runtime error")
		for typo, line := range c.typos {
			old, mistyped, _ := strings.Cut(typo, ">")
			said := saidOf(strings.Replace(c.text, old, mistyped, 1))
			Contains(t, said, filepath.Base(c.file), fmt.Sprint("line ", line))
			Lacks(t, said, "access.", "gatewayclient.", "strconv.")
		}
	}
}

func TestAStrayCharacterInTheAliasesIsShownAsTyped(t *testing.T) {
	t.Parallel()
	home := ScratchHome(t)
	WriteFile(t, filepath.Join(home, "channel_directory.json"), "{}")
	for text, shown := range map[string]string{`{"slack": {“7”: "Lab"}}`: "'“'", `{"slack"：{}}`: "'：'", `{"slack": {'7'}}`: `'\\''`} {
		WriteFile(t, filepath.Join(home, "channel_aliases.json"), text)
		Contains(t, run(t, command(home, "call", "channels_list")).stdout, "line 1: invalid character "+shown)
	}
}

func TestTokensAreNotExpanded(t *testing.T) {
	t.Parallel()
	file := WriteFile(t, filepath.Join(t.TempDir(), "env"), "BOARD_MCP_TOKENS=$ADMIN:admin")
	Contains(t, run(t, command(ScratchHome(t), "start", "--env-file", file)).stderr, "not expanded")
}
