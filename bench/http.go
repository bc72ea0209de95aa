package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const waiters = 1000

// httpClient calls tools as MCP clients do, accepting an event stream.
type httpClient struct {
	url    string
	client *http.Client
}

func (c httpClient) Call(tool string, arguments args) stdioclient.Reply {
	body, _ := json.Marshal(args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": args{"name": tool, "arguments": arguments}})
	request, _ := http.NewRequest(http.MethodPost, c.url, bytes.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer bench"}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	started := time.Now()
	response, err := c.client.Do(request)
	if err != nil {
		return stdioclient.Reply{}
	}
	defer response.Body.Close()
	var content bytes.Buffer
	content.Grow(64 << 10)
	_, _ = io.Copy(&content, response.Body) // a cut reply fails its check
	received := time.Now()
	return stdioclient.Reply{Line: content.String()[max(0, bytes.IndexByte(content.Bytes(), '{')):], Received: received, Took: received.Sub(started)}
}

// listen runs `start`, and returns an admin's client.
func (c *contender) listen(home string) (*realhermes.Process, httpClient, error) {
	port := realhermes.FreePort()
	cmd := c.command(home, "start", fmt.Sprint("--port=", port))
	cmd.Env = append(cmd.Env, "BOARD_MCP_TOKENS=bench:admin")
	process, err := realhermes.Start(cmd, filepath.Join(filepath.Dir(home), "log"), port)
	return process, httpClient{fmt.Sprintf("http://127.0.0.1:%d/mcp", port), &http.Client{Transport: &http.Transport{}}}, err
}

// benchHTTP times the same calls over HTTP and on stdio, and then many waiters.
func benchHTTP(ours *contender, name string) error {
	home, remove, err := copyOf(name)
	if err != nil {
		return err
	}
	defer remove()
	onStdio := &trial{samples: newSamples(), contender: ours, shape: shapes[name], home: home}
	onStdio.serve(onStdio.timeReads, onStdio.timeSearches, onStdio.timeAfterIdling)

	process, client, err := ours.listen(home)
	if err != nil {
		return err
	}
	defer process.Kill()
	t := &trial{samples: newSamples(), shape: shapes[name], home: home, client: client, extended: true, pid: process.Process.Pid}
	for _, step := range []func(){t.timeReads, t.timeSearches, t.timeAfterIdling, t.timeWaiters} {
		step()
	}
	printTable(name+" store over HTTP, ms", "On stdio", t.samples, onStdio.samples)
	return errors.Join(t.err, onStdio.err)
}

func (t *trial) timeWaiters() {
	home, err := sample.Open(t.home)
	if !t.check(err) {
		return
	}
	defer home.Close()
	replies := make([]stdioclient.Reply, waiters)
	var waiting sync.WaitGroup
	for i := range replies {
		waiting.Go(func() { replies[i] = t.client.Call("events_wait", args{"timeout_ms": 60_000}) })
	}
	time.Sleep(3 * time.Second)
	text, committed, last := t.write(home, 0), time.Now(), time.Duration(0)
	waiting.Wait()
	for _, reply := range replies {
		if last = max(last, reply.Received.Sub(committed)); reply.Get("event.content").Str != text {
			t.check(fmt.Errorf("a waiter got %.200s", reply.Line))
		}
	}
	t.addTime(fmt.Sprint("Commit to the last of ", waiters, " waiters"), last)
	t.notePeakMemory("Peak memory with them, MB")
}
