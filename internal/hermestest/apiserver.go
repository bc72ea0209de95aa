package hermestest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

var runCount atomic.Int64

type object = map[string]any

// APIServer stands in for the gateway's API server, with multiplexing off. A
// prompt is echoed, unless it is FAIL:, SLEEP:, or RUN: lines that each need an approval.
type APIServer struct {
	*httptest.Server
	Key string

	mu       sync.Mutex
	runs     map[string]*fakeRun
	sessions map[string][]object
	started  []string
	answers  []string
}

type fakeRun struct {
	status   object
	events   chan object
	streamed bool
	pending  []string
}

// NewAPIServer starts a server that calls itself model.
func NewAPIServer(t testing.TB, model, key string) *APIServer {
	s := &APIServer{Key: key, runs: map[string]*fakeRun{}, sessions: map[string][]object{}}
	mux := http.NewServeMux()
	route := func(pattern string, handle func(*http.Request, gjson.Result) (int, any)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			s.mu.Lock()
			defer s.mu.Unlock()
			status, reply := handle(r, gjson.ParseBytes(body))
			WriteJSON(w, status, reply)
		})
	}
	route("GET /v1/models", func(*http.Request, gjson.Result) (int, any) {
		return http.StatusOK, object{"object": "list", "data": []object{{"id": model}}}
	})
	route("GET /api/sessions/{id}/messages", s.transcript)
	route("POST /v1/runs", s.start)
	route("GET /v1/runs/{id}", s.status)
	route("POST /v1/runs/{id}/stop", s.stop)
	route("POST /v1/runs/{id}/approval", s.approve)
	mux.HandleFunc("GET /v1/runs/{id}/events", s.stream)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key {
			status, reply := apiError(http.StatusUnauthorized, "gateway_auth_failed")
			WriteJSON(w, status, reply)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/p/") {
			r.URL.Path = "/" + strings.SplitN(r.URL.Path, "/", 4)[3]
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Kill)
	return s
}

// WriteJSON answers a request.
func WriteJSON(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // the client may have left
}

// Kill stops the server in the middle of its streams.
func (s *APIServer) Kill() {
	_ = s.Listener.Close()
	s.CloseClientConnections()
	s.Close()
}

// Env returns the lines of a .env that lead to the server.
func (s *APIServer) Env() string {
	return fmt.Sprintf("API_SERVER_KEY=%s\nAPI_SERVER_PORT=%s\n", s.Key, s.URL[strings.LastIndexByte(s.URL, ':')+1:])
}

// Seen returns the bodies of the runs started, and "choice command" for each approval answered.
func (s *APIServer) Seen() (started, answers []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.started, s.answers
}

func apiError(status int, code string) (int, any) {
	return status, object{"error": object{"message": code, "code": code}}
}

func (s *APIServer) transcript(r *http.Request, _ gjson.Result) (int, any) {
	if rows := s.sessions[r.PathValue("id")]; rows != nil {
		return http.StatusOK, object{"object": "list", "session_id": r.PathValue("id"), "data": rows}
	}
	return apiError(http.StatusNotFound, "session_not_found")
}

func (s *APIServer) start(_ *http.Request, body gjson.Result) (int, any) {
	id, prompt, session := fmt.Sprint("run_", runCount.Add(1)), body.Get("input").Str, body.Get("session_id").Str
	run := &fakeRun{status: object{"object": "hermes.run", "run_id": id, "status": "running", "session_id": session}, events: make(chan object, 100)}
	s.runs[id], s.started = run, append(s.started, body.Raw)
	s.sessions[session] = append(s.sessions[session], object{"role": "user", "content": prompt})
	switch verb, _, _ := strings.Cut(prompt, ": "); verb {
	case "SLEEP":
	case "FAIL":
		s.end(run, "failed", object{"error": "scripted"})
	case "RUN":
		run.emit("tool.started", object{})
		for line := range strings.SplitSeq(prompt, "\n") {
			run.status["status"], run.pending = "waiting_for_approval", append(run.pending, line[len("RUN: "):])
			run.emit("approval.request", object{"command": line[len("RUN: "):], "description": "dangerous", "choices": []string{"once", "always", "deny"}})
		}
	default:
		s.end(run, "completed", object{"output": "echo: " + prompt})
	}
	return http.StatusAccepted, object{"run_id": id, "status": "started"}
}

func (r *fakeRun) emit(name string, event object) {
	event["event"], event["timestamp"] = name, float64(time.Now().UnixMilli())/1000
	r.status["last_event"], r.status["updated_at"] = name, event["timestamp"]
	r.events <- event
}

func (s *APIServer) end(run *fakeRun, status string, fields object) {
	run.status["status"], run.pending = status, nil
	maps.Copy(run.status, fields)
	if session := fmt.Sprint(run.status["session_id"]); status == "completed" {
		s.sessions[session] = append(s.sessions[session], object{"role": "assistant", "content": fields["output"]})
	}
	run.emit("run."+status, fields)
	close(run.events)
}

func (r *fakeRun) active() bool {
	return r != nil && (r.status["status"] == "running" || r.status["status"] == "waiting_for_approval")
}

func (s *APIServer) status(r *http.Request, _ gjson.Result) (int, any) {
	if run := s.runs[r.PathValue("id")]; run != nil {
		return http.StatusOK, run.status
	}
	return apiError(http.StatusNotFound, "run_not_found")
}

func (s *APIServer) stop(r *http.Request, _ gjson.Result) (int, any) {
	run := s.runs[r.PathValue("id")]
	if !run.active() {
		return apiError(http.StatusNotFound, "run_not_found")
	}
	s.end(run, "cancelled", object{})
	return http.StatusOK, object{"run_id": r.PathValue("id"), "status": "stopping"}
}

func (s *APIServer) approve(r *http.Request, body gjson.Result) (int, any) {
	run, choice := s.runs[r.PathValue("id")], body.Get("choice").Str
	switch {
	case !slices.Contains([]string{"once", "session", "always", "deny"}, choice):
		return apiError(http.StatusBadRequest, "invalid_approval_choice")
	case !run.active():
		return apiError(http.StatusConflict, "approval_not_active")
	case len(run.pending) == 0:
		return apiError(http.StatusConflict, "approval_not_pending")
	}
	s.answers, run.pending, run.status["status"] = append(s.answers, choice+" "+run.pending[0]), run.pending[1:], "running"
	if run.emit("approval.responded", object{"choice": choice, "resolved": 1}); len(run.pending) == 0 {
		run.emit("tool.completed", object{})
		s.end(run, "completed", object{"output": "done"})
	}
	return http.StatusOK, object{"choice": choice, "resolved": 1}
}

func (s *APIServer) stream(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	run := s.runs[r.PathValue("id")]
	first := run != nil && !run.streamed
	if first {
		run.streamed = true
	}
	s.mu.Unlock()
	if !first {
		status, reply := apiError(http.StatusNotFound, "run_not_found")
		WriteJSON(w, status, reply)
		return
	}
	for {
		_ = http.NewResponseController(w).Flush() // the client may have left
		select {
		case <-r.Context().Done():
			return
		case event, open := <-run.events:
			if !open {
				fmt.Fprint(w, ": stream closed\n\n")
				return
			}
			encoded, _ := json.Marshal(event)
			fmt.Fprintf(w, "data: %s\n\n", encoded)
		}
	}
}
