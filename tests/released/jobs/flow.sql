TASK prepare;
INSERT INTO b.cold.log VALUES ('before');
TASK move;
INSERT INTO b.cold.t SELECT * FROM a.hot.t OPTIONS (chunk_rows = 10);
TASK finish;
INSERT INTO b.cold.log VALUES ('after');
