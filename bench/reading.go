package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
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
	commits    = 21
	// eventPatience is how long a commit may take to arrive, beyond the peer's own polling.
	eventPatience = 6 * time.Second
)

// trial times one contender on its own copy of a store.
type trial struct {
	*samples
	contender *contender
	shape     shape
	home      string
	client    interface {
		Call(tool string, arguments args) stdioclient.Reply
	}
	stdio *stdioclient.Client
	pid   int
	// extended is true for a server that has our additional tools.
	extended bool
	// The busiest chats' current sessions, and an id in each.
	sessions, lastIDs []string
}

func timeStore(c *contender, master string, s shape) *samples {
	t := &trial{samples: newSamples(), contender: c, shape: s}
	home, remove, err := scratchCopy(master)
	if remove != nil {
		defer remove()
	}
	if t.home = home; !t.check(err) {
		return t.samples
	}
	t.timeStarts()
	t.serve(t.timeReads, t.timeAfterIdling, t.timeAfterWrites, func() { t.notePeakMemory("Peak memory, MB") }, t.timeSearches)
	t.timeCommandLine()
	t.serve(func() { t.add("Idle CPU, % of a core", idleCPU(t.pid)) })
	t.timeEvents("wal", "WAL")
	t.timeEvents("delete", "rollback journal")
	return t.samples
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

func (t *trial) get(row string, chat int) stdioclient.Reply {
	return t.call(row, "conversation_get", args{"session_key": originOf(chat).Key()}, "session_id")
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
		t.sessions = append(t.sessions, t.get("", chat).Get("session_id").Str)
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

func (t *trial) timeAfterIdling() {
	for i := range idleCalls {
		chat := i % t.chats()
		for _, call := range []func(){
			func() { t.list("conversations_list after idling") },
			func() { t.read("messages_read after idling", chat) },
			func() { t.get("conversation_get after idling", chat) },
			func() { t.attachments("attachments_fetch after idling", chat) },
		} {
			time.Sleep(*idle)
			call()
		}
	}
}

// write commits a reply and its routing entry, as the end of a turn does, and returns the text.
func (t *trial) write(home *sample.Home, chat int) string {
	text := strings.TrimSpace(t.shape.prose(rand.New(rand.NewPCG(rand.Uint64(), 0)), 200))
	writer := home.Rejoin(originOf(chat), t.sessions[chat])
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
	for i := range chatsTimed {
		time.Sleep(150 * time.Millisecond)
		text := t.write(home, i%t.chats())
		t.list("conversations_list just after a write")
		if !strings.Contains(t.read("messages_read just after that", i%t.chats()).Body().Raw, text) {
			t.check(fmt.Errorf("%s gave a stale answer", t.contender.argv[0]))
		}
	}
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

func (t *trial) timeEvents(journalMode, name string) {
	home, err := sample.Open(t.home)
	if !t.check(err) {
		return
	}
	defer home.Close()
	home.Exec("PRAGMA journal_mode = " + journalMode)
	home.WriteFile("config.yaml", []byte("database:\n  journal_mode: "+journalMode+"\n"))
	row := "Commit to event, " + name
	t.serve(func() {
		t.list("")
		time.Sleep(*idle)
		var cursor int64
		for i := 0; i < commits && (t.missed[row] < 3 || len(t.values[row]) > 0); i++ {
			wait := t.stdio.Go("events_wait", args{"after_cursor": cursor, "timeout_ms": eventPatience.Milliseconds()})
			time.Sleep(time.Duration(300+rand.IntN(200)) * time.Millisecond)
			text := t.write(home, i%t.chats())
			committed := time.Now()
			reply := <-wait
			cursor = max(cursor, reply.Get("event.cursor").Int())
			if t.check(reply.Err()) && reply.Get("event.content").Str == text {
				t.addTime(row, max(0, reply.Received.Sub(committed)))
			} else {
				t.miss(row)
			}
		}
	})
}
