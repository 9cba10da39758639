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
INSERT INTO runs VALUES (1, '@FOLDER@/archive.sql', '{"job":"@FOLDER@/archive.sql","title":"archive.sql","clock":"2026-12-31T13:32:51.298949867+00:00[UTC]","inputs":{},"environment":{},"given":[],"links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"origin":"command","lock":"c8fc6752630f527773e56526a230cdd6","started":"2026-12-31T13:32:51.341834934Z","ended":null,"status":"running","error":null,"attempts":[],"resumed":null,"records_writes":false}');
INSERT INTO steps VALUES (1, '', 0, '{"id":{"task":"","number":0},"line":1,"summary":"ARCHIVE FROM a.hot.t WHERE id > 0 INTO b.cold.t OPTIONS (chu","digest":"857486c19de064a0e450c966f806ef5a","links":{"a":"postgres://127.0.0.1","b":"postgres://127.0.0.1"},"values":{},"status":"failed","counts":{"rows_read":0,"rows_written":0,"rows_skipped":0,"rows_rejected":0,"rows_deleted":0},"seconds":0.0,"error":null,"effect":null}');
INSERT INTO flights VALUES ('@PAIR@', 0, '{"source":["\"id\" IN (11, 12, 13, 14, 15, 16, 17, 18, 19, 20)"],"destination":["\"id\" IN (11, 12, 13, 14, 15, 16, 17, 18, 19, 20)"],"overwritten":0,"may_be_relied_on":false}', X'F51B6E547433F11D3E38F61BF64EAA04F8C9EA3B27A55ACCD11FA5336F5F9DD83B153E722E89B67CD3E7691611C3FBE88D7610C46D387534D1EE4A1D76D1DB364D9952976DEA9974D523E4C907CC98D3687E8B553B3DC6538D3D5C5BF4FD500CBBC9B0D2F6017000AD923122C13A6B66A00774A1D0A08CEEB7B9BFD0EF641703DB9050835C4819084C5FC6ECFC3ADF447D1B2FC09897BB4E23F195411C4F12C7', X'');
INSERT INTO notes VALUES (1, '', 0, '', 'moved', '{"rows_read":10,"rows_written":10,"rows_skipped":0,"rows_rejected":0,"rows_deleted":10}');
