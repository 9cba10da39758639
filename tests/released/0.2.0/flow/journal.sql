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
INSERT INTO runs VALUES (1, '@FOLDER@/flow.sql', '{"job":"@FOLDER@/flow.sql","title":"flow.sql","clock":"2026-12-31T13:32:52.898605417+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"7489307b060c7a77545998ee05f96186","started":"2026-12-31T13:32:52.938443558Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO tasks VALUES (1, 'finish', '{"name":"finish","line":5,"status":"waiting","begun":false,"attempts":0,"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.0,"error":null}');
INSERT INTO tasks VALUES (1, 'move', '{"name":"move","line":3,"status":"running","begun":true,"attempts":1,"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.0,"error":null}');
INSERT INTO tasks VALUES (1, 'prepare', '{"name":"prepare","line":1,"status":"ok","begun":true,"attempts":1,"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0,"seconds":0.191043951,"error":null}');
INSERT INTO steps VALUES (1, 'move', 0, '{"id":{"task":"move","number":0},"line":4,"summary":"INSERT INTO b.cold.t SELECT * FROM a.hot.t OPTIONS (chunk_ro","digest":"8b424f875d8388a23db781d1d8a8d391","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, 'prepare', 0, '{"id":{"task":"prepare","number":0},"line":2,"summary":"INSERT INTO b.cold.log VALUES (''before'')","digest":"9866e4d2609392d08610d75940f5b46b","links":{"b":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.148756486,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, 'move', 0, '', 'first_row', '"\"id\" = 1"');
INSERT INTO notes VALUES (1, 'move', 0, '', 'key_ordering', '["number"]');
INSERT INTO notes VALUES (1, 'move', 0, '', 'source_columns', '"353df050a462feb10b35af8ede787f41:ed5667ffebbc53562999bec2a5173305"');
INSERT INTO notes VALUES (1, 'move', 0, '', 'work', '"93543a3995df2da8231f0f1b3badcdf0:b667f730cc4ba72812027c86b2ac1983"');
INSERT INTO chunks VALUES (1, 'move', 0, '', 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, 'move', 0, '', 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, 'move', 0, '', 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":"planned","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
