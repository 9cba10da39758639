-- Moves one day of rows from an InnoDB table to a compressed archive table on another server.
--
--   xdb -f scripts/archive.sql --var days=30 \
--       --link dblink_src_rds=mysql://app@hot/src_db --link dblink_target_rds=mysql://app@cold/target_db
--
-- The links can come from xdb.toml instead. Without X-Engine, add --var engine=ROCKSDB or --var engine=InnoDB.
-- A row that is added or changed in that day between the copy and the DELETE is lost: run this only on days that
-- nothing writes to any more.

LET days = 30;
LET engine = 'XENGINE';
LET thirty_days_ago = current_date - INTERVAL '${days}' DAY;
LET thirty_one_days_ago = current_date - INTERVAL '${days}' DAY - INTERVAL '1' DAY;

-- 1. Create the archive table.
USE dblink_target_rds.target_db;
CREATE TABLE IF NOT EXISTS `target_xengine_tbl` (
    `id` BIGINT,
    `price` DECIMAL(10,2),
    `count` INT,
    `trx_time` DATETIME,
    PRIMARY KEY (`id`)
) ENGINE=${engine:ident} DEFAULT CHARSET=utf8;

-- 2. Copy the day. If this fails, the script stops, and nothing is deleted.
INSERT INTO `dblink_target_rds`.`target_db`.`target_xengine_tbl` (`id`, `price`, `count`, `trx_time`)
SELECT `id`, `price`, `count`, `trx_time`
FROM `dblink_src_rds`.`src_db`.`src_innodb_tbl`
WHERE `trx_time` >= '${thirty_one_days_ago}' AND `trx_time` < '${thirty_days_ago}';

-- 3. Delete the same day from the source.
USE dblink_src_rds.src_db;
DELETE FROM `src_innodb_tbl`
WHERE `trx_time` >= '${thirty_one_days_ago}' AND `trx_time` < '${thirty_days_ago}';

-- 4. Free the space that the deleted rows took.
OPTIMIZE TABLE `src_innodb_tbl`;
