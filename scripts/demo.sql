-- A tour that needs no server:   xdb -f scripts/demo.sql --var days=30
-- It makes demo-shop.db, demo-archive.db and demo-lake/ in the current folder, and recreates their tables on each run.

CREATE OR REPLACE LINK shop AS 'sqlite:demo-shop.db?mode=rwc';
CREATE OR REPLACE LINK cold AS 'sqlite:demo-archive.db?mode=rwc';
CREATE OR REPLACE LINK lake AS 'parquet:demo-lake';

LET days   = 90;                                      -- --var days=30 overrides this
LET today  = current_date;
LET cutoff = current_date - INTERVAL '${days}' DAY;

-- A year of orders, one every hour, and three items for each order of the last two weeks.
USE shop;
DROP TABLE IF EXISTS items;
DROP TABLE IF EXISTS orders;
CREATE TABLE orders (
  id       INTEGER PRIMARY KEY,
  customer TEXT NOT NULL,
  price    DECIMAL(10,2) NOT NULL,
  trx_time DATETIME NOT NULL
);
WITH RECURSIVE hours(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM hours WHERE n < 365 * 24)
INSERT INTO orders
SELECT n, 'customer-' || (n * 31 % 500), (n * 7919 % 20000) / 100.0, datetime('${today}', (n - 1 - 365 * 24) || ' hours')
FROM hours;
CREATE TABLE items (order_id INTEGER NOT NULL REFERENCES orders, line INTEGER NOT NULL, PRIMARY KEY (order_id, line));
INSERT INTO items SELECT id, column1 FROM orders, (VALUES (1), (2), (3)) WHERE trx_time >= date('${today}', '-14 days');

DROP TABLE IF EXISTS cold.main.items;
DROP TABLE IF EXISTS cold.main.orders;

-- Each row is deleted only after its copy has been committed and read back equal.
ARCHIVE FROM shop.main.orders WHERE trx_time < '${cutoff}' INTO cold.main.orders
WITH CHILDREN OPTIONS (create_tables = true);
OPTIMIZE TABLE shop.main.orders;

-- Orders go to Parquet files together with their items, and then come back.
DROP TABLE IF EXISTS lake.shop.orders;
DROP TABLE IF EXISTS lake.shop.items;
CREATE TABLE lake.shop.orders LIKE shop.main.orders PARTITION BY month(trx_time);
ARCHIVE FROM shop.main.orders WHERE price < 50 INTO lake.shop.orders WITH CHILDREN OPTIONS (create_tables = true);
RESTORE FROM lake.shop.orders WHERE price < 50 INTO shop.main.orders WITH CHILDREN;

-- One query over both databases.
SELECT 'shop' AS kept_in, count(*) AS orders, min(trx_time) AS oldest, max(trx_time) AS newest FROM shop.main.orders
UNION ALL
SELECT 'archive', count(*), min(trx_time), max(trx_time) FROM cold.main.orders
ORDER BY kept_in DESC;
