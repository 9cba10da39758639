ARCHIVE FROM a.hot.t WHERE id > 0 INTO b.cold.t OPTIONS (chunk_rows = 10);
