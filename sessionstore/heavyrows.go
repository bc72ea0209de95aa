package sessionstore

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A heavy row is one whose content is so long, as with an inline image, that
// even the columns stored after it are slow to reach. Queries pass such a row
// by, and what is needed of it is read once.
const (
	heavyBytes    = 250_000
	keptHeavyRows = 64
	// lightBytes is the longest part that a heavy row keeps, and the longest such row that is remembered.
	lightBytes = 32 << 10
)

var isHeavy = fmt.Sprint("octet_length(content) > ", heavyBytes)

// viaIndex is SQL for the value of an expression over indexed columns, without reading a heavy row.
func viaIndex(expression string) string {
	return "iif(" + isHeavy + ", (SELECT " + expression + " FROM messages indexed_row" +
		" WHERE indexed_row.session_id = messages.session_id AND +indexed_row.id = messages.id), " + expression + ")"
}

// fillHeavy completes a row of which only the id, session, role and size are known.
// Only active is checked again: Hermes hides no row later but its own notes, which hold no image.
func (r *reader) fillHeavy(heavy *row) error {
	if kept, ok := r.heavyRows.Get(heavy.id); ok && kept.bytes == heavy.bytes {
		var active bool
		err := r.get("SELECT "+r.schema.activeOfRow+" FROM messages WHERE id = ?", []any{heavy.id}, &active)
		if err != nil || active == kept.is(rowActive) {
			*heavy = kept
			return err
		}
	}
	err := r.get("SELECT "+r.schema.heavyColumns+" FROM messages WHERE id = ?", []any{heavy.id},
		&heavy.content, &heavy.stamp, (*int64)(&heavy.flags), &heavy.uid)
	if heavy.content = withoutInlineData(heavy.content); err == nil && len(heavy.content) <= lightBytes {
		r.heavyRows.Add(heavy.id, *heavy)
	}
	return err
}

// withoutInlineData keeps the text of multi-part content, and enough of each other part to count it.
func withoutInlineData(content string) string {
	members, ok := parts(content)
	if !ok {
		return content
	}
	kept := make([]string, len(members))
	for i, part := range members {
		kept[i] = part.Raw
		if kind := part.Get("type").Str; len(part.Raw) > lightBytes && part.IsObject() && kind != "text" {
			stub, _ := json.Marshal(map[string]string{"type": kind, "url": "data:,"}) // strings always encode
			kept[i] = string(stub)
		}
	}
	return jsonPrefix + "[" + strings.Join(kept, ",") + "]"
}
