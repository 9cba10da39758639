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
INSERT INTO runs VALUES (1, '@FOLDER@/flow.sql', '{"job":"@FOLDER@/flow.sql","title":"flow.sql","clock":"2026-12-29T05:01:31.550661815+00:00[UTC]","inputs":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"265113afcc55c9826aef6cba0741ed53","started":"2026-12-29T05:01:31.563194378Z","ended":null,"status":"running","error":null}');
INSERT INTO tasks VALUES (1, 'finish', '{"name":"finish","line":5,"status":"waiting","begun":false,"attempts":0,"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.0,"error":null}');
INSERT INTO tasks VALUES (1, 'move', '{"name":"move","line":3,"status":"running","begun":true,"attempts":1,"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.0,"error":null}');
INSERT INTO tasks VALUES (1, 'prepare', '{"name":"prepare","line":1,"status":"ok","begun":true,"attempts":1,"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.117356055,"error":null}');
INSERT INTO steps VALUES (1, 'prepare', 0, '{"id":{"task":"prepare","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''before'')","digest":"9866e4d2609392d08610d75940f5b46b","links":{"b":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.103422013,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, 'move', 0, 'work', '"ae47cc7292bfe80ede1d5757a09cbc0b"');
INSERT INTO chunks VALUES (1, 'move', 0, 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, 'move', 0, 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, 'move', 0, 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
