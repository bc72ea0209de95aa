package tools

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// readTextLimit is the most code points of a message that messages_read shows.
const readTextLimit = 2000

type messageHandlers struct{ store *sessionstore.Store }

func messageTools(store *sessionstore.Store) []Tool {
	h := messageHandlers{store}
	return []Tool{
		define(Tool{
			Name: "messages_read", Title: "Read messages", Toolsets: []Toolset{Messaging}, Effect: reads,
			Description: "Read a chat, oldest first: the latest messages, or those before, after or around an id. " +
				"History runs across resets and compaction. Continue with next_before or next_after. " +
				"A message over 2000 characters is marked truncated; message_get has the rest.",
		}, h.read),
		define(Tool{
			Name: "message_get", Title: "Get a whole message", Toolsets: []Toolset{Messaging}, Effect: reads,
			Description: "Get the whole text of one message, in pages if it is very long.",
		}, h.get),
		define(Tool{
			Name: "messages_search", Title: "Search messages", Toolsets: []Toolset{Messaging}, Effect: reads,
			Description: "Search all chats, newest first: all that Hermes has kept, across resets and compaction. Without query it lists recent messages " +
				"from every chat: use since to catch up. Pass a result's id to messages_read as around for its context.",
		}, h.search),
	}
}

// ofMessage is the pair of arguments that names a message.
type ofMessage struct {
	inConversation
	MessageID string `arg:"message_id,required" doc:"The message's id"`
}

type messageRow struct {
	SessionKey  string  `json:"session_key,omitempty"`
	ID          string  `json:"id"`
	Role        string  `json:"role"`
	Content     string  `json:"content"`
	Timestamp   float64 `json:"timestamp"`
	Sender      string  `json:"sender,omitempty"`
	Truncated   bool    `json:"truncated,omitempty"`
	Length      int     `json:"length,omitempty"`
	Attachments int     `json:"attachments,omitempty"`
	SessionID   string  `json:"session_id,omitempty"`

	id int64
}

func rowOf(m *sessionstore.Message) messageRow {
	row := messageRow{
		ID: sessionstore.FormatID(m.ID), Role: m.Role, Content: m.Text, Timestamp: m.Timestamp,
		Sender: m.Sender, Attachments: m.Attachments, id: m.ID,
	}
	if m.Truncated {
		row.Truncated, row.Length = true, m.Length
	}
	return row
}

type readArguments struct {
	inConversation
	Limit  int          `arg:"limit" default:"50" clamp:"1,200" doc:"Most messages to return"`
	Before messageBound `arg:"before" doc:"Messages older than this id"`
	After  messageBound `arg:"after" doc:"Messages newer than this id; 0 reads from the start"`
	Around messageBound `arg:"around" doc:"Messages on both sides of this id"`
}

func (in readArguments) query() (sessionstore.PageQuery, error) {
	query := sessionstore.PageQuery{Limit: in.Limit, TextLimit: readTextLimit}
	for anchor, bound := range map[sessionstore.Anchor]messageBound{
		sessionstore.Before: in.Before, sessionstore.After: in.After, sessionstore.Around: in.Around,
	} {
		if !bound.given {
			continue
		}
		if query.Anchor != sessionstore.Latest {
			return query, problem.New(problem.InvalidArgument, "Only one of before, after and around can be given").
				WithHint("To read a range, pass after and stop at the other end.")
		}
		query.Anchor, query.ID = anchor, bound.id
	}
	return query, nil
}

type messagePage struct {
	SessionKey     string       `json:"session_key"`
	Count          int          `json:"count"`
	TotalInSession int          `json:"total_in_session"`
	HasMore        bool         `json:"has_more"`
	NextBefore     string       `json:"next_before,omitempty"`
	NextAfter      string       `json:"next_after,omitempty"`
	Messages       []messageRow `json:"messages"`

	query sessionstore.PageQuery
}

// mark sets the count, and the ways on to older and newer messages.
func (p *messagePage) mark(older, newer bool) {
	if p.Count = len(p.Messages); p.Count == 0 {
		return
	}
	if older || p.NextBefore != "" {
		p.HasMore, p.NextBefore = true, p.Messages[0].ID
	}
	if newer || p.NextAfter != "" {
		p.HasMore, p.NextAfter = true, p.Messages[p.Count-1].ID
	}
}

// shrink drops the messages farthest from the anchor.
func (p *messagePage) shrink(ratio float64) bool {
	keep, ok := fewer(len(p.Messages), ratio)
	if !ok {
		return false
	}
	centre := len(p.Messages) - 1
	for p.query.Anchor != sessionstore.Latest && centre > 0 && p.Messages[centre].id > p.query.ID {
		centre--
	}
	total := len(p.Messages)
	start := min(max(centre-keep/2, 0), total-keep)
	p.Messages = p.Messages[start : start+keep]
	p.mark(start > 0, start+keep < total)
	return true
}

func (h messageHandlers) read(ctx context.Context, in readArguments) (*messagePage, error) {
	query, err := in.query()
	if err != nil {
		return nil, err
	}
	found, err := h.store.Messages(ctx, in.SessionKey, query)
	if err != nil {
		return nil, err
	}
	page := &messagePage{
		SessionKey: in.SessionKey, TotalInSession: found.TotalInSession,
		Messages: make([]messageRow, len(found.Messages)), query: query,
	}
	for i := range found.Messages {
		message := &found.Messages[i]
		if page.Messages[i] = rowOf(message); message.SessionID != found.SessionID {
			page.Messages[i].SessionID = message.SessionID
		}
	}
	page.mark(found.Older, found.Newer)
	return page, nil
}

type getArguments struct {
	ofMessage
	fromOffset
}

// textPage is part of a long text. Offsets and lengths count code points.
type textPage struct {
	Content    string `json:"content"`
	Length     int    `json:"length"`
	NextOffset int    `json:"next_offset,omitempty"`

	offset int
}

func newTextPage(text string, offset int) textPage {
	page := textPage{Length: utf8.RuneCountInString(text), offset: offset}
	page.Content = text[len(sessionstore.Clip(text, offset)):]
	page.cut(MaxResultBytes)
	return page
}

func (p *textPage) cut(keep int) {
	if kept := sessionstore.Clip(p.Content, keep); len(kept) < len(p.Content) {
		p.Content, p.NextOffset = kept, p.offset+keep
	}
}

func (p *textPage) shrink(ratio float64) bool {
	// The margin spares many rounds that each drop one character.
	keep, ok := fewer(utf8.RuneCountInString(p.Content), ratio*0.99)
	p.cut(keep)
	return ok
}

func (h messageHandlers) get(ctx context.Context, in getArguments) (*textPage, error) {
	text, err := h.store.Text(ctx, in.SessionKey, in.MessageID)
	if err != nil {
		return nil, err
	}
	return new(newTextPage(text, in.Offset)), nil
}

type searchArguments struct {
	Query      string `arg:"query" doc:"Whole words that must all occur, in any case; \"double quotes\" make a phrase"`
	SessionKey string `arg:"session_key" doc:"Only this chat"`
	onPlatform
	Sender string       `arg:"sender" doc:"Only from people whose name contains this"`
	Role   string       `arg:"role" enum:"user,assistant" doc:"Only people's messages, or only Hermes's"`
	Since  moment       `arg:"since" doc:"From then on: today, an ISO month, date or time, or a span such as 2h or 7d"`
	Until  moment       `arg:"until" doc:"Before then; a date alone means its first moment"`
	Limit  int          `arg:"limit" default:"20" clamp:"1,200" doc:"Most messages to return"`
	Before messageBound `arg:"before" doc:"next_before from the previous page"`
}

type searchPage struct {
	Count      int    `json:"count"`
	HasMore    bool   `json:"has_more"`
	NextBefore string `json:"next_before,omitempty"`
	// Stopped explains a search that ended at one of its bounds.
	Stopped  string         `json:"stopped,omitempty"`
	Warning  *problem.Error `json:"warning,omitempty"`
	Messages []messageRow   `json:"messages"`
}

func (p *searchPage) shrink(ratio float64) bool {
	keep, ok := fewer(len(p.Messages), ratio)
	if ok {
		*p = searchPage{Count: keep, HasMore: true, NextBefore: p.Messages[keep-1].ID, Messages: p.Messages[:keep]}
	}
	return ok
}

func (h messageHandlers) search(ctx context.Context, in searchArguments) (*searchPage, error) {
	if !in.Until.time.IsZero() && !in.Until.time.After(in.Since.time) {
		return nil, problem.New(problem.InvalidArgument, "until is not later than since").
			WithHint("A date alone means its first moment: for one day, pass the next day as until.")
	}
	query := sessionstore.SearchQuery{
		Text: in.Query, SessionKey: in.SessionKey, Platform: in.platform(), Sender: strings.TrimSpace(in.Sender),
		Role: in.Role, Since: in.Since.time, Until: in.Until.time, Limit: in.Limit,
	}
	if in.Before.given {
		query.Before = max(in.Before.id, 1)
	}
	found, err := h.store.Search(ctx, query)
	if err != nil {
		return nil, err
	}
	page := &searchPage{Count: len(found.Messages), Warning: found.Warning, Messages: make([]messageRow, len(found.Messages))}
	for i := range found.Messages {
		page.Messages[i] = rowOf(&found.Messages[i])
		page.Messages[i].SessionKey = found.Messages[i].SessionKey
	}
	if found.NextBefore > 0 {
		page.HasMore, page.NextBefore = true, sessionstore.FormatID(found.NextBefore)
	}
	if found.Stopped {
		page.Stopped = fmt.Sprintf("Stopped at the bound of %d rows or %v: older messages were not searched. "+
			"Continue with before=%s, or narrow by session_key, since or a longer word.",
			sessionstore.MaxSearchRows, sessionstore.MaxSearchTime, page.NextBefore)
	}
	return page, nil
}
