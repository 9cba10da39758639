-- Copies a database that is in use, and then keeps the copy up to date until it is stopped.
--
--   xdb -f scripts/replicate.sql --var source=shop --var destination=shop --metrics-file xdb.prom \
--       --link old=mysql://app@old-host --link new=postgres://app@new-host/app
--
-- docs/logins.md says how to give the passwords.
-- Run it with --dry-run first. That checks the source's settings, and prints the DDL and all that would be left out.
-- After a stop or a crash, run the same command again, on any machine. scripts/cut-over.sql ends the migration.

-- With --var if_exists=replace, the first run replaces a trial copy. With --var zero_dates=null, zero dates become NULL.
LET if_exists = 'error';
LET zero_dates = 'error';

-- A table that is altered meanwhile is copied afresh.
REPLICATE DATABASE old.${source:ident} TO new.${destination:ident}
OPTIONS (if_exists = '${if_exists}', zero_dates = '${zero_dates}', on_ddl = 'recopy', leftovers = 'leftovers.sql');
