package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/httpserve"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// How many requests can be in flight: of one caller, which leaves room for the others, and of all.
const (
	MaxCallerRequests = 1500
	MaxRequests       = 2000
)

// HTTP serves MCP at /mcp. It keeps no session, so every request is judged by itself.
type HTTP struct {
	registry *tools.Registry
	version  string
	logger   *slog.Logger

	mu       sync.Mutex
	rules    *access.Rules
	inFlight map[*admission]bool
	byCaller map[string]int
}

// admission is a request that was let in.
type admission struct {
	ctx    context.Context
	cancel context.CancelFunc
	// credentials is the request as it arrived, without its body.
	credentials *http.Request
	caller      access.Caller
	server      *HTTP
	calls       atomic.Int64
}

// beginCall counts each call of a batch, after the first, as a request of its own.
func (a *admission) beginCall() (end func(), err error) {
	if a.calls.Add(1) == 1 {
		return func() {}, nil
	}
	extra, err := a.server.admit(a.credentials)
	return func() { a.server.release(extra) }, err
}

type admissionKey struct{}

// NewHTTP returns a server that admits by rules.
func NewHTTP(registry *tools.Registry, version string, rules *access.Rules, logger *slog.Logger) *HTTP {
	return &HTTP{registry: registry, version: version, logger: logger, rules: rules, inFlight: map[*admission]bool{}, byCaller: map[string]int{}}
}

// SetRules applies rules from now on, and ends each call whose caller they treat differently.
func (h *HTTP) SetRules(rules *access.Rules) (ended int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules = rules
	for a := range h.inFlight {
		if !rules.StillAdmits(a.credentials, a.caller) {
			a.cancel()
			ended++
		}
	}
	return ended
}

// Serve listens until ctx ends. Then waits end at once, and writes get time to finish.
func (h *HTTP) Serve(ctx context.Context, address string) error {
	after := func(delay time.Duration) context.Context {
		later, cancel := context.WithCancel(context.WithoutCancel(ctx))
		context.AfterFunc(ctx, func() { time.AfterFunc(delay, cancel) })
		return later
	}
	server := newServer(lifetimes{reads: after(finishTime), writes: after(httpserve.DrainTime - time.Second)}, h.registry, h.version, nil)
	transport := func(asJSON bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			// The rules check Host themselves; the SDK would refuse every reverse proxy.
			Stateless: true, JSONResponse: asJSON, DisableLocalhostProtection: true, MaxRequestBodyBytes: MaxLineBytes,
		})
	}
	plain, streaming := transport(true), withKeepAlive(transport(false))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		httpserve.Reply(w, http.StatusOK, map[string]string{"status": "ok", "service": "hermes-mcp"})
	})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		a, err := h.admit(r)
		if err != nil {
			h.refuse(w, r, a.caller, problem.From(err))
			return
		}
		defer h.release(a)
		r = r.WithContext(context.WithValue(access.With(r.Context(), a.caller), admissionKey{}, a))
		wantsStream := strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream")
		if r.Header.Set("Accept", "application/json, text/event-stream"); wantsStream {
			streaming.ServeHTTP(w, r)
		} else {
			plain.ServeHTTP(w, r)
		}
	})
	return httpserve.Run(ctx, address, mux, h.logger)
}

func (h *HTTP) admit(r *http.Request) (a *admission, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a = &admission{server: h, credentials: &http.Request{Host: r.Host, RemoteAddr: r.RemoteAddr, Header: r.Header.Clone()}}
	if a.caller, err = h.rules.Admit(r); err != nil {
		return a, err
	}
	if len(h.inFlight) >= MaxRequests || h.byCaller[a.caller.ID] >= MaxCallerRequests {
		return a, problem.New(problem.Busy, "Too many calls are in flight").
			WithHint("A caller may have %d and the server %d. Let some waits end.", MaxCallerRequests, MaxRequests)
	}
	a.ctx, a.cancel = context.WithCancel(r.Context())
	h.inFlight[a] = true
	h.byCaller[a.caller.ID]++
	return a, nil
}

func (h *HTTP) release(a *admission) {
	a.cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.inFlight, a)
	h.byCaller[a.caller.ID]--
}

func (h *HTTP) refuse(w http.ResponseWriter, r *http.Request, caller access.Caller, refusal *problem.Error) {
	h.logger.Info("request refused", "from", r.RemoteAddr, "forwarded_for", fmt.Sprintf("%.100s", r.Header.Get("X-Forwarded-For")), "caller", caller.ID, "outcome", refusal.Code, "reason", refusal.Message)
	httpserve.Fail(w, refusal)
}
