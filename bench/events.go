package main

import (
	"math/rand/v2"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

const (
	// The journal modes take turns, so that the machine's drift falls on both.
	turns, commitsPerTurn = 5, 15
	// eventPatience is how long a commit may take to arrive, beyond the peer's own polling.
	eventPatience = 6 * time.Second
)

func (t *trial) timeFollowing() {
	t.serve(func() { t.add("Idle CPU, % of a core", idleCPU(t.pid)) })
	for range turns {
		t.timeEvents("wal", "WAL")
		if !t.shape.live { // the mode cannot change under a writer
			t.timeEvents("delete", "rollback journal")
		}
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
		time.Sleep(guestdb.Settle)
		var cursor int64
		for i := 0; i < commitsPerTurn && (t.missed[row] < 3 || len(t.values[row]) > 0); i++ {
			wait := t.stdio.Go("events_wait", args{"after_cursor": cursor, "session_key": originOf(i % t.chats()).Key(), "timeout_ms": eventPatience.Milliseconds()})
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
