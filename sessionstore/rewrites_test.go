package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ada = sample.DM("telegram", "1001", "Ada")

func open(t *testing.T, home *sample.Home) *Store {
	store := New(hermeshome.Home{Root: home.Dir, Profile: hermeshome.DefaultProfile, Dir: home.Dir}, Options{})
	t.Cleanup(store.Close)
	return store
}

func textsOf(messages []Message) (texts []string) {
	for _, message := range messages {
		texts = append(texts, message.Text)
	}
	return texts
}

func historyOf(t *testing.T, store *Store, key string) []string {
	t.Helper()
	page, err := store.Messages(t.Context(), key, PageQuery{Limit: 1000, TextLimit: 1000})
	Must(t, err)
	return textsOf(page.Messages)
}

// play acts out the lines that testdata/rewrites/README.md describes.
type play struct {
	t           *testing.T
	home        *sample.Home
	chat        *sample.Chat
	store       *Store
	first       string
	said, heard []string
	tail        *Tail
	doubted     bool
}

func newPlay(t *testing.T, release string) *play {
	p := &play{t: t, home: NewHome(t, release)}
	p.chat, p.store = p.home.Chat(ada), open(t, p.home)
	p.first = p.chat.SessionID
	return p
}

// follow starts the tail here.
func (p *play) follow() {
	p.tail, p.said = p.store.Follow(), nil
	p.listen(true)
}

// listen reads what is new. If patient, it also waits for what cannot be judged yet.
func (p *play) listen(patient bool) {
	for p.tail != nil {
		batch, err := p.tail.Next(p.t.Context())
		Must(p.t, err)
		p.heard, p.doubted = append(p.heard, textsOf(batch.Messages)...), p.doubted || batch.Doubt != ""
		if !batch.More || batch.Wait > 0 && !patient {
			return
		}
		time.Sleep(batch.Wait)
	}
}

func (p *play) act(line string) {
	verb, rest, _ := strings.Cut(strings.ReplaceAll(line, `\n`, "\n"), " ")
	roles := map[string]string{">": RoleUser, "<": RoleAssistant}
	switch verb {
	case ">", "<":
		p.chat.Say(roles[verb], rest)
		p.said = append(p.said, rest)
	case "=":
		p.chat.Say("tool", rest)
	case "retry":
		if prompt := p.chat.Retry(); prompt != "" {
			p.said = append(p.said, prompt)
		}
	case "undo":
		p.chat.Undo()
	case "reset":
		p.chat.Reset()
	case "branch":
		p.chat.Branch()
	case "resume":
		p.chat.Resume(p.first)
	case "prune":
		p.home.Prune(p.first)
	case "compact":
		how := sample.Compaction{
			Automatic: strings.Contains(rest, "automatic"), Rotate: strings.Contains(rest, "rotate"), Merge: strings.Contains(rest, "merge"),
		}
		if at := strings.IndexAny(rest, "<>"); at >= 0 {
			how.Then = &sample.Row{Role: roles[rest[at:at+1]], Content: rest[at+2:]}
			p.said = append(p.said, how.Then.Content)
		}
		p.chat.Compact(how)
	case "history":
		Equal(p.t, "history", historyOf(p.t, p.store, p.chat.Key), strings.Split(rest, " | "))
	case "", "#", "releases":
	default:
		p.t.Fatalf("unknown line %q", line)
	}
}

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
		reply, compact := fmt.Sprint("reply ", turn), "compact automatic "+[]string{"", "", "rotate ", "merge "}[random.IntN(4)]
		switch random.IntN(12) {
		case 0:
			lines = append(lines, compact+"> "+prompt, "< "+reply)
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
		for _, after := range []string{"#", "compact", "compact automatic", "compact rotate", "branch"} {
			p := newPlay(t, Current)
			for _, line := range []string{"> one", "< 1", "> two", "< 2", "> ok", before, "< 3", "> four", "< 4", "> ok", "< 5"} {
				p.act(line)
			}
			position := p.home.Chat(sample.DM("slack", "D1", "Ben")).Say(RoleAssistant, "dates the cursor")
			for _, line := range []string{"retry", "< again", after} {
				p.act(line)
			}
			p.tail = p.store.Replay(position, p.chat.Say(RoleAssistant, "last"))
			p.listen(true)
			Equal(t, before+", retry, "+after, p.heard, []string{"ok", "again", "last"})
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
			for _, line := range []string{"> one", "< 1", "> two", "< 2", "> three", "< 3", compaction, "> again", "< the same"} {
				p.act(line)
			}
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

func TestReplayFromTheStartMarksNothingUntilARewrite(t *testing.T) {
	for _, rewrite := range []string{"compact", "compact automatic > more", "compact rotate", "branch"} {
		p := newPlay(t, Current)
		p.act("> before")
		p.follow()
		start := p.tail.position
		p.home.Transaction(func() {
			for i := range tailBatchRows - 1 { // the second batch ends inside the rewrite
				p.act(fmt.Sprint("> prompt ", i))
				p.act(fmt.Sprint("< reply ", i))
			}
		})
		replay := func(last string) {
			p.said, p.heard = append(p.said, last), nil
			p.tail = p.store.Replay(start, p.chat.Say(RoleAssistant, last))
			p.listen(true)
			Equal(t, "events of "+rewrite, slices.Equal(p.heard, p.said), true)
		}
		replay("plain")
		Equal(t, "marks", p.tail.timelines.rows, 0)
		p.act(rewrite)
		replay("rewritten")
	}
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
		for _, line := range []string{"> one", "< 1", "> two", "< 2"} {
			p.act(line)
		}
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
			for _, line := range script {
				p.act(line)
			}
			p.tail.Unchanged(time.Now().Add(-outOfTouch))
			p.listen(true)
			Equal(t, fmt.Sprintf("doubt about %q after %v", script, outOfTouch), p.doubted, want)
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
