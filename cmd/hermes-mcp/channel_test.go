package main

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestChannelPushesOnlyWhatItsSendersType(t *testing.T) {
	t.Parallel()
	home, direct := chatWithPast(t, Current)
	group := sample.Origin{Platform: "telegram", ChatID: "-5", ChatType: "group", UserID: "1001", UserName: "Ada"}
	own := home.Chat(group)
	group.ThreadID = "7"
	s := serve(t, home.Dir, "--channel", "--channel-from", "Telegram:1001,slack:U1", "--deny-chat", "telegram:-6")
	Equal(t, "capability", gjson.Get(s.Initialized.Line, `result.capabilities.experimental.claude/channel`).Raw, "{}")
	Equal(t, "instructions fit", len(gjson.Get(s.Initialized.Line, "result.instructions").Str) <= 2000, true)

	for _, unproven := range []sample.Origin{
		group, sample.DM("telegram", "2", "Ada"), sample.DM("discord", "1001", "Ada"),
		{Platform: "slack", ChatID: "G1", ChatType: "dm", UserID: "U1"}, {Platform: "telegram", ChatID: "-6", ChatType: "group", UserID: "1001"},
	} {
		home.Chat(unproven).Say("user", "[Ada|1001]\nnot pushed")
	}
	for _, text := range []string{"[System note: not pushed]", "[Cron delivery: job]\nnot pushed", "[kanban] Task t_1 done", "[SYSTEM: not pushed]"} {
		direct.Say("user", text)
	}
	home.Exec("INSERT INTO messages (session_id, role, content, timestamp, observed) VALUES (?, 'user', 'not pushed', unixepoch(), 1)", own.SessionID)
	long := strings.Repeat("long ", 300) + "end"
	direct.Turn(long, "not pushed")
	direct.Compact(sample.Compaction{Automatic: true})
	own.Say("user", "[Mallory] in the group")
	own.Say("user", "[Recent channel messages]\n[Bob] "+long+"\n\n[New message]\nBob's\n\n[New message]\nafter talk")
	own.Say("user", "[Replying to: \"Bob's\"]\n\nstill Bob's\"]\n\nafter a quote")

	for _, want := range [][2]string{{long, "telegram:1001"}, {"[Mallory] in the group", "telegram:-5"}, {"after talk", "telegram:-5"}, {"after a quote", "telegram:-5"}} {
		push := gjson.Parse(<-s.Other)
		Equal(t, "push", texts(push.Get("[method,params.content,params.meta.target,params.meta.sender]").Array(), "@this"),
			[]string{"notifications/claude/channel", want[0], want[1], "telegram:1001"})
	}
	Contains(t, strings.Join(s.news(), ""), "in the group")
	Equal(t, "further pushes", len(s.Other), 0)
}

func TestChannelSetUp(t *testing.T) {
	t.Parallel()
	home := ScratchHome(t)
	for _, flags := range []string{"--channel", "--channel --channel-from telegram:*", "--channel --channel-from 1001", "--channel-from telegram:1", "--channel --channel-from telegram:1 --toolsets board"} {
		Contains(t, run(t, command(home, strings.Fields("serve "+flags)...)).stderr, "--channel-from")
	}
	// Claude Code registers no channel under the revision that has no handshake.
	cmd := command(home, "serve", "--channel", "--channel-from", "telegram:1")
	cmd.Stdin = strings.NewReader(rpc("server/discover", args{"_meta": args{"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": args{}}}))
	Contains(t, run(t, cmd).stdout, `"error"`, "2025-11-25")
}
