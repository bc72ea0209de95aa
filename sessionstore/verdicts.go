package sessionstore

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
		end := t.endPastRestoredPrompt(start, blockEnd(marks, start, i), free == 0)
		t.judgeBlock(start, end, free == 0)
		if end == len(marks) {
			t.openBlock = marks[start].id
		}
		i, free = end, end
	}
}

// judgeBlock sets the verdicts inside a block, where repeated text is enough to make a copy.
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
