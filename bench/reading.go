package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

type args = stdioclient.Args

const (
	starts = 9
	// chatsTimed is how many of the busiest chats the calls go round.
	chatsTimed = 20
	rounds     = 5
	idleCalls  = 5
	// firstReads is larger, since what a first read costs differs from chat to chat.
	firstReads = 15
	// pause lets a server let go of the store between two writes.
	pause        = 150 * time.Millisecond
	liveInterval = 20 * time.Millisecond
)

// trial times one contender on its own copy of a store.
type trial struct {
	*samples
	contender *contender
	shape     shape
	home      string
	client    caller
	stdio     *stdioclient.Client
	pid       int
	// extended is true for a server that has our additional tools.
	extended bool
	// lastIDs holds a message of each of the busiest chats.
	lastIDs []string
}

func timeStore(into *samples, c *contender, master string, s shape, suite func(*trial)) {
	t := &trial{samples: into, contender: c, shape: s}
	home, remove, err := scratchCopy(master)
	if remove != nil {
		defer remove()
	}
	if t.home = home; !t.check(err) {
		return
	}
	if s.live {
		defer t.keepWriting()()
	}
	suite(t)
}

func (t *trial) timeReading() {
	t.timeStarts()
	t.serve(t.timeReads, t.timeAfterIdling, t.timeAfterWrites, func() { t.notePeakMemory("Peak memory, MB") }, t.timeSearches, t.timeAfterNewSessions)
	t.timeCommandLine()
}

// keepWriting commits a turn to one of the chats that are not timed every liveInterval, until stop.
func (t *trial) keepWriting() (stop func()) {
	home, err := sample.Open(t.home)
	if !t.check(err) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var writing sync.WaitGroup
	writing.Go(func() {
		for random := rand.New(rand.NewPCG(5, 5)); ctx.Err() == nil; time.Sleep(liveInterval) {
			chat := home.Rejoin(originOf(t.chats() + random.IntN(t.shape.chats-t.chats())))
			home.Transaction(func() {
				t.shape.turn(random, chat)
				chat.Touch()
			})
		}
	})
	return func() {
		cancel()
		writing.Wait()
		t.check(home.Close())
	}
}

// serve runs steps against one run of the server.
func (t *trial) serve(steps ...func()) {
	client, err := t.contender.start(t.home)
	if !t.check(err) {
		return
	}
	defer client.Close()
	t.client, t.stdio, t.pid = client, client, client.Cmd.Process.Pid
	for _, step := range steps {
		if t.err == nil {
			step()
		}
	}
}

// call runs a tool whose answer must hold the field named by proof.
func (t *trial) call(row, tool string, arguments args, proof string) stdioclient.Reply {
	reply := t.client.Call(tool, arguments)
	if t.check(reply.Err()) && !reply.Get(proof).Exists() {
		t.check(fmt.Errorf("%s gave no %s: %.300s", tool, proof, reply.Line))
	}
	if row != "" {
		t.addTime(row, reply.Took)
	}
	return reply
}

func (t *trial) chats() int { return min(chatsTimed, t.shape.chats) }

func (t *trial) list(row string) stdioclient.Reply {
	return t.call(row, "conversations_list", nil, "conversations.0")
}

func (t *trial) get(row string, chat int) {
	t.call(row, "conversation_get", args{"session_key": originOf(chat).Key()}, "session_id")
}

func (t *trial) read(row string, chat int) stdioclient.Reply {
	return t.call(row, "messages_read", args{"session_key": originOf(chat).Key()}, "messages.0")
}

func (t *trial) attachments(row string, chat int) {
	t.call(row, "attachments_fetch", args{"session_key": originOf(chat).Key(), "message_id": t.lastIDs[chat]}, "attachments")
}

func (t *trial) timeStarts() {
	for range starts {
		started := time.Now()
		t.serve(func() { t.addTime("Process start to first list", t.list("").Received.Sub(started)) })
	}
}

func (t *trial) timeReads() {
	t.extended = t.extended || strings.Contains((<-t.stdio.Request("tools/list", args{})).Line, `"messages_search"`)
	for range rounds * t.chats() {
		t.list("conversations_list")
	}
	for chat := range t.chats() {
		t.lastIDs = append(t.lastIDs, t.read("messages_read, a chat's first", chat).Get("messages|@reverse|0.id").Str)
	}
	for i := range rounds * t.chats() {
		t.read("messages_read", i%t.chats())
		t.get("conversation_get", i%t.chats())
		t.attachments("attachments_fetch", i%t.chats())
	}
	for range rounds {
		t.call("channels_list", "channels_list", nil, "channels.0")
	}
}

func (t *trial) timeSearches() {
	if !t.extended {
		return
	}
	defer t.notePeakMemory("Peak memory with searches, MB")
	for i := range chatsTimed {
		t.call("messages_search, a common word", "messages_search", args{"query": t.shape.words[i]}, "messages")
		t.call("messages_search, a rare word", "messages_search", args{"query": t.shape.words[len(t.shape.words)-200-i]}, "messages")
		t.call("messages_search, catching up", "messages_search", nil, "messages.0")
	}
}

// rest lets the server idle. It first has the store read by another process, since
// some machines drop unused pages from their cache, and would time the disk.
func (t *trial) rest() {
	files, _ := filepath.Glob(filepath.Join(t.home, "state.db*")) // the pattern is valid
	t.check(exec.Command("cat", files...).Run())
	time.Sleep(*idle)
}

func (t *trial) timeAfterIdling() {
	for i := range idleCalls {
		chat := i % t.chats()
		for _, call := range []func(){
			func() { t.list("conversations_list after idling") },
			func() { t.read("messages_read after idling", chat) },
			func() { t.get("conversation_get after idling", chat) },
			func() { t.attachments("attachments_fetch after idling", chat) },
		} {
			t.rest()
			call()
		}
	}
	for unread := chatsTimed; unread < min(chatsTimed+firstReads, t.shape.chats); unread++ {
		t.rest()
		t.read("messages_read after idling, a chat's first", unread)
	}
}

// write commits a reply and its routing entry, as the end of a turn does, and returns the text.
func (t *trial) write(home *sample.Home, chat int) string {
	text := strings.TrimSpace(t.shape.prose(rand.New(rand.NewPCG(rand.Uint64(), 0)), 200))
	writer := home.Rejoin(originOf(chat))
	home.Transaction(func() {
		writer.Say("assistant", text)
		writer.Touch()
	})
	t.check(home.Err())
	return text
}

func (t *trial) timeAfterWrites() {
	home, err := sample.Open(t.home)
	if !t.check(err) {
		return
	}
	defer home.Close()
	for i := range rounds * chatsTimed {
		time.Sleep(pause)
		text := t.write(home, i%t.chats())
		t.list("conversations_list just after a write")
		if t.read("messages_read just after that", i%t.chats()).Get("messages|@reverse|0.content").Str != text {
			t.check(fmt.Errorf("%s gave a stale answer", t.contender.argv[0]))
		}
	}
	// The writer stays attached, as a running gateway does.
	for i := range idleCalls {
		calls := []func(){
			func() { t.list("conversations_list after a write and idling") },
			func() { t.read("messages_read after a write and idling", i%t.chats()) },
		}
		if unread := chatsTimed + firstReads + i; unread < t.shape.chats {
			calls = append(calls, func() { t.read("messages_read after a write and idling, a chat's first", unread) })
		}
		for _, call := range calls {
			t.write(home, i%t.chats())
			t.rest()
			call()
		}
	}
}

// timeAfterNewSessions lists after the changes that add a session, as a cron job's run does.
func (t *trial) timeAfterNewSessions() {
	home, err := sample.Open(t.home)
	if !t.check(err) {
		return
	}
	defer home.Close()
	for range chatsTimed {
		time.Sleep(pause)
		home.Transaction(func() { home.Unrouted("cron", "").Turn("Check the backups", "They are sound") })
		t.list("conversations_list after a new session")
	}
	t.check(home.Err())
}

func (t *trial) notePeakMemory(row string) {
	if peak, err := stdioclient.PeakMemory(t.pid); err == nil {
		t.add(row, float64(peak)/1e6)
	}
}

func (t *trial) timeCommandLine() {
	for i := 0; t.extended && i < starts; i++ {
		started := time.Now()
		t.check(t.contender.command(t.home, "call", "messages_read", "session_key="+originOf(i%t.chats()).Key()).Run())
		t.addTime("`call messages_read`, the whole process", time.Since(started))
	}
}
