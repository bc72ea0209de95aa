package sessionstore

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The problem codes of a target that names no single chat.
const (
	CodeUnknownTarget   = "unknown_target"
	CodeAmbiguousTarget = "ambiguous_target"
)

const maxCandidates = 20

// Destination is a chat in scope that a message can go to.
type Destination struct {
	Channel
	// Conversations are those held there: one for each member, in some groups.
	Conversations []Conversation
}

// Scoped reports whether any chat can be out of view.
func (s *Store) Scoped() bool { return s.options.Scope.Restricted() }

// InView reports whether a session key is in scope. Under a scope, an unknown one is not.
func (s *Store) InView(ctx context.Context, key string) bool {
	return !s.Scoped() || s.readConversation(ctx, key, func(*reader, *conversation) error { return nil }) == nil
}

// Resolve finds the one chat that a session key, platform:id[:thread] or
// platform:name stands for. A chat out of scope is unknown.
func (s *Store) Resolve(ctx context.Context, target string) (Destination, error) {
	if strings.HasPrefix(target, "agent:") {
		conv, err := s.Conversation(ctx, target)
		if err == nil && conv.Chat.ID == "" {
			err = problem.New(CodeUnknownTarget, "Hermes has not recorded where %s is held", target).WithHint("Pass a target from channels_list.")
		}
		return Destination{Channel{Chat: conv.Chat, Name: conv.Name, Type: conv.ChatType}, []Conversation{conv}}, err
	}
	return s.locate(ctx, func(r *reader, known []Channel) (Channel, error) { return r.pick(known, target) })
}

// ResolveChat is Resolve for a chat that Hermes itself named, whatever the form of its id.
func (s *Store) ResolveChat(ctx context.Context, chat chatscope.Chat) (Destination, error) {
	return s.locate(ctx, func(r *reader, known []Channel) (Channel, error) {
		if i := slices.IndexFunc(known, func(c Channel) bool { return sameChat(c.Chat.SplitThread(), chat) }); i >= 0 {
			return Channel{Chat: chat, Name: known[i].Name}, nil
		}
		if !r.catalog.scopeTest()(chat) {
			return Channel{}, targetProblem(CodeUnknownTarget, "Unknown target", chat.Platform, known)
		}
		return Channel{Chat: chat}, nil
	})
}

// UnknownTarget is the error for a target that has no valid form.
func (s *Store) UnknownTarget(ctx context.Context, target string) error {
	known := s.KnownChats(ctx)
	if named := slices.DeleteFunc(slices.Clone(known), func(c Channel) bool { return normalName(c.Name) != normalName(target) }); len(named) > 0 {
		known = named
	}
	return targetProblem(CodeUnknownTarget, "Unknown target", target, known)
}

// KnownChats returns the channels, and the conversations' chats, which the directory
// lags behind. It is for suggestions, so it passes over what cannot be read.
func (s *Store) KnownChats(ctx context.Context) []Channel {
	known, _, _ := s.Channels(ctx)
	_ = s.read(ctx, func(r *reader) error {
		known = append(known, r.catalog.channels()...)
		return nil
	})
	return known
}

func (s *Store) locate(ctx context.Context, pick func(*reader, []Channel) (Channel, error)) (found Destination, err error) {
	listed, _, err := s.Channels(ctx)
	if err != nil && !problem.Is(err, guestdb.CodeMissing) {
		return found, err
	}
	err = s.withReader(ctx, func(r *reader) error {
		// Without the store there are no conversations, but the directory still holds.
		if err := r.syncCatalog(); err != nil && s.Scoped() && !problem.Is(err, guestdb.CodeMissing) {
			return err
		}
		if found.Channel, err = pick(r, append(listed, r.catalog.channels()...)); err != nil {
			return err
		}
		for _, conv := range r.catalog.recent {
			if sameChat(conv.route.chat, found.Chat) {
				if err := r.refreshActivity(currentSessions([]*conversation{conv})); err != nil {
					return err
				}
				found.Conversations = append(found.Conversations, conv.describe())
			}
		}
		return nil
	})
	return found, err
}

// sameChat knows that a Discord thread is a chat of its own, however it is spelt.
func sameChat(a, b chatscope.Chat) bool {
	if a.Platform == "discord" {
		return b.Platform == a.Platform && cmp.Or(a.ThreadID, a.ID) == cmp.Or(b.ThreadID, b.ID)
	}
	return a.Platform == b.Platform && a.ID == b.ID && a.ThreadID == b.ThreadID
}

func (r *reader) pick(known []Channel, target string) (Channel, error) {
	platform, reference, _ := strings.Cut(target, ":")
	platform, reference = strings.ToLower(strings.TrimSpace(platform)), strings.TrimSpace(reference)
	written, isID := chatscope.ParseID(platform, reference)
	name := normalName(reference)
	var named, near, parents []Channel
	for _, channel := range known {
		chat := channel.Chat.SplitThread()
		switch channel.Chat = chat; {
		case chat.Platform != platform:
			continue
		case chat.Target() == platform+":"+reference, isID && sameChat(chat, written):
			return channel, nil
		case strings.HasPrefix(platform+":"+reference, platform+":"+chat.ID+":"):
			parents = append(parents, channel)
		case normalName(channel.Name) == name, channel.Guild != "" && normalName(channel.Guild)+"/"+normalName(channel.Name) == name:
			if !slices.ContainsFunc(named, func(other Channel) bool { return sameChat(other.Chat, chat) }) {
				named = append(named, channel)
			}
		case strings.Contains(normalName(channel.Name), name):
			near = append(near, channel)
		}
	}
	// A group's topics and threads bear its name.
	if len(named) > 1 && !slices.ContainsFunc(named, func(c Channel) bool { return c.Chat.ID != named[0].Chat.ID }) {
		if i := slices.IndexFunc(named, func(c Channel) bool { return c.Chat.ThreadID == "" }); i >= 0 {
			named = named[i : i+1]
		}
	}
	scope := r.options.Scope
	switch {
	case len(parents) > 0 && (isID || platform != "telegram" && platform != "discord") && (platform != "discord" || !scope.Restricted()):
		thread := parents[0]
		thread.Chat.ThreadID = reference[len(thread.Chat.ID)+1:]
		if thread.Chat.ThreadID != "" && !strings.ContainsAny(thread.Chat.ThreadID, " :") && scope.Allows(thread.Chat) && scope.Allows(thread.Chat.Whole()) {
			return thread, nil
		}
	// Anyone can name a chat after another's id. On ntfy every word is an id.
	case isID && (len(named) == 0 || platform != "ntfy"):
		if scope.AllowsUnlisted(written) {
			return Channel{Chat: written}, nil
		}
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return Channel{}, targetProblem(CodeAmbiguousTarget, "Several chats are called", target, named)
	}
	if len(near) == 0 {
		near = slices.DeleteFunc(slices.Clone(known), func(c Channel) bool { return c.Chat.Platform != platform })
	}
	if len(near) == 0 {
		near = known
	}
	return Channel{}, targetProblem(CodeUnknownTarget, "Unknown target", target, near)
}

func normalName(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(strings.TrimSpace(name), "#"), "/#", "/"))
}

func targetProblem(code, message, target string, candidates []Channel) error {
	failure := problem.New(code, "%s %q; nothing was sent", message, Clip(target, 200)).
		WithHint("Pass the id of one of the candidates, or a target from channels_list.")
	for _, channel := range candidates {
		label := Clip(channel.Chat.Target(), 200) + " (" + Clip(channel.Name, 80) + ")"
		if len(failure.Candidates) < maxCandidates && !slices.Contains(failure.Candidates, label) {
			failure.Candidates = append(failure.Candidates, label)
		}
	}
	return failure
}
