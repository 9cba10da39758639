CREATE TABLE IF NOT EXISTS b.cold.made AS SELECT id, name FROM a.hot.t OPTIONS (chunk_rows = 10);
