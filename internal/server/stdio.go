package server

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/hermes-mcp/hermes-mcp/tools"
)

const (
	// finishTime is how long calls may go on after the input ends, so that
	// requests piped in are answered.
	finishTime = 500 * time.Millisecond
	// replyTime is how long cancelled calls then have to say so.
	replyTime = 150 * time.Millisecond
)

// ServeStdio serves one client on a pair of streams. It returns within a
// second of the input ending or ctx being cancelled, even during a wait.
func ServeStdio(ctx context.Context, registry *tools.Registry, version string, in io.Reader, out io.Writer, logger *slog.Logger) error {
	calls, cancelCalls := context.WithCancel(ctx)
	defer cancelCalls()
	conn := newLineConn(in, out, logger)
	defer conn.Close()
	// The session must outlive ctx, to carry the last replies.
	if _, err := newServer(calls, registry, version).Connect(context.WithoutCancel(ctx), conn, nil); err != nil {
		return err
	}

	select {
	case <-conn.ended:
		logger.Debug("stopping", "reason", "the client went away")
		conn.awaitReplies(ctx, finishTime)
	case <-ctx.Done():
		logger.Debug("stopping", "reason", "signal")
	}
	cancelCalls()
	conn.awaitReplies(context.Background(), replyTime)
	return nil
}
