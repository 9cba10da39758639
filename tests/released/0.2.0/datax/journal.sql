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
INSERT INTO runs VALUES (1, '@FOLDER@/datax.json c397fd9526b77bd0f1557a569feffec9', '{"job":"@FOLDER@/datax.json c397fd9526b77bd0f1557a569feffec9","title":"datax.json","clock":"2026-12-31T13:32:58.622880043+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"2bd16c457917f951232764c0f7123759","started":"2026-12-31T13:32:59.088198074Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"CREATE OR REPLACE LINK reader AS ''postgresql://xdb@127.0.0.1","digest":"c810eb538662686d8f37c756789ecd58","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000408135,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 1, '{"id":{"task":"","number":1},"line":2,"summary":"CREATE OR REPLACE LINK writer AS ''postgresql://xdb@127.0.0.1","digest":"26fe2ccb0aa585d76350ad5e4786ba71","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000430127,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 2, '{"id":{"task":"","number":2},"line":3,"summary":"CREATE OR REPLACE LINK writer_sql AS ''postgresql://xdb@127.0","digest":"50cbce7a877d83b59d55799aaadd6a88","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.000350858,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 3, '{"id":{"task":"","number":3},"line":4,"summary":"LET reject_file = ''datax.'' || date_format(now(), ''%Y%m%d-%H%","digest":"78485942d5d70cdc1edaa59fe8627ac3","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.014703592,"error":null,"effect":["datax.20261231-133258-000000.rejects.jsonl",null]}');
INSERT INTO steps VALUES (1, '', 4, '{"id":{"task":"","number":4},"line":6,"summary":"USE writer_sql","digest":"fcad85f4f80766502b0d49bc9fbd938f","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.096655802,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 5, '{"id":{"task":"","number":5},"line":7,"summary":"INSERT INTO cold.log VALUES (''first'')","digest":"c79dfe968766f711bf6cab20759275ac","links":{"writer_sql":"postgresql://xdb@127.0.0.1/"},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":1,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.023860569,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 6, '{"id":{"task":"","number":6},"line":9,"summary":"USE reader","digest":"6aafe384dbeb4d9aedc8940dddb716a4","links":{},"values":{},"status":"done","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.164260239,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 7, '{"id":{"task":"","number":7},"line":10,"summary":"INSERT INTO writer.cold.t (id, name) SELECT id, name FROM ho","digest":"6d8edd13c5cf44d4534276c1fbcc85ae","links":{"reader":"postgresql://xdb@127.0.0.1/","writer":"postgresql://xdb@127.0.0.1/"},"values":{"reject_file":"626dc7c008b9d2525906760b00b5e8d6:2b28ccdcfb341d9b2393f9bd06c344b5"},"status":"done","counts":{"rows_read":20,"rows_written":20,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.323373773,"error":null,"effect":null}');
INSERT INTO steps VALUES (1, '', 8, '{"id":{"task":"","number":8},"line":13,"summary":"INSERT INTO writer.cold.t (id, name) SELECT id, name FROM ho","digest":"7543adf4c3248994c98c7e26f5e84781","links":{"reader":"postgresql://xdb@127.0.0.1/","writer":"postgresql://xdb@127.0.0.1/"},"values":{"reject_file":"cfc77746ab9a4fd929423daabc11e33b:de0c6f1752d6f379edae78d596a4f45e"},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO notes VALUES (1, '', 7, '', 'source_columns', '"a4f9ab7b9e04ec4c47f5fcdcccd27f81:2d5e6dfbb2ad783c9764b5f65a21dcb0"');
INSERT INTO notes VALUES (1, '', 7, '', 'work', '"1b643f27f390a221608bec956d5e8395:cedc62c478f96ceb3ec78fc774f4a46c"');
INSERT INTO notes VALUES (1, '', 8, '', 'source_columns', '"54a82ed9e8315794cb524ee5bab447a5:244f2b99a342d3c5cfee0e3d43e35372"');
INSERT INTO notes VALUES (1, '', 8, '', 'work', '"b1e0c1f4f84fa4b24ba4a557fd14cee8:db7604746c21e5cb88c9cf391c5743bd"');
INSERT INTO chunks VALUES (1, '', 7, '', 0, '{"number":0,"predicate":null,"upper_bound":null,"state":"done","counts":{"rows_read":20,"rows_written":20,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0}}');
