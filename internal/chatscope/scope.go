// Package chatscope decides which chats are in view.
package chatscope

import (
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Chat is the place on a platform where a conversation is held.
type Chat struct {
	Platform string
	ID       string
	ThreadID string
	// ParentID is the channel of a thread that has a chat id of its own, as on Discord.
	ParentID string
}

// Target spells the chat as Hermes's senders do: platform:id, then :thread if any.
func (c Chat) Target() string {
	switch {
	case c.ID == "":
		return c.Platform
	case c.ThreadID == "":
		return c.Platform + ":" + c.ID
	}
	return c.Platform + ":" + c.ID + ":" + c.ThreadID
}

// SplitThread moves the thread out of an id written as chat:thread. Matrix
// ids hold colons of their own, and its threads start with $.
func (c Chat) SplitThread() Chat {
	if c.ThreadID != "" {
		return c
	}
	if c.Platform == "matrix" {
		if room, event, ok := strings.Cut(c.ID, ":$"); ok {
			c.ID, c.ThreadID = room, "$"+event
		}
	} else if slices.Contains([]string{"telegram", "discord", "slack", "feishu"}, c.Platform) {
		c.ID, c.ThreadID, _ = strings.Cut(c.ID, ":")
	}
	return c
}

// Scope is a set of chats. The zero Scope holds them all.
type Scope struct {
	allow, deny []string
}

// New builds a scope from globs over platform:chat_id, in which * stands for
// any text and ? for one character. Letter case is ignored.
func New(allow, deny []string) (Scope, error) {
	allowed, err := parseGlobs("--allow-chat", allow)
	if err != nil {
		return Scope{}, err
	}
	denied, err := parseGlobs("--deny-chat", deny)
	return Scope{allowed, denied}, err
}

// parseGlobs refuses a glob that can match no chat: as a denial it would
// silently hide nothing.
func parseGlobs(flag string, globs []string) ([]string, error) {
	parsed := make([]string, len(globs))
	for i, glob := range globs {
		parsed[i] = strings.ToLower(strings.TrimSpace(glob))
		platform, id, hasColon := strings.Cut(parsed[i], ":")
		wellFormed := hasColon && platform != "" && id != "" || !hasColon && strings.Contains(platform, "*")
		if !wellFormed || platform == "agent" || strings.HasPrefix(id, "#") || strings.ContainsAny(parsed[i], " ,[") {
			return nil, problem.New(problem.InvalidArgument, "%s %q can match no chat", flag, glob).
				WithHint("Write platform:chat_id, as in telegram:12345 or 'discord:*'; only * and ? are special. " +
					"`hermes-mcp call channels_list` shows the ids.")
		}
		if meant, misspelt := MisspeltPlatform(platform); misspelt && !strings.ContainsAny(platform, "*?") {
			return nil, problem.New(problem.InvalidArgument, "%s %q looks like a typo", flag, glob).
				WithHint("Write %s, or '%s*:%s' if a plugin's platform has that name.", meant, platform, id)
		}
	}
	return parsed, nil
}

var commonPlatforms = strings.Fields("telegram discord whatsapp slack signal matrix mattermost dingtalk feishu weixin bluebubbles")

// MisspeltPlatform returns the common platform that name is a typo of. Any other name may be a plugin's.
func MisspeltPlatform(name string) (meant string, misspelt bool) {
	for _, meant := range commonPlatforms {
		if hermeshome.IsTypoOf(name, meant) {
			return meant, true
		}
	}
	return "", false
}

// Restricted reports whether any chat can be out of view.
func (s Scope) Restricted() bool { return len(s.allow)+len(s.deny) > 0 }

// Allows reports whether chat is in view. A denial wins, and under any
// restriction a chat of unknown origin is denied.
func (s Scope) Allows(chat Chat) bool {
	if !s.Restricted() {
		return true
	}
	if chat.Platform == "" || chat.ID == "" {
		return false
	}
	names := chat.names()
	if chat.ParentID == "" && chat.ThreadID == chat.ID && s.deniesOn(chat.Platform) {
		return false // a thread whose channel is unknown may be in a denied one
	}
	return !matchesAny(s.deny, names) && (len(s.allow) == 0 || matchesAny(s.allow, names))
}

func (c Chat) names() []string {
	names := []string{c.Platform + ":" + c.ID, c.Target()}
	if c.ParentID != "" {
		names = append(names, c.Platform+":"+c.ParentID)
	}
	return names
}

// IdleGlobs returns the globs that match none of chats, and so may be mistyped.
func (s Scope) IdleGlobs(chats []Chat) []string {
	return slices.DeleteFunc(slices.Concat(s.allow, s.deny), func(glob string) bool {
		return slices.ContainsFunc(chats, func(chat Chat) bool { return matchesAny([]string{glob}, chat.names()) })
	})
}

func (s Scope) deniesOn(platform string) bool {
	return slices.ContainsFunc(s.deny, func(glob string) bool {
		platformGlob, _, _ := strings.Cut(glob, ":")
		return match.Match(strings.ToLower(platform), platformGlob)
	})
}

func matchesAny(globs, names []string) bool {
	for _, name := range names {
		name = strings.ToLower(name)
		if slices.ContainsFunc(globs, func(glob string) bool { return match.Match(name, glob) }) {
			return true
		}
	}
	return false
}
