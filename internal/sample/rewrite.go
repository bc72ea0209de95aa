package sample

import (
	"math"
	"slices"
	"strings"
	"time"
)

const (
	summaryText = "[CONTEXT COMPACTION — REFERENCE ONLY] Digest of the turns left out.\n" +
		"--- END OF CONTEXT SUMMARY — go on from here ---"
	taskListText = "[Your active task list was preserved across context compression]\n- [ ] 1. Tidy up"

	// How many rows a compaction keeps at each end.
	compactionHead = 2
	compactionTail = 3
)

// Compaction says how a transcript is compacted.
type Compaction struct {
	// Automatic stamps the replies' copies afresh; /compress keeps every timestamp.
	Automatic bool
	// Rotate writes the result to a child session, as every release before 0.18 does.
	Rotate bool
	// Merge joins the summary to the first copy after it.
	Merge bool
	// Headless keeps none of the transcript's first rows, as Hermes does once it has been compacted before.
	Headless bool
	// Then is a new row that ends the block and is stored nowhere else.
	Then *Row
	// Twice writes the block once more, live, as Hermes does at the start of a turn if the compaction saved nothing.
	// It needs a transcript with a middle.
	Twice bool
}

func (c *Chat) liveCondition() string {
	if c.home.has("messages", "active") {
		return "session_id = ? AND active = 1"
	}
	return "session_id = ?"
}

func (c *Chat) live() (rows []Row) {
	c.home.Select(&rows, "SELECT role, content, timestamp FROM messages WHERE "+c.liveCondition()+" ORDER BY id", c.SessionID)
	return rows
}

func lastPrompt(rows []Row) int {
	for i, row := range slices.Backward(rows) {
		if row.Role == "user" && !strings.HasPrefix(row.Content, "[") {
			return i
		}
	}
	return len(rows)
}

// copyIn appends rows, giving fresh stamps, close together, to those that have
// none or whose release cannot keep them.
func (c *Chat) copyIn(rows []Row, atomic bool) {
	pace, stamp := 2e-3, c.home.now()
	write := func() {
		for _, row := range rows {
			if stamp += pace; row.Timestamp == 0 || c.home.version < keptTimestamps {
				row.Timestamp = stamp
			}
			c.Append(row)
		}
	}
	if atomic {
		pace = 1e-6
		c.home.Transaction(write)
	} else {
		write()
	}
}

// replace deletes the whole transcript, archived rows too, and writes rows in its place.
func (c *Chat) replace(rows []Row) {
	h := c.home
	erase := func() { h.Exec("DELETE FROM messages WHERE session_id = ?", c.SessionID) }
	if h.version < bulkRewrites {
		h.Transaction(erase)
		c.copyIn(rows, false)
		return
	}
	h.Transaction(func() {
		erase()
		c.copyIn(rows, true)
	})
}

// Retry is /retry: the transcript is written again without its last turn, with
// neighbours of one role merged, and the prompt is submitted anew. It returns the prompt.
func (c *Chat) Retry() string {
	rows := c.live()
	last := lastPrompt(rows)
	if last == len(rows) {
		return ""
	}
	var kept []Row
	for _, row := range rows[:last] {
		if n := len(kept) - 1; n >= 0 && kept[n].Role == row.Role && row.Role != "tool" && !strings.HasPrefix(kept[n].Content, "[") && !strings.HasPrefix(row.Content, "[") {
			kept[n].Content += map[string]string{"user": "\n\n", "assistant": "\n"}[row.Role] + row.Content
		} else {
			kept = append(kept, row)
		}
	}
	c.replace(kept)
	c.Append(Row{Role: "user", Content: rows[last].Content})
	return rows[last].Content
}

// Undo is /undo: the last turn is taken back.
func (c *Chat) Undo() {
	rows := c.live()
	last := lastPrompt(rows)
	if !c.home.has("messages", "active") {
		c.replace(rows[:last])
		return
	}
	c.home.Transaction(func() {
		c.home.Exec("UPDATE messages SET active = 0 WHERE id IN (SELECT id FROM messages WHERE "+
			c.liveCondition()+" ORDER BY id DESC LIMIT ?)", c.SessionID, len(rows)-last)
	})
}

// Compact replaces the middle of the transcript with a summary.
func (c *Chat) Compact(how Compaction) {
	h, rows := c.home, c.live()
	for i := range rows {
		if how.Automatic && rows[i].Role != "user" {
			rows[i].Timestamp = 0
		}
	}
	head := rows[:min(compactionHead, max(len(rows)-1, 0))]
	if how.Headless {
		head = nil
	}
	tail := rows[max(len(head), len(rows)-compactionTail):]
	summary := []Row{{Role: "assistant", Content: summaryText}}
	if how.Merge && len(tail) > 0 && tail[0].Role != "tool" { // Hermes starts no tail with a tool's result
		tail[0].Content, summary = summaryText+"\n\n"+tail[0].Content, nil
		if tail[0].Role != "user" {
			tail[0].Timestamp = 0
		}
	}
	block := slices.Concat(head, summary, tail)
	again, sent := slices.Clone(block), 0.0
	if how.Twice = how.Twice && len(rows) > compactionHead+compactionTail; how.Twice {
		sent = math.Floor(h.now())
	}
	if how.Then != nil {
		block = append(block, *how.Then)
	}
	if how.Automatic {
		block = append(block, Row{Role: "user", Content: taskListText})
	}

	switch inPlace := h.has("messages", "compacted"); {
	case how.Rotate || !inPlace && (how.Automatic || h.version >= keptTimestamps):
		c.moveToChild("compression", nil, block)
	case inPlace:
		h.Transaction(func() {
			h.Exec("UPDATE messages SET active = 0, compacted = 1 WHERE "+c.liveCondition(), c.SessionID)
			c.copyIn(block, true)
		})
	default:
		c.replace(block)
	}
	if how.Twice {
		h.clock = h.clock.Add(10*time.Millisecond - h.step)
		c.copyIn(append(again, Row{how.Then.Role, how.Then.Content, sent}), true)
	}
}

// Branch is /branch: the chat goes on in a copy of the session.
func (c *Chat) Branch() {
	c.moveToChild("session_switch", map[string]any{"_branched_from": c.SessionID}, c.live())
}

// moveToChild routes the chat to the child only after filling it, as Hermes does.
func (c *Chat) moveToChild(endReason string, config map[string]any, rows []Row) {
	h := c.home
	h.Transaction(func() {
		c.End(endReason)
		c.SessionID = c.newSession(c.SessionID, config)
	})
	c.copyIn(rows, h.version >= atomicRotations)
	h.Transaction(func() { c.route(c.SessionID) })
}
