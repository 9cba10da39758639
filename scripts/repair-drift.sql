-- Makes a copy that has drifted equal to its source again, and writes only the rows that differ.
--
--   xdb -f scripts/repair-drift.sql --var source=shop --var destination=shop \
--       --link old=mysql://app@old-host --link new=postgres://app@new-host/app
--
-- To see the differences first, and to keep the values that the repair will overwrite, run this alone:
--
--   VERIFY DATABASE old.shop AGAINST new.shop OPTIONS (differences = 'drift.csv');

-- Drift is a few rows. Many deletes would mean that the two links are swapped, so they stop it before any write.
LET max_deletes = 1000;

SYNC DATABASE old.${source:ident} TO new.${destination:ident} OPTIONS (max_deletes = ${max_deletes});
VERIFY DATABASE old.${source:ident} AGAINST new.${destination:ident};
