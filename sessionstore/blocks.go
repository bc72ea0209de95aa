package sessionstore

import "slices"

// A block is the run of rows that one rewrite inserted. Outside a block a row
// is a copy only if it kept its twin's timestamp; inside one, Hermes may have
// stamped copies afresh, so repeated text is enough.
const (
	// summaryReach is how far before a summary its block's fresh stamps can lie.
	summaryReach seconds = 0.010
	// blockPace is the longest pause between two fresh stamps of a block.
	blockPace seconds = 0.25
	// bulkPace is the longest step between the stamps of neighbours that were inserted in bulk.
	bulkPace seconds = 5e-6
	// bulkPause replaces blockPace in a block that has such a step.
	bulkPause seconds = 0.002
)

// branchedMarks counts the leading marks that are the parent's whole transcript with its
// stamps kept. They are copies as they stand, and no part of a rewrite that follows.
func (t *track) branchedMarks() int {
	if len(t.marks) == 0 {
		return 0
	}
	last := t.lastBefore(t.marks[0].id, anyText)
	for i := 0; last != nil && i < len(t.marks) && t.marks[i].twin != 0; i++ {
		if t.marks[i].twin == last.id {
			return i + 1
		}
	}
	return 0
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
	if first := marks[start].id; tailCopiesFrom(marks, summary, first) {
		// The rows passed are an earlier rewrite's, up to a head that copies them in turn.
		for start = summary; marks[start].id > first && (marks[start-1].twin == 0 || marks[start-1].twin >= first); {
			start--
		}
	}
	return start
}

// tailCopiesFrom reports whether the bulk insert of a summary goes on to copy a row between first and
// that summary. No rewrite copies its own rows, so those are a branch's, a /retry's or an earlier pass's.
func tailCopiesFrom(marks []mark, summary int, first int64) bool {
	var lastFresh *mark
	for i, found := summary, false; i < len(marks); i++ {
		switch m := &marks[i]; {
		case m.twin != 0:
			found = found || m.text != 0 && first <= m.twin && m.twin < marks[summary].id
		case lastFresh != nil && !m.stamp.within(bulkPause, lastFresh.stamp):
			return false
		case found && lastFresh != nil:
			return true
		default:
			lastFresh = m
		}
	}
	return false
}

// blockEnd extends a block forwards from anchor, the last row known to be in it.
func blockEnd(marks []mark, start, anchor int) int {
	var lastFresh, lastTwin *mark
	inBulk := false
	for i := start; i < len(marks); i++ {
		m := &marks[i]
		paused := m.followsAPause(lastFresh, inBulk) && (inBulk || !keepsEarlierBulk(marks[i:], lastFresh))
		if i > anchor && (paused || beginsNextRewrite(marks[start:], i-start, lastTwin) || m.afterDeletion || marks[i-1].endsBlock) {
			return i
		}
		if m.twin == 0 {
			inBulk, lastFresh = inBulk || lastFresh != nil && m.stamp.within(bulkPace, lastFresh.stamp), m
		} else {
			lastTwin = m
		}
		if m.summary {
			lastTwin = nil
		}
	}
	return len(marks)
}

// followsAPause reports whether a mark's stamp is too far from that of its block's last fresh mark, if any.
func (m *mark) followsAPause(lastFresh *mark, inBulk bool) bool {
	switch {
	case m.twin != 0:
		return false
	case m.stamp.whole(): // a platform's stamp, not a rewrite's, however near it lies
		return true
	case lastFresh == nil:
		return false
	case !inBulk, m.user && m.text != 0 && m.text == lastFresh.text: // a prompt can be written again just after the insert
		return !m.stamp.within(blockPace, lastFresh.stamp)
	}
	return !m.stamp.within(bulkPause, lastFresh.stamp)
}

// keepsEarlierBulk reports whether marks open with a bulk insert that is older than the summary before
// them. /compress kept those stamps from an earlier compaction, whose own rows /retry has since deleted.
func keepsEarlierBulk(marks []mark, summary *mark) bool {
	if summary == nil || !summary.summary || marks[0].stamp > summary.stamp || marks[0].stamp.whole() {
		return false
	}
	next := slices.IndexFunc(marks[1:], func(m mark) bool { return m.twin == 0 })
	return next >= 0 && marks[1+next].stamp.within(bulkPause, marks[0].stamp)
}

// beginsNextRewrite reports whether marks[i] or its tail copies one of the marks before it, which no rewrite does to its own rows.
func beginsNextRewrite(marks []mark, i int, lastTwin *mark) bool {
	m := &marks[i]
	switch {
	case m.summary && tailCopiesFrom(marks, i, marks[0].id):
		return true
	case m.twin < marks[0].id:
		return false
	case m.text == 0: // a summary can bear the stamp of a tool call
		return m.summary && slices.ContainsFunc(marks[:i], func(earlier mark) bool { return earlier.summary && earlier.id == m.twin })
	}
	return m.summary || lastTwin == nil || lastTwin.stamp != m.stamp // or it is the second of two alike within one second
}

// endPastRestoredPrompt returns the end of a block that seemed to end at the running turn's prompt.
// If a compaction stored that under a fresh stamp, a second one in the turn can give it back its own, earlier one.
func (t *track) endPastRestoredPrompt(start, end int, isFirst bool) int {
	if end == len(t.marks) {
		return end
	}
	block, next := t.marks[start:end], &t.marks[end]
	if !next.user || next.text == 0 || next.twin != 0 {
		return end
	}
	var written seconds
	for _, m := range slices.Backward(block) {
		if m.twin == 0 && !m.stamp.whole() {
			written = m.stamp
			break
		}
	}
	if next.stamp > written {
		return end
	}
	if held := t.lastBefore(next.id, anyText); held != nil && held.id >= block[0].id && held.text == next.text {
		return end
	}
	// With more of the same insert after it, the turn has gone on. Otherwise the prompt was said last.
	beyond, wanted := end+1, anyText
	for beyond < len(t.marks) && t.marks[beyond].stamp.within(bulkPause, written) {
		beyond, wanted = beyond+1, isPrompt
	}
	said := t.lastBefore(block[0].id, wanted)
	restored := said != nil && said.text == next.text
	if restored && !isFirst {
		return beyond
	}
	for i := end; i < beyond; i++ {
		t.marks[i].open = restored || t.mayLieOutside(said) // an excerpt may lack the first compaction
	}
	return end
}
