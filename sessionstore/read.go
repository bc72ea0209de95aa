package sessionstore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Anchor says where a page of messages lies in relation to a message id.
type Anchor int

// The anchors. The id need not exist.
const (
	Latest Anchor = iota // the newest messages; the id is ignored
	Before
	After
	Around
)

// PageQuery selects consecutive messages of a conversation.
type PageQuery struct {
	Anchor Anchor
	ID     int64
	Limit  int
	// TextLimit is the most code points kept of each message.
	TextLimit int
}

// Page is a stretch of a conversation's history, oldest first.
type Page struct {
	Messages []Message
	// Older and Newer say whether messages remain in the directions that were read.
	Older, Newer bool
	SessionID    string
	// TotalInSession counts the current session's live user and assistant
	// rows that are not empty, copies and summaries included.
	TotalInSession int
}

// Messages reads a page of a conversation's whole history: each message once,
// across resets, branches and compaction.
func (s *Store) Messages(ctx context.Context, key string, query PageQuery) (page Page, err error) {
	err = s.readConversation(ctx, key, func(r *reader, conv *conversation) error {
		whole, err := r.fillPage(&page, conv, query)
		if err == nil && !whole { // a row was hidden since it was judged
			r.histories.clear()
			_, err = r.fillPage(&page, conv, query)
		}
		if err != nil {
			return err
		}
		page.SessionID = conv.route.sessionID
		if conv.current == nil || conv.current.owner != conv {
			return nil
		}
		page.SessionID = conv.current.id
		page.TotalInSession, err = r.countLive(conv.current)
		return err
	})
	return page, err
}

// fillPage reports whether every row that was judged a message still is one.
func (r *reader) fillPage(page *Page, conv *conversation, query PageQuery) (whole bool, err error) {
	r.excerpted = map[int64]row{}
	before, after, err := r.idsAround(conv, query)
	if err != nil {
		return false, err
	}
	// Each side gets half, and what the other cannot use.
	keepAfter := min(len(after), max(query.Limit/2, query.Limit-len(before)))
	keepBefore := min(len(before), query.Limit-keepAfter)
	page.Older, page.Newer = keepBefore < len(before), keepAfter < len(after)
	page.Messages, err = r.messages(conv, slices.Concat(before[:keepBefore], after[:keepAfter]), query.TextLimit)
	return len(page.Messages) == keepBefore+keepAfter, err
}

// idsAround returns the candidates on each side, nearest first, with one to
// spare to tell whether more remain.
func (r *reader) idsAround(conv *conversation, query PageQuery) (before, after []int64, err error) {
	if query.Anchor == After || query.Anchor == Around {
		if after, err = r.messageIDs(conv, query.ID, newer, query.Limit+1); err != nil || query.Anchor == After {
			return nil, after, err
		}
	}
	bound := query.ID
	if query.Anchor == Latest {
		bound = math.MaxInt64
	} else if query.Anchor == Around && bound < math.MaxInt64 {
		bound++
	}
	before, err = r.messageIDs(conv, bound, older, query.Limit+1)
	return before, after, err
}

func (r *reader) messages(conv *conversation, ids []int64, textLimit int) ([]Message, error) {
	messages := make([]Message, 0, len(ids))
	show := func(row *row) error {
		// Hermes can hide a row after writing it.
		if text, _ := row.text(); text != "" && !row.is(rowUndone) {
			messages = append(messages, conv.message(row, text, textLimit))
		}
		return nil
	}
	var unread []int64
	for _, id := range ids {
		if row, ok := r.excerpted[id]; ok {
			_ = show(&row) // it cannot fail
		} else {
			unread = append(unread, id)
		}
	}
	err := r.eachRowByID(unread, show)
	slices.SortFunc(messages, func(a, b Message) int { return cmp.Compare(a.ID, b.ID) })
	return messages, err
}

// Text returns the whole text of one message.
func (s *Store) Text(ctx context.Context, key, messageID string) (text string, err error) {
	err = s.readRow(ctx, key, messageID, func(_ *reader, row *row) error {
		if text, _ = row.text(); text == "" {
			return messageNotFound(messageID)
		}
		return nil
	})
	return text, err
}

// readRow finds a row of a conversation that was neither undone nor hidden.
// A copy's id is as good as the original's.
func (s *Store) readRow(ctx context.Context, key, messageID string, fn func(*reader, *row) error) error {
	return s.readConversation(ctx, key, func(r *reader, conv *conversation) error {
		id, err := strconv.ParseInt(strings.TrimSpace(messageID), 10, 64)
		if err != nil {
			return messageNotFound(messageID)
		}
		var found row
		err = r.eachRow("messages WHERE id = ?", []any{id}, func(row *row) error {
			found = *row
			return nil
		})
		if err != nil {
			return err
		}
		if r.catalog.visibleOwner(found.sessionID) != conv || found.is(rowUndone|rowHidden) {
			return messageNotFound(messageID)
		}
		return fn(r, &found)
	})
}

func messageNotFound(id string) error {
	return problem.New(problem.NotFound, "Message not found: %s", Clip(id, 40)).
		WithHint("Pass an id from messages_read for this conversation. /retry gives messages new ids.")
}
