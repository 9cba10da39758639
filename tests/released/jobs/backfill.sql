SCHEDULE '0 1 * * *';
INSERT INTO b.cold.log VALUES ('${bizdate}');
INSERT INTO b.cold.daily SELECT DATE '${bizdate}', id FROM a.hot.t WHERE id <= 35 OPTIONS (chunk_rows = 10);
