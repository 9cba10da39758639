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
INSERT INTO runs VALUES (1, '@FOLDER@/copy.sql', '{"job":"@FOLDER@/copy.sql","title":"copy.sql","clock":"2026-12-29T05:01:25.555650827+00:00[UTC]","inputs":{"env:SKIPPED_NAME":"nobody","first":"1"},"given":["first"],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"57e638367d80fefff83b5acb7e3f279a","started":"2026-12-29T05:01:25.925112054Z","ended":null,"status":"running","error":null}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"LET last = (SELECT max(id) FROM a.hot.t)","digest":"232dae32b4276c3da7857ad9c74f17f3","links":{"a":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.176786207,"error":null,"effect":["50"]}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":2,"summary":"LET started = now()","digest":"30756314cd4ec6244e581839dcc5f918","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.016350614,"error":null,"effect":["2026-12-29 05:01:25"]}');
INSERT INTO steps VALUES (1, '', 2, '{"id":{"task":"","number":2},"line":3,"summary":"USE a","digest":"6628fbcba0f88686961d18083d2f9d4f","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000128392,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 3, '{"id":{"task":"","number":3},"line":4,"summary":"SET search_path = hot","digest":"bb95a75b29cf9dae49e1b08b3f561e02","links":{"a":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.023812788,"error":null,"effect":{"statements":["SELECT set_config(''TimeZone'', ''UTC'', false)","SELECT set_config(''search_path'', ''hot'', false)","SELECT set_config(''role'', ''none'', false)"],"private":null}}');
INSERT INTO steps VALUES (1, '', 4, '{"id":{"task":"","number":4},"line":5,"summary":"INSERT INTO b.cold.log VALUES (''before'')","digest":"9866e4d2609392d08610d75940f5b46b","links":{"b":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.157354275,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 5, '{"id":{"task":"","number":5},"line":6,"summary":"CREATE TABLE b.cold.few AS SELECT id FROM t WHERE id < 3 AND","digest":"89ef413157923f8f8889584cc02691e0","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"db_password":"f52fbd32b2b3b86ff88ef6c490628285","env:SKIPPED_NAME":"6382b3cc881412b77bfcaeed026001c0"},"status":"done","counts":{"rows_read":2,"rows_written":2,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.1549727,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 5, 'table 8060d4aa490024092731fc2be72ad0a0', '"Whole"');
INSERT INTO notes VALUES (1, '', 6, 'work', '"78832189dcf9e5af2060e7a7dd6cb2cb"');
INSERT INTO chunks VALUES (1, '', 6, 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 6, 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 6, 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":{"committing":{"witness":"\"id\" = 21"}},"counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
