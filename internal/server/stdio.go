package server

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/tools"
)

const (
	// finishTime is how long calls may go on after the input ends, so that
	// requests piped in are answered.
	finishTime = 500 * time.Millisecond
	// replyTime is how long cancelled calls then have to say so.
	replyTime = 150 * time.Millisecond
)

// Stdio serves one client on a pair of streams.
type Stdio struct {
	Registry *tools.Registry
	Version  string
	In       io.Reader
	Out      io.Writer
	Logger   *slog.Logger
	// Pushes, if set, makes the server a Claude Code channel.
	Pushes Pushes
}

// Serve returns within a second of the input ending or ctx being cancelled, even during a wait.
func (s Stdio) Serve(ctx context.Context) error {
	calls, cancelCalls := context.WithCancel(ctx)
	defer cancelCalls()
	conn, logger := newLineConn(s.In, s.Out, s.Logger), s.Logger
	defer conn.Close()
	var adjust func(*mcp.ServerOptions)
	if s.Pushes != nil {
		adjust = asChannel(calls, conn, s.Pushes)
	}
	// The session must outlive ctx, to carry the last replies.
	if _, err := newServer(lifetimes{calls, calls}, s.Registry, s.Version, adjust).Connect(context.WithoutCancel(ctx), conn, nil); err != nil {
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
