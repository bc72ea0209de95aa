-- Hermes 0.13, as a change to 0.6: two full-text indexes that hold their own copy of the text.
UPDATE schema_version SET version = 11;
CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
DROP TRIGGER messages_fts_insert;
DROP TRIGGER messages_fts_delete;
DROP TABLE messages_fts;
CREATE VIRTUAL TABLE messages_fts USING fts5 (content);
CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (content, tokenize = 'trigram');
CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages BEGIN
  INSERT INTO messages_fts (rowid, content) SELECT new.id, concat_ws(' ', new.content, new.tool_name, new.tool_calls);
  INSERT INTO messages_fts_trigram (rowid, content) SELECT new.id, concat_ws(' ', new.content, new.tool_name, new.tool_calls);
END;
CREATE TRIGGER messages_fts_delete AFTER DELETE ON messages BEGIN
  DELETE FROM messages_fts WHERE rowid = old.id;
  DELETE FROM messages_fts_trigram WHERE rowid = old.id;
END;
