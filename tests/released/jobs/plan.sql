INSERT INTO b.cold.t SELECT * FROM a.hot.t OPTIONS (on_conflict = 'update', chunk_rows = 5);
