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
INSERT INTO runs VALUES (1, '@FOLDER@/copy.sql', '{"job":"@FOLDER@/copy.sql","title":"copy.sql","clock":"2026-12-31T13:32:45.925695276+00:00[UTC]","inputs":{"first":"1"},"environment":{"env:SKIPPED_NAME":"a4ab8fd7aac02c6694b1342023c21ee8:efbecde71a5fc1b29b4b0f9d18feb0d0"},"given":["first"],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"c6ab5f468b143501c4f29e6ef9c97e4e","started":"2026-12-31T13:32:46.355719792Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"LET last = (SELECT max(id) FROM a.hot.t)","digest":"232dae32b4276c3da7857ad9c74f17f3","links":{"a":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.131671057,"error":null,"effect":["50",null]}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":2,"summary":"LET started = now()","digest":"30756314cd4ec6244e581839dcc5f918","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.014399922,"error":null,"effect":["2026-12-31 13:32:45",{"moment":{"micros":1798723965000000,"offset":0,"has_offset_in_text":false,"link":null}}]}');
INSERT INTO steps VALUES (1, '', 2, '{"id":{"task":"","number":2},"line":3,"summary":"USE a","digest":"6628fbcba0f88686961d18083d2f9d4f","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000097883,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 3, '{"id":{"task":"","number":3},"line":4,"summary":"SET search_path = hot","digest":"bb95a75b29cf9dae49e1b08b3f561e02","links":{"a":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.012774483,"error":null,"effect":{"statements":["SELECT set_config(''TimeZone'', ''UTC'', false)","SELECT set_config(''search_path'', ''hot'', false)","SELECT set_config(''role'', ''none'', false)"],"private":null}}');
INSERT INTO steps VALUES (1, '', 4, '{"id":{"task":"","number":4},"line":5,"summary":"INSERT INTO b.cold.log VALUES (''before'')","digest":"9866e4d2609392d08610d75940f5b46b","links":{"b":"postgres://127.0.0.1"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.154890433,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 5, '{"id":{"task":"","number":5},"line":6,"summary":"CREATE TABLE b.cold.few AS SELECT id FROM t WHERE id < 3 AND","digest":"89ef413157923f8f8889584cc02691e0","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"db_password":"6563071bfa3721326a627ce769fb8d86:b58ec587424754eb962276313b3b2bb2","env:SKIPPED_NAME":"d089d72a40b8c4da8fabda48703ef59d:d577629206f6dd1b580ab4ed5a5b768c"},"status":"done","counts":{"rows_read":2,"rows_written":2,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.165730507,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 6, '{"id":{"task":"","number":6},"line":7,"summary":"INSERT INTO b.cold.t SELECT * FROM t WHERE id BETWEEN ${firs","digest":"32ec16aa81419e1a767845ae6f5c19b1","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{"db_password":"303eee08b5d61bfbdc2b3ae70c957abd:df8b34b14b42686bdb1dcfdf8abb9050","env:SKIPPED_NAME":"0d4f23c8ec66439d3d1e83e28f2e0c4b:984bec4a006fed491b5137fe2e701fed","first":"aa72b5ec8049a20c23c2e1b240d56046:0d11409b1773c58f2c4a52bdc0ab0c09","last":"b1a426ebecc84d8c2ca8577a34827a77:41a66a787a3339d162b946c09c40f2b4","started":"04c9bc15da2ede9f1496b723f8c96a16:bd6c83aa7ea01afa16b6782358b44652"},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 5, 'create', 'table 8060d4aa490024092731fc2be72ad0a0', '"Whole"');
INSERT INTO notes VALUES (1, '', 6, '', 'first_row', '"\"id\" = 1"');
INSERT INTO notes VALUES (1, '', 6, '', 'key_ordering', '["number"]');
INSERT INTO notes VALUES (1, '', 6, '', 'source_columns', '"3ec68d5d3eaadfb91db422154bba3644:b9050bd3e0ab41b9d047841e7e87ba15"');
INSERT INTO notes VALUES (1, '', 6, '', 'work', '"0c5eb4bcc85d386637816e56589d4acd:b9f013fcfa7cbc435e55f7215cbe579a"');
INSERT INTO chunks VALUES (1, '', 6, '', 0, '{"number":0,"predicate":"\"id\" <= 10","upper_bound":["10"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 6, '', 1, '{"number":1,"predicate":"\"id\" > 10 AND \"id\" <= 20","upper_bound":["20"],"state":"done","counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
INSERT INTO chunks VALUES (1, '', 6, '', 2, '{"number":2,"predicate":"\"id\" > 20 AND \"id\" <= 30","upper_bound":["30"],"state":{"committing":{"witness":["\"id\" = 21","\"id\" = 24","\"id\" = 27","\"id\" = 30"]}},"counts":{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
