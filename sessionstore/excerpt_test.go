package sessionstore

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

// Whatever stretch is asked for, and whatever is cached by then, excerpts give the verdicts of the whole family.
func TestExcerptsAgreeWithTheWholeFamily(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		t.Parallel()
		p := newPlay(t, []string{Current, Current, Current, "v0.18", "v0.17", "v0.13"}[random.IntN(6)])
		rewrites := []string{"compact", "compact", "undo", "= output", "compact automatic merge"}
		if random.IntN(2) == 0 {
			rewrites = append(rewrites, "retry", "compact rotate", "branch", "resume")
		}
		for range 3 {
			p.home.Transaction(func() {
				for _, line := range randomScript(random, rewrites) {
					if p.act(line); random.IntN(15) == 0 { // a platform's second can repeat
						p.chat.Append(sample.Row{Role: RoleUser, Content: "ok", Timestamp: float64(1_800_000_000 + random.IntN(3))})
					}
				}
			})
			Must(t, p.store.readConversation(t.Context(), p.chat.Key, func(r *reader, conv *conversation) error {
				for _, s := range slices.SortedFunc(slices.Values(conv.sessions), compareStart) {
					compareWithWholeFamily(t, r, s, random)
				}
				return nil
			}))
		}
	})
}

func compareWithWholeFamily(t *testing.T, r *reader, s *session, random *rand.Rand) {
	whole := newHistory(r, s.family())
	Must(t, whole.extend(r, s.family(), whole.admit))
	stretches := []stretch{{bound: math.MaxInt64, towards: older, limit: 10}}
	for range 8 {
		stretches = append(stretches, stretch{bound: random.Int64N(r.state.head), towards: direction(2*random.IntN(2) - 1), limit: 1 + random.IntN(20)})
	}
	for _, asked := range append(stretches, stretches[0]) {
		got, err := r.judged(s, forPages, asked)
		Must(t, err)
		want, _ := whole.messageIDs(s, asked)
		Equal(t, fmt.Sprintf("%+v", asked), got, want)
	}
	// Every verdict that the narrowest excerpts do not leave open.
	for bound := random.Int64N(8); bound < r.state.head; bound += 1 + random.Int64N(16) {
		h, err := r.readExcerpt(s, s.family(), bound, reach{direction(2*random.IntN(2) - 1), random.IntN(4), 1 + random.IntN(6)})
		Must(t, err)
		for _, m := range h.tracks[s.id].from(h.first) {
			if !m.open {
				Equal(t, fmt.Sprint("row ", m.id), m.isMessage(), whole.tracks[s.id].find(m.id).isMessage())
			}
		}
	}
}

func TestAPageOfALongChatReadsOnlyItsEnd(t *testing.T) {
	p := newPlay(t, Current)
	p.home.Transaction(func() {
		for i := range 1000 {
			if p.act(fmt.Sprint("> prompt ", i)); i%20 == 0 {
				p.act("compact automatic")
			}
			p.act(fmt.Sprint("< reply ", i))
		}
	})
	page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 50, TextLimit: 100})
	Must(t, err)
	Equal(t, "page", textsOf(page.Messages), p.said[len(p.said)-50:])
	Equal(t, "few rows were judged", p.store.histories.rows < 400, true)
}

func TestTotalInSessionFollowsEveryRewrite(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p := newPlay(t, Current)
		p.chat.Say(RoleUser, jsonPrefix+`[{"type":"image_url","image_url":{"url":"https://example.org/a.png"}}]`)
		p.chat.Say(RoleAssistant, "")
		for _, line := range randomScript(random, []string{"retry", "undo", "compact", "reset"})[:30] {
			if p.act(line); random.IntN(2) == 0 {
				p.store.Refresh(t.Context())
			}
			var want []int
			p.home.Select(&want, "SELECT count(*) FROM messages WHERE session_id = ? AND active AND role <> 'tool' AND length(content) > 0", p.chat.SessionID)
			page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1})
			Must(t, err)
			Equal(t, "after "+line, page.TotalInSession, want[0])
			fresh := open(t, p.home)
			Equal(t, "history after "+line, historyOf(t, p.store, p.chat.Key), historyOf(t, open(t, p.home), p.chat.Key))
			page, err = fresh.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1 + random.IntN(12)})
			fresh.Close()
			Must(t, err)
			Equal(t, "at first, after "+line, page.TotalInSession, want[0])
		}
	})
}

func TestHeavyRowsReadLikeAnyOther(t *testing.T) {
	for _, size := range []int{100, heavyBytes + 1} {
		p, filler := newPlay(t, Current), strings.Repeat("A", size)
		p.follow()
		p.act("> before")
		p.chat.Say("tool", filler+" MEDIA:/tmp/chart.png")
		p.chat.Say(RoleAssistant, filler)
		id := p.chat.Say(RoleUser, jsonPrefix+`[{"type":"text","text":"look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,`+filler+`"}}]`)
		p.listen(true)
		Equal(t, "events", len(p.heard), 3)
		for range 2 { // the second time it is remembered
			page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 9, TextLimit: 9})
			Must(t, err)
			last := page.Messages[2]
			Equal(t, "page", fmt.Sprint(page.TotalInSession, page.Messages[1].Length, last.Attachments, last.Text), fmt.Sprint(3, size, 1, "look"))
			Equal(t, "it is dated", time.Since(time.Unix(int64(last.Timestamp), 0)).Abs() < 365*24*time.Hour, true)
			for row, length := range map[int64]int{id: len("data:image/png;base64,") + size, id - 2: len("/tmp/chart.png")} {
				found, err := p.store.Attachments(t.Context(), p.chat.Key, FormatID(row))
				Must(t, err)
				Equal(t, "attachment", len(found[0].URL+found[0].Path), length)
			}
		}
		p.act("undo")
		Equal(t, "undone", slices.Contains(historyOf(t, p.store, p.chat.Key), "look"), false)
		_, err := p.store.Text(t.Context(), p.chat.Key, FormatID(id))
		Equal(t, "gone", err != nil, true)
	}
}

func TestCacheCountsOnlyWhatItHolds(t *testing.T) {
	cache, random := newTimelineCache[int, *timeline](500), rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		if key := random.IntN(9); random.IntN(3) == 0 {
			cache.take(key)
		} else {
			cache.put(key, &timeline{marks: random.IntN(200)})
		}
		held := 0
		for _, entry := range cache.entries.Values() {
			held += entry.rows
		}
		Equal(t, "rows", cache.rows, held)
	}
}

func TestPageStaysFullWhenARowIsHidden(t *testing.T) {
	p := newPlay(t, Current)
	p.chat.Turn("first", "second")
	for _, want := range []string{"second", "first"} {
		page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1, TextLimit: 9})
		Must(t, err)
		Equal(t, "page", textsOf(page.Messages), []string{want})
		p.home.Exec("UPDATE messages SET display_kind = 'hidden' WHERE content = ?", want)
	}
}

// Hermes has left active NULL in some rows, and treats those as live.
func TestRowsWithoutAnActiveFlagAreLive(t *testing.T) {
	p := newPlay(t, Current)
	for i := range 20 {
		p.chat.Turn(fmt.Sprint("prompt ", i), fmt.Sprint("reply ", i))
	}
	p.home.Exec("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'active INTEGER NOT NULL', 'active INTEGER'); PRAGMA writable_schema = RESET")
	p.home.Exec("UPDATE messages SET active = NULL WHERE id % 3 = 0")
	page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1, TextLimit: 99})
	Must(t, err)
	Equal(t, "total", page.TotalInSession, 40)
}

func TestAPageTooLongForAnExcerptIsStillRead(t *testing.T) {
	p, filler := newPlay(t, Current), strings.Repeat("A", heavyBytes-100)
	p.home.Exec("DROP TRIGGER messages_fts_trigram_insert") // it would take seconds
	const rows = maxExcerptBytes/heavyBytes + 9
	for _, read := range []int{1, rows} { // the first excerpt is kept, and cannot follow the second round
		p.home.Transaction(func() {
			for i := range read {
				p.act(fmt.Sprintf("> %d.%02d%s", read, i, filler))
			}
		})
		page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 99, TextLimit: 5})
		Must(t, err)
		Equal(t, "messages", []int{len(page.Messages), page.TotalInSession}, []int{len(p.said), len(p.said)})
	}
}

func TestFollowingAChatKeepsOnlyItsEnd(t *testing.T) {
	p := newPlay(t, Current)
	for round := range 12 {
		p.home.Transaction(func() {
			for i := range 200 {
				p.chat.Turn(fmt.Sprint("prompt ", round, i), fmt.Sprint("reply ", round, i))
			}
		})
		page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1, TextLimit: 99})
		Must(t, err)
		Equal(t, "page", textsOf(page.Messages), []string{fmt.Sprint("reply ", round, 199)})
		Equal(t, "few rows are kept", p.store.histories.rows < maxGrownExcerpt+500, true)
	}
}

func TestAChatThatNeverPausesIsNotReadAgainForEachMessage(t *testing.T) {
	p := newPlay(t, Current)
	p.act("> first")
	burst := func(rows int) *history {
		p.home.Exec(`WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT ?) INSERT INTO messages (session_id, role, content, timestamp)
			SELECT session_id, 'assistant', 'part ' || (id + i), timestamp + i * 0.1 FROM n, (SELECT * FROM messages ORDER BY id DESC LIMIT 1)`, rows)
		page, err := p.store.Messages(t.Context(), p.chat.Key, PageQuery{Limit: 1, TextLimit: 99})
		Must(t, err)
		Equal(t, "page", textsOf(page.Messages), []string{fmt.Sprint("part ", page.TotalInSession)})
		return p.store.histories.entries.Values()[0].value
	}
	first := burst(maxGrownExcerpt + 100)
	Equal(t, "the same excerpt follows the chat", burst(1) == first, true)
}
