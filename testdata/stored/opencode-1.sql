-- opencode.db in format 1, as released. Never change it: add a file for each new format.
PRAGMA user_version = 1;
CREATE TABLE claims   (task TEXT PRIMARY KEY, target TEXT NOT NULL UNIQUE, repo TEXT NOT NULL, cancel INTEGER NOT NULL DEFAULT 0);
CREATE TABLE imports  (file TEXT PRIMARY KEY);
CREATE TABLE sessions (id TEXT PRIMARY KEY, directory TEXT NOT NULL);
INSERT INTO "sessions" VALUES('ses_1','/srv/app');
CREATE TABLE targets  (id TEXT PRIMARY KEY, last_error TEXT, updated_at TEXT NOT NULL);
INSERT INTO "targets" VALUES('app',NULL,'2027-01-04T14:27:48.115375+00:00');
CREATE TABLE tasks    (id TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "tasks" VALUES('task_8b800355fdf4','{"task_id":"task_8b800355fdf4","target_id":"app","text":"Write notes","directory":"/srv/app","status":"succeeded","submitted_at":"2027-01-04T14:27:48.100296+00:00","started_at":"2027-01-04T14:27:48.108236+00:00","completed_at":"2027-01-04T14:27:48.115287+00:00","summary":"oc@vm@127.0.0.1: Wrote the notes.","error":null,"artifacts":[{"artifact_id":"artifact_8b800355fdf4_1","filename":"notes.txt","path":"/srv/app/notes.txt","mime_type":"text/plain","size_bytes":3,"created_at":"2027-01-04T14:27:48.115282+00:00","sensitivity":"metadata-only","safe_to_forward":false,"change":"added"}],"metadata":{"agent":null,"command":["/usr/bin/opencode","run","--pure","--format","json","--dir","/srv/app","--title=task_8b800355fdf4"],"dispatch_started_at":"2027-01-04T14:27:48.108239+00:00","dispatch_status":"completed","executed_on":"host","execution_handle":"session:ses_1","execution_prefix":"oc@vm@127.0.0.1:","executor_mode":"opencode","parsed_summary_present":true,"process_id":16061,"return_code":0,"session_id":"ses_1","timeout_ms":300000},"cancel_requested":false}');
INSERT INTO "tasks" VALUES('task_6c88047ac975','{"task_id":"task_6c88047ac975","target_id":"app","text":"Tidy up","directory":"/srv/app","status":"queued","submitted_at":"2027-01-04T14:27:48.124678+00:00","started_at":null,"completed_at":null,"summary":"","error":null,"artifacts":[],"metadata":{"agent":null,"session_id":null,"timeout_ms":300000},"cancel_requested":false}');
