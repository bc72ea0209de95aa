package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const sentByCLI = "a plugin's banner\n{\n  \"success\": true\n}\n"

func homeWithChannels(t *testing.T) *sample.Home {
	home, _ := chatWithPast(t, Current)
	home.Chat(sample.Origin{Platform: "discord", ChatID: "900", ChatName: "jam", ChatType: "thread", ThreadID: "900", ParentChatID: "11"})
	home.WriteFile("channel_directory.json", []byte(`{"platforms": {
		"telegram": [{"id": "-5", "name": "Ops"}, {"id": "-5:7", "name": "Ops", "thread_id": "7"}, {"id": "2", "name": "Sam"}, {"id": "3", "name": "sam"}, {"id": "4", "name": "77"}],
		"discord": [{"id": "11", "name": "general", "guild": "Makers"}, {"id": "12", "name": "general", "guild": "Work"}, {"id": "13", "name": "dev-news"}],
		"matrix": [{"id": "!room:example.org", "name": "Lobby"}],
		"mattermost": [{"id": "abcdefghij", "name": "town-square"}]}}`))
	return home
}

func TestTargets(t *testing.T) {
	t.Parallel()
	home, cli := homeWithChannels(t), NewCLI(t)
	cli.Answer(sentByCLI, "", 0)
	check := func(s *session, cases map[string]string) {
		for target, want := range cases {
			before := cli.Runs()
			reply := s.Call("messages_send", args{"target": target, "message": "hi"})
			if reply.Err() != nil {
				Contains(t, target+" "+reply.Body().Raw, strings.Fields(want)...)
				Equal(t, target+" was sent", cli.Runs(), before)
				continue
			}
			Equal(t, target, []string{reply.Get("target").Str, cli.Argv()[3]}, []string{want, "--to=" + want})
		}
	}
	check(serve(t, home.Dir, "--hermes-bin", cli.Path), map[string]string{
		"Telegram: 1001": "telegram:1001", "telegram:ada": "telegram:1001", ada.Key(): "telegram:1001", "telegram": "telegram",
		"telegram:#ops": "telegram:-5", "telegram:-5:7": "telegram:-5:7", "telegram:-5:8": "telegram:-5:8",
		"telegram:77": "telegram:77", "telegram:#77": "telegram:4", "discord:Work/#general": "discord:12", "discord:900": "discord:900:900",
		"matrix:lobby": "matrix:!room:example.org", "matrix:!room:example.org:$e": "matrix:!room:example.org:$e",
		"telegram:Sam": "ambiguous_target telegram:2 telegram:3", "discord:#general": "ambiguous_target discord:11 discord:12",
		"discord:#dev": "unknown_target discord:13", "telegram:": "unknown_target", "telegram:1001:abc": "unknown_target", "telegram:#": "unknown_target", "--help": "unknown_target",
		"agent:main:telegram:dm:9": "not_found", "mattermost:#town-square": "companion_unavailable home", "mattermost:777:55": "unknown_target",
		"Lobby": "unknown_target matrix:!room", "Jam": "unknown_target discord:900",
	})
	scoped := serve(t, home.Dir, "--hermes-bin", cli.Path, "--deny-chat", "telegram:1001,telegram:3,discord:11")
	check(scoped, map[string]string{
		"telegram:sam": "telegram:2", "slack:C0123ABCD": "slack:C0123ABCD",
		"telegram:1001": "unknown_target", "telegram:01001": "unknown_target", "telegram:@ada_handle": "unknown_target", "telegram:1001:5": "unknown_target",
		"telegram": "unknown_target", ada.Key(): "not_found", "discord:900": "unknown_target", "discord:12:900": "unknown_target",
	})
	Lacks(t, scoped.fails("unknown_target", "messages_send", args{"target": "telegram:a", "message": "x"}), "Ada", "1001")
}

func TestIDsAreReadAsHermesReadsThem(t *testing.T) {
	for _, c := range gjson.Parse(ReadFile(t, Shared(t, "recordings", "gateway", "send-target-parsing.json"))).Array() {
		platform, reference, _ := strings.Cut(c.Get("target").Str, ":")
		chat, ok := chatscope.ParseID(platform, reference)
		Equal(t, c.Get("target").Str, []any{ok, chat.ThreadID}, []any{c.Get("explicit").Bool(), c.Get("thread_id").Str})
	}
}

func TestRecordedAnswersOfHermesSend(t *testing.T) {
	t.Parallel()
	cli := NewCLI(t)
	s := serve(t, homeWithChannels(t).Dir, "--hermes-bin", cli.Path)
	for _, c := range gjson.Parse(ReadFile(t, Shared(t, "recordings", "gateway", "send-cli.json"))).Array() {
		if !slices.Contains(texts(c.Get("argv").Array(), "@this"), "--file") {
			continue
		}
		cli.Answer(c.Get("stdout").Str, c.Get("stderr").Str, int(c.Get("exit").Int()))
		reply, hermes := s.Call("messages_send", args{"target": "ntfy", "message": "x"}), gjson.Parse(c.Get("stdout").Str)
		if c.Get("exit").Int() != 0 {
			Contains(t, reply.Get("code").Str+reply.Get("error").Str, "send_failed", hermes.Get("error").Str)
			continue
		}
		const fields = "{success,chat_id,message_id,note,warnings}"
		Equal(t, c.Get("name").Str, reply.Get(fields).Value(), hermes.Get(fields).Value())
	}
}

func TestSendingWithTheCLI(t *testing.T) {
	t.Parallel()
	home, cli, root := homeWithChannels(t), NewCLI(t), t.TempDir()
	cli.Answer(sentByCLI, "", 0)
	cmd := command(home.Dir, "serve", "--hermes-bin", cli.Path, "--media-root", root)
	cmd.Env = append(cmd.Env, "HERMES_BRIDGE_API_KEY=hush", "BOARD_MCP_TOKENS=hush")
	s := connect(t, cmd)

	const text = "--help; $(reboot) 日本\nSocial media: a curse"
	file := WriteFile(t, filepath.Join(root, "a b.pdf"), "x")
	s.ok("messages_send", args{"target": "telegram:2", "message": text, "attachments": file})
	Equal(t, "argv", cli.Argv(), []string{"-p", "default", "send", "--to=telegram:2", "--json", "--file", "-"})
	Equal(t, "stdin", cli.Stdin(), text+"\nMEDIA:\""+file+`"`)
	Contains(t, cli.Env(), "HERMES_HOME="+home.Dir)
	Lacks(t, cli.Env(), "hush")

	for _, tag := range []string{"MEDIA:/etc/passwd", "see media: ~/x", "Medıa:\u00a0'x'", "MEDIA:\nC:\\x", "MED[[as_document]]IA:/x"} {
		s.fails("companion_unavailable", "messages_send", args{"target": "telegram:2", "message": tag})
	}
	Must(t, os.Symlink(home.WriteFile(".env", nil), filepath.Join(root, "link")))
	for _, path := range []string{filepath.Join(home.Dir, "state.db"), root + "/link", root + "/../x", "a b.pdf", root, home.WriteFile("cache/images/i.png", nil)} {
		s.fails("invalid_argument", "messages_send", args{"target": "telegram:2", "message": "x", "attachments": path})
	}
	Contains(t, s.fails("invalid_argument", "messages_send", args{"target": "telegram:2", "message": strings.Repeat("x", 50_001)}), "50000")
	Equal(t, "runs", cli.Runs(), 1)

	cli.Answer(`{"success": true, "mirrored": true}`, "", 0)
	Equal(t, "a mirror that is not there", s.ok("messages_send", args{"target": ada.Key(), "message": "x"}).Get("mirrored").Bool(), false)

	keyed := args{"target": "telegram:2", "message": "once", "idempotency_key": "k"}
	cli.Answer(`{"error": "refused"}`, "", 1)
	s.fails("send_failed", "messages_send", keyed)
	cli.Script("kill -9 $$")
	s.fails("outcome_unknown", "messages_send", keyed)
	s.fails("outcome_unknown", "messages_send", keyed)
	Equal(t, "runs", cli.Runs(), 4)
	Contains(t, serve(t, home.Dir).fails("not_configured", "messages_send", keyed), "--hermes-bin")
	serve(t, home.Dir, "--demo", "--hermes-bin", cli.Path).fails("not_configured", "messages_send", keyed)
}

func TestSendingWithTheCompanion(t *testing.T) {
	t.Parallel()
	home, cli := homeWithChannels(t), NewCLI(t)
	cli.Answer(sentByCLI, "", 0)
	gateway := StartGateway(t, home.Dir, "")
	servers := []*session{serve(t, home.Dir, "--hermes-bin", cli.Path), serve(t, home.Dir, "--hermes-bin", cli.Path)}
	s := servers[0]

	keyed := args{"target": "telegram", "message": "MEDIA:/etc/passwd", "idempotency_key": "k"}
	var racing []<-chan stdioclient.Reply
	for i := range 8 {
		racing = append(racing, servers[i%2].Go("messages_send", keyed))
	}
	for _, reply := range racing {
		Equal(t, "result", (<-reply).Get("[target,name,route,mirrored,message_id]").Raw, `["telegram:1001","Ada","companion",true,"1"]`)
	}
	Equal(t, "sent", gateway.Do(nil).Get("sent|@ugly").Raw, `[["1001",null,"MEDIA:/etc/passwd",true]]`)
	Equal(t, "mirrored", s.news(), []string{"MEDIA:/etc/passwd"})
	keyed["message"] = "other"
	s.fails("idempotency_conflict", "messages_send", keyed)
	serve(t, home.Dir).fails("idempotency_conflict", "messages_send", keyed)

	s.fails("send_failed", "messages_send", args{"target": "telegram:404", "message": "x"})
	for range 2 {
		s.fails("outcome_unknown", "messages_send", args{"target": "telegram:408", "message": "x", "idempotency_key": "slow"})
	}
	Equal(t, "attempts, and fallbacks", []int{len(gateway.Do(nil).Get("sent").Array()), cli.Runs()}, []int{3, 0})
	serve(t, home.Dir, "--deny-chat", "telegram:1001").fails("unknown_target", "messages_send", args{"target": "telegram", "message": "x"})

	Equal(t, "a thread that is gone", s.ok("messages_send", args{"target": "telegram:-5:99", "message": "x"}).Get("[target,warnings.#]").Raw, `["telegram:-5",1]`)
	serve(t, home.Dir, "--allow-chat", "telegram:-5:99").fails("unknown_target", "messages_send", args{"target": "telegram:-5:99", "message": "x"})
	s.fails("outcome_unknown", "messages_send", args{"target": "telegram:404", "message": strings.Repeat("in parts ", 600)})
	root := t.TempDir()
	Contains(t, serve(t, home.Dir, "--media-root", root).fails("outcome_unknown", "messages_send",
		args{"target": "telegram:2", "message": "x", "attachments": WriteFile(t, filepath.Join(root, "a.txt"), "a")}), "did not take a.txt")

	Equal(t, "a platform that it lacks", s.ok("messages_send", args{"target": "discord:11", "message": "x"}).Get("route").Str, "cli")
	gateway.Kill()
	s.fails("outcome_unknown", "messages_send", args{"target": "telegram:408", "message": "x", "idempotency_key": "slow"})
	keyed["message"] = "MEDIA:/etc/passwd"
	Equal(t, "a repeat to the home channel", s.ok("messages_send", keyed).Get("replayed").Bool(), true)
	Equal(t, "with the gateway down", s.ok("messages_send", args{"target": "telegram:2", "message": "x"}).Get("route").Str, "cli")
}
