-- A session store laid out as Hermes 0.20 lays one out (schema 25): what a
-- reader meets, in the same column order. Hermes adds the rest when it opens it.
CREATE TABLE schema_version (version INTEGER NOT NULL);
INSERT INTO schema_version VALUES (25);
CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
INSERT INTO state_meta VALUES ('fts_storage_version', '1');

CREATE TABLE sessions (
  id TEXT PRIMARY KEY, source TEXT NOT NULL, user_id TEXT,
  session_key TEXT, chat_id TEXT, chat_type TEXT, thread_id TEXT, display_name TEXT, origin_json TEXT,
  model TEXT, model_config TEXT, system_prompt TEXT, parent_session_id TEXT,
  started_at REAL NOT NULL, ended_at REAL, end_reason TEXT,
  message_count INTEGER DEFAULT 0, input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
  title TEXT, last_activity_at REAL, rewind_count INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX idx_sessions_parent ON sessions (parent_session_id);
CREATE INDEX idx_sessions_started ON sessions (started_at DESC);
CREATE INDEX idx_sessions_session_key ON sessions (session_key, started_at DESC);

CREATE TABLE messages (
  id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL, role TEXT NOT NULL, content TEXT,
  tool_call_id TEXT, tool_calls TEXT, tool_name TEXT, timestamp REAL NOT NULL,
  observed INTEGER DEFAULT 0, active INTEGER NOT NULL DEFAULT 1, compacted INTEGER NOT NULL DEFAULT 0,
  api_content TEXT, display_kind TEXT
);
CREATE INDEX idx_messages_session ON messages (session_id, timestamp);
CREATE INDEX idx_messages_session_id ON messages (session_id, id);
CREATE INDEX idx_messages_session_active ON messages (session_id, active, timestamp);

CREATE TABLE gateway_routing (
  scope TEXT NOT NULL DEFAULT '', session_key TEXT NOT NULL, entry_json TEXT NOT NULL, updated_at REAL NOT NULL,
  PRIMARY KEY (scope, session_key)
);

-- Both indexes take their text from messages; the trigram one leaves out tool output.
CREATE VIEW messages_fts_trigram_src AS
  SELECT id, role, content, tool_name, tool_calls FROM messages WHERE role <> 'tool';
CREATE VIRTUAL TABLE messages_fts USING fts5 (
  content, tool_name, tool_calls, content = 'messages', content_rowid = 'id');
CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (
  content, tool_name, tool_calls, content = 'messages_fts_trigram_src', content_rowid = 'id', tokenize = 'trigram');

CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages BEGIN
  INSERT INTO messages_fts (rowid, content, tool_name, tool_calls)
  SELECT new.id, new.content, new.tool_name, new.tool_calls;
END;
CREATE TRIGGER messages_fts_delete AFTER DELETE ON messages BEGIN
  INSERT INTO messages_fts (messages_fts, rowid, content, tool_name, tool_calls)
  SELECT 'delete', old.id, old.content, old.tool_name, old.tool_calls;
END;
CREATE TRIGGER messages_fts_trigram_insert AFTER INSERT ON messages WHEN new.role <> 'tool' BEGIN
  INSERT INTO messages_fts_trigram (rowid, content, tool_name, tool_calls)
  SELECT new.id, new.content, new.tool_name, new.tool_calls;
END;
CREATE TRIGGER messages_fts_trigram_delete AFTER DELETE ON messages WHEN old.role <> 'tool' BEGIN
  INSERT INTO messages_fts_trigram (messages_fts_trigram, rowid, content, tool_name, tool_calls)
  SELECT 'delete', old.id, old.content, old.tool_name, old.tool_calls;
END;
