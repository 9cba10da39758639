-- Moves a whole database to another server, which may be of another kind.
--
--   xdb -f scripts/migrate.sql --var source=shop --var destination=shop \
--       --link old=mysql://app@old-host --link new=postgres://app@new-host/app
--
-- Run it with --dry-run first. That writes nothing, and prints the DDL and all that would be changed or left out.
-- Stop the application's writes before the real run, or the last step finds the rows that changed meanwhile.
-- After a crash, run the same command again with --resume.

-- With --var if_exists=replace, it replaces a trial copy. With --var zero_dates=null, MySQL's zero dates become NULL.
LET if_exists = 'error';
LET zero_dates = 'error';

-- The text of each view, trigger and routine that could not be carried goes to leftovers.sql, to be rewritten by hand.
COPY DATABASE old.${source:ident} TO new.${destination:ident}
OPTIONS (if_exists = '${if_exists}', zero_dates = '${zero_dates}', leftovers = 'leftovers.sql');

-- The copy has been checked against its snapshot. This compares it with the source as it is now.
VERIFY DATABASE old.${source:ident} AGAINST new.${destination:ident}
OPTIONS (zero_dates = '${zero_dates}', differences = 'differences.csv');
