-- Keeps each region's totals up to date from two tables of the same database, with no broker.
-- The server needs wal_level = logical, and the role needs REPLICATION and these tables:
--
--   CREATE TABLE customers (id int PRIMARY KEY, name text, region text NOT NULL);
--   CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, amount numeric(12, 2));
--   CREATE TABLE region_totals (region text PRIMARY KEY, orders bigint, revenue numeric(38, 2));
--
-- Then: SHOP_PASSWORD=... weir run configs/jobs/postgres-to-postgres.sql
-- Its slots keep WAL while it is stopped. docs/change-capture.md says how to retire them.

SET 'execution.checkpointing.dir' = 'state/postgres-to-postgres';
SET 'execution.checkpointing.interval' = '1 s';

-- Neither table declares columns, so each takes the database's.
CREATE TABLE orders WITH (
  'connector' = 'postgres-cdc',
  'hostname' = 'localhost',
  'port' = '5432',
  'username' = 'weir',
  'password' = '${env:SHOP_PASSWORD}',
  'database-name' = 'shop',
  'schema-name' = 'public',
  'table-name' = 'orders',
  'slot.name' = 'totals_orders'
);

CREATE TABLE customers WITH (
  'connector' = 'postgres-cdc',
  'hostname' = 'localhost',
  'port' = '5432',
  'username' = 'weir',
  'password' = '${env:SHOP_PASSWORD}',
  'database-name' = 'shop',
  'schema-name' = 'public',
  'table-name' = 'customers',
  'slot.name' = 'totals_customers'
);

CREATE CATALOG pg WITH (
  'type' = 'jdbc',
  'base-url' = 'jdbc:postgresql://localhost:5432',
  'default-database' = 'shop',
  'username' = 'weir',
  'password' = '${env:SHOP_PASSWORD}'
);

INSERT INTO pg.shop.`public.region_totals`
SELECT region, COUNT(*), SUM(amount)
FROM orders JOIN customers ON orders.customer_id = customers.id
GROUP BY region;
