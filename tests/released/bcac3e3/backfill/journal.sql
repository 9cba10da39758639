PRAGMA user_version = 1;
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
CREATE TABLE notes (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (run, task, number, name)
) WITHOUT ROWID;
CREATE TABLE chunks (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    chunk  INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, number, chunk)
) WITHOUT ROWID;
CREATE TABLE flights (
    pair     TEXT PRIMARY KEY,
    marked   INTEGER NOT NULL,
    keys     TEXT NOT NULL,
    inserted BLOB NOT NULL,
    found    BLOB NOT NULL
);
INSERT INTO runs VALUES (1, '@FOLDER@/backfill.sql', '{"job":"@FOLDER@/backfill.sql","title":"backfill.sql","clock":"2026-03-02T01:00:00+00:00[UTC]","inputs":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"backfill","lock":"f4b5bb94876fd0f945cc6b9a467ca36c","started":"2026-12-29T05:01:33.570107024Z","ended":"2026-12-29T05:01:34.563504227Z","status":"ok","error":null}');
INSERT INTO runs VALUES (2, '@FOLDER@/backfill.sql', '{"job":"@FOLDER@/backfill.sql","title":"backfill.sql","clock":"2026-03-03T01:00:00+00:00[UTC]","inputs":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"backfill","lock":"f4b5bb94876fd0f945cc6b9a467ca36c","started":"2026-12-29T05:01:34.583186698Z","ended":null,"status":"running","error":null}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''${bizdate}'')","digest":"5639bc840eca206d9658fb5b58d2e7b4","links":{"b":"postgres://127.0.0.1"},"values":{"bizdate":"7cd45c1acf8a9ce6dbb3bc4eeb4fc16a"},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.199981255,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":3,"summary":"INSERT INTO b.cold.daily SELECT DATE ''${bizdate}'', id FROM a","digest":"933d61d3aafdbfe133c5809de36ed26d","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"bizdate":"7cd45c1acf8a9ce6dbb3bc4eeb4fc16a"},"status":"done","counts":{"rows_read":35,"rows_written":35,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.764167477,"error":null,"effect":null}');
INSERT INTO steps VALUES (2, '', 0, '{"id":{"task":"","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''${bizdate}'')","digest":"5639bc840eca206d9658fb5b58d2e7b4","links":{"b":"postgres://127.0.0.1"},"values":{"bizdate":"df548305d3b630dc22355e77761bbaea"},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.11847272,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 1, 'work', '"0ea45962d3e5c9401678c404e8a71107"');
INSERT INTO notes VALUES (2, '', 1, 'work', '"8675ba248b67890bc22756a4dc468b53"');
INSERT INTO chunks VALUES (2, '', 1, 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (2, '', 1, 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (2, '', 1, 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
