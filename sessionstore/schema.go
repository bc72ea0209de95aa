package sessionstore

import (
	"fmt"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Schema versions at which Hermes changed how it rewrites a transcript.
const (
	firstBulkRewriteSchema    = 11 // 0.12: /retry inserts its copies in one statement batch
	firstKeptTimestampsSchema = 16 // 0.17: copies can keep their timestamps
	firstAtomicRotationSchema = 23 // 0.19.1: a child session's copies come in one transaction
)

// firstIDIndexSchema is that of 0.20, which indexes a session's rows by id.
const firstIDIndexSchema = 25

const (
	wordIndex    = "messages_fts"
	trigramIndex = "messages_fts_trigram"
)

// schema is what this store has. Hermes adds columns without raising its
// version number, and does so while we run, so columns are probed.
type schema struct {
	cookie  int64 // SQLite's count of schema changes
	version int
	tables  map[string]bool
	// keyed is true from 0.18, when sessions began to record their chat.
	keyed bool
	// hasUID is true for releases after 0.20 in which copies share a message_uid.
	hasUID bool

	// SQL that hides the differences between releases.
	rowColumns      string
	heavyColumns    string
	sessionColumns  string
	activityColumns string
	originColumns   string
	flags           string
	heartbeat       string
	keyOfRow        string
	active          string
	activeOfRow     string
	// liveIDs is a table of the ids of the live rows of session ?1, found without passing its archived ones.
	liveIDs string
	undone  string
}

func (s *schema) has(table string) bool { return s.tables[table] }

func (r *reader) syncSchema(force bool) error {
	cookie, err := r.tx.SchemaVersion()
	if err != nil || !force && cookie == r.schema.cookie {
		return err
	}
	probed := schema{cookie: cookie}
	if probed.tables, err = r.tx.Tables(); err != nil {
		return err
	}
	if !probed.has("messages") || !probed.has("sessions") {
		return problem.New(guestdb.CodeMissing, "%s holds no Hermes sessions yet", r.db.Path()).
			WithHint("Start Hermes once. If you have used it already, check --home and --profile.")
	}
	if probed.has("schema_version") {
		if err := r.get("SELECT coalesce(max(version), 0) FROM schema_version", nil, &probed.version); err != nil {
			return err
		}
	}
	messages, err := r.tx.Columns("messages")
	if err != nil {
		return err
	}
	sessions, err := r.tx.Columns("sessions")
	if err != nil {
		return err
	}
	probed.describeMessages(messages)
	probed.describeSessions(sessions)
	r.schema = probed
	r.catalog.invalidate()
	return nil
}

// orDefault is SQL for a column's value, or for fallback where the column is NULL or absent.
func orDefault(columns map[string]bool, name, fallback string) string {
	if !columns[name] {
		return fallback
	}
	return fmt.Sprintf("coalesce(%s, %s)", name, fallback)
}

// orNull is SQL for a column's value, or for NULL where the column is absent.
func orNull(columns map[string]bool, name string) string {
	if columns[name] {
		return name
	}
	return "NULL"
}

func (s *schema) describeMessages(columns map[string]bool) {
	s.active = "(" + orNull(columns, "active") + " IS NOT 0)"
	s.liveIDs = fmt.Sprintf("(%[1]s > 0 UNION ALL %[1]s IS NULL)", "SELECT id AS live FROM messages WHERE session_id = ?1 AND "+orNull(columns, "active"))
	s.undone = fmt.Sprintf("(NOT %s AND %s IS NOT TRUE)", s.active, orNull(columns, "compacted"))
	s.flags = strings.Join([]string{
		fmt.Sprintf("CASE WHEN %s THEN %d WHEN %s THEN 0 ELSE %d END", s.active, rowActive, orNull(columns, "compacted"), rowUndone),
		fmt.Sprintf("CASE WHEN %s THEN %d ELSE 0 END", orNull(columns, "observed"), rowObserved),
		fmt.Sprintf("CASE WHEN %[1]s = 'hidden' THEN %[2]d WHEN %[1]s <> '' THEN %[3]d ELSE 0 END", orNull(columns, "display_kind"), rowHidden, rowBookkeeping),
	}, " + ")
	s.hasUID, s.activeOfRow = columns["message_uid"], viaIndex(s.active)

	// Tool output is most of a store's bytes, and never shown.
	const content = "CASE WHEN role IN ('user', 'assistant') THEN coalesce(content, '') ELSE '' END"
	uid := orDefault(columns, "message_uid", "''")
	s.heavyColumns = strings.Join([]string{content, "timestamp", s.flags, uid}, ", ")
	unlessHeavy := func(value, otherwise string) string {
		return "CASE WHEN " + isHeavy + " THEN " + otherwise + " ELSE " + value + " END"
	}
	if s.hasUID {
		uid = unlessHeavy(uid, "''")
	}
	s.flags = unlessHeavy(s.flags, "-1")
	s.rowColumns = strings.Join([]string{
		"messages.id, coalesce(session_id, ''), coalesce(role, ''), coalesce(octet_length(content), 0)",
		unlessHeavy(content, "''"), unlessHeavy("timestamp", "0"), s.flags, uid,
	}, ", ")
}

const lastStampColumn = "(SELECT max(timestamp) FROM messages WHERE session_id = sessions.id AND timestamp < 1e18)"

func (s *schema) describeSessions(columns map[string]bool) {
	s.keyed = columns["session_key"]
	s.heartbeat = orDefault(columns, "last_activity_at", "0")
	s.activityColumns = "ended_at, end_reason IS 'compression', " + s.heartbeat
	for _, name := range []string{"input_tokens", "output_tokens", "message_count"} {
		s.activityColumns += ", CAST(" + orDefault(columns, name, "0") + " AS INTEGER)"
	}
	s.sessionColumns = "rowid, id, " + orDefault(columns, "session_key", "''") + `, coalesce(source, ''),
		coalesce(parent_session_id, ''), CASE WHEN parent_session_id NOTNULL THEN coalesce(model_config, '') ELSE '' END,
		started_at, ` + s.activityColumns + ", iif(coalesce(ended_at, 0), 0, " + lastStampColumn + ")"
	s.keyOfRow = "coalesce((SELECT " + orDefault(columns, "session_key", "''") + " FROM sessions WHERE id = messages.session_id), '')"
	s.originColumns = "id"
	for _, name := range []string{"origin_json", "display_name", "chat_id", "chat_type", "thread_id", "user_id"} {
		s.originColumns += ", " + orDefault(columns, name, "''")
	}
}
