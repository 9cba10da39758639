SET sql_mode = '';
CREATE TABLE t (id bigint unsigned PRIMARY KEY, at datetime(3), day date, span time(1), stamp timestamp NULL, y year, bits bit(3),
    kind enum('a', 'b'), flags set('x', 'y'), name char(3) CHARACTER SET latin1, body varbinary(9), price decimal(9,2),
    wide decimal(65,30), f float, d double);
INSERT INTO t VALUES (1, '2026-01-02 03:04:05.678', '2026-01-02', '01:02:03.4', '2026-01-02 03:04:05', 2026, 5, 'b', 'x,y', 'é', 'ab', -0.5, 1.5, 0.25, 0.1),
    (18446744073709551615, '0000-00-00', '2020-00-15', '-838:00:00', NULL, 0, NULL, NULL, '', '', '', NULL, NULL, NULL, NULL);

CREATE TABLE t (id uuid PRIMARY KEY, flag bool, n numeric, at timestamptz, span interval, doc jsonb, list int[], address inet);
INSERT INTO t VALUES ('00000000-0000-0000-0000-000000000001', true, 1.50, '2026-01-02 03:04:05+00', '1 month 2 days', '{"a": 1}', '{1,NULL}', '10.0.0.1'),
    ('00000000-0000-0000-0000-000000000002', NULL, 'NaN', 'infinity', NULL, NULL, NULL, NULL);
