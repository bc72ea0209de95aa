package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

func TestSearchReachesPastResetAndCompaction(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v0.18", Current, "later"} {
		home := NewHome(t, release)
		chat := home.Chat(ada)
		chat.Turn("hello", "hi")
		chat.Turn("The key is under the blue flowerpot.", "来週の火曜日に京都へ行く予定です。")
		chat.Turn("thanks", "welcome")
		chat.Compact(sample.Compaction{Automatic: true})
		chat.Turn("more", "talk")
		chat.Compact(sample.Compaction{})
		chat.Reset()
		chat.Turn("a new", "start")
		s := serve(t, home.Dir)
		for query, id := range map[string]string{`"blue flowerpot"`: "3", "FLOWERPOT key?": "3", "京都へ行く": "4", "京都": "4"} {
			Equal(t, release+" "+query, column(s.ok("messages_search", args{"query": query}), "messages", "id"), []string{id})
		}
	}
}

func TestLongMessagePagesBackExactly(t *testing.T) {
	t.Parallel()
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("ab \n\"\\<é京🌱\u0001\u2028")
	runes := make([]rune, 100_000)
	for i := range runes {
		runes[i] = alphabet[random.IntN(len(alphabet))]
	}
	runes[0], runes[len(runes)-1] = 'A', 'Z'
	home := NewHome(t, Current)
	chat := home.Chat(ada)
	id := chat.Say("assistant", string(runes))
	s := serve(t, home.Dir)
	Equal(t, "the cut", s.history(chat.Key)[0].Get("[truncated,length]").Raw, "[true,100000]")

	var text strings.Builder
	for offset, more := int64(0), true; more; {
		page := s.ok("message_get", args{"session_key": chat.Key, "message_id": id, "offset": offset})
		Equal(t, "within budget", len(page.Raw) < tools.MaxResultBytes, true)
		text.WriteString(page.Get("content").Str)
		offset, more = page.Get("next_offset").Int(), page.Get("next_offset").Exists()
	}
	Equal(t, "text", text.String(), string(runes))
}

func TestEverythingCutCanBeReached(t *testing.T) {
	t.Parallel()
	const count = 230
	home := NewHome(t, Current)
	var chats []*sample.Chat
	var ids []string
	home.Transaction(func() {
		for i := range count {
			chats = append(chats, home.Chat(sample.DM("slack", fmt.Sprint("D", i), strings.Repeat("名", 90))))
			ids = append(ids, fmt.Sprint(chats[0].Say("assistant", fmt.Sprint("needle ", i, strings.Repeat(" 長い", 900)))))
		}
	})
	home.WriteDirectory(chats...)
	s, key := serve(t, home.Dir), chats[0].Key
	collect := func(tool string, arguments args, list, field, from, to string) (all []string) {
		for {
			page := s.ok(tool, arguments)
			Equal(t, tool+" within budget", len(page.Raw) < tools.MaxResultBytes, true)
			Equal(t, tool+" count", page.Get("count").Int(), page.Get(list+".#").Int())
			if all, arguments[to] = append(all, column(page, list, field)...), page.Get(from).Value(); !page.Get("has_more").Bool() {
				return all
			}
		}
	}
	distinct := func(values []string) [2]int {
		return [2]int{len(values), len(slices.Compact(slices.Sorted(slices.Values(values))))}
	}
	Equal(t, "chats", distinct(collect("conversations_list", args{"limit": 200}, "conversations", "session_key", "next_offset", "offset")), [2]int{count, count})
	Equal(t, "channels", distinct(collect("channels_list", args{}, "channels", "target", "next_offset", "offset")), [2]int{count, count})
	Equal(t, "forwards", collect("messages_read", args{"session_key": key, "after": 0, "limit": 200}, "messages", "id", "next_after", "after"), ids)
	Equal(t, "backwards", distinct(collect("messages_read", args{"session_key": key, "limit": 200}, "messages", "id", "next_before", "before")), [2]int{count, count})
	Equal(t, "search", distinct(collect("messages_search", args{"query": "needle", "limit": 200}, "messages", "id", "next_before", "before")), [2]int{count, count})

	around := s.ok("messages_read", args{"session_key": key, "around": ids[100], "limit": 200})
	Equal(t, "the anchor stays", slices.Contains(column(around, "messages", "id"), ids[100]), true)
	Equal(t, "both ways on", around.Get("next_before").Exists() && around.Get("next_after").Exists(), true)
	s.fails("invalid_argument", "messages_read", args{"session_key": key, "before": 5, "after": 1})
}

func TestCatchUpFilters(t *testing.T) {
	t.Parallel()
	home := NewHome(t, Current)
	home.SetClock(time.Date(2020, 5, 1, 12, 0, 0, 0, time.UTC))
	home.Chat(ada).Turn("old question", "old answer")
	home.SetClock(time.Now().Add(-time.Hour))
	thread := home.Chat(sample.Origin{Platform: "slack", ChatID: "C1", ChatName: "ops", ChatType: "group", UserName: "Noor", ThreadID: "17.1"})
	thread.Turn("[Noor] first", "noted")
	thread.Say("user", "[Ben] second")
	thread.End("session_reset")
	s := serve(t, home.Dir)
	for _, c := range []struct {
		arguments args
		want      []string
	}{
		{args{"since": "2h"}, []string{"[Ben] second", "noted", "[Noor] first"}},
		{args{"since": "2020-05-01", "until": "2020-05-02"}, []string{"old answer", "old question"}},
		{args{"sender": "ben"}, []string{"[Ben] second"}},
		{args{"role": "Assistant", "platform": "Telegram"}, []string{"old answer"}},
		{args{"session_key": ada.Key(), "query": "first"}, nil},
	} {
		Equal(t, fmt.Sprint(c.arguments), column(s.ok("messages_search", c.arguments), "messages", "content"), c.want)
	}
	Equal(t, "recent chats", s.ok("conversations_list", args{"since": "1d"}).Get("conversations.#.[target,active,last_message.content]").Raw,
		`[["slack:C1:17.1",false,"[Ben] second"]]`)
}

func noisePNG(t *testing.T, side int) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	for i := 3; i < len(picture.Pix); i += 4 {
		picture.Pix[i] = 255
	}
	var encoded bytes.Buffer
	Must(t, png.Encode(&encoded, picture))
	return encoded.Bytes()
}

func TestPhotosComeBackAsImages(t *testing.T) {
	t.Parallel()
	home, small := NewHome(t, Current), noisePNG(t, 16)
	chat, root := home.Chat(ada), t.TempDir()
	s := serve(t, home.Dir, "--media-root", root)
	images := func(content string) (decoded [][]byte) {
		reply := s.Call("attachments_fetch", args{"session_key": chat.Key, "message_id": chat.Say("user", content)})
		Must(t, reply.Err())
		Equal(t, "under 1 MB", len(reply.Line) < 1e6, true)
		for _, block := range gjson.Get(reply.Line, `result.content.#(type=="image")#.data`).Array() {
			data, err := base64.StdEncoding.DecodeString(block.Str)
			Must(t, err)
			decoded = append(decoded, data)
		}
		return decoded
	}
	cached := home.WriteFile("cache/images/img_1.png", small)
	for _, content := range []string{
		"Look\n\n[Image attached at: " + cached + "]\n[screenshot]",
		"[Image attached at: /mounted/elsewhere/cache/images/img_1.png]",
		`MEDIA:"` + WriteFile(t, filepath.Join(root, "a chart.png"), string(small)) + `"`,
		"\x00json:" + `[{"type":"text","text":"inline"},{"type":"image_url","image_url":{"url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(small) + `"}}]`,
	} {
		Equal(t, content, images(content), [][]byte{small})
	}

	large := noisePNG(t, 1000)
	scaled := images(fmt.Sprintf("[Image attached at: %s]\n[Image attached at: %s]",
		home.WriteFile("cache/images/img_2.png", large), home.WriteFile("cache/images/img_3.png", large)))
	Equal(t, "scaled images", len(scaled), 2)
	_, _, err := image.Decode(bytes.NewReader(scaled[0]))
	Must(t, err)
}

func TestTypedNotesYieldNoBytes(t *testing.T) {
	t.Parallel()
	home, photo := NewHome(t, Current), noisePNG(t, 16)
	chat := home.Chat(ada)
	// Were these opened, they would come back as images.
	secret, outside := home.WriteFile(".env", photo), home.WriteFile("private/photo.png", photo)
	cache := filepath.Dir(home.WriteFile("cache/images/img_1.png", photo))
	Must(t, os.Symlink(outside, filepath.Join(cache, "link.png")))
	Must(t, os.Symlink("../../private", filepath.Join(cache, "folder")))
	Must(t, os.Link(secret, filepath.Join(cache, "hard.png")))
	s := serve(t, home.Dir)
	for _, path := range []string{
		secret, filepath.Join(home.Dir, "state.db"), outside, cache + "/link.png", cache + "/folder/photo.png",
		cache + "/hard.png", cache + "/../../.env", cache + "/", "~/home/.env", cache + "/gone.png",
	} {
		for _, note := range []string{"[Image attached at: %s]", `MEDIA:"%s"`, "[The user sent a document: 'x'. It is saved at: %s. Ask about it.]"} {
			reply := s.Call("attachments_fetch", args{"session_key": chat.Key, "message_id": chat.Say("user", fmt.Sprintf(note, path))})
			Equal(t, path, reply.Get("attachments.#.[available,size,mime_type]").Raw, "[[false]]")
			Equal(t, path+" blocks", gjson.Get(reply.Line, "result.content.#").Int(), 1)
		}
	}
}

func TestExcludedChatIsAbsentEverywhere(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v0.13", Current} {
		for _, flags := range [][]string{
			{"--deny-chat", "discord:77"},
			{"--allow-chat", "telegram:*"},
			{"--allow-chat", "*", "--deny-chat", "Discord:7?"},
		} {
			home := NewHome(t, release)
			open := home.Chat(ada)
			channel := home.Chat(sample.Origin{Platform: "discord", ChatID: "77", ChatName: "secret", ChatType: "group", UserID: "5"})
			thread := home.Chat(sample.Origin{Platform: "discord", ChatID: "900", ChatName: "secret", ChatType: "thread", ThreadID: "900", ParentChatID: "77"})
			unknown := home.Chat(sample.Origin{Platform: "telegram", ChatName: "secret", ChatType: "dm"})
			home.WriteDirectory(open, channel, thread)
			home.WriteJSON("channel_aliases.json", args{"discord": args{"77": "secret alias"}})
			s := serve(t, home.Dir, flags...)
			open.Say("user", "public plan")
			for _, hidden := range []*sample.Chat{channel, thread, unknown} {
				id := hidden.Say("user", "secret plan [Image attached at: /cache/images/secret.png]")
				for _, tool := range []string{"conversation_get", "messages_read", "messages_search"} {
					s.fails("not_found", tool, args{"session_key": hidden.Key})
				}
				for _, key := range []string{hidden.Key, open.Key} {
					s.fails("not_found", "message_get", args{"session_key": key, "message_id": id})
					s.fails("not_found", "attachments_fetch", args{"session_key": key, "message_id": id})
				}
			}
			for _, answer := range []gjson.Result{
				s.ok("conversations_list", nil), s.ok("channels_list", nil), s.ok("events_poll", nil),
				s.ok("messages_search", nil), s.ok("messages_search", args{"query": "plan"}),
			} {
				Contains(t, answer.Raw, "1001")
				Lacks(t, answer.Raw, "secret", "discord")
			}
		}
	}
}
