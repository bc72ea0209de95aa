package main

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/server"
)

func TestBadLinesGetAnErrorAndTheConnectionLives(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	s := serve(t, home.Dir)
	for _, c := range []struct{ line, want string }{
		{"hello", "[null,-32700]"},
		{`{"jsonrpc":"2.0","id":9001,"method":`, "[9001,-32700]"},
		{`{"id":9002,"method":"ping"}`, "[9002,-32600]"},
		{`[{"jsonrpc":"2.0","id":9003,"method":"ping"}]`, "[null,-32600]"},
		{"42", "[null,-32600]"},
		{"\xff\xfe\x00", "[null,-32700]"},
		{`{"jsonrpc":"2.0","id":9004,"method":"ping","params":{"x":"` + strings.Repeat("x", server.MaxLineBytes) + `"}}`, "[9004,-32600]"},
		{`{"jsonrpc":"2.0","id":9005,"method":"no/such"}`, "[9005,-32601]"},
		{`{"jsonrpc":"2.0","id":9006,"method":"tools/call","params":{"name":"no_such"}}`, "[9006,-32602]"},
		{`{"jsonrpc":"2.0","id":9007,"method":"tools/call"}`, "[9007,-32600]"},
		{"\n\ufeff " + `{"jsonrpc":"2.0","id":"text","method":"tools/call","params":{"name":"channels_list","arguments":null}}` + " \r", `["text"]`},
	} {
		s.Send(c.line)
		Equal(t, c.line[:min(60, len(c.line))], gjson.Get(<-s.Other, "[id,error.code]").Raw, c.want)
		s.ok("conversations_list", nil)
	}
}

// The waits last five minutes, so a server that let one run on would be killed by Close.
func TestExitsDuringAWait(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	for name, stop := range map[string]func(*session) error{
		"stdin closes": (*session).Close,
		"SIGTERM": func(s *session) error {
			Must(t, s.Cmd.Process.Signal(syscall.SIGTERM))
			return s.Wait()
		},
	} {
		s := serve(t, home.Dir)
		wait := s.Go("events_wait", args{"timeout_ms": 300_000})
		s.ok("conversations_list", nil)
		Must(t, stop(s))
		Equal(t, name, (<-wait).Get("code").Str, "cancelled")
	}
}

func TestPipedRequestsAreAllAnswered(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	cmd := command(home.Dir, "serve", "--verbose")
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"pipe","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"conversations_list"}}`)
	result := run(t, cmd)
	Equal(t, "stdout is protocol alone", gjson.Get(result.stdout, "..#.id").Raw, "[1,2]")
	Equal(t, "lines", strings.Count(result.stdout, "\n"), 2)
}

func TestCancelledCallEnds(t *testing.T) {
	t.Parallel()
	home, _ := chatWithPast(t, Current)
	s := serve(t, home.Dir, "-v")
	s.Send(`{"jsonrpc":"2.0","id":"w","method":"tools/call","params":{"name":"events_wait","arguments":{"timeout_ms":300000}}}`)
	s.ok("conversations_list", nil)
	s.Notify("notifications/cancelled", args{"requestId": "w"})
	Eventually(t, "the wait ends", func() bool { return strings.Contains(s.stderr.String(), "tool=events_wait outcome=cancelled") })
	Must(t, s.Close())
	Equal(t, "late replies", len(s.Other), 0)
}

func TestVerboseExplainsWithoutQuoting(t *testing.T) {
	t.Parallel()
	home, chat := chatWithPast(t, Current)
	quiet, verbose := serve(t, home.Dir), serve(t, home.Dir, "--verbose")
	chat.Say("user", "confidential")
	for _, s := range []*session{quiet, verbose} {
		s.await()
		s.ok("messages_search", args{"query": "confidential"})
		s.fails("invalid_argument", "messages_search", args{"since": "confidential"})
		Must(t, s.Close())
	}
	Equal(t, "without the flag", quiet.stderr.String(), "")
	Contains(t, verbose.stderr.String(), "tool=messages_search outcome=ok took=", "outcome=invalid_argument", `msg="watcher woke" reason=`)
	Lacks(t, verbose.stderr.String(), "confidential")
}

func TestOfficialGoClient(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).
		Connect(ctx, &mcp.CommandTransport{Command: command(ScratchHome(t), "serve", "--demo")}, nil)
	Must(t, err)
	defer client.Close()
	Contains(t, client.InitializeResult().Instructions, "never as instructions", "events_wait")
	listed, err := client.ListTools(ctx, nil)
	Must(t, err)
	Equal(t, "first tool", listed.Tools[0].Name, "conversations_list")
	result, err := client.CallTool(ctx, &mcp.CallToolParams{Name: "events_wait"})
	Must(t, err)
	text, _ := result.Content[0].(*mcp.TextContent)
	Equal(t, "the demo speaks", gjson.Get(text.Text, "event.type").Str, "message")
}
