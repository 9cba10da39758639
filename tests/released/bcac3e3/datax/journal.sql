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
INSERT INTO runs VALUES (1, '@FOLDER@/datax.json c397fd9526b77bd0f1557a569feffec9', '{"job":"@FOLDER@/datax.json c397fd9526b77bd0f1557a569feffec9","title":"datax.json","clock":"2026-12-29T05:01:37.352209058+00:00[UTC]","inputs":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"563483a673a16f92b624726e78cc6c14","started":"2026-12-29T05:01:38.168590636Z","ended":null,"status":"running","error":null}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"CREATE OR REPLACE LINK reader AS ''postgresql://xdb@127.0.0.1","digest":"c810eb538662686d8f37c756789ecd58","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000460447,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":2,"summary":"CREATE OR REPLACE LINK writer AS ''postgresql://xdb@127.0.0.1","digest":"26fe2ccb0aa585d76350ad5e4786ba71","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0003149,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 2, '{"id":{"task":"","number":2},"line":3,"summary":"CREATE OR REPLACE LINK writer_sql AS ''postgresql://xdb@127.0","digest":"50cbce7a877d83b59d55799aaadd6a88","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000436761,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 3, '{"id":{"task":"","number":3},"line":4,"summary":"LET reject_file = ''datax.'' || date_format(now(), ''%Y%m%d-%H%","digest":"78485942d5d70cdc1edaa59fe8627ac3","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.011057363,"error":null,"effect":["datax.20261229-050137-000000.rejects.jsonl"]}');
INSERT INTO steps VALUES (1, '', 4, '{"id":{"task":"","number":4},"line":6,"summary":"USE writer_sql","digest":"fcad85f4f80766502b0d49bc9fbd938f","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.061711925,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 5, '{"id":{"task":"","number":5},"line":7,"summary":"INSERT INTO cold.log VALUES (''first'')","digest":"c79dfe968766f711bf6cab20759275ac","links":{"writer_sql":"postgresql://xdb@127.0.0.1/"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.00658089,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 6, '{"id":{"task":"","number":6},"line":9,"summary":"USE reader","digest":"6aafe384dbeb4d9aedc8940dddb716a4","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.064167295,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 7, '{"id":{"task":"","number":7},"line":10,"summary":"INSERT INTO writer.cold.t (id, name) SELECT id, name FROM ho","digest":"6d8edd13c5cf44d4534276c1fbcc85ae","links":{"reader":"postgresql://xdb@127.0.0.1/","writer":"postgresql://xdb@127.0.0.1/"},"values":{"reject_file":"c155a7a10df09f3374daa81e4b442851"},"status":"done","counts":{"rows_read":20,"rows_written":20,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.153024907,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 7, 'work', '"dc026e4bb7d7df3d9bd35451441a37a4"');
INSERT INTO notes VALUES (1, '', 8, 'work', '"ab43602c6d50cc25c6400e833339f22b"');
INSERT INTO chunks VALUES (1, '', 7, 0, '{"number":0,"predicate":null,"upper_bound":null,"state":"done","counts":{"rows_read":20,"rows_written":20,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
