// Package httpserve runs an HTTP server with bounds on what a client can hold, and drains it on shutdown.
package httpserve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	headerTime = 10 * time.Second
	// BodyTime is how long a client has to send its request.
	BodyTime = 30 * time.Second
	idleTime = 2 * time.Minute
	// DrainTime is how long requests may go on after shutdown begins.
	DrainTime = 15 * time.Second
)

// Run serves until ctx ends, then lets the requests in flight finish.
func Run(ctx context.Context, address string, handler http.Handler, logger *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return problem.New(problem.NotConfigured, "Cannot listen: %v", err).WithHint("Choose another --port or --host.")
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTime, ReadTimeout: BodyTime, IdleTimeout: idleTime, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	logger.Info("listening", "url", "http://"+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), DrainTime)
	defer cancel()
	if err := server.Shutdown(draining); errors.Is(err, context.DeadlineExceeded) {
		logger.Warn("stopped with requests still running")
	}
	return server.Close()
}

// Reply answers with JSON.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

var statuses = map[string]int{
	problem.InvalidArgument: http.StatusBadRequest, problem.Unauthorized: http.StatusUnauthorized, problem.Forbidden: http.StatusForbidden,
	problem.NotFound: http.StatusNotFound, problem.IdempotencyConflict: http.StatusConflict, problem.Busy: http.StatusTooManyRequests,
	problem.OutcomeUnknown: http.StatusGatewayTimeout,
}

// Fail answers with a problem, under the status that its code calls for.
func Fail(w http.ResponseWriter, failure *problem.Error) {
	Reply(w, cmp.Or(statuses[failure.Code], http.StatusBadGateway), failure)
}

// Digest is what a token is compared by: the time that takes says nothing about the token.
type Digest [sha256.Size]byte

// DigestOf hashes a token.
func DigestOf(token string) Digest { return sha256.Sum256([]byte(token)) }

// Bearer returns the digest of a request's token.
func Bearer(r *http.Request) (Digest, error) {
	header := r.Header.Get("Authorization")
	scheme, token, _ := strings.Cut(header, " ")
	switch token = strings.TrimSpace(token); {
	case header == "":
		return Digest{}, Unauthorized("missing authorization")
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		return Digest{}, Unauthorized("invalid authorization format")
	}
	return DigestOf(token), nil
}

// Unauthorized is the refusal of a request without a valid token.
func Unauthorized(reason string) error {
	return problem.New(problem.Unauthorized, "%s", reason).WithHint("Send the header Authorization: Bearer TOKEN.")
}
