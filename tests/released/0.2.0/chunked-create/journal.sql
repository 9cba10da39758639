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
INSERT INTO runs VALUES (1, '@FOLDER@/create.sql', '{"job":"@FOLDER@/create.sql","title":"create.sql","clock":"2026-12-31T13:32:49.270661944+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"e289ff02c06aa8dbe52306e8236bd9bf","started":"2026-12-31T13:32:49.29500078Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"CREATE TABLE IF NOT EXISTS b.cold.made AS SELECT id, name FR","digest":"a8de8bca0da1a89c85a66682d28e3d19","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 0, '', 'key_ordering', '["number"]');
INSERT INTO notes VALUES (1, '', 0, '', 'source_columns', '"59b823f17d55303ad317549c666704d5:680d447f5a5d43ca65814fc54a3e50e6"');
INSERT INTO notes VALUES (1, '', 0, '', 'work', '"c75bbdf07bbf44ffaad6fc5b71ef9e96:1162e9fcf4973ba9c2747704a5c63db7"');
INSERT INTO notes VALUES (1, '', 0, 'create', 'table 4e1b3d05a9e0290553f191aad3dbe4e0', '"PartlyFilled"');
INSERT INTO chunks VALUES (1, '', 0, '', 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 0, '', 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 0, '', 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
