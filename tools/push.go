package tools

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// pushedLength is the most code points of a message that a push carries.
const pushedLength = 8000

// Push is a message for Claude Code's channel. It turns Meta into a tag's attributes.
type Push struct {
	Content string            `json:"content"`
	Meta    map[string]string `json:"meta"`
}

// ParseSenders checks the people whose messages may be pushed.
func ParseSenders(senders []string) (parsed []string, err error) {
	const hint = "Give --channel-from platform:user_id, such as telegram:12345. conversation_get shows a chat's user_id."
	for _, sender := range senders {
		platform, id, _ := strings.Cut(strings.TrimSpace(sender), ":")
		if platform == "" || id == "" || strings.ContainsAny(sender, "*?") {
			return nil, problem.New(problem.InvalidArgument, "%q names no single person", sender).WithHint(hint)
		}
		parsed = append(parsed, strings.ToLower(platform)+":"+id)
	}
	if len(parsed) == 0 {
		return nil, problem.New(problem.InvalidArgument, "--channel has no senders").WithHint(hint)
	}
	return parsed, nil
}

// PushFrom calls push for each message that one of senders types, until that
// fails or ctx ends. It has a cursor of its own.
func (b Backends) PushFrom(ctx context.Context, senders []string, push func(Push) error) {
	query := events.Query{Types: []events.Type{events.Message}, Limit: 1, Match: func(event events.Event) bool {
		message, _ := event.Detail.(*events.MessageDetail)
		return slices.Contains(senders, message.Author)
	}}
	for ctx.Err() == nil {
		page, err := b.Feed.Log.Wait(ctx, query, time.Hour)
		if err != nil {
			time.Sleep(events.PollInterval) // the watcher logs what ails the store
			continue
		}
		if query.After = page.Next; len(page.Events) > 0 && push(b.pushOf(ctx, page.Events[0])) != nil {
			return
		}
	}
}

func (b Backends) pushOf(ctx context.Context, event events.Event) Push {
	message, _ := event.Detail.(*events.MessageDetail)
	push := Push{message.Content, map[string]string{
		"target": message.Target, "session_key": event.SessionKey, "message_id": message.MessageID, "sender": message.Author,
	}}
	if message.Truncated {
		whole, err := b.Store.Text(ctx, event.SessionKey, message.MessageID)
		if err != nil { // the start alone may be someone else's
			whole, push.Meta["truncated"] = "(The message could not be read. Try message_get.)", "true"
		}
		push.Content = whole
	}
	own := sessionstore.OwnWords(push.Content)
	if own != push.Content {
		push.Meta["context_omitted"] = "true"
	}
	if push.Content = sessionstore.Clip(own, pushedLength); push.Content != own {
		push.Meta["truncated"] = "true"
	}
	return push
}
