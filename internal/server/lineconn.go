package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// MaxLineBytes is the longest request that is read.
const MaxLineBytes = 4 << 20

// lineConn carries JSON-RPC as one message a line. Unlike the SDK's own stdio
// transport it survives a bad line, and still writes replies after the input ends.
type lineConn struct {
	in     *bufio.Reader
	logger *slog.Logger

	// ended is closed when the input ends or the output breaks.
	ended, closed      chan struct{}
	endOnce, closeOnce sync.Once

	writing sync.Mutex
	out     io.Writer
	line    []byte

	mu sync.Mutex
	// pending holds the calls not yet answered; false once the client has cancelled one.
	pending    map[jsonrpc.ID]bool
	unanswered int
	answered   chan struct{}
}

func newLineConn(in io.Reader, out io.Writer, logger *slog.Logger) *lineConn {
	return &lineConn{
		in: bufio.NewReaderSize(in, 64<<10), out: out, logger: logger,
		ended: make(chan struct{}), closed: make(chan struct{}),
		pending: map[jsonrpc.ID]bool{}, answered: make(chan struct{}, 1),
	}
}

// Connect makes lineConn its own mcp.Transport.
func (c *lineConn) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *lineConn) SessionID() string { return "" }

func (c *lineConn) Close() error {
	c.end()
	c.closeOnce.Do(func() { close(c.closed) })
	return nil
}

func (c *lineConn) end() { c.endOnce.Do(func() { close(c.ended) }) }

// Read returns the next well-formed message, answering bad lines itself.
func (c *lineConn) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, tooLong, err := c.readLine()
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
			message, refusal := decodeLine(line, tooLong)
			if refusal == nil {
				c.noteCall(message)
				return message, nil
			}
			c.refuse(line, refusal)
		}
		if err != nil {
			// The SDK drops the replies of calls in flight once it sees the end.
			c.end()
			<-c.closed
			return nil, io.EOF
		}
	}
}

// readLine keeps only the start of a line that is too long.
func (c *lineConn) readLine() (line []byte, tooLong bool, err error) {
	for {
		part, err := c.in.ReadSlice('\n')
		if tooLong = tooLong || len(line)+len(bytes.TrimRight(part, "\r\n")) > MaxLineBytes; !tooLong {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err
		}
	}
}

func decodeLine(line []byte, tooLong bool) (jsonrpc.Message, *jsonrpc.Error) {
	switch {
	case tooLong:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("The request is longer than %d bytes. Send less.", MaxLineBytes)}
	case !json.Valid(line):
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "The line is not JSON. Send one JSON-RPC message a line."}
	case line[0] != '{':
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "Send one JSON-RPC object a line; batches are not supported."}
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("Not a JSON-RPC 2.0 message: %.200s", err)}
	}
	return message, nil
}

// refuse answers a bad line, under its id if one can be made out.
func (c *lineConn) refuse(line []byte, refusal *jsonrpc.Error) {
	id := json.RawMessage("null")
	if found := gjson.GetBytes(line, "id"); (found.Type == gjson.Number || found.Type == gjson.String) &&
		len(found.Raw) < 200 && json.Valid([]byte(found.Raw)) {
		id = json.RawMessage(found.Raw)
	}
	c.logger.Debug("line refused", "code", refusal.Code, "bytes", len(line))
	reply, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": id, "error": refusal}) // all valid JSON
	_ = c.writeLine(reply)                                                                 // a failure ends the connection
}

func (c *lineConn) Write(_ context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		wanted, done := c.settle(response.ID)
		defer done()
		if !wanted {
			return nil
		}
		if id, err := json.Marshal(response.ID.Raw()); err == nil && response.Error == nil && len(response.Result) > 0 {
			// The result is compact JSON already; EncodeMessage would scan it again.
			return c.writeLine([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), response.Result, []byte("}"))
		}
	}
	encoded, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return c.writeLine(encoded)
}

func (c *lineConn) writeLine(parts ...[]byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.line = c.line[:0]
	for _, part := range parts {
		c.line = append(c.line, part...)
	}
	c.line = append(c.line, '\n')
	_, err := c.out.Write(c.line)
	if err != nil {
		c.end()
	}
	return err
}

func (c *lineConn) noteCall(message jsonrpc.Message) {
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pending[request.ID] = true
		c.unanswered++
	}
}

// DropResponse is how the SDK says that the client cancelled a call, which
// then gets no reply.
func (c *lineConn) DropResponse(id jsonrpc.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[id] {
		c.pending[id] = false
	}
}

// settle forgets a call before its reply is written, since the client may then
// reuse the id. done says that the reply is out.
func (c *lineConn) settle(id jsonrpc.ID) (wanted bool, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted, known := c.pending[id]
	delete(c.pending, id)
	return wanted || !known, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unanswered--
		select {
		case c.answered <- struct{}{}:
		default:
		}
	}
}

// awaitReplies returns when every call is answered, or after limit.
func (c *lineConn) awaitReplies(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for ctx.Err() == nil {
		c.mu.Lock()
		idle := c.unanswered <= 0
		c.mu.Unlock()
		if idle {
			return
		}
		select {
		case <-c.answered:
		case <-ctx.Done():
		}
	}
}
