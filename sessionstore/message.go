package sessionstore

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Message is one thing said in a conversation.
type Message struct {
	ID         int64
	SessionKey string
	SessionID  string
	Role       string
	// Text is the start of the message, or a search snippet; Length counts
	// the code points of all of it.
	Text      string
	Length    int
	Truncated bool
	Timestamp float64
	// Sender names the person behind a user message, if known. In a shared
	// thread it comes from a prefix in the text, which can be imitated.
	Sender      string
	Attachments int
	// Author is platform:user_id if Hermes's routing proves who typed the message.
	Author string
	// Target is where a reply goes; it is set along with Author.
	Target string
}

// message presents a row with the given text, cut to limit code points.
func (c *conversation) message(r *row, text string, limit int) Message {
	clipped := Clip(text, limit)
	truncated := len(clipped) < len(text)
	if truncated {
		clipped = strings.Clone(clipped) // let go of the rest
	}
	message := Message{
		ID: r.id, SessionKey: c.key, SessionID: r.sessionID, Role: r.role,
		Text: clipped, Length: utf8.RuneCountInString(text), Truncated: truncated,
		Timestamp:   float64(r.stamp),
		Sender:      strings.Clone(c.sender(r, text)),
		Attachments: len(findAttachments(r.content, text)),
	}
	if c.personal() && typedByAPerson(r, text) && !r.is(rowObserved) {
		message.Author, message.Target = c.route.chat.Platform+":"+c.route.userID, c.route.chat.Target()
	}
	return message
}

// personal reports whether only the routing entry's user speaks in the conversation.
func (c *conversation) personal() bool {
	route := c.route
	if route.chatType == "dm" {
		// Hermes calls Slack's group DMs direct too.
		return route.userID != "" && (route.chat.Platform != "slack" || strings.HasPrefix(route.chat.ID, "D"))
	}
	return route.userID != "" && !c.shared() &&
		(strings.HasSuffix(c.key, ":"+route.userID) || strings.HasSuffix(c.key+"@s.whatsapp.net", ":"+route.userID))
}

func typedByAPerson(r *row, text string) bool {
	return r.role == RoleUser && !r.is(rowBookkeeping) &&
		!slices.ContainsFunc(machinePrefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// OwnWords returns a user row's text without the channel talk and the reply
// quote that Hermes puts first. Those can imitate their own end, so the last end counts.
func OwnWords(text string) string {
	const talkEnd, quoteEnd = "\n\n[New message]\n", "\"]\n\n"
	start := 0
	if at := strings.LastIndex(text, quoteEnd); at >= 0 && strings.Contains(text[:at], "[Replying to") {
		start = at + len(quoteEnd)
	}
	if at := strings.LastIndex(text, talkEnd); at >= 0 {
		start = max(start, at+len(talkEnd))
	}
	return text[start:]
}

// machinePrefixes open user rows that no person typed.
var machinePrefixes = []string{
	"[System note:", "[System:", "[IMPORTANT:", "[Cron delivery:", "[ASYNC DELEGATION", "[Continuing toward",
	"[kanban] Task ", "[Session was just handed off", "[USER INITIATED SKILLS RELOAD",
	"[SYSTEM:", "You've reached the maximum number of tool-calling iterations",
	"Continue from the compressed conversation context above.",
}

// senderPrefix matches "[name] ", "[name | Slack user <@U1>] " and, for
// observed talk, "[name|id]\n", at the start of a paragraph.
var senderPrefix = lazyRegexp(`(?:\A|\n\n)\[([^\[\]|\n:]{1,80}?)(?: ?\|[^\]\n]*)?\](?: |\n[^\n\[])`)

func (c *conversation) sender(r *row, text string) string {
	if !typedByAPerson(r, text) {
		return ""
	}
	if !c.shared() && !r.is(rowObserved) {
		return deref(c.route.userName)
	}
	// Reply quotes and media notes, which come first, start with a bracket too.
	if strings.HasPrefix(text, "[") {
		if found := senderPrefix().FindStringSubmatch(Clip(text, 4000)); found != nil {
			return found[1]
		}
	}
	return ""
}

// shared reports whether several people speak in the conversation's sessions:
// outside direct messages, a key that is one person's ends in that person's id.
func (c *conversation) shared() bool {
	chat := c.route.chat
	return c.route.chatType != "dm" &&
		(strings.HasSuffix(c.key, ":"+chat.ID) || chat.ThreadID != "" && strings.HasSuffix(c.key, ":"+chat.ThreadID))
}

func deref(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
