package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// MaxResultBytes is the size that a result's text stays under.
const MaxResultBytes = 40_000

// maxErrorLength is the most code points kept of an error's message and of its hint.
const maxErrorLength = 3000

// Result is what a tool call returns.
type Result struct {
	// Text is compact JSON: the tool's answer, or {"error", "code", "hint"}.
	Text    string
	IsError bool
	Images  []Image
	// Structured asks for Text to be sent as structuredContent too.
	Structured bool
}

// Image is a picture that accompanies a result.
type Image struct {
	MIMEType string
	Data     []byte
}

// shrinker is an answer that can give up its end to fit the budget. It must
// mark the cut and leave a way to the rest. shrink keeps about ratio of the
// answer, and reports false if there is nothing left to give up.
type shrinker interface {
	shrink(ratio float64) bool
}

// illustrated is an answer that comes with pictures.
type illustrated interface {
	images() []Image
}

// Call runs a tool. Every failure of the tool is in the Result; the error is
// only for a name that the registry offers to nobody.
func (r *Registry) Call(ctx context.Context, name string, arguments json.RawMessage) (Result, error) {
	started, outcome, caller := time.Now(), "ok", access.From(ctx)
	tool, err := r.lookup(ctx, name)
	var result Result
	refused := err != nil
	if !refused {
		result, err = r.run(ctx, tool, arguments)
	}
	if err != nil {
		failure := describeFailure(err)
		text, _ := Encode(failure) // strings always encode
		result, outcome = Result{Text: text, IsError: true}, failure.Code
	}
	result.Structured = tool.Structured
	level := slog.LevelDebug
	if caller.Remote() && (refused || tool.Effect.Writes) {
		level = slog.LevelInfo
	}
	// Arguments and errors can quote chat text, so neither is logged.
	r.logger.Log(ctx, level, "call", "tool", sessionstore.Clip(name, quotedLength), "outcome", outcome,
		"took", time.Since(started), "bytes", len(result.Text), "caller", caller.ID, "profile", caller.Profile)
	if refused && outcome != problem.Forbidden {
		return Result{}, err
	}
	return result, nil
}

func (r *Registry) run(ctx context.Context, tool Tool, arguments []byte) (result Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("tool panicked", "tool", tool.Name, "cause", cause, "stack", string(debug.Stack()))
			err = problem.New(problem.Internal, "%s failed unexpectedly", tool.Name).
				WithHint("This is a bug in hermes-mcp. The server's stderr has the details for a report.")
		}
	}()
	answer, err := tool.run(ctx, arguments)
	if err != nil {
		return Result{}, err
	}
	for {
		if result.Text, err = Encode(answer); err != nil {
			return Result{}, err
		}
		if len(result.Text) < MaxResultBytes {
			break
		}
		if s, ok := answer.(shrinker); !ok || !s.shrink(MaxResultBytes/float64(len(result.Text))) {
			return Result{}, problem.New("result_too_large", "The result of %s would exceed %d bytes", tool.Name, MaxResultBytes).
				WithHint("Narrow the request, or step past this item with offset.")
		}
	}
	if pictures, ok := answer.(illustrated); ok {
		result.Images = pictures.images()
	}
	return result, nil
}

func describeFailure(err error) problem.Error {
	if errors.Is(err, context.Canceled) {
		return *problem.New("cancelled", "The call was cancelled, or the server is stopping")
	}
	failure := *problem.From(err)
	failure.Message = sessionstore.Clip(failure.Message, maxErrorLength)
	failure.Hint = sessionstore.Clip(failure.Hint, maxErrorLength)
	return failure
}

var encodeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Encode returns value as compact JSON, with <, > and & left as they are.
func Encode(value any) (string, error) {
	buffer := encodeBuffers.Get().(*bytes.Buffer) //nolint:errcheck // the pool holds nothing else
	defer encodeBuffers.Put(buffer)
	buffer.Reset()
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return string(bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))), err
}
