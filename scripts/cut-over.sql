-- Ends the migration that scripts/replicate.sql began. First stop the application's writes, and then that script.
--
--   xdb -f scripts/cut-over.sql --var source=shop --var destination=shop \
--       --link old=mysql://app@old-host --link new=postgres://app@new-host/app
--
-- With exit code 0, the two sides are equal, and the application can use the destination.
-- With any other, keep the application away from the destination. The message says what to do.

CUT OVER DATABASE old.${source:ident} TO new.${destination:ident}
OPTIONS (differences = 'differences.csv', leftovers = 'leftovers.sql');
