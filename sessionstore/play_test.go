package sessionstore

import (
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

func (p *play) act(lines ...string) {
	for _, line := range lines {
		p.actOne(line)
	}
}

func (p *play) actOne(line string) {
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
			Headless: strings.Contains(rest, "headless"), Twice: strings.Contains(rest, "twice"),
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
