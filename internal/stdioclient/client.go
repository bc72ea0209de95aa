// Package stdioclient drives any MCP server over stdio, for tests and the
// benchmark. It does as little as possible between the wire and the clock.
package stdioclient

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// Args are a tool's arguments.
type Args = map[string]any

// Reply is one line from the server. The zero Reply means that the server ended first.
type Reply struct {
	Line     string
	Received time.Time
	// Took is the time since the request was written.
	Took time.Duration
}

// Body returns the JSON in a tool result's text block.
func (r Reply) Body() gjson.Result {
	return gjson.Parse(gjson.Get(r.Line, "result.content.0.text").Str)
}

// Get returns a path of the Body.
func (r Reply) Get(path string) gjson.Result { return r.Body().Get(path) }

// Err describes a missing reply, a protocol error or a failed tool.
func (r Reply) Err() error {
	switch {
	case r.Line == "":
		return errors.New("the server ended without a reply")
	case gjson.Get(r.Line, "error").Exists(), gjson.Get(r.Line, "result.isError").Bool():
		return fmt.Errorf("the call failed: %.600s", r.Line)
	}
	return nil
}

type request struct {
	sent  time.Time
	reply chan Reply
}

// Client is a running server. It is safe for concurrent use.
type Client struct {
	Cmd   *exec.Cmd
	Stdin io.WriteCloser
	// Other gets the lines that answer no request of ours, while it has room.
	Other chan string
	// Initialized is the reply to the handshake.
	Initialized Reply

	ended   chan struct{}
	exitErr error

	mu      sync.Mutex
	lastID  int64
	pending map[int64]request
}

// Start runs cmd and shakes hands with it.
func Start(cmd *exec.Cmd) (*Client, error) {
	c := &Client{Cmd: cmd, Other: make(chan string, 1000), ended: make(chan struct{}), pending: map[int64]request{}}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if c.Stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go c.read(stdout)
	c.Initialized = <-c.Request("initialize", Args{
		"protocolVersion": "2025-06-18", "capabilities": Args{}, "clientInfo": Args{"name": "stdioclient", "version": "1"},
	})
	if err := c.Initialized.Err(); err != nil {
		c.Kill()
		return nil, fmt.Errorf("starting %s: %w", cmd.Path, err)
	}
	c.Notify("notifications/initialized", Args{})
	return c, nil
}

func (c *Client) read(stdout io.Reader) {
	for lines := bufio.NewReaderSize(stdout, 256<<10); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		received, id := time.Now(), gjson.Get(line, "id").Int()
		c.mu.Lock()
		asked, ok := c.pending[id]
		delete(c.pending, id)
		c.mu.Unlock()
		if ok {
			asked.reply <- Reply{line, received, received.Sub(asked.sent)}
			continue
		}
		select {
		case c.Other <- line:
		default:
		}
	}
	c.exitErr = c.Cmd.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, asked := range c.pending {
		close(asked.reply)
	}
	c.pending = nil
	close(c.ended)
}

// Request sends a request and returns where its reply will arrive.
func (c *Client) Request(method string, params Args) <-chan Reply {
	reply := make(chan Reply, 1)
	c.mu.Lock()
	c.lastID++
	line := encode(Args{"jsonrpc": "2.0", "id": c.lastID, "method": method, "params": params})
	if c.pending == nil {
		close(reply)
	} else {
		c.pending[c.lastID] = request{time.Now(), reply}
	}
	c.mu.Unlock()
	c.Send(line)
	return reply
}

// Notify sends a notification.
func (c *Client) Notify(method string, params Args) {
	c.Send(encode(Args{"jsonrpc": "2.0", "method": method, "params": params}))
}

// Send writes one line as it is. A server that is gone shows as missing replies.
func (c *Client) Send(line string) { _, _ = io.WriteString(c.Stdin, line+"\n") }

func encode(message Args) string {
	line, err := json.Marshal(message)
	if err != nil {
		panic("stdioclient: " + err.Error())
	}
	return string(line)
}

// Go starts a tool call.
func (c *Client) Go(tool string, args Args) <-chan Reply {
	if args == nil {
		args = Args{}
	}
	return c.Request("tools/call", Args{"name": tool, "arguments": args})
}

// Call runs a tool.
func (c *Client) Call(tool string, args Args) Reply { return <-c.Go(tool, args) }

// Wait returns how the server ended.
func (c *Client) Wait() error {
	<-c.ended
	return c.exitErr
}

// Kill ends the server without warning.
func (c *Client) Kill() {
	_ = c.Cmd.Process.Kill() // it may have ended already
	<-c.ended
}

// Close ends the server's input and waits for it to exit, killing it after five seconds.
func (c *Client) Close() error {
	_ = c.Stdin.Close() // it may have ended already
	defer time.AfterFunc(5*time.Second, c.Kill).Stop()
	return c.Wait()
}

// PeakMemory returns a process's highest resident size so far, in bytes. It needs Linux.
func PeakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kilobytes, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	size, err := strconv.ParseInt(kilobytes, 10, 64)
	return size << 10, err
}
