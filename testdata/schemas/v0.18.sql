-- Hermes 0.18.0, as a change to 0.17: compaction in place and keyed sessions, but no routing table yet.
UPDATE schema_version SET version = 17;
ALTER TABLE messages ADD compacted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD session_key TEXT;
ALTER TABLE sessions ADD chat_id TEXT;
ALTER TABLE sessions ADD chat_type TEXT;
ALTER TABLE sessions ADD thread_id TEXT;
CREATE INDEX idx_sessions_session_key ON sessions (session_key, started_at DESC);
