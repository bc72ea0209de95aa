package sessionstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Channel is a place that a message can be sent to.
type Channel struct {
	Chat  chatscope.Chat
	Name  string
	Type  string
	Guild string // the Discord server
}

// Channels lists the channel directory with the user's aliases applied, or the
// conversations' chats if there is no directory. The warning names a file that
// could not be read.
func (s *Store) Channels(ctx context.Context) (channels []Channel, warning *problem.Error, err error) {
	if err := s.home.Check(); err != nil {
		return nil, nil, err
	}
	err = s.withReader(ctx, func(r *reader) error {
		r.directory.sync(parseDirectory)
		r.aliases.sync(parseAliases)
		if broken := errors.Join(r.directory.err, r.aliases.err); broken != nil {
			hint := "Correct that file; JSON takes only straight quotes."
			if r.aliases.err == nil {
				hint = "Try again later: Hermes rewrites that file every five minutes."
			}
			warning = problem.New("channels_unreadable", "Channels or their names may be missing: %v", broken).WithHint("%s", hint)
		}
		channels = slices.Clone(r.directory.value)
		if !r.directory.loaded || r.options.Scope.Restricted() {
			if err := r.syncCatalog(); err != nil && !r.directory.loaded {
				return err
			}
		}
		if !r.directory.loaded {
			channels = r.catalog.channels()
		}
		channels = r.inScope(withAliases(channels, r.aliases.value))
		return nil
	})
	return channels, warning, err
}

func parseDirectory(file gjson.Result) (channels []Channel) {
	for platform, entries := range file.Get("platforms").ForEach {
		for _, entry := range entries.Array() {
			if !entry.IsObject() {
				continue
			}
			chat := chatscope.Chat{Platform: platform.Str, ID: cmp.Or(entry.Get("id").String(), entry.Get("chat_id").String())}
			// Ids can hold colons, so only thread_id says where the chat's own ends.
			if thread := entry.Get("thread_id").String(); thread != "" {
				if id, ok := strings.CutSuffix(chat.ID, ":"+thread); ok {
					chat.ID, chat.ThreadID = id, thread
				}
			}
			channels = append(channels, Channel{
				Chat: chat, Name: cmp.Or(entry.Get("name").Str, entry.Get("display_name").Str),
				Type: entry.Get("type").Str, Guild: entry.Get("guild").Str,
			})
		}
	}
	return channels
}

func parseAliases(file gjson.Result) (aliases []Channel) {
	for platform, names := range file.ForEach {
		if !names.IsObject() {
			continue
		}
		for id, name := range names.ForEach {
			alias := Channel{Name: strings.TrimSpace(name.Str), Type: "dm", Chat: chatscope.Chat{
				Platform: platformOf(platform), ID: strings.TrimSpace(id.Str),
			}}
			if strings.HasSuffix(alias.Chat.ID, "@g.us") {
				alias.Type = "group"
			}
			if alias.Name != "" && alias.Chat.ID != "" {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}

func platformOf(key gjson.Result) string { return strings.ToLower(strings.TrimSpace(key.Str)) }

func faultOfAliases(file gjson.Result) (offset int, err error) {
	const form = `write {"PLATFORM": {"CHAT_ID": "NAME"}}`
	for platform, names := range file.ForEach {
		if strings.HasPrefix(platform.Str, "_") { // a comment
			continue
		}
		if !names.IsObject() {
			return platform.Index, errors.New(form)
		}
		if meant, misspelt := chatscope.MisspeltPlatform(platformOf(platform)); misspelt {
			return platform.Index, fmt.Errorf("%q should be %q", platform.Str, meant)
		}
		for id, name := range names.ForEach {
			if name.Type != gjson.String {
				return id.Index, errors.New(form)
			}
		}
	}
	return 0, nil
}

// withAliases renames the channels that have an alias and adds the rest of the aliases.
func withAliases(channels, aliases []Channel) []Channel {
	if len(aliases) == 0 {
		return channels
	}
	byTarget := make(map[string][]int, len(channels))
	for i, channel := range channels {
		byTarget[channel.Chat.Target()] = append(byTarget[channel.Chat.Target()], i)
	}
	for _, alias := range aliases {
		renamed := byTarget[alias.Chat.Target()]
		for _, i := range renamed {
			channels[i].Name = alias.Name
		}
		if len(renamed) == 0 {
			channels = append(channels, alias)
		}
	}
	return channels
}

func (c *catalog) channels() (channels []Channel) {
	c.sort()
	seen := map[string]bool{}
	for _, conv := range c.recent {
		route := conv.route
		if target := route.chat.Target(); route.chat.ID != "" && !seen[target] {
			seen[target] = true
			channels = append(channels, Channel{Chat: route.chat, Name: route.name(), Type: route.chatType})
		}
	}
	return channels
}

func (r *reader) inScope(channels []Channel) []Channel {
	if !r.options.Scope.Restricted() {
		return channels
	}
	allows := r.catalog.scopeTest()
	return slices.DeleteFunc(channels, func(channel Channel) bool { return !allows(channel.Chat) })
}

// scopeTest returns the scope's test for chats that come from outside the
// catalog, which alone knows the channel that a thread belongs to.
func (c *catalog) scopeTest() func(chatscope.Chat) bool {
	parents := map[chatscope.Chat]string{}
	for _, routes := range []map[string]*route{c.unrouted, c.routes} {
		for _, route := range routes {
			if chat := route.chat; chat.ParentID != "" {
				parents[chatscope.Chat{Platform: chat.Platform, ID: chat.ID}] = chat.ParentID
			}
		}
	}
	return func(chat chatscope.Chat) bool {
		chat = chat.SplitThread()
		chat.ParentID = cmp.Or(chat.ParentID, parents[chatscope.Chat{Platform: chat.Platform, ID: chat.ID}])
		return c.scope.Allows(chat)
	}
}
