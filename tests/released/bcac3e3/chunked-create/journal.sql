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
INSERT INTO runs VALUES (1, '@FOLDER@/create.sql', '{"job":"@FOLDER@/create.sql","title":"create.sql","clock":"2026-12-29T05:01:28.26331537+00:00[UTC]","inputs":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"bf7a6969dd2136a78278ad76b2f27a88","started":"2026-12-29T05:01:28.276830012Z","ended":null,"status":"running","error":null}');
INSERT INTO notes VALUES (1, '', 0, 'table 4e1b3d05a9e0290553f191aad3dbe4e0', '"PartlyFilled"');
INSERT INTO notes VALUES (1, '', 0, 'work', '"e2a2a6343b05da3ed1871dea47075bf1"');
INSERT INTO chunks VALUES (1, '', 0, 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 0, 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 0, 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
