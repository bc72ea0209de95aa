package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// longestPause is more than the 0.25 s that ends a block of copies.
const longestPause = 400 * time.Millisecond

// TestRecordedRewrites replays every commit that real Hermes releases made
// during rewrites, and polls after each.
func TestRecordedRewrites(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.json", "older/*.json"} {
		files, err := filepath.Glob(filepath.Join(Shared(t, "homes", "rewrites"), pattern))
		if err != nil || len(files) == 0 {
			t.Fatalf("no scenario matches %s: %v", pattern, err)
		}
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				t.Parallel()
				replayRecording(t, gjson.Parse(ReadFile(t, file)), strings.HasPrefix(pattern, "older"))
			})
		}
	}
}

func replayRecording(t *testing.T, scenario gjson.Result, rowByRow bool) {
	home, err := sample.Open(CopyShared(t, "homes", scenario.Get("base").Str))
	Must(t, err)
	defer func() { Must(t, home.Close()) }()
	home.Exec("PRAGMA synchronous = off")
	said, earlier := map[string]int{}, serve(t, home.Dir)
	for _, key := range column(earlier.ok("conversations_list", nil), "conversations", "session_key") {
		for _, message := range earlier.history(key) {
			said[key+spoken(message, "content")]++
		}
	}
	Must(t, earlier.Close())
	s := serve(t, home.Dir)

	var got []gjson.Result
	poll := func() {
		events, gaps := s.poll()
		Equal(t, "gaps", texts(gaps, "@this"), nil)
		got = append(got, events...)
	}
	steps := scenario.Get("steps").Array()
	for i, step := range steps {
		applyStep(home, step)
		if poll(); rowByRow {
			pause := longestPause
			if i+1 < len(steps) {
				pause = min(pause, time.Duration((steps[i+1].Get("at").Float()-step.Get("at").Float())*float64(time.Second)))
			}
			time.Sleep(pause)
			poll()
		}
	}

	describe := func(event gjson.Result, id, text string) string {
		return fmt.Sprintf("%s %s %s: %s", event.Get(id), event.Get("session_key"), event.Get("role"),
			sessionstore.Clip(event.Get(text).Str, sessionstore.EventTextLimit))
	}
	var gotLines, wantLines []string
	for _, event := range got {
		gotLines = append(gotLines, describe(event, "message_id", "content"))
	}
	for _, event := range scenario.Get("expected_events").Array() {
		said[event.Get("session_key").Str+spoken(event, "text")]++
		if line := describe(event, "id", "text"); !event.Get("may_miss").Bool() || slices.Contains(gotLines, line) {
			wantLines = append(wantLines, line)
		}
	}
	Equal(t, "events", gotLines, wantLines)

	for key, final := range scenario.Get("final").ForEach {
		Equal(t, "session", s.ok("conversation_get", args{"session_key": key.Str}).Get("session_id").Str, final.Get("session_id").Str)
		// Our history holds the recorded one, and the chat's other sessions too.
		recorded, inRecord, inOurs := final.Get("history").Array(), map[string]int{}, map[string]int{}
		for _, message := range recorded {
			inRecord[spoken(message, "text")]++
		}
		for _, message := range s.history(key.Str) {
			line := spoken(message, "content")
			if len(recorded) > 0 && line == spoken(recorded[0], "text") {
				recorded = recorded[1:]
			}
			if inOurs[line]++; inOurs[line] > max(inRecord[line], said[key.Str+line]) {
				t.Errorf("more often in our history than it was said: %s", message.Raw)
			}
		}
		Equal(t, "missing from our history", texts(recorded, "text"), nil)
	}
}

func spoken(message gjson.Result, textField string) string {
	return message.Get("role").Str + ": " + sessionstore.Clip(message.Get(textField).Str, 2000)
}

func applyStep(home *sample.Home, step gjson.Result) {
	switch {
	case step.Get("sessions_json").Exists():
		home.WriteFile("sessions/sessions.json", []byte(step.Get("sessions_json").Raw))
	case step.Get("vacuum").Exists():
		home.Exec("VACUUM")
	default:
		home.Transaction(func() {
			for _, op := range step.Get("ops").Array() {
				applyOp(home, op)
			}
		})
	}
}

func applyOp(home *sample.Home, op gjson.Result) {
	var values []any
	each := func(object, suffix, separator string) string {
		var parts []string
		for name, value := range op.Get(object).ForEach {
			parts, values = append(parts, name.Str+suffix), append(values, value.Value())
		}
		return strings.Join(parts, separator)
	}
	var query string
	switch table := op.Get("table").Str; op.Get("op").Str {
	case "insert":
		names := each("row", "", ", ")
		query = fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", table, names, strings.Repeat(", ?", len(values)-1))
	case "update":
		query = fmt.Sprintf("UPDATE %s SET %s WHERE %s", table, each("set", " = ?", ", "), each("where", " = ?", " AND "))
	default:
		query = fmt.Sprintf("DELETE FROM %s WHERE %s", table, each("where", " = ?", " AND "))
	}
	home.Exec(query, values...)
}
