package restricted

import (
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/hermes-mcp/hermes-mcp/internal/httpserve"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	maxRequestBytes = 128 << 10
	// maxWrites bounds the Python processes that callers can start at once.
	maxWrites = 8
)

// AgentList is the answer of GET /v1/agents.
type AgentList struct {
	Board  string  `json:"board"`
	Count  int     `json:"count"`
	Agents []Agent `json:"agents"`
}

type comment struct {
	Body string `json:"body"`
}

// Backend serves guard to holders of token, and /healthz to anyone.
func Backend(guard Guard, token string, logger *slog.Logger) http.Handler {
	mux, wanted, writes := http.NewServeMux(), httpserve.DigestOf(token), make(chan struct{}, maxWrites)
	route := func(pattern string, handle func(r *http.Request, board string) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			given, err := httpserve.Bearer(r)
			if err == nil && subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
				err = httpserve.Unauthorized("invalid token")
			}
			if err == nil && r.Method == http.MethodPost {
				select {
				case writes <- struct{}{}:
					defer func() { <-writes }()
				case <-r.Context().Done():
					return
				}
			}
			var answer any
			if r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes); err == nil {
				answer, err = handle(r, r.URL.Query().Get("board"))
			}
			outcome := "ok"
			if err != nil {
				outcome = problem.From(err).Code
				httpserve.Fail(w, problem.From(err))
			} else {
				httpserve.Reply(w, http.StatusOK, answer)
			}
			if err != nil || r.Method == http.MethodPost {
				logger.Info("request", "route", pattern, "from", r.RemoteAddr, "outcome", outcome)
			}
		})
	}
	route("GET /v1/agents", func(r *http.Request, board string) (any, error) {
		board, agents, err := guard.Agents(r.Context(), board)
		return AgentList{board, len(agents), agents}, err
	})
	route("POST /v1/tasks", func(r *http.Request, board string) (any, error) {
		task := NewTask{Board: board}
		if err := decode(r, &task); err != nil {
			return nil, err
		}
		return guard.Create(r.Context(), task)
	})
	route("GET /v1/tasks/{id}", func(r *http.Request, board string) (any, error) {
		return guard.Task(r.Context(), board, r.PathValue("id"))
	})
	route("POST /v1/tasks/{id}/comments", func(r *http.Request, board string) (any, error) {
		var in comment
		if err := decode(r, &in); err != nil {
			return nil, err
		}
		return guard.Comment(r.Context(), board, r.PathValue("id"), in.Body)
	})
	route("/", func(*http.Request, string) (any, error) {
		return nil, problem.New(problem.NotFound, "No such route").WithHint("The routes are under /v1/agents and /v1/tasks.")
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		httpserve.Reply(w, http.StatusOK, map[string]bool{"ok": true})
	})
	return mux
}

// decode refuses unknown fields, so that nobody believes they chose a workspace or a model.
func decode(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return problem.New(problem.InvalidArgument, "Invalid request body: %.200s", err).WithHint("Send one JSON object of at most %d bytes.", maxRequestBytes)
	}
	return nil
}
