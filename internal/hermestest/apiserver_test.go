package hermestest

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
)

// The fake must answer each recorded request as Hermes did, in all that a client acts on.
func TestAPIServerAnswersAsRecorded(t *testing.T) {
	server := NewAPIServer(t, "hermes-agent", "key")
	api := apiclient.API{URL: server.URL, Token: "key"}
	call := func(method, path string, body any) apiclient.Reply {
		reply, err := api.Call(t.Context(), time.Minute, method, path, body)
		Must(t, err)
		return reply
	}
	// The recording leaves out how these runs were started.
	prompts := map[string]string{"failed": "FAIL: 400", "waiting for approval": "RUN: rm", "deny": "RUN: rm", "running": "SLEEP: 9"}
	// These are about bad requests, the model's memory, load, or a moment that the fake skips.
	skipped := regexp.MustCompile(`remembered|^stopping|^no input|^bad (json|history)|^json array|eleventh|^chat`)
	ids, latest, checked := map[string]string{}, "", 0
	for _, exchange := range gjson.Parse(ReadFile(t, Shared(t, "recordings", "gateway", "api-runs.json"))).Array() {
		name, path, want := exchange.Get("name").Str, exchange.Get("request.path").Str, exchange.Get("response")
		if skipped.MatchString(name) {
			continue
		}
		if prompt := prompts[name]; prompt != "" {
			latest = call(http.MethodPost, "/v1/runs", object{"input": prompt}).Body.Get("run_id").Str
		}
		if recorded := regexp.MustCompile(`run_[0-9a-f]+`).FindString(path); recorded != "" {
			if ids[recorded] == "" {
				ids[recorded] = latest
			}
			path = strings.Replace(path, recorded, ids[recorded], 1)
		}
		if strings.HasSuffix(path, "/events") {
			call(http.MethodGet, path, nil)
		}
		got := call(exchange.Get("request.method").Str, path, exchange.Get("request.body").Value())
		if path == "/v1/runs" {
			latest = got.Body.Get("run_id").Str
		}
		const fields = "{status,last_event,error.code,output,choice,resolved,data.0.content}"
		Equal(t, name, got.Status, int(want.Get("status").Int()))
		Equal(t, name, got.Body.Get(fields).Raw, want.Get("body").Get(fields).Raw)
		checked++
	}
	Equal(t, "exchanges checked", checked > 15, true)
}
