-- Puts one customer's archived orders back, with all that belongs to them. The archive keeps its copies.
--
--   xdb -f scripts/restore-customer.sql --var database=shop --var customer=7 \
--       --link hot=mysql://app@db1 --link 'lake=s3://my-bucket/archive?region=eu-west-1'
--
-- With --dry-run, it only counts the orders. They are still old, so retention.sql takes them out again the next night:
-- add a condition there if they are to stay.

RESTORE FROM lake.${database:ident}.orders WHERE customer_id = ${customer} INTO hot.${database:ident}.orders WITH CHILDREN;

SELECT count(*) AS orders, min(trx_time) AS oldest FROM hot.${database:ident}.orders WHERE customer_id = ${customer};
