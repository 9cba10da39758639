CREATE SCHEMA hot;
CREATE SCHEMA cold;
CREATE TABLE hot.t (
    id bigint PRIMARY KEY, name varchar(40), price numeric(10, 2), ratio float8, paid boolean, day date,
    at timestamptz, details jsonb, tags int[], photo bytea
);
INSERT INTO hot.t
SELECT id, 'é' || id, id * 1.25, id / 8.0, id % 2 = 0, date '2026-01-01' + id, timestamptz '2026-01-01Z' + id * interval '1h',
       jsonb_build_object('n', id), ARRAY[id], int2send(id::int2)
FROM generate_series(1, 50) id;
CREATE TABLE cold.t (LIKE hot.t INCLUDING ALL);
CREATE TABLE cold.daily (day date, id bigint, PRIMARY KEY (day, id));
CREATE TABLE cold.log (entry text);
