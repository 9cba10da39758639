-- Moves old orders to another database. A row is deleted only once its copy has committed and been read back equal,
-- so the application can go on writing, and the script can be run again after any failure.
--
--   xdb -f scripts/archive-safe.sql --var days=30 \
--       --link hot=mysql://app@db1/shop --link cold=postgres://app@db2/history \
--       --var hot_db=shop --var cold_db=public
--
-- The links and variables can come from xdb.toml instead. hot_db and cold_db are the middle of a three-part name:
-- a database on MySQL, a schema on PostgreSQL, main on SQLite, a keyspace on Cassandra.

-- xdb -f runs the script once, now. xdb schedule -f runs it every night at 01:00.
SCHEDULE '0 1 * * *';

LET days = 90;
LET hot_db = 'shop';
LET cold_db = 'public';
LET cutoff = current_date - INTERVAL '${days}' DAY;

CREATE TABLE IF NOT EXISTS cold.${cold_db}.orders LIKE hot.${hot_db}.orders;

ARCHIVE FROM hot.${hot_db}.orders WHERE trx_time < '${cutoff}' INTO cold.${cold_db}.orders;

-- On MySQL this needs the INSERT privilege, and on PostgreSQL the account must own the table. Otherwise, leave it out.
OPTIMIZE TABLE hot.${hot_db}.orders;
