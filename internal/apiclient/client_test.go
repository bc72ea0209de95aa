package apiclient

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

func TestAReplyIsWholeOrRefused(t *testing.T) {
	content := make([]byte, maxReplyBytes+1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		over, _ := strconv.Atoi(r.URL.RawQuery)
		_, _ = w.Write(content[:maxReplyBytes+over])
	}))
	defer server.Close()
	api := API{Name: "the server", URL: server.URL}
	reply, err := api.Call(t.Context(), time.Minute, http.MethodGet, "/?0", nil)
	Must(t, err)
	Equal(t, "length", len(reply.Text), maxReplyBytes)
	for method, code := range map[string]string{http.MethodGet: CodeNoAnswer, http.MethodPost: problem.OutcomeUnknown} {
		_, err := api.Call(t.Context(), time.Minute, method, "/?1", nil)
		Equal(t, method, problem.Is(err, code), true)
		Contains(t, err.Error(), "64 MiB")
	}
}

func TestAServerThatDiesOnAKeptConnection(t *testing.T) {
	for method, code := range map[string]string{http.MethodGet: problem.Unreachable, http.MethodPost: problem.OutcomeUnknown} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/die" {
				_ = server.Listener.Close()
				panic(http.ErrAbortHandler)
			}
		})
		server.Start()
		api := API{Name: "the server", URL: server.URL}
		_, err := api.Call(t.Context(), time.Minute, http.MethodGet, "/", nil)
		Must(t, err)
		_, err = api.Call(t.Context(), time.Minute, method, "/die", nil)
		Equal(t, method, problem.From(err).Code, code)
		server.Close()
	}
}
