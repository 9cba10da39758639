-- The four steps of archive.sql as a flow: every night, one day of rows moves from an InnoDB table to a compressed
-- archive table on another server.
--
--   xdb schedule -f scripts/archive-flow.sql --var days=30 \
--       --link dblink_src_rds=mysql://app@hot/src_db --link dblink_target_rds=mysql://app@cold/target_db
--
-- The links can come from xdb.toml instead. Without X-Engine, add --var engine=ROCKSDB or --var engine=InnoDB.
-- A row that is added or changed in that day between the back-up and the DELETE is lost: run this only on days that
-- nothing writes to any more, or use archive-safe.sql.

-- The schedule uses the system's time zone. To choose another, add TIME ZONE 'Asia/Shanghai'.
SCHEDULE '0 1 * * *';

LET days = 30;
LET engine = 'XENGINE';
LET thirty_days_ago = current_date - INTERVAL '${days}' DAY;
LET thirty_one_days_ago = current_date - INTERVAL '${days}' DAY - INTERVAL '1' DAY;

TASK create_table ON dblink_target_rds.target_db OPTIONS (retries = 3, retry_delay = '30s');
CREATE TABLE IF NOT EXISTS `target_xengine_tbl` (
    `id` BIGINT,
    `price` DECIMAL(10,2),
    `count` INT,
    `trx_time` DATETIME,
    PRIMARY KEY (`id`)
) ENGINE=${engine:ident} DEFAULT CHARSET=utf8;

TASK back_up AFTER create_table OPTIONS (retries = 3, retry_delay = '30s');
INSERT INTO `dblink_target_rds`.`target_db`.`target_xengine_tbl` (`id`, `price`, `count`, `trx_time`)
SELECT `id`, `price`, `count`, `trx_time`
FROM `dblink_src_rds`.`src_db`.`src_innodb_tbl`
WHERE `trx_time` >= '${thirty_one_days_ago}' AND `trx_time` < '${thirty_days_ago}';

TASK delete_old AFTER back_up ON dblink_src_rds.src_db OPTIONS (retries = 3, retry_delay = '30s');
DELETE FROM `src_innodb_tbl`
WHERE `trx_time` >= '${thirty_one_days_ago}' AND `trx_time` < '${thirty_days_ago}';

TASK optimize AFTER delete_old ON dblink_src_rds.src_db OPTIONS (retries = 3, retry_delay = '5m');
OPTIMIZE TABLE `src_innodb_tbl`;
