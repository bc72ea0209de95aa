package sessionstore

import (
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
}

// message presents a row with the given text, cut to limit code points.
func (c *conversation) message(r *row, text string, limit int) Message {
	clipped := Clip(text, limit)
	truncated := len(clipped) < len(text)
	if truncated {
		clipped = strings.Clone(clipped) // let go of the rest
	}
	return Message{
		ID: r.id, SessionKey: c.key, SessionID: r.sessionID, Role: r.role,
		Text: clipped, Length: utf8.RuneCountInString(text), Truncated: truncated,
		Timestamp:   float64(r.stamp),
		Sender:      strings.Clone(c.sender(r, text)),
		Attachments: len(findAttachments(r.content, text)),
	}
}

// machinePrefixes open user rows that no person typed.
var machinePrefixes = []string{
	"[System note:", "[System:", "[IMPORTANT:", "[Cron delivery:", "[ASYNC DELEGATION", "[Continuing toward",
	"Continue from the compressed conversation context above.",
}

// senderPrefix matches "[name] ", "[name | Slack user <@U1>] " and, for
// observed talk, "[name|id]\n", at the start of a paragraph.
var senderPrefix = lazyRegexp(`(?:\A|\n\n)\[([^\[\]|\n:]{1,80}?)(?: ?\|[^\]\n]*)?\](?: |\n[^\n\[])`)

func (c *conversation) sender(r *row, text string) string {
	if r.role != RoleUser || r.is(rowBookkeeping) {
		return ""
	}
	for _, prefix := range machinePrefixes {
		if strings.HasPrefix(text, prefix) {
			return ""
		}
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
