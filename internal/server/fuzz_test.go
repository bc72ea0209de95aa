package server

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

func FuzzStdioLines(f *testing.F) {
	for _, seed := range []string{
		"[]", "null", "{", `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"x","arguments":{}}}`, `{"jsonrpc":"2.0","id":2,"method":"tools/call"}`,
		`[{"jsonrpc":"2.0","id":"a","method":"ping"}]`, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`, `{"jsonrpc":"2.0","id":3,"result":{}}`,
	} {
		f.Add(seed)
	}
	logger := slog.New(slog.DiscardHandler)
	f.Fuzz(func(t *testing.T, line string) {
		var out bytes.Buffer
		in := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}` + "\n" + line + "\n" + `{"jsonrpc":"2.0","id":"still alive","method":"ping"}` + "\n"
		Must(t, Stdio{Registry: tools.NewRegistry(nil, tools.Selection{}, logger), In: strings.NewReader(in), Out: &out, Logger: logger}.Serve(t.Context()))
		Contains(t, out.String(), "still alive")
		for reply := range bytes.Lines(out.Bytes()) {
			Equal(t, "a reply is JSON", json.Valid(reply), true)
		}
	})
}
