-- A statement is made of named steps, each with chunks and notes of its own. Its main step has the empty name.
-- The table `steps` keeps its name from format 1, and has one row for each statement.
CREATE TABLE step_notes (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    step   TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (run, task, number, step, name)
) WITHOUT ROWID;
INSERT INTO step_notes
SELECT run, task, number, CASE WHEN name LIKE 'table %' THEN 'create' ELSE '' END, name, value
FROM notes WHERE run IN (SELECT id FROM runs);
DROP TABLE notes;
ALTER TABLE step_notes RENAME TO notes;

CREATE TABLE step_chunks (
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task   TEXT NOT NULL,
    number INTEGER NOT NULL,
    step   TEXT NOT NULL,
    chunk  INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, number, step, chunk)
) WITHOUT ROWID;
INSERT INTO step_chunks SELECT run, task, number, '', chunk, record FROM chunks WHERE run IN (SELECT id FROM runs);
DROP TABLE chunks;
ALTER TABLE step_chunks RENAME TO chunks;

CREATE TABLE family_progress (
    family TEXT PRIMARY KEY,
    record TEXT NOT NULL
) WITHOUT ROWID;
