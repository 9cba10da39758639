-- Keeps a copy of a table in step: every night the rows that changed lately, and on Sunday all rows.
--
--   xdb schedule -f scripts/sync-nightly.sql --var source=shop --var destination=shop \
--       --link old=mysql://app@old-host --link new=postgres://app@new-host/app
--
-- A deleted row has no updated_at to be found by, so its copy stays until Sunday.

SCHEDULE '0 2 * * *';

-- The windows overlap, so one missed night or a late commit loses nothing. A row that is equal is not written again.
LET days = 3;
LET since = current_date - INTERVAL '${days}' DAY;

TASK recent_rows AFTER START WHEN extract(dow FROM current_date) <> 0 OPTIONS (retries = 3, retry_delay = '1m');
SYNC old.${source:ident}.orders TO new.${destination:ident}.orders WHERE updated_at >= '${since}';

TASK all_rows AFTER START WHEN extract(dow FROM current_date) = 0 OPTIONS (retries = 3, retry_delay = '1m');
SYNC old.${source:ident}.orders TO new.${destination:ident}.orders;
