package sessionstore

import (
	"cmp"
	"math"
)

// A block is the run of rows that one rewrite inserted. Outside a block a row
// is a copy only if it kept its twin's timestamp; inside one, Hermes may have
// stamped copies afresh, so repeated text is enough.
const (
	// summaryReach is how far before a summary its block's fresh stamps can lie.
	summaryReach seconds = 0.010
	// blockPace is the longest pause between two fresh stamps of a block.
	blockPace seconds = 0.25
)

// judge sets the verdict on every mark.
func (t *track) judge() {
	marks := t.marks
	keptExactStamp := func(i int) bool {
		return i >= 0 && i < len(marks) && marks[i].twin != 0 && !marks[i].stamp.whole()
	}
	for i := range marks {
		m := &marks[i]
		m.copied = m.twin != 0 && (m.sureTwin || keptExactStamp(i-1) || keptExactStamp(i+1))
		m.inBlock, m.open = false, false
	}

	t.openBlock = 0
	for i, free := 0, 0; i < len(marks); {
		start := i
		switch {
		case marks[i].afterDeletion, i == 0 && t.parent != nil:
		case marks[i].summary:
			start = blockStart(marks, free, i)
		default:
			i++
			continue
		}
		end := blockEnd(marks, start, i)
		t.judgeBlock(start, end)
		if end == len(marks) {
			t.openBlock = marks[start].id
		}
		i, free = end, end
	}
}

// blockStart extends a summary's block backwards, not past free.
func blockStart(marks []mark, free, summary int) int {
	fresh := summary
	for fresh < len(marks) && marks[fresh].twin != 0 {
		fresh++
	}
	start := summary
	for ; start > free; start-- {
		before := &marks[start-1]
		if before.twin == 0 && (fresh == len(marks) || !before.stamp.within(summaryReach, marks[fresh].stamp)) {
			break
		}
	}
	return start
}

// blockEnd extends a block forwards from anchor, the last row known to be in it.
func blockEnd(marks []mark, start, anchor int) int {
	var lastFresh, lastTwin *mark
	for i := start; i < len(marks); i++ {
		m := &marks[i]
		if i > anchor {
			// A whole second is a platform's stamp, not a rewrite's, however near it lies.
			paused := m.twin == 0 && lastFresh != nil && (m.stamp.whole() || !m.stamp.within(blockPace, lastFresh.stamp))
			// A rewrite does not copy its own rows, so this is the next one's
			// head, unless it is the second of two alike within one second.
			copiesThisBlock := m.text != 0 && m.twin >= marks[start].id && (lastTwin == nil || lastTwin.stamp != m.stamp)
			if paused || copiesThisBlock || m.afterDeletion || marks[i-1].endsBlock {
				return i
			}
		}
		if m.twin == 0 {
			lastFresh = m
		} else {
			lastTwin = m
		}
		if m.summary {
			lastTwin = nil
		}
	}
	return len(marks)
}

func (t *track) judgeBlock(start, end int) {
	block := t.marks[start:end]
	// A rewrite retires what it copies. If rows before the block are live, /retry has deleted the originals.
	retiredBelow := min(block[0].id, cmp.Or(t.firstActive, math.MaxInt64))
	var last *mark
	for i := range block {
		m := &block[i]
		m.inBlock = true
		m.copied = m.twin != 0 || m.repeats != 0 && m.repeats < retiredBelow
		if m.text != 0 {
			m.open, last = !m.copied, m
		} else if m.summary {
			last = nil // what comes before a summary is the transcript's start
		}
	}
	if last == nil || last.twin != 0 || block[0].afterDeletion {
		return
	}
	// A compaction can end with a prompt or reply that is stored nowhere else,
	// and that may well repeat an old "ok". It is a copy only of what was said last.
	previous := t.lastTextBefore(block[0].id)
	last.copied = last.copied && previous != nil && (last.text == previous.text || last.lastPart == previous.text)
	last.open = previous == nil || previous.id < t.wholeFrom || !last.copied && last.lastLine == previous.lastLine
}

// lastTextBefore returns the last mark before a row that has text and was not undone, or nil.
func (t *track) lastTextBefore(id int64) *mark {
	for ; t != nil; t = t.parent {
		for i := len(t.marks) - len(t.from(id)) - 1; i >= 0; i-- {
			if m := &t.marks[i]; m.text != 0 && !m.undone {
				return m
			}
		}
	}
	return nil
}
