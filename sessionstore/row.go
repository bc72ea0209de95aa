package sessionstore

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"
)

// The roles whose rows have text.
const (
	RoleUser      = "user"
	RoleAssistant = "assistant"
)

type rowFlags int64

const (
	rowActive      rowFlags = 1 << iota // in the model's context, rather than archived or undone
	rowUndone                           // taken back by /undo
	rowObserved                         // group talk not addressed to the bot
	rowHidden                           // never to be shown
	rowBookkeeping                      // Hermes's own note in a user row
)

// row is one row of the messages table.
type row struct {
	id        int64
	sessionID string
	role      string
	// content lacks a tool's output and a heavy row's inline data; bytes is its size in the store.
	content string
	bytes   int64
	stamp   seconds
	flags   rowFlags
	uid     string // shared by a message's copies, in releases after 0.20
}

func (r *row) is(flag rowFlags) bool { return r.flags&flag != 0 }

// eachRow visits the rows selected by the SQL that follows FROM.
// The row is reused between visits.
func (r *reader) eachRow(selection string, args []any, visit func(*row) error) error {
	var current row
	dest := []any{
		&current.id, &current.sessionID, &current.role, &current.bytes, &current.content,
		&current.stamp, (*int64)(&current.flags), &current.uid,
	}
	return r.each("SELECT "+r.schema.rowColumns+" FROM "+selection, args, func(rows *sqlx.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if current.bytes > heavyBytes {
			if err := r.fillHeavy(&current); err != nil {
				return err
			}
		}
		return visit(&current)
	})
}

// eachRowByID visits those of the rows that still exist, in the order given.
func (r *reader) eachRowByID(ids []int64, visit func(*row) error) error {
	if len(ids) == 0 {
		return nil
	}
	return r.eachRow(listedMessages, []any{asJSON(ids)}, visit)
}

// jsonList is SQL for the members of one asJSON argument: any number of
// values in one prepared statement.
const jsonList = "(SELECT value FROM json_each(?))"

// listedMessages joins the same argument to the rows with those ids. It spares
// the temporary table of IN, which costs as much as reading twenty rows.
const listedMessages = "json_each(?) CROSS JOIN messages ON messages.id = value"

func asJSON[T []int64 | []string | map[string]int64](values T) string {
	encoded, _ := json.Marshal(values) // these types always encode
	return string(encoded)
}

// seconds is a Unix time as Hermes stores it. 0 means unknown.
type seconds float64

// Scan accepts whatever is in the column, so that one odd row hides no other.
func (s *seconds) Scan(value any) error {
	*s = 0
	switch v := value.(type) {
	case float64:
		*s = seconds(v)
	case int64:
		*s = seconds(v)
	case string:
		*s = parseISO(v)
	}
	if !(math.Abs(float64(*s)) < 1e18) {
		*s = 0
	}
	return nil
}

func (s seconds) whole() bool { return s == seconds(math.Trunc(float64(s))) }

// trusted limits a prompt's stamp to the present, since a platform's clock can run ahead.
func (s seconds) trusted(isPrompt bool) seconds {
	if isPrompt {
		return min(s, secondsOf(time.Now()))
	}
	return s
}

func (s seconds) within(distance, other seconds) bool {
	return s-other <= distance && other-s <= distance
}

func secondsOf(t time.Time) seconds {
	return seconds(float64(t.Unix()) + float64(t.Nanosecond())/1e9)
}

const isoSeconds = "2006-01-02T15:04:05"

// iso spells the time as Hermes does: local, with no offset, and with
// microseconds unless they are zero.
func (s seconds) iso() string {
	if s == 0 {
		return ""
	}
	whole, fraction := math.Modf(float64(s))
	t := time.Unix(int64(whole), int64(math.RoundToEven(fraction*1e6))*1e3)
	if t.Nanosecond() == 0 {
		return t.Format(isoSeconds)
	}
	return t.Format(isoSeconds + ".000000")
}

func parseISO(text string) seconds {
	for _, layout := range []string{isoSeconds, time.RFC3339, time.DateTime} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return secondsOf(t)
		}
	}
	return 0
}

// FormatID spells a message id as results carry it.
func FormatID(id int64) string { return strconv.FormatInt(id, 10) }
