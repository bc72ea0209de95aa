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
	free := t.branchedMarks()
	for i := free; i < len(marks); {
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
		if followsABlock := free > 0 && start == free; followsABlock && t.endsWithRestoredPrompt(start, end) {
			end++
		}
		t.judgeBlock(start, end, free == 0)
		if end == len(marks) {
			t.openBlock = marks[start].id
		}
		i, free = end, end
	}
}

// branchedMarks counts the leading marks that are the parent's whole transcript with its
// stamps kept. They are copies as they stand, and no part of a rewrite that follows.
func (t *track) branchedMarks() int {
	for i, m := range t.marks {
		if m.twin == 0 {
			break
		}
		if last := t.lastBefore(t.marks[0].id, anyText); last != nil && m.twin == last.id {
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
	return start
}

// blockEnd extends a block forwards from anchor, the last row known to be in it.
func blockEnd(marks []mark, start, anchor int) int {
	var lastFresh, lastTwin *mark
	inBulk := false
	for i := start; i < len(marks); i++ {
		m := &marks[i]
		if i > anchor {
			// A whole second is a platform's stamp, not a rewrite's, however near it lies.
			paused := m.twin == 0 && (m.stamp.whole() || lastFresh != nil && !m.stamp.within(blockPace, lastFresh.stamp))
			// One bulk insert has no pause at all, though its prompt can be written again just after it.
			paused = paused || m.twin == 0 && inBulk && !m.stamp.within(bulkPause, lastFresh.stamp) && !(m.user && m.text != 0 && m.text == lastFresh.text)
			// A rewrite does not copy its own rows, so this is the next one's
			// head, unless it is the second of two alike within one second.
			copiesThisBlock := m.text != 0 && m.twin >= marks[start].id && (m.summary || lastTwin == nil || lastTwin.stamp != m.stamp)
			if paused || copiesThisBlock || m.afterDeletion || marks[i-1].endsBlock {
				return i
			}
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

// endsWithRestoredPrompt reports whether the row after a block is the running turn's prompt once more.
// A compaction that saved nothing is written twice, and then the prompt has its platform's earlier stamp.
func (t *track) endsWithRestoredPrompt(start, end int) bool {
	if end == len(t.marks) {
		return false
	}
	next := &t.marks[end]
	writtenLater := func(m mark) bool { return m.twin == 0 && !m.stamp.whole() && m.stamp >= next.stamp }
	if !next.user || next.text == 0 || next.twin != 0 || !slices.ContainsFunc(t.marks[start:end], writtenLater) {
		return false
	}
	previous := t.lastBefore(t.marks[start].id, anyText)
	next.open = t.mayLieOutside(previous)
	return previous != nil && previous.text == next.text && t.lastBefore(next.id, anyText).text != next.text
}

func (t *track) judgeBlock(start, end int, isFirst bool) {
	block := t.marks[start:end]
	retiredBelow := block[0].id
	if isFirst && t.firstActive != 0 {
		// A compaction retires what it copies. If rows before it are live, /retry has deleted the originals.
		retiredBelow = min(retiredBelow, t.firstActive)
	}
	var last, prompt *mark
	for i := range block {
		m := &block[i]
		doubled := m.user && last != nil && !last.copied && last.text == m.text
		m.inBlock, m.copied = true, m.twin != 0 || m.repeats != 0 && m.repeats < retiredBelow || doubled
		switch {
		case doubled:
			m.open = true
		case m.text != 0:
			if m.open, last = !m.copied, m; m.user {
				prompt = m
			}
		case m.summary:
			last = nil // what comes before a summary is the transcript's start
		}
	}
	if last != nil && last.twin == 0 && !block[0].afterDeletion {
		t.judgeLast(last, prompt, block[0].id)
	}
}

// judgeLast is for a block's last text, given the block's last prompt, if any, and its first row.
//
// A compaction can end with a prompt or reply that is stored nowhere else, and that may well
// repeat an old "ok". It is a copy only of what was said last, or if it is the reply to
// an older prompt, as when /undo or /retry has taken the block's end away.
func (t *track) judgeLast(last, prompt *mark, first int64) {
	previous := t.lastBefore(first, anyText)
	unsure, answersOlder := t.mayLieOutside(previous), !last.user
	if answersOlder && prompt != nil {
		latest := t.lastBefore(first, isPrompt)
		answersOlder = prompt.copied && latest != nil && !(prompt.restates(latest) && (prompt.twin == 0 || prompt.stamp == latest.stamp || prompt.lastPart != 0))
		unsure = unsure || prompt.open || t.mayLieOutside(latest)
	}
	last.copied = last.copied && (answersOlder || previous != nil && last.restates(previous))
	last.open = unsure || !last.copied && (answersOlder || last.lastLine == previous.lastLine)
}

// restates reports whether a mark has another's text, by itself or at the end of a merged row.
func (m *mark) restates(other *mark) bool { return m.text == other.text || m.lastPart == other.text }

// mayLieOutside reports whether an excerpt could lack the row that lastBefore was asked for.
func (t *track) mayLieOutside(found *mark) bool { return found == nil || found.id < t.wholeFrom }

func anyText(*mark) bool { return true }

func isPrompt(m *mark) bool { return m.user }

// lastBefore returns the last wanted mark before a row that has text and was not undone, or nil.
func (t *track) lastBefore(id int64, wanted func(*mark) bool) *mark {
	for ; t != nil; t = t.parent {
		for i := len(t.marks) - len(t.from(id)) - 1; i >= 0; i-- {
			if m := &t.marks[i]; m.text != 0 && !m.undone && wanted(m) {
				return m
			}
		}
	}
	return nil
}
