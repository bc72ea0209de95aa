package gatewayclient

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxSessionName is the longest session_id, in bytes, that a caller can choose.
const MaxSessionName = 64

// maxHistoryBytes keeps a request well under the gateway's 10 MB.
const maxHistoryBytes = 2 << 20

// namespace starts the id of each Hermes session of a caller, so that none can
// name a chat's session or another caller's.
func namespace(caller string) string {
	digest := sha256.Sum256([]byte(caller))
	return fmt.Sprintf("mcp-%x-", digest[:8])
}

// sessionID spells a caller's name for a session in characters that are safe in a path.
func sessionID(caller, name string) string {
	var id strings.Builder
	for _, b := range []byte(name) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' {
			id.WriteByte(b)
		} else {
			fmt.Fprintf(&id, "~%02x", b)
		}
	}
	return namespace(caller) + id.String()
}

// splitSessionID reverses sessionID, and reports whether id has that form.
func splitSessionID(id string) (owner, name string, ok bool) {
	size := len(namespace(""))
	if len(id) <= size || !strings.HasPrefix(id, "mcp-") {
		return "", "", false
	}
	name, err := url.PathUnescape(strings.ReplaceAll(id[size:], "~", "%"))
	return id[:size], name, err == nil
}

type turn struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// abandoned closes a prompt that got no final answer. Left open, Hermes would
// join it to the next prompt and carry it out.
var abandoned = turn{"assistant", "[That request was cancelled or failed. I will not carry it out unless asked again.]"}

// historyOf turns a stored transcript into what a run should remember: Hermes
// stores a run's turns, but does not read them back.
func historyOf(rows gjson.Result) (history []turn) {
	open := false
	for _, row := range rows.Array() {
		role, content := row.Get("role").Str, row.Get("content").Str
		if role != "user" && role != "assistant" || strings.TrimSpace(content) == "" {
			continue
		}
		if open && role == "user" {
			history = append(history, abandoned)
		}
		history, open = append(history, turn{role, content}), role == "user" || row.Get("tool_calls.0").Exists()
	}
	if open {
		history = append(history, abandoned)
	}
	size, start := 0, len(history)
	for i, entry := range slices.Backward(history) {
		if size += len(entry.Content); size > maxHistoryBytes {
			break
		}
		if entry.Role == "user" {
			start = i
		}
	}
	return history[start:]
}
