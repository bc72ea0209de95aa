package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestRewriteScenarios(t *testing.T) {
	files, err := filepath.Glob(Root("testdata", "rewrites", "*.txt"))
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios", err)
	}
	for _, file := range files {
		script, releases := ReadFile(t, file), Releases
		if _, named, ok := strings.Cut(script, "releases v"); ok {
			named, _, _ = strings.Cut(named, "\n")
			releases = strings.Fields("v" + named)
		}
		for _, release := range releases {
			t.Run(filepath.Base(file)+"/"+release, func(t *testing.T) {
				t.Parallel()
				p := newPlay(t, release)
				p.follow()
				p.home.OnCommit = func() { p.listen(false) }
				for line := range strings.SplitSeq(script, "\n") {
					p.act(line)
					p.listen(true)
				}
				Equal(t, "events", p.heard, p.said)
			})
		}
	}
}

// randomScript returns turns with rewrites between and inside them. Replies
// are unique; prompts often repeat.
func randomScript(random *rand.Rand, rewrites []string) (lines []string) {
	for turn := range 25 {
		prompt := []string{"ok", fmt.Sprint("prompt ", turn), fmt.Sprintf(`two\nlines %d`, turn)}[random.IntN(3)]
		reply, compact := fmt.Sprint("reply ", turn), "compact automatic "+[]string{"", "", "rotate ", "merge "}[random.IntN(4)]+[]string{"", "headless "}[random.IntN(2)]
		switch random.IntN(12) {
		case 0:
			lines = append(lines, compact+[]string{"> ", "> ", "twice > "}[random.IntN(3)]+prompt, "< "+reply)
		case 1:
			lines = append(lines, "> "+prompt, "= output", compact, "< "+reply)
		case 2:
			lines = append(lines, "> "+prompt, compact+"< "+reply)
		default:
			lines = append(lines, "> "+prompt, "< "+reply)
		}
		if random.IntN(4) == 0 {
			if lines = append(lines, rewrites[random.IntN(len(rewrites))]); lines[len(lines)-1] == "retry" {
				lines = append(lines, "< another "+reply)
			}
		}
	}
	return lines
}

var keepingRewrites = []string{"compact", "compact rotate", "reset", "branch"}

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func TestTailFromAnywhereHearsExactlyWhatIsSaid(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p, script := newPlay(t, Current), randomScript(random, append([]string{"retry", "retry", "undo"}, keepingRewrites...))
		p.home.OnCommit = func() { p.listen(true) }
		start := random.IntN(len(script))
		for i, line := range script {
			if i == start {
				p.follow()
			}
			if p.act(line); p.tail != nil && random.IntN(5) == 0 {
				p.tail.timelines.clear() // as when other chats crowd it out
			}
		}
		if Equal(t, "events", p.heard, p.said); t.Failed() {
			t.Logf("from line %d of %q", start, script)
		}
	})
}

// The tail looks before each /retry, so that no row is deleted unseen, and otherwise seldom.
func TestLateTailWithoutMarksHearsWhatIsSaid(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p, script := newPlay(t, Current), randomScript(random, append([]string{"retry", "retry", "retry"}, keepingRewrites...))
		p.follow()
		for i, line := range script {
			if line == "retry" || random.IntN(8) == 0 {
				p.listen(true)
				if !slices.Equal(p.heard, p.said) && !p.doubted {
					t.Fatalf("heard %q for %q after %q", p.heard, p.said, script[:i])
				}
				p.heard, p.said, p.doubted = nil, nil, false
				p.tail.timelines.clear()
			}
			p.act(line)
		}
	})
}

func TestRetryAndAnotherRewriteAreReplayedWithoutCopies(t *testing.T) {
	for _, before := range []string{"#", "compact", "compact automatic rotate"} {
		for _, after := range [][]string{
			{"< again"}, {"< again", "compact"}, {"< again", "compact automatic"}, {"< again", "compact rotate"}, {"< again", "branch"},
			{"compact", "< again"}, {"compact automatic", "< again"}, {"compact automatic merge headless", "< again"},
		} {
			p := newPlay(t, Current)
			p.act("> one", "< 1", "> two", "< 2", "> ok", before, "< 3", "> four", "< 4", "> ok", "< 5")
			position := p.home.Chat(sample.DM("slack", "D1", "Ben")).Say(RoleAssistant, "dates the cursor")
			p.act("retry")
			p.act(after...)
			p.tail = p.store.Replay(position, p.chat.Say(RoleAssistant, "last"))
			p.listen(true)
			Equal(t, fmt.Sprint(before, ", retry, ", after), p.heard, []string{"ok", "again", "last"})
		}
	}
}

// Hermes compacts several times over when once is not enough, until the kept rows may have no text.
func TestRewritesWithNoTurnBetweenThemRepeatNothing(t *testing.T) {
	rewrites := []string{"compact", "compact automatic", "compact automatic", "compact automatic merge", "compact automatic merge", "compact rotate", "branch"}
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p := newPlay(t, Current)
		for turn := range 2 + random.IntN(4) {
			p.act(fmt.Sprint("> prompt ", turn))
			p.act(fmt.Sprint("< reply ", turn))
		}
		other, script := p.home.Chat(sample.DM("slack", "D1", "Ben")), []string(nil)
		var positions []int64
		for range 6 {
			positions = append(positions, other.Say("tool", "dates the cursor"))
			script = append(script, rewrites[random.IntN(len(rewrites))])
			p.act(script[len(script)-1])
		}
		p.act("< last")
		Equal(t, fmt.Sprint("history after ", script), historyOf(t, p.store, p.chat.Key), p.said)
		for i, position := range positions {
			p.tail, p.heard = p.store.Replay(position, p.store.state.head), nil
			p.listen(true)
			Equal(t, fmt.Sprintf("events from %d of %q", i, script), p.heard, []string{"last"})
		}
	})
}

// The copies that /retry makes of a compacted transcript hold a summary, but what follows them is new.
func TestAQuickAndEqualAnswerToARetryIsNew(t *testing.T) {
	for _, release := range []string{"v0.17", "v0.18", Current, "later"} {
		for _, compaction := range []string{"compact", "compact automatic", "compact automatic merge", "compact rotate"} {
			p := newPlay(t, release)
			p.follow()
			p.home.OnCommit = func() { p.listen(false) }
			p.act("> one", "< 1", "> two", "< 2", "> three", "< 3", compaction, "> again", "< the same")
			p.home.SetClock(time.Time{})
			p.act("retry")
			p.act("< the same")
			p.listen(true)
			Equal(t, release+", "+compaction, p.heard, p.said)
		}
	}
}

func TestHistoryAndReplayAreWhatWasSaid(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p := newPlay(t, Current)
		for _, line := range randomScript(random, keepingRewrites) {
			if p.act(line); random.IntN(4) == 0 {
				Equal(t, "history after "+line, historyOf(t, p.store, p.chat.Key), p.said)
			}
		}
		found, err := p.store.Search(t.Context(), SearchQuery{Limit: 1000})
		Must(t, err)
		slices.Reverse(found.Messages)
		Equal(t, "catch-up", textsOf(found.Messages), p.said)

		from := random.IntN(len(found.Messages))
		p.tail = p.store.Replay(found.Messages[from].ID, p.store.state.head)
		p.listen(true)
		Equal(t, "replay", p.heard, p.said[from+1:])
		Equal(t, "doubt", p.doubted, false)
	})
}

func TestTakingBackATurnRepeatsNoReply(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		p, script := newPlay(t, Current), randomScript(random, []string{"undo", "retry", "branch"})
		for i, line := range script {
			// Equal prompts cannot be told apart once restamped, nor a doubled block once it has lost its twins.
			p.act(strings.NewReplacer("> ok", fmt.Sprint("> ok ", i), "twice ", "").Replace(line))
			if i > 0 && strings.HasPrefix(script[i-1], "compact") || strings.Contains(line, " < ") {
				p.act([]string{"undo", "retry", "#"}[random.IntN(3)])
			}
		}
		seen := map[string]bool{}
		for _, text := range historyOf(t, p.store, p.chat.Key) {
			if seen[text] && strings.Contains(text, "reply") {
				t.Errorf("%q comes twice after %q", text, script)
			}
			seen[text] = true
		}
	})
}

func TestAnInstantReplyIsNoPartOfTheCompactionBeforeIt(t *testing.T) {
	for _, compaction := range []string{"compact automatic", "compact automatic rotate", "compact automatic headless", "compact automatic twice"} {
		p := newPlay(t, Current)
		p.follow()
		p.act("> ok", "< fine", "> two", "< 2", "> three", "< 3", compaction+" > ok")
		var written []float64
		p.home.Select(&written, "SELECT max(timestamp) FROM messages")
		p.chat.Append(sample.Row{Role: RoleAssistant, Content: "fine", Timestamp: written[0] + 0.02})
		p.said = append(p.said, "fine")
		p.listen(true)
		Equal(t, "events of "+compaction, p.heard, p.said)
		Equal(t, "history of "+compaction, historyOf(t, p.store, p.chat.Key), p.said)
	}
}

func TestAPromptWrittenAgainJustAfterACompactionIsACopy(t *testing.T) {
	p := newPlay(t, Current)
	p.act("> one", "< 1", "> two", "< 2", "> three", "< 3", "compact automatic > four")
	p.home.Exec("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)") // the task list
	p.home.Exec("INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, timestamp + 0.03 FROM messages ORDER BY id DESC LIMIT 1")
	Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
}

// A second compaction in a turn can give back the stamp that the first took from the turn's prompt.
func TestAPromptThatGetsItsOwnStampBackIsACopy(t *testing.T) {
	for _, turn := range [][]string{{}, {"= output"}, {"= output", "= more"}, {"< a remark", "= output"}} {
		for _, second := range []string{"compact automatic headless", "compact automatic headless < 1"} {
			for _, early := range []float64{0, 0.5} { // a platform's stamp is whole or fractional
				p := newPlay(t, Current)
				p.act("> one", "< 1", "> two", "< 2", "> three", "< 3", "compact automatic > four")
				p.home.Exec("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)") // the task list
				p.act(turn...)
				p.act(second)
				p.home.Exec(`UPDATE messages SET timestamp = CAST(timestamp AS INTEGER) - ?
					WHERE id = (SELECT max(id) FROM messages WHERE content = 'four')`, early)
				p.act("> five", "< 5")
				Equal(t, fmt.Sprint("history after ", turn, second, early), historyOf(t, p.store, p.chat.Key), p.said)
				Must(t, p.store.readConversation(t.Context(), p.chat.Key, func(r *reader, conv *conversation) error {
					for seed := range uint64(20) {
						compareWithWholeFamily(t, r, conv.current, rand.New(rand.NewPCG(seed, 0)))
					}
					return nil
				}))
			}
		}
	}
}

func TestBlockLongerThanABatch(t *testing.T) {
	p := newPlay(t, Current)
	p.home.Transaction(func() {
		for i := range tailBatchRows {
			p.chat.Turn(fmt.Sprint("prompt ", i), fmt.Sprint("reply ", i))
		}
	})
	p.follow()
	for _, line := range []string{"> ordinary", "< append", "branch", "> after the branch", "< reply", "retry", "< again"} {
		p.act(line)
		p.listen(true)
	}
	Equal(t, "events", p.heard, p.said)
}

func TestPlatformClockAheadHidesNothing(t *testing.T) {
	p := newPlay(t, Current)
	p.act("> one")
	p.act("< 1")
	p.follow()
	p.chat.Append(sample.Row{Role: RoleUser, Content: "early", Timestamp: float64(time.Now().Add(time.Hour).Unix())})
	p.said = []string{"early"}
	p.home.SetClock(time.Time{})
	for _, line := range []string{"< 2", "> three", "< 3", "retry", "< 3b"} {
		p.listen(true)
		p.act(line)
	}
	p.listen(true)
	Equal(t, "events", p.heard, p.said)
}

func TestUndecidableRetryIsDoubted(t *testing.T) {
	t.Run("only prompts are kept", func(t *testing.T) {
		p := newPlay(t, Current)
		p.act("> overheard")
		p.home.SetClock(time.Time{})
		p.act("> [Ben] question")
		p.act("< answer")
		p.follow()
		p.home.Transaction(func() {
			p.home.Exec("INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, timestamp FROM messages WHERE id = 1")
			p.home.Exec("DELETE FROM messages WHERE id <= 3")
		})
		p.listen(true)
		Equal(t, "doubted", p.doubted, true)
	})
	t.Run("the cursor rests on a late prompt", func(t *testing.T) {
		p := newPlay(t, Current)
		other := p.home.Chat(sample.DM("slack", "D1", "Ben"))
		p.act("> one", "< 1", "> two", "< 2")
		position := other.Append(sample.Row{Role: RoleUser, Content: "late", Timestamp: 1e9})
		p.act("retry")
		p.tail = p.store.Replay(position, p.chat.Say(RoleAssistant, "2b"))
		p.listen(true)
		Equal(t, "doubted", p.doubted, true)
	})
}

func TestRowsDeletedUnseenAreDoubtedIfTheLookWasLate(t *testing.T) {
	for _, script := range [][]string{
		{"> two", "compact automatic", "< 2", "> three", "< lost", "retry"},
		{"> two", "< lost", "retry"},
		{"reset", "resume", "> lost", "prune"},
	} {
		for outOfTouch, want := range map[time.Duration]bool{0: false, lateLook: true} {
			p := newPlay(t, Current)
			p.act("> one")
			p.act("< 1")
			p.follow()
			p.act(script...)
			p.tail.Unchanged(time.Now().Add(-outOfTouch))
			p.listen(true)
			Equal(t, fmt.Sprintf("doubt about %q after %v", script, outOfTouch), p.doubted, want)
		}
	}
}

// Before 0.18 nothing says whose a session was once the chat has been reset.
func TestReplayDoubtsEachSessionThatItCannotAttribute(t *testing.T) {
	for _, release := range []string{"v0.6", "v0.13", "v0.17"} {
		for _, before := range []string{"#", "compact automatic rotate", "branch"} {
			p := newPlay(t, release)
			p.act("> one", "< 1", before, "> two")
			position := p.chat.Say(RoleAssistant, "2")
			p.act("> missed", "< it", "reset")
			p.tail = p.store.Replay(position, p.chat.Say(RoleUser, "after"))
			p.listen(true)
			Equal(t, release+", "+before, fmt.Sprint(p.heard, p.doubted), "[after] true")
		}
	}
}

func TestFirstTurnStampedBeforeAnotherChatsRow(t *testing.T) {
	p := newPlay(t, Current)
	p.follow()
	late := p.home.Chat(sample.DM("slack", "D1", "Ben"))
	stamp := float64(time.Now().Add(-time.Minute).Unix()) + 0.5
	p.chat.Append(sample.Row{Role: RoleAssistant, Content: "first", Timestamp: stamp + 2})
	p.listen(true)
	late.Append(sample.Row{Role: RoleUser, Content: "prompt", Timestamp: stamp})
	late.Append(sample.Row{Role: RoleAssistant, Content: "reply", Timestamp: stamp + 1})
	p.listen(true)
	Equal(t, "events", p.heard, []string{"first", "prompt", "reply"})
}

// A second pass opens with the last prompt that the first one kept, under its own stamp and behind the summary.
func TestASummaryMergedIntoAKeptPromptBeginsItsOwnBlock(t *testing.T) {
	p := newPlay(t, Current)
	p.follow()
	p.act("> one", "< 1", "> two", "< 2", "> three", "< 3", "compact automatic > four")
	p.home.Exec("UPDATE messages SET active = 0, compacted = 1 WHERE id = (SELECT max(id) FROM messages)") // the task list
	p.act("compact automatic merge headless", "< 4")
	p.listen(true)
	Equal(t, "events", p.heard, p.said)
	Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
}

func TestACompactionAtTheStartOfARetriedTurnRepeatsNothing(t *testing.T) {
	for _, compaction := range []string{"compact automatic", "compact automatic headless", "compact automatic merge headless"} {
		p := newPlay(t, Current)
		p.follow()
		p.home.OnCommit = func() { p.listen(false) }
		p.act("> one", "< 1", "> two", "= output", "< 2", "> three", "< 3")
		p.home.Transaction(func() {
			p.chat.Retry()
			p.home.Exec("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)") // only the compaction stores the prompt
		})
		p.act(compaction+" > three", "< again")
		Equal(t, "events of "+compaction, p.heard, p.said)
	}
}
