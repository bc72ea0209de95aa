package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func TestEachRoutingSourceIsEnough(t *testing.T) {
	for name, sources := range map[string]struct{ table, file bool }{
		"table": {table: true}, "file": {file: true}, "sessions alone": {},
	} {
		home := NewHome(t, Current)
		chat := home.Chat(ada)
		resumed := chat.SessionID
		chat.Say("user", "first")
		chat.Reset()
		chat.Say("user", "second")
		chat.Resume(resumed)
		if !sources.table {
			home.Exec("DELETE FROM gateway_routing")
		}
		if !sources.file {
			Must(t, os.Remove(filepath.Join(home.Dir, "sessions", "sessions.json")))
		}
		store := open(t, home)
		found, err := store.Conversation(t.Context(), chat.Key)
		Must(t, err)
		Equal(t, name, fmt.Sprint(found.SessionID, found.Chat.Target(), found.Active), fmt.Sprint(resumed, "telegram:1001", true))
		Equal(t, name, historyOf(t, store, chat.Key), []string{"first", "second"})
	}
}

func TestOwnRoutingScopeWins(t *testing.T) {
	home := NewHome(t, Current)
	chat := home.Chat(ada)
	home.Exec("INSERT INTO gateway_routing VALUES ('/former/sessions', ?, '{\"session_id\": \"stale\"}', 9e9)", chat.Key)
	found, err := open(t, home).Conversation(t.Context(), chat.Key)
	Must(t, err)
	Equal(t, "session", found.SessionID, chat.SessionID)
}

func TestListFollowsEveryKindOfChange(t *testing.T) {
	home := NewHome(t, Current)
	first, second := home.Chat(ada), home.Chat(sample.DM("slack", "D1", "Ben"))
	first.Say("user", "a")
	second.Say("user", "b")
	store := open(t, home)
	for _, c := range []struct {
		change func()
		want   string
	}{
		{func() {}, "Ben true b, Ada true a, "},
		{func() { first.Turn("c", "d") }, "Ada true d, Ben true b, "},
		{first.Undo, "Ada true a, Ben true b, "},
		{func() { second.End("idle") }, "Ada true a, Ben false b, "},
		{second.Reset, "Ben true b, Ada true a, "},
		{func() { first.Origin.ChatName = "Ada L"; first.Touch() }, "Ben true b, Ada L true a, "},
		{func() { home.Exec("UPDATE messages SET display_kind = 'hidden' WHERE content = 'a'") }, "Ben true b, Ada L true , "},
	} {
		c.change()
		list, err := store.Conversations(t.Context(), ListQuery{Limit: 10})
		Must(t, err)
		got := ""
		for _, row := range list.Conversations {
			if row.Last == nil {
				row.Last = &Message{}
			}
			got += fmt.Sprintf("%s %t %s, ", *row.DisplayName, row.Active, row.Last.Text)
		}
		Equal(t, "list", got, c.want)
	}
}

func TestHeartbeatBringsAChatOntoThePage(t *testing.T) {
	home := NewHome(t, Current)
	chats := []*sample.Chat{home.Chat(ada), home.Chat(sample.DM("slack", "D1", "Ben"))}
	store := open(t, home)
	for i := range 4 {
		home.Exec("UPDATE sessions SET last_activity_at = unixepoch() + ? WHERE id = ?", i, chats[i%2].SessionID)
		list, err := store.Conversations(t.Context(), ListQuery{Limit: 1})
		Must(t, err)
		Equal(t, "first", list.Conversations[0].Key, chats[i%2].Key)
	}
}

func TestResumingADeniedSessionShowsNothingOfIt(t *testing.T) {
	home := NewHome(t, Current)
	denied, allowed := home.Chat(sample.DM("slack", "D1", "Ben")), home.Chat(ada)
	denied.Say("user", "secret")
	old := denied.SessionID
	denied.Reset()
	allowed.Resume(old)
	scope, err := chatscope.New(nil, []string{"slack:*", "irc:*"})
	Must(t, err)
	store := New(hermeshome.Home{Dir: home.Dir}, Options{Scope: scope})
	defer store.Close()
	Equal(t, "history", historyOf(t, store, allowed.Key), nil)
	summary, err := store.Summarize(t.Context())
	Must(t, err)
	Equal(t, "globs that match nothing", summary.IdleGlobs, []string{"irc:*"})
}

func TestOddRowsHideNoOthers(t *testing.T) {
	home := NewHome(t, Current)
	chat := home.Chat(ada)
	store := open(t, home)
	tail := store.Follow()
	_, err := tail.Next(t.Context())
	Must(t, err)
	for _, values := range []string{"'odd time', 'yesterday'", "NULL, 1", "x'6269fffe', 2", "42, 3", "'huge time', 1e300"} {
		home.Exec("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', "+values+")", chat.SessionID)
	}
	home.Exec("INSERT INTO gateway_routing VALUES ('', 'broken', '{not json', 1)")
	home.Exec("INSERT INTO gateway_routing VALUES ('', 'undated', x'00ff', 'never')")
	home.Exec(`INSERT INTO sessions (id, source, session_key, origin_json, parent_session_id, model_config, started_at, ended_at, input_tokens, last_activity_at)
		VALUES (NULL, 'slack', 'no id', NULL, NULL, NULL, 1, NULL, 0, 0), ('odd', 7, x'6b', '[', 'odd', 3, 'once', 'later', 'many', 9e999)`)
	chat.Say("user", "sound")
	want := []string{"odd time", "bi\xff\xfe", "42", "huge time", "sound"}
	Equal(t, "history", historyOf(t, store, chat.Key), want)
	batch, err := tail.Next(t.Context())
	Must(t, err)
	Equal(t, "events", textsOf(batch.Messages), want)
	list, err := store.Conversations(t.Context(), ListQuery{Limit: 9, Since: time.Unix(1, 0)})
	Must(t, err)
	Equal(t, "last message", list.Conversations[0].Last.Text, "sound")
	found, err := store.Search(t.Context(), SearchQuery{Limit: 9})
	Must(t, err)
	Equal(t, "found", len(found.Messages), len(want))
}

func TestChannelAliases(t *testing.T) {
	home := NewHome(t, Current)
	store := open(t, home)
	names := func() (text string) {
		channels, warning, err := store.Channels(t.Context())
		Must(t, err)
		for _, channel := range channels {
			text += channel.Chat.Target() + "=" + channel.Name + " "
		}
		if warning != nil {
			text += warning.Message
		}
		return text
	}
	chat := home.Chat(ada)
	Equal(t, "without a directory", names(), "telegram:1001=Ada ")
	home.WriteDirectory(chat)
	home.WriteFile("channel_aliases.json", []byte("\ufeff{\r\n\r\n\"Telegram\": {\"1001\": \" Countess \", \"7\": \"Lab\"}}\r\n"))
	Equal(t, "with aliases", names(), "telegram:1001=Countess telegram:7=Lab ")
	home.WriteFile("channel_aliases.json", []byte("{\n\"telegram\": {\"1001\": Countess}}"))
	Contains(t, names(), "telegram:1001=Countess", "channel_aliases.json, line 2")
}

// A store that has seen every change lists what a new one does.
func TestListKeepsUpWithNewSessions(t *testing.T) {
	for _, release := range Releases {
		home := NewHome(t, release)
		chats := []*sample.Chat{home.Chat(ada), home.Chat(sample.DM("slack", "D1", "Ben"))}
		kept, random := open(t, home), rand.New(rand.NewPCG(1, 1))
		for step := range 60 {
			chat := chats[random.IntN(2)]
			switch text := fmt.Sprint("step ", step); random.IntN(10) {
			case 0:
				chat.Reset()
			case 1:
				chat.Compact(sample.Compaction{Rotate: true})
			case 2:
				home.Unrouted("cron", "").Turn(text, text)
			case 3:
				other := home.Unrouted("cli", "")
				other.Turn(text, text)
				chat.Resume(other.SessionID)
			case 4:
				chat.End("idle")
			case 5:
				home.Exec("UPDATE sessions SET ended_at = NULL WHERE id = ?", chat.SessionID)
			case 6:
				if !home.HasRoutingTable() {
					continue
				}
				// The clock is set back between two saves.
				chats[0].Origin.ChatName = text
				chats[0].Touch()
				home.Exec("UPDATE gateway_routing SET updated_at = ? WHERE session_key = ?", step, chats[0].Key)
				chats[1].Touch()
			default:
				chat.Turn(text, text)
			}
			query := ListQuery{Limit: 9}
			if step%2 == 0 {
				query.Since = time.Unix(1, 0)
			}
			got, err := kept.Conversations(t.Context(), query)
			Must(t, err)
			want, err := open(t, home).Conversations(t.Context(), query)
			Must(t, err)
			Equal(t, fmt.Sprint(release, " step ", step), got, want)
		}
	}
}

func TestFileStandsInForAnEntryThatTheTableLoses(t *testing.T) {
	home := NewHome(t, Current)
	chat, other := home.Chat(ada), home.Unrouted("cli", "")
	chat.Resume(other.SessionID)
	store := open(t, home)
	for range 2 {
		found, err := store.Conversation(t.Context(), chat.Key)
		Must(t, err)
		Equal(t, "session", found.SessionID, other.SessionID)
		home.Exec("DELETE FROM gateway_routing")
	}
}

func TestRevivalAfterAReloadShows(t *testing.T) {
	home := NewHome(t, Current)
	chat, store := home.Chat(ada), open(t, home)
	for i, change := range []func(){
		func() {}, func() { chat.Say("user", "a") },
		func() { chat.End("agent_close"); home.Chat(sample.DM("slack", "D1", "Ben")) },
		func() { home.Exec("UPDATE sessions SET ended_at = NULL") },
	} {
		change()
		list, err := store.Conversations(t.Context(), ListQuery{Limit: 1, Platform: "telegram"})
		Must(t, err)
		Equal(t, fmt.Sprint("active at ", i), list.Conversations[0].Active, i != 2)
	}
}
