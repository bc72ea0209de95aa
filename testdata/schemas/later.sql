-- A release after 0.20, as a change to internal/sample/schema.sql: columns and tables that we do not know.
UPDATE schema_version SET version = 33;
ALTER TABLE messages ADD _compressed_summary INTEGER;
ALTER TABLE messages ADD display_order INTEGER;
ALTER TABLE messages ADD message_uid TEXT;
ALTER TABLE messages ADD absorbed_message_uids TEXT;
ALTER TABLE sessions ADD hidden INTEGER NOT NULL DEFAULT 0;
CREATE TABLE not_invented_yet (id INTEGER PRIMARY KEY, value BLOB);
