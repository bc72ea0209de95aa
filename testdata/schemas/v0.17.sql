-- Hermes 0.17, as a change to 0.13: /undo flags rows, and copies can keep their timestamps.
UPDATE schema_version SET version = 16;
ALTER TABLE messages ADD observed INTEGER DEFAULT 0;
ALTER TABLE messages ADD active INTEGER NOT NULL DEFAULT 1;
ALTER TABLE sessions ADD rewind_count INTEGER NOT NULL DEFAULT 0;
CREATE INDEX idx_messages_session_active ON messages (session_id, active, timestamp);
