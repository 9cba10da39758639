PRAGMA user_version = 2;
CREATE TABLE runs (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    job    TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX runs_of_job ON runs (job, id);
CREATE TABLE tasks (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name   TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, name)
) WITHOUT ROWID;
CREATE TABLE schedules (
    path    TEXT PRIMARY KEY,
    job     TEXT NOT NULL,
    reached INTEGER NOT NULL
);
CREATE TABLE steps (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, number)
) WITHOUT ROWID;
CREATE TABLE flights (
    pair     TEXT PRIMARY KEY,
    marked   INTEGER NOT NULL,
    keys     TEXT NOT NULL,
    inserted BLOB NOT NULL,
    found    BLOB NOT NULL
);
CREATE TABLE "notes" (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    step   TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (run, task, number, step, name)
) WITHOUT ROWID;
CREATE TABLE "chunks" (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    step   TEXT NOT NULL,
    chunk  INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, number, step, chunk)
) WITHOUT ROWID;
CREATE TABLE family_progress (
    family TEXT PRIMARY KEY,
    record TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO runs VALUES (1, '@FOLDER@/backfill.sql', '{"job":"@FOLDER@/backfill.sql","title":"backfill.sql","clock":"2026-03-02T01:00:00+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"backfill","lock":"9401b0da29723b4b47b46631a6be834b","started":"2026-12-31T13:32:54.929852521Z","ended":"2026-12-31T13:32:56.029795089Z","status":"ok","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO runs VALUES (2, '@FOLDER@/backfill.sql', '{"job":"@FOLDER@/backfill.sql","title":"backfill.sql","clock":"2026-03-03T01:00:00+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"backfill","lock":"9401b0da29723b4b47b46631a6be834b","started":"2026-12-31T13:32:56.061561368Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''${bizdate}'')","digest":"5639bc840eca206d9658fb5b58d2e7b4","links":{"b":"postgres://127.0.0.1"},"values":{"bizdate":"00d0a645a97bf1ebb80327a4b9f00c7f:2e938cbe9c4b699d4a8e76c6dff4c264"},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.123841249,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":3,"summary":"INSERT INTO b.cold.daily SELECT DATE ''${bizdate}'', id FROM a","digest":"933d61d3aafdbfe133c5809de36ed26d","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"bizdate":"3d46421ebd36d0f8e7e5bf4b4b7f7a89:3e84e00f0931cbee52959ef987edac46"},"status":"done","counts":{"rows_read":35,"rows_written":35,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.92689218,"error":null,"effect":null}');
INSERT INTO steps VALUES (2, '', 0, '{"id":{"task":"","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''${bizdate}'')","digest":"5639bc840eca206d9658fb5b58d2e7b4","links":{"b":"postgres://127.0.0.1"},"values":{"bizdate":"c02985769477db7d0727b7d2fef74d34:f0158624648058cb8191b8a636cf55bb"},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.131316992,"error":null,"effect":null}');
INSERT INTO steps VALUES (2, '', 1, '{"id":{"task":"","number":1},"line":3,"summary":"INSERT INTO b.cold.daily SELECT DATE ''${bizdate}'', id FROM a","digest":"933d61d3aafdbfe133c5809de36ed26d","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"bizdate":"57a64fb134c95d455a3664f9a2baf1fc:07b8faafffdeab0f68236eb94e0d0816"},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 1, '', 'first_row', '"\"day\" = ''2026-03-01'' AND \"id\" = 1"');
INSERT INTO notes VALUES (1, '', 1, '', 'key_ordering', '["number"]');
INSERT INTO notes VALUES (1, '', 1, '', 'source_columns', '"229c8b2ab90fee217d7f0905a7454ef8:2b63d66b61a7c04bb7834009d7080a24"');
INSERT INTO notes VALUES (1, '', 1, '', 'work', '"2bc3b634defd3d7635793e2de1fe40b7:6e571cc857a2e0b73a453e97de5f1bc4"');
INSERT INTO notes VALUES (2, '', 1, '', 'first_row', '"\"day\" = ''2026-03-02'' AND \"id\" = 1"');
INSERT INTO notes VALUES (2, '', 1, '', 'key_ordering', '["number"]');
INSERT INTO notes VALUES (2, '', 1, '', 'source_columns', '"f32ae705de6d4e6251efa7f26c33e5ed:b6e8900e56f307be4114aa45fbf13c9c"');
INSERT INTO notes VALUES (2, '', 1, '', 'work', '"8988aae83e569b44bd5392801cd556c6:69babc2231188e04d5df030748b5cbd3"');
INSERT INTO chunks VALUES (2, '', 1, '', 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (2, '', 1, '', 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (2, '', 1, '', 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
