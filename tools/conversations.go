package tools

import (
	"context"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

type conversationHandlers struct{ store *sessionstore.Store }

func conversationTools(store *sessionstore.Store) []Tool {
	h := conversationHandlers{store}
	return []Tool{
		define(Tool{
			Name: "conversations_list", Title: "List conversations", Toolsets: []Toolset{Messaging}, Effect: reads,
			Description: "List chats, most recently active first, with the session_key that other tools take " +
				"and the start of the last message. Chats whose session has ended have active: false and stay readable.",
		}, h.list),
		define(Tool{
			Name: "conversation_get", Title: "Get a conversation", Toolsets: []Toolset{Messaging}, Effect: reads,
			Description: "Get one chat's ids and names, and the times and token counts of its current session.",
		}, h.get),
	}
}

// inConversation is the argument that names a conversation.
type inConversation struct {
	SessionKey string `arg:"session_key,required" doc:"The chat, from conversations_list"`
}

// onPlatform is the filter by platform.
type onPlatform struct {
	Platform string `arg:"platform" doc:"Only this platform, such as telegram"`
}

func (p onPlatform) platform() string { return strings.TrimSpace(p.Platform) }

// fromOffset is the argument that continues a list or a long text.
type fromOffset struct {
	Offset int `arg:"offset" default:"0" clamp:"0," doc:"next_offset from the previous page"`
}

type listArguments struct {
	onPlatform
	Limit  int    `arg:"limit" default:"50" clamp:"1,200" doc:"Most chats to return"`
	Search string `arg:"search" doc:"Part of a chat's name or session key"`
	Since  moment `arg:"since" doc:"Only chats active since then: today, an ISO date or time, or a span such as 2h or 7d"`
	fromOffset
}

type conversationHeader struct {
	SessionKey  string  `json:"session_key"`
	SessionID   string  `json:"session_id"`
	Platform    string  `json:"platform"`
	ChatType    string  `json:"chat_type"`
	DisplayName *string `json:"display_name"`
	ChatName    *string `json:"chat_name"`
	UserName    *string `json:"user_name"`
	UpdatedAt   string  `json:"updated_at"`
	Target      string  `json:"target,omitempty"`
	Active      bool    `json:"active"`
}

func headerOf(c *sessionstore.Conversation) conversationHeader {
	header := conversationHeader{
		SessionKey: c.Key, SessionID: c.SessionID, Platform: c.Chat.Platform, ChatType: c.ChatType,
		DisplayName: c.DisplayName, ChatName: c.ChatName, UserName: c.UserName, UpdatedAt: c.UpdatedAt, Active: c.Active,
	}
	// Without an id the target would name the platform's home channel.
	if c.Chat.ID != "" {
		header.Target = c.Chat.Target()
	}
	return header
}

type conversationRow struct {
	conversationHeader
	LastMessage *lastMessage `json:"last_message,omitempty"`
}

type lastMessage struct {
	Role      string `json:"role"`
	Content   string `json:"content"`
	Truncated bool   `json:"truncated,omitempty"`
}

type conversationList struct {
	offsetPage
	Conversations []conversationRow `json:"conversations"`
	Warning       *problem.Error    `json:"warning,omitempty"`
}

func (l *conversationList) shrink(ratio float64) bool {
	return shrinkList(&l.Conversations, &l.offsetPage, ratio)
}

func (h conversationHandlers) list(ctx context.Context, in listArguments) (*conversationList, error) {
	list, err := h.store.Conversations(ctx, sessionstore.ListQuery{
		Platform: in.platform(), Search: in.Search, Since: in.Since.time, Offset: in.Offset, Limit: in.Limit,
	})
	if err != nil {
		return nil, err
	}
	rows := make([]conversationRow, len(list.Conversations))
	for i := range rows {
		conversation := &list.Conversations[i]
		rows[i].conversationHeader = headerOf(conversation)
		if last := conversation.Last; last != nil {
			rows[i].LastMessage = &lastMessage{last.Role, last.Text, last.Truncated}
		}
	}
	return &conversationList{newOffsetPage(in.Offset, len(rows), list.HasMore), rows, list.Warning}, nil
}

type conversationDetail struct {
	conversationHeader
	ChatID       string  `json:"chat_id"`
	ThreadID     *string `json:"thread_id"`
	UserID       string  `json:"user_id,omitempty"`
	CreatedAt    string  `json:"created_at"`
	InputTokens  int64   `json:"input_tokens"`
	OutputTokens int64   `json:"output_tokens"`
	TotalTokens  int64   `json:"total_tokens"`
}

func (h conversationHandlers) get(ctx context.Context, in inConversation) (*conversationDetail, error) {
	c, err := h.store.Conversation(ctx, in.SessionKey)
	if err != nil {
		return nil, err
	}
	detail := &conversationDetail{
		conversationHeader: headerOf(&c), ChatID: c.Chat.ID, UserID: c.UserID, CreatedAt: c.CreatedAt,
		InputTokens: c.InputTokens, OutputTokens: c.OutputTokens, TotalTokens: c.TotalTokens,
	}
	if c.Chat.ThreadID != "" {
		detail.ThreadID = &c.Chat.ThreadID
	}
	return detail, nil
}
