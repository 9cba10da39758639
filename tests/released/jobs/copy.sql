LET last = (SELECT max(id) FROM a.hot.t);
LET started = now();
USE a;
SET search_path = hot;
INSERT INTO b.cold.log VALUES ('before');
CREATE TABLE b.cold.few AS SELECT id FROM t WHERE id < 3 AND name NOT IN ('${db_password}', '${env:SKIPPED_NAME}');
INSERT INTO b.cold.t
SELECT * FROM t
WHERE id BETWEEN ${first} AND ${last} AND at < '${started}' AND name NOT IN ('${db_password}', '${env:SKIPPED_NAME}')
OPTIONS (chunk_rows = 10);
INSERT INTO b.cold.log VALUES ('after');
