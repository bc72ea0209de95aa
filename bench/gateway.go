package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const (
	sends     = 11
	approvals = 21
	idleSpan  = 30 * time.Second
)

// benchGateway times sends and approvals against a real gateway with mock platforms.
func benchGateway(ours *contender) error {
	parent, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(parent)
	g, err := realhermes.NewGateway(filepath.Join(parent, "home"), *mocks)
	if err != nil {
		return err
	}
	defer g.Close()
	// `hermes send` cannot be pointed at a mock Telegram, so both send to ntfy.
	ntfy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
		fmt.Fprint(w, `{"id": "1"}`)
	}))
	defer ntfy.Close()
	defer ntfy.CloseClientConnections()
	env := fmt.Sprintf("API_SERVER_KEY=%s\nAPI_SERVER_PORT=%d\nNTFY_TOPIC=bench\nNTFY_SERVER_URL=%s\n", realhermes.APIKey, g.APIPort, ntfy.URL)
	// Hermes fires this hook just after it queues an approval.
	raised := filepath.Join(parent, "raised")
	hook := fmt.Sprintf("hooks_auto_accept: true\nhooks: {pre_approval_request: [{command: 'touch %s'}]}\n", raised)
	if err := cmp.Or(g.Configure(g.Home, "123456", env, hook), g.Start()); err != nil {
		return err
	}
	mine, theirs := newSamples(), newSamples()
	const idleRow = "The idle gateway's CPU, % of a core"
	theirs.add(idleRow, idleCPU(g.Process.Process.Pid))
	g.Kill()
	if err := errors.Join(ours.command(g.Home, "companion", "install").Run(), g.Start()); err != nil {
		return err
	}
	client, err := ours.start(g.Home)
	if err != nil {
		return err
	}
	defer client.Close()
	defer g.Kill()
	mine.add(idleRow, idleCPU(g.Process.Process.Pid))
	timeApprovals(g, client, raised, mine)
	timeSends(g, client, mine, theirs)
	printTable("gateway, ms", "Hermes alone", mine, theirs)
	return errors.Join(mine.err, theirs.err)
}

// idleCPU lets a process settle, and returns its share of a core in per cent.
func idleCPU(pid int) float64 {
	used := func() (nanoseconds float64) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread)
			first, _, _ := strings.Cut(string(stat), " ")
			spent, _ := strconv.ParseFloat(first, 64)
			nanoseconds += spent
		}
		return nanoseconds
	}
	time.Sleep(idleSpan / 3)
	before := used()
	time.Sleep(idleSpan)
	return 100 * (used() - before) / float64(idleSpan)
}

func timeApprovals(g *realhermes.Gateway, client *stdioclient.Client, raised string, mine *samples) {
	for i := 0; i < approvals && mine.err == nil; i++ {
		wait := client.Go("events_wait", args{"from_now": true, "types": "approval_requested", "timeout_ms": 60_000})
		_, err := realhermes.Mock(g.Telegram, "message", args{"text": fmt.Sprint("RUN: rm -rf ", raised, "-never-", i)})
		reply := <-wait
		answer := client.Call("permissions_respond", args{"id": reply.Get("event.approval_id").Str, "decision": "deny"})
		info, statErr := os.Stat(raised)
		if mine.check(errors.Join(err, reply.Err(), answer.Err(), statErr)) {
			mine.addTime("Approval raised to waiter", max(0, reply.Received.Sub(info.ModTime())))
			mine.addTime("permissions_respond", answer.Took)
		}
		time.Sleep(time.Second)
	}
	mine.noteWorst("Approval raised to waiter")
}

func timeSends(g *realhermes.Gateway, client *stdioclient.Client, mine, theirs *samples) {
	for range sends {
		for row, target := range map[string]string{"A send to ntfy": "ntfy:bench", "A mirrored send to Telegram": "telegram:" + realhermes.UserID} {
			reply := client.Call("messages_send", args{"target": target, "message": "hello"})
			if mine.check(reply.Err()) && reply.Get("route").Str != "companion" {
				mine.check(fmt.Errorf("not sent through the companion: %s", reply.Line))
			}
			mine.addTime(row, reply.Took)
		}
		started := time.Now()
		theirs.check(realhermes.Command(g.Home, "send", "--to", "ntfy:bench", "hello").Run())
		theirs.addTime("A send to ntfy", time.Since(started))
	}
	for range sends {
		reply := client.Call("hermes_ask", args{"prompt": "hello"})
		mine.check(reply.Err())
		mine.addTime("hermes_ask, with a model that answers at once", reply.Took)
	}
}
