package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func homeWithAPI(t *testing.T) (string, *APIServer) {
	home, _ := chatWithPast(t, Current)
	api := NewAPIServer(t, "hermes-agent", "root-key")
	home.WriteFile(".env", []byte("\ufeff# Hermes's own\r\nPEM=\"not\r\nours\"\r\n\r\n"+strings.ReplaceAll("export "+api.Env(), "\n", "\r\n")))
	return home.Dir, api
}

func TestAskRemembersAndNeverRevivesAPrompt(t *testing.T) {
	t.Parallel()
	home, api := homeWithAPI(t)
	s, name := serve(t, home), "../20300101_chat"
	first := s.ok("hermes_ask", args{"prompt": "one", "session_id": name})
	Equal(t, "answer", first.Get("[status,session_id,response]").Raw, fmt.Sprintf(`["completed",%q,"echo: one"]`, name))
	Equal(t, "event", s.ok("events_wait", args{"after_cursor": first.Get("cursor").Int()}).Get("event.[type,job_id]").Raw, `["job",`+first.Get("job_id").Raw+"]")
	Equal(t, "failure", s.ok("hermes_ask", args{"prompt": "FAIL: 1", "session_id": name}).Get("[status,error]").Raw, `["failed","scripted"]`)
	slow := s.ok("hermes_ask", args{"prompt": "SLEEP: 1", "session_id": name, "wait_seconds": 0}).Get("job_id").Str
	Contains(t, s.fails("busy", "hermes_ask", args{"prompt": "two", "session_id": name}), slow)

	s.Kill()
	s = serve(t, home)
	Equal(t, "after a restart", s.ok("hermes_check", args{"job_id": slow}).Get("[status,session_id]").Raw, fmt.Sprintf(`["running",%q]`, name))
	for range 2 {
		Equal(t, "cancel", s.ok("hermes_cancel", args{"job_id": slow}).Get("status").Str, "cancelled")
	}
	Equal(t, "cancel of an ended job", s.ok("hermes_cancel", args{"job_id": first.Get("job_id").Str}).Get("status").Str, "completed")
	s.ok("hermes_ask", args{"prompt": "two", "session_id": name})
	started, _ := api.Seen()
	last := gjson.Parse(started[len(started)-1])
	Equal(t, "history", last.Get("conversation_history.#.role").Raw, `["user","assistant","user","assistant","user","assistant"]`)
	Lacks(t, last.Get("session_id").Str, "/", "..")
	Equal(t, "events", column(s.ok("events_poll", nil), "events", "status"), []string{"cancelled", "completed"})
	for _, id := range []string{"run_none", "default:../models", "nonsense"} {
		s.fails("not_found", "hermes_check", args{"job_id": id})
	}
}

func TestJobLimitsResetAndLoss(t *testing.T) {
	t.Parallel()
	home, api := homeWithAPI(t)
	s, long := serve(t, home), strings.Repeat("答え\"", 30_000)
	page := s.ok("hermes_ask", args{"prompt": long})
	text := page.Get("response").Str
	for page.Get("has_more").Bool() {
		page = s.ok("hermes_check", args{"job_id": page.Get("job_id").Str, "offset": page.Get("next_offset").Int()})
		text += page.Get("response").Str
	}
	Equal(t, "a long answer", text, "echo: "+long)

	sleep := args{"prompt": "SLEEP: 1", "wait_seconds": 0}
	for range gatewayclient.MaxRuns {
		s.ok("hermes_ask", sleep)
	}
	s.fails("busy", "hermes_ask", sleep)
	Equal(t, "reset", s.ok("hermes_reset", nil).Get("jobs.#(status==cancelled)#|#").Int(), gatewayclient.MaxRuns)
	job := s.ok("hermes_ask", sleep).Get("job_id").Str
	api.Kill()
	Equal(t, "status", s.ok("hermes_check", args{"job_id": job, "wait_seconds": 60}).Get("status").Str, "lost")
	Contains(t, s.fails("unreachable", "hermes_ask", sleep), "hermes gateway start")
	s.ok("conversations_list", nil)
}

func TestJobApprovalsWithoutTheCompanion(t *testing.T) {
	t.Parallel()
	home, api := homeWithAPI(t)
	s := serve(t, home)
	job := s.ok("hermes_ask", args{"prompt": "RUN: a\nRUN: b\nRUN: c"})
	Equal(t, "status", job.Get("status").Str, "waiting_for_approval")
	queued := []gjson.Result{s.await(), s.await(), s.await()}
	Contains(t, s.fails("companion_unavailable", "permissions_respond", args{"id": queued[1].Get("approval_id").Str, "decision": "allow-once"}), "oldest")
	for i, decision := range []string{"deny", "allow-once", "deny"} {
		s.respond(queued[i], decision)
	}
	s.ok("hermes_check", args{"job_id": job.Get("job_id").Str, "wait_seconds": 60})
	events, _ := s.poll()
	Equal(t, "events", texts(events, "outcome"), []string{"deny", "allow-once", "deny", ""})

	job = s.ok("hermes_ask", args{"prompt": "RUN: unseen"})
	s.Kill()
	s = serve(t, home)
	id := s.ok("hermes_check", args{"job_id": job.Get("job_id").Str}).Get("approvals.0.id").Str
	s.fails("forbidden", "permissions_respond", args{"id": id, "decision": "allow-once"})
	s.ok("permissions_respond", args{"id": id, "decision": "deny"})
	_, answers := api.Seen()
	Equal(t, "answers", answers, []string{"deny a", "once b", "deny c", "deny unseen"})
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	home, _ := homeWithAPI(t)
	solo := NewAPIServer(t, "solo", "solo-key")
	WriteFile(t, filepath.Join(home, "profiles", "solo", ".env"), solo.Env())
	WriteFile(t, filepath.Join(home, "profiles", "ignored", ".env"), "API_SERVER_KEY=root-key\n")
	s := serve(t, home)
	ofSolo := serve(t, home, "-p", "solo")
	Contains(t, s.ok("hermes_ask", args{"prompt": "hi", "profile": "Solo"}).Get("job_id").Str, "solo:")
	Contains(t, ofSolo.ok("hermes_ask", args{"prompt": "hi", "profile": "default"}).Get("job_id").Str, "default:")
	ofSolo.ok("hermes_ask", args{"prompt": "hi"})
	started, _ := solo.Seen()
	Equal(t, "runs in its own gateway", len(started), 2)
	s.fails("profile_unreachable", "hermes_ask", args{"prompt": "hi", "profile": "ignored"})
	s.fails("profile_unreachable", "hermes_ask", args{"prompt": "hi", "profile": "ghost"})
	s.fails("invalid_argument", "hermes_ask", args{"prompt": "hi", "profile": "../x"})
	Contains(t, s.ok("hermes_status", nil).Raw, `reachable profiles: default, solo"`)

	// A clone has the root's port, key and name.
	named := NewAPIServer(t, "my-bot", "root-key").Env() + "API_SERVER_MODEL_NAME=my-bot\n"
	WriteFile(t, filepath.Join(home, ".env"), named)
	WriteFile(t, filepath.Join(home, "profiles", "clone", ".env"), named)
	s.ok("hermes_ask", args{"prompt": "hi"})
	s.fails("profile_unreachable", "hermes_ask", args{"prompt": "hi", "profile": "clone"})
}

func TestBridgeSettings(t *testing.T) {
	t.Parallel()
	home, _ := homeWithAPI(t)
	fromFile, fromVariable := NewAPIServer(t, "file", "file-key"), NewAPIServer(t, "variable", "variable-key")
	redirect := httptest.NewServer(http.RedirectHandler(fromVariable.URL+"/v1/models", http.StatusTemporaryRedirect))
	defer redirect.Close()
	file := filepath.Join(filepath.Dir(home), ".config", "hermes-mcp-bridge", "config.toml")
	with := func(variables ...string) *session { return serveWith(t, home, variables...) }
	hi := args{"prompt": "hi"}
	WriteFile(t, file, fmt.Sprintf("\ufeffapi_url = \"%s/v1/\"\r\n\r\napi_key = 'file-key'\r\ntimeout_seconds = 1\r\nmodel = \"hermes-agent\"\r\n", fromFile.URL))
	Equal(t, "the default wait", with().ok("hermes_ask", args{"prompt": "SLEEP: 1"}).Get("status").Str, "running")
	with("HERMES_BRIDGE_API_URL="+fromVariable.URL, "HERMES_BRIDGE_API_KEY=variable-key").ok("hermes_ask", hi)
	for _, api := range []*APIServer{fromFile, fromVariable} {
		started, _ := api.Seen()
		Equal(t, api.Key, len(started), 1)
	}
	Lacks(t, with("HERMES_BRIDGE_API_KEY=wrong-key").fails("unauthorized", "hermes_ask", hi), "wrong-key")
	Contains(t, with("HERMES_BRIDGE_API_URL=http://hermes.invalid:8642").fails("not_configured", "hermes_ask", hi), "unencrypted")
	Contains(t, with("HERMES_BRIDGE_API_URL="+redirect.URL, "HERMES_BRIDGE_API_KEY=variable-key").fails("not_configured", "hermes_ask", hi), "redirects")
	with("HERMES_MCP_DEMO=1", "HERMES_BRIDGE_API_URL="+fromFile.URL, "HERMES_BRIDGE_API_KEY=file-key").fails("not_configured", "hermes_ask", hi)
	for _, typo := range []string{"\napi_kye = 'hush'\n", "\napi_key = hush\n"} {
		WriteFile(t, file, typo)
		failure := with().fails("invalid_file", "hermes_ask", hi)
		Contains(t, failure, "config.toml, line 2")
		Lacks(t, failure, "hush")
	}
}
