package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestFollowingALongChatKeepsNoMarkPerRow(t *testing.T) {
	p := newPlay(t, Current)
	p.follow()
	for round, rewrite := range []string{"compact", "compact rotate", "branch", "undo", "retry"} {
		for batch := range maxFollowedMarks / 400 {
			p.home.Transaction(func() {
				for i := range 200 {
					p.act(fmt.Sprint("> prompt ", round, batch, i))
					p.act(fmt.Sprint("< reply ", round, batch, i))
				}
			})
			p.listen(true)
		}
		for _, line := range []string{rewrite, "< after " + rewrite, "> ok", "< fine"} {
			p.act(line)
			p.listen(true)
		}
		Equal(t, "marks kept after "+rewrite, p.tail.timelines.rows, 0)
	}
	Equal(t, "events", slices.Equal(p.heard, p.said), true)
}

func TestReplayMarksNothingUntilARewrite(t *testing.T) {
	openings := map[string]struct{ before, after []string }{
		"an empty store":           {},
		"a session under way":      {before: []string{"> before"}},
		"a session yet to be used": {before: []string{"> before", "< 1", "reset"}},
		"a later session":          {before: []string{"> before", "< 1"}, after: []string{"reset"}},
	}
	for opening, lines := range openings {
		for _, rewrite := range []string{"compact", "compact automatic > more", "compact rotate", "branch"} {
			t.Run(opening+", "+rewrite, func(t *testing.T) {
				t.Parallel()
				p := newPlay(t, Current)
				p.act(lines.before...)
				if lines.before != nil {
					p.home.Chat(sample.DM("slack", "D1", "Ben")).Say(RoleAssistant, "dates the cursor")
				}
				p.follow()
				start := p.tail.position
				p.act(lines.after...)
				p.home.Transaction(func() {
					for i := range tailBatchRows - 1 { // the second batch ends inside the rewrite
						p.act(fmt.Sprint("> prompt ", i), fmt.Sprint("< reply ", i))
					}
				})
				replay := func(last string) {
					p.said, p.heard = append(p.said, last), nil
					p.tail = p.store.Replay(start, p.chat.Say(RoleAssistant, last))
					p.listen(true)
					Equal(t, "events", slices.Equal(p.heard, p.said), true)
				}
				replay("plain")
				Equal(t, "marks", p.tail.timelines.rows, 0)
				p.tail = p.store.Replay(start+tailBatchRows/2, p.tail.position)
				p.listen(true)
				Equal(t, "marks after resuming inside the session", p.tail.timelines.rows, 0)
				p.act(rewrite)
				replay("rewritten")
			})
		}
	}
}

// The shortcut must give what judging every row gives, wherever a replay starts.
func TestPlainAppendsAreThoseThatJudgingFindsNew(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p, script := newPlay(t, Current), randomScript(random, append([]string{"retry", "retry", "undo", "reset", "reset"}, keepingRewrites...))
		other, positions := p.home.Chat(sample.DM("slack", "D1", "Ben")), []int64{0}
		for _, line := range script {
			// /retry's copy of a doubled block is delivered whole, with a gap.
			if p.act(strings.Replace(line, "twice ", "", 1)); line == "reset" || random.IntN(8) == 0 {
				positions = append(positions, other.Say(RoleAssistant, "dates the cursor"))
			}
		}
		last := other.Say(RoleAssistant, "last")
		for range 10 {
			positions = append(positions, random.Int64N(last))
		}
		for _, position := range positions {
			replay := func(judgeAll bool) string {
				p.tail, p.heard, p.doubted = p.store.Replay(position, last), nil, false
				_, err := p.tail.Next(t.Context()) // only takes its position
				Must(t, err)
				Must(t, p.store.withReader(t.Context(), func(r *reader) error {
					err := r.syncCatalog()
					for id := range r.catalog.sessions {
						if judgeAll { // a tail that has a short timeline uses it
							p.tail.timelines.put(id, newTimeline())
						}
					}
					return err
				}))
				p.listen(true)
				return fmt.Sprintf("%q, doubted: %v", p.heard, p.doubted)
			}
			Equal(t, fmt.Sprintf("replay from %d of %q", position, script), replay(false), replay(true))
		}
	})
}
