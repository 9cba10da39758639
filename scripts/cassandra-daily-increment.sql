-- Copies yesterday's events from one Cassandra cluster to another.
--
--   xdb -f scripts/cassandra-daily-increment.sql --var keyspace=logs \
--       --link live=cassandra://app@live1,live2 --link history=cassandra://app@history1,history2
--
-- The day runs from midnight to midnight in UTC; --var day=2026-12-24 chooses another. It is safe to run again.
-- ALLOW FILTERING makes the source scan the whole table, which xdb does in parallel token ranges.

LET keyspace = 'logs';
LET history_keyspace = '${keyspace}';
LET day = '${bizdate}';
LET next_day = DATE '${day}' + INTERVAL '1' DAY;

CREATE TABLE IF NOT EXISTS history.${history_keyspace:ident}.events LIKE live.${keyspace:ident}.events;

INSERT INTO history.${history_keyspace:ident}.events
SELECT * FROM live.${keyspace:ident}.events
WHERE time >= '${day} 00:00:00+0000' AND time < '${next_day} 00:00:00+0000' ALLOW FILTERING;
