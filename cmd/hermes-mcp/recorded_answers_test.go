package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

// TestRecordedAnswers asks what upstream was asked, on homes that real
// releases wrote. Each exception is a difference listed in docs/migrating.md.
func TestRecordedAnswers(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v0.6", "v0.13", "v0.17", "v0.20"} {
		t.Run(release, func(t *testing.T) {
			home := CopyShared(t, "homes", release)
			p := parity{serve(t, home), release}
			for _, entry := range gjson.Parse(ReadFile(t, filepath.Join(home, "upstream-answers.json"))).Array() {
				p.check(entry)
			}
		})
	}
}

type parity struct {
	*session
	release string
}

func (p parity) check(entry gjson.Result) {
	tool, given, want := entry.Get("tool").Str, entry.Get("arguments"), entry.Get("result")
	arguments, _ := given.Value().(map[string]any)
	reply, what := p.Call(tool, arguments), tool+given.Get("@ugly").Raw
	got := reply.Body()
	switch {
	case entry.Get("is_error").Bool():
		loose := given.Get("limit").Raw == "null" || given.Get("message_id").Type == gjson.Number
		crashedOnNullName := given.Get("search").Exists()
		Equal(p.t, what+" is accepted", reply.Err() == nil, loose || crashedOnNullName)
	case want.Get("error").Exists() && reply.Err() == nil:
		// Only an ended chat, or a message that compaction archived, is found by us alone.
		chat := p.ok("conversation_get", args{"session_key": arguments["session_key"]})
		archived := slices.Contains(texts(p.history(chat.Get("session_key").Str), "id"), given.Get("message_id").Str)
		Equal(p.t, what+" is ended or archived", !chat.Get("active").Bool() || archived, true)
	case p.release == "v0.6" && given.Get("limit").Exists() && given.Get("limit").Int() < 1:
		Equal(p.t, what+" is clamped", got.Get("count").Int(), 1)
	case want.Get("error").Exists():
		p.holds(what, got, want)
	case tool == "conversations_list":
		p.checkList(what, arguments, got, want)
	case tool == "messages_read":
		p.checkRead(what, given, got, want)
	case tool == "attachments_fetch":
		p.checkAttachments(what, arguments, got, want)
	case tool == "channels_list" && (p.release == "v0.6" || p.release == "v0.13"):
		Equal(p.t, what+" finds channels", got.Get("count").Int() > 0, given.Get("platform").Str != "matrix")
	case tool == "events_poll":
		Equal(p.t, what+" replays no history", got.Get("events").Raw, "[]")
	default:
		p.holds(what, got, want)
	}
}

// holds wants every field of upstream's answer in ours, with its type and value.
func (p parity) holds(what string, got, want gjson.Result) {
	switch {
	case want.IsObject():
		for name, value := range want.ForEach {
			p.holds(what+"."+name.Str, got.Get(gjson.Escape(name.Str)), value)
		}
	case want.IsArray():
		Equal(p.t, what+" length", len(got.Array()), len(want.Array()))
		for i, value := range want.Array() {
			p.holds(fmt.Sprint(what, ".", i), got.Get(fmt.Sprint(i)), value)
		}
	case !got.Exists():
		p.t.Errorf("%s is missing", what)
	default:
		Equal(p.t, what, got.Value(), want.Value())
	}
}

func (p parity) checkList(what string, arguments args, got, want gjson.Result) {
	if p.release != "v0.20" || !got.Get("conversations.#(active==false)").Exists() {
		p.holds(what, got, want)
		return
	}
	arguments["limit"] = 200
	active := p.ok("conversations_list", arguments).Get("conversations.#(active==true)#")
	for i, row := range want.Get("conversations").Array() {
		p.holds(what, active.Get(fmt.Sprint(i)), row)
	}
}

func (p parity) checkRead(what string, given, got, want gjson.Result) {
	p.holds(what, got, want.Get("{session_key,total_in_session}"))
	rewritten := strings.Contains(want.Raw, "[CONTEXT ")
	ours := got.Get("messages").Array()
	if !rewritten {
		current := slices.DeleteFunc(slices.Clone(ours), func(m gjson.Result) bool { return m.Get("session_id").Exists() })
		Equal(p.t, what+" ids", texts(current, "id"), column(want, "messages", "id"))
	}
	if given.Get("limit").Exists() {
		p.holds(what, got, want.Get("{count}"))
	}
	for _, message := range want.Get("messages").Array() {
		text := strings.TrimSuffix(message.Get("content").Str, "\n[screenshot]")
		if strings.HasPrefix(text, "[CONTEXT ") || strings.HasPrefix(text, "[Your active task list") {
			continue
		}
		at := slices.IndexFunc(ours, func(m gjson.Result) bool {
			return m.Get("role").Str == message.Get("role").Str && m.Get("content").Str == text
		})
		if at < 0 {
			p.t.Errorf("%s lacks, or misplaces, %s", what, message.Raw)
			continue
		}
		if !rewritten { // else we give the original of upstream's copy
			p.holds(what, ours[at], message.Get("{id,timestamp}"))
		}
		ours = ours[at+1:]
	}
}

func (p parity) checkAttachments(what string, arguments args, got, want gjson.Result) {
	switch theirs := want.Get("attachments").Array(); {
	case len(theirs) == 0:
		for _, kind := range column(got, "attachments", "kind") {
			Equal(p.t, what+" adds only inbound notes", kind != "", true)
		}
	case int64(len(theirs)) > got.Get("count").Int():
		// Upstream cuts a path at its first space, keeps its quotes, and reports a tag in code.
		for i, path := range column(got, "attachments", "path") {
			Contains(p.t, path, strings.Trim(theirs[i].Get("path").Str, `"`))
		}
		Equal(p.t, what+" count", got.Get("count").Int(), int64(len(theirs)-1))
		Contains(p.t, p.ok("message_get", arguments).Get("content").Str, "`MEDIA:")
	default:
		p.holds(what, got, want)
	}
}
