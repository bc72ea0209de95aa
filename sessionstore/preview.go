package sessionstore

import (
	"cmp"
	"math"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
)

// previewLength is how many code points of the last message a list shows.
const previewLength = 100

// preview is a conversation's last message. It is found without judging the
// history, which would cost a list as much as reading each of its chats: a
// rewrite ends with the latest message, so the last row's text is right even
// when that row is a copy.
type preview struct {
	message *Message // nil if nothing was said
	checked int      // the catalog version
	// finalRow is set if the message is the conversation's very last row. Until
	// another is added, the preview holds for as long as that row is the same.
	finalRow rowPrint
}

type rowPrint struct {
	id, bytes int64
	flags     rowFlags
}

// confirmPreviews marks as checked the previews whose final rows have not changed.
func (r *reader) confirmPreviews(page []*conversation) error {
	byRow, ids := map[rowPrint]*conversation{}, []int64(nil)
	for _, conv := range page {
		if p := conv.preview; p.checked != r.catalog.version && p.finalRow.id != 0 {
			byRow[p.finalRow], ids = conv, append(ids, p.finalRow.id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	var now rowPrint
	return r.each("SELECT value, coalesce(octet_length(content), 0), "+r.schema.flags+" FROM "+listedMessages,
		[]any{asJSON(ids)}, func(rows *sqlx.Rows) error {
			err := rows.Scan(&now.id, &now.bytes, (*int64)(&now.flags))
			if conv := byRow[now]; conv != nil {
				conv.preview.checked = r.catalog.version
			}
			return err
		})
}

func (r *reader) refreshPreviews(page []*conversation) error {
	if err := r.confirmPreviews(page); err != nil {
		return err
	}
	stale := slices.DeleteFunc(slices.Clone(page), func(c *conversation) bool {
		return c.preview.checked == r.catalog.version
	})
	if len(stale) == 0 {
		return nil
	}
	if err := r.dateSessions(allSessions(stale)); err != nil {
		return err
	}
	// Nearly always the answer is the current session's last row.
	lastRows := make(map[string]*Message, len(stale))
	prints := make(map[*Message]rowPrint, len(stale))
	err := r.eachRow("json_each(?) CROSS JOIN messages ON messages.id = (SELECT max(id) FROM messages WHERE session_id = value)",
		[]any{asJSON(sessionIDs(currentSessions(stale)))}, func(row *row) error {
			if conv := r.catalog.visibleOwner(row.sessionID); conv != nil {
				if message, _ := conv.previewOf(row); message != nil {
					lastRows[row.sessionID], prints[message] = message, rowPrint{row.id, row.bytes, row.flags}
				}
			}
			return nil
		})
	if err != nil {
		return err
	}
	for _, conv := range stale {
		message, err := r.lastMessage(conv, lastRows)
		if err != nil {
			return err
		}
		conv.preview = preview{message, r.catalog.version, prints[message]}
	}
	return nil
}

func (c *conversation) previewOf(r *row) (message *Message, summary bool) {
	if r.is(rowUndone) {
		return nil, false
	}
	text, summary := r.text()
	if summary || text == "" {
		return nil, summary
	}
	return new(c.message(r, text, previewLength)), false
}

func (r *reader) lastMessage(conv *conversation, lastRows map[string]*Message) (*Message, error) {
	slices.SortFunc(conv.sessions, func(a, b *session) int {
		return cmp.Or(cmp.Compare(b.lastStamp, a.lastStamp), compareStart(b, a))
	})
	var latest *Message
	for _, s := range conv.sessions {
		if latest != nil && s.lastStamp <= seconds(latest.Timestamp) {
			break
		}
		message, summary := lastRows[s.id], false
		if message == nil {
			err := r.eachRow("messages WHERE id IN (SELECT id FROM messages WHERE session_id = ? ORDER BY id DESC LIMIT +?) ORDER BY id DESC",
				[]any{s.id, previewLookBack}, func(row *row) error {
					if message, summary = conv.previewOf(row); message != nil || summary {
						return guestdb.Stop
					}
					return nil
				})
			if err != nil {
				return nil, err
			}
		}
		if summary || message == nil && s.lastStamp > 0 {
			return r.lastMessageOfHistory(conv)
		}
		if latest == nil || message != nil && message.ID > latest.ID {
			latest = message
		}
	}
	return latest, nil
}

// previewLookBack is how many rows without text are passed before the history is asked.
const previewLookBack = 16

func (r *reader) lastMessageOfHistory(conv *conversation) (*Message, error) {
	ids, err := r.messageIDs(conv, math.MaxInt64, older, 1)
	if err != nil {
		return nil, err
	}
	messages, err := r.messages(conv, ids, previewLength)
	if len(messages) == 0 {
		return nil, err
	}
	return &messages[0], err
}
