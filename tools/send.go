package tools

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

const (
	maxSentFiles     = 10
	maxSentFileBytes = 50 << 20
)

type sendHandlers struct{ Backends }

func sendTools(backends Backends) []Tool {
	return []Tool{define(Tool{
		Name: "messages_send", Title: "Send a message", Toolsets: []Toolset{Messaging}, Effect: Effect{Writes: true, OpenWorld: true},
		Description: "Send a message to a chat as the Hermes bot. People see it at once; the agent does not act on it. " +
			"To wait for a reply, give events_wait the result's cursor and session_key, and role user.",
	}, sendHandlers{backends}.send)}
}

type sendArguments struct {
	Target      string   `arg:"target,required" max:"500" doc:"A target from channels_list, platform:#name, a session_key, or a platform alone for its home channel"`
	Message     string   `arg:"message,required" max:"50000" doc:"The text, in Markdown"`
	Attachments []string `arg:"attachments" doc:"Absolute paths of files in the server's --media-root folders"`
	Key         string   `arg:"idempotency_key" max:"200" doc:"A repeat with the same key delivers once"`
}

type sentMessage struct {
	Success    bool     `json:"success"`
	Platform   string   `json:"platform"`
	ChatID     string   `json:"chat_id"`
	ThreadID   string   `json:"thread_id,omitempty"`
	Target     string   `json:"target"`
	Name       string   `json:"name,omitempty"`
	Profile    string   `json:"profile,omitempty"`
	Route      string   `json:"route"`
	MessageID  string   `json:"message_id,omitempty"`
	Mirrored   bool     `json:"mirrored"`
	SessionKey string   `json:"session_key,omitempty"`
	Replayed   bool     `json:"replayed,omitempty"`
	Note       string   `json:"note,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	Cursor     int64    `json:"cursor"`
}

func (h sendHandlers) send(ctx context.Context, in sendArguments) (*sentMessage, error) {
	if in.Target = strings.TrimSpace(in.Target); in.Target == "" || strings.TrimSpace(in.Message) == "" && len(in.Attachments) == 0 {
		return nil, problem.New(problem.InvalidArgument, "Both target and message are required").WithHint("channels_list has the targets.")
	}
	message := gatewayclient.Message{Target: in.Target, Text: in.Message}
	var err error
	if message.Files, err = h.files(in.Attachments); err != nil {
		return nil, err
	}
	to, note, err := h.destination(ctx, in.Target)
	if err != nil {
		return nil, err
	}
	if message.Chat = to.Chat; in.Key != "" {
		message.Key = access.From(ctx).ID + " " + in.Key
	}
	// Of several members' conversations in one group, none is the chat's own.
	if len(to.Conversations) == 1 && to.Conversations[0].Active {
		message.MirrorSession = to.Conversations[0].SessionID
	}
	if note == "" { // the home channel is that of our own bot
		message.Profile = soleProfile(to.Conversations)
	} else if soleProfile(to.Conversations) != "" {
		message.MirrorSession = ""
	}

	cursor, started := h.cursorNow(ctx), time.Now()
	delivery, err := h.Sender.Send(ctx, message)
	if err != nil {
		return nil, err
	}
	sent := &sentMessage{
		Success: true, Platform: delivery.Chat.Platform, ChatID: delivery.Chat.ID, ThreadID: delivery.Chat.ThreadID,
		Target: delivery.Chat.Target(), Name: to.Name, Profile: message.Profile, Route: delivery.Route, MessageID: delivery.MessageID, Mirrored: delivery.Mirrored,
		Replayed: delivery.Replayed, Note: cmp.Or(delivery.Note, note), Warnings: delivery.Warnings, Cursor: cursor,
	}
	if sent.Mirrored && delivery.Route == gatewayclient.RouteCLI && !sent.Replayed {
		sent.SessionKey = h.findMirror(ctx, sent.Target, started)
		sent.Mirrored = sent.SessionKey != ""
	} else if sent.Mirrored && len(to.Conversations) == 1 {
		sent.SessionKey = to.Conversations[0].Key
	}
	return sent, nil
}

func (h sendHandlers) destination(ctx context.Context, target string) (to sessionstore.Destination, note string, err error) {
	platform, reference, _ := strings.Cut(strings.ToLower(target), ":")
	if strings.TrimSpace(reference) != "" {
		to, err = h.Store.Resolve(ctx, target)
		return to, "", err
	}
	// "telegram:" is more likely a missing id than a wish for the home channel.
	if strings.Contains(target, ":") || strings.ContainsFunc(platform, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }) {
		return to, "", h.Store.UnknownTarget(ctx, target)
	}
	home, known := h.Sender.HomeChannel(ctx, platform)
	switch {
	case known:
		to, err = h.Store.ResolveChat(ctx, home)
		return to, "Sent to " + platform + " home channel (chat_id: " + home.ID + ")", err
	case h.Store.Scoped():
		return to, "", problem.New(sessionstore.CodeUnknownTarget, "Cannot tell whether a home channel of %q is in view; nothing was sent", platform).
			WithHint("Name the chat, with a target from channels_list.")
	}
	// A name without its platform would cost seconds, only for Hermes to refuse it.
	channels := h.Store.KnownChats(ctx)
	if slices.ContainsFunc(channels, func(c sessionstore.Channel) bool { return strings.EqualFold(c.Name, platform) }) &&
		!slices.ContainsFunc(channels, func(c sessionstore.Channel) bool { return c.Chat.Platform == platform }) {
		return to, "", h.Store.UnknownTarget(ctx, target)
	}
	to.Chat = chatscope.Chat{Platform: platform}
	return to, "", nil
}

// soleProfile returns the profile that holds all of the conversations in a multiplexing gateway, if one does.
func soleProfile(conversations []sessionstore.Conversation) string {
	var profiles []string
	for _, c := range conversations {
		profile, _, _ := strings.Cut(strings.TrimPrefix(c.Key, "agent:"), ":")
		profiles = append(profiles, profile)
	}
	if profiles = slices.Compact(profiles); len(profiles) != 1 || profiles[0] == "main" {
		return ""
	}
	return profiles[0]
}

// findMirror returns the conversation that `hermes send` mirrored to, if it is
// the target's: Hermes can pick another thread of the same chat.
func (h sendHandlers) findMirror(ctx context.Context, target string, since time.Time) string {
	to, _ := h.Store.Resolve(ctx, target) // a failure finds no mirror
	for _, c := range to.Conversations {
		query := sessionstore.SearchQuery{SessionKey: c.Key, Role: sessionstore.RoleAssistant, Since: since, Limit: 1}
		if found, _ := h.Store.Search(ctx, query); len(found.Messages) > 0 {
			return c.Key
		}
	}
	return ""
}

func (h sendHandlers) files(paths []string) (files []companion.File, err error) {
	if len(paths) > maxSentFiles {
		return nil, problem.New(problem.InvalidArgument, "More than %d attachments", maxSentFiles).WithHint("Send them in several messages.")
	}
	for _, path := range paths {
		file, err := h.Store.OpenInMediaRoot(path)
		if err != nil || !utf8.ValidString(path) {
			return nil, problem.New(problem.InvalidArgument, "Cannot attach %.300q: it is not a file in a --media-root folder", path).
				WithHint("Give its absolute path, and start the server with --media-root naming its folder.")
		}
		kind, _ := mimetype.DetectReader(file) // an unknown type goes as a document
		info, err := file.Stat()
		_ = file.Close()
		if err != nil || info.Size() > maxSentFileBytes {
			return nil, problem.New(problem.InvalidArgument, "Cannot attach %.300q: it is over %d MB", path, maxSentFileBytes>>20).WithHint("Send a link instead.")
		}
		files = append(files, companion.File{Path: file.Name(), Image: kind.Is("image/png") || kind.Is("image/jpeg") || kind.Is("image/webp")})
	}
	return files, nil
}
