-- Every night, moves old orders and all that belongs to them to Parquet files on S3.
--
--   xdb schedule -f scripts/retention.sql --var database=shop --var days=365 \
--       --link hot=mysql://app@db1 --link 'lake=s3://my-bucket/archive?region=eu-west-1'
--
-- The keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a folder, use --link lake=parquet:/srv/archive.
-- After any failure, the next run recovers by itself, on this machine or on another.

SCHEDULE '0 1 * * *';

LET days = 365;
LET cutoff = current_date - INTERVAL '${days}' DAY;

TASK archive OPTIONS (retries = 3, retry_delay = '5m');
-- Only this table is partitioned. To partition a child too, create it here in the same way.
CREATE TABLE IF NOT EXISTS lake.${database:ident}.orders LIKE hot.${database:ident}.orders PARTITION BY month(trx_time);
ARCHIVE FROM hot.${database:ident}.orders WHERE trx_time < '${cutoff}' INTO lake.${database:ident}.orders
WITH CHILDREN OPTIONS (create_tables = true, add_columns = true);

-- Each night adds small files, and this merges them. Add a line for each child.
TASK merge_files WHEN extract(day FROM current_date) = 1;
OPTIMIZE TABLE lake.${database:ident}.orders;
