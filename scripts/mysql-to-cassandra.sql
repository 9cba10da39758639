-- Loads MySQL's orders into a Cassandra table that is laid out to list each customer's latest orders.
--
--   xdb -f scripts/mysql-to-cassandra.sql --var database=shop --var keyspace=shop \
--       --link mysql=mysql://app@db1 --link cassandra=cassandra://app@node1,node2
--
-- It is safe to run again. After an interruption, add --resume.

LET database = 'shop';
LET keyspace = 'shop';

-- The key includes id, the primary key in MySQL, so no two orders can overwrite each other.
CREATE TABLE IF NOT EXISTS cassandra.${keyspace:ident}.orders_by_customer (
    customer_id bigint,
    created_at timestamp,
    id bigint,
    price decimal,
    tags set<text>,
    PRIMARY KEY (customer_id, created_at, id)
) WITH CLUSTERING ORDER BY (created_at DESC, id ASC);

-- created_at is read as UTC, and tags holds a JSON array. A timestamp keeps milliseconds: if created_at is finer,
-- the copy fails unless you add OPTIONS (round = true).
INSERT INTO cassandra.${keyspace:ident}.orders_by_customer (customer_id, created_at, id, price, tags)
SELECT customer_id, created_at, id, price, tags
FROM mysql.${database:ident}.orders;
