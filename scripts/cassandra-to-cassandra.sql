-- Copies a table from one Cassandra cluster to another, with each cell's TTL and writetime.
--
--   xdb -f scripts/cassandra-to-cassandra.sql --var keyspace=shop --var table=orders \
--       --link old=cassandra://app@old1,old2 --link new=cassandra://app@new1,new2
--
-- The keyspace must exist on the new cluster; --var new_keyspace=NAME gives it another name there.
-- The application can write to both clusters meanwhile: a newer write or delete on the new one wins over the copy,
-- except in non-frozen lists. After an interruption, add --resume.

LET keyspace = 'shop';
LET new_keyspace = '${keyspace}';
LET table = 'orders';
LET channels = 4;

-- LIKE copies the columns, keys, clustering order and user-defined types.
-- You can add table options at the end, such as WITH compaction = {...}.
CREATE TABLE IF NOT EXISTS new."${new_keyspace}"."${table}" LIKE old."${keyspace}"."${table}";

INSERT INTO new."${new_keyspace}"."${table}"
SELECT * FROM old."${keyspace}"."${table}"
OPTIONS (preserve = 'ttl, writetime', channels = ${channels});
