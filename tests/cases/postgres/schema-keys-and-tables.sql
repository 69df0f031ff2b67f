-- Keys, tables and partitions come and go.
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, m mood);
INSERT INTO t VALUES (1, 'a', 'calm'), (2, 'b', 'wild');
CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
INSERT INTO parts VALUES (1);
-- @sync
UPDATE t SET code = 'c' WHERE id = 1;
ALTER TABLE t RENAME TO s;
INSERT INTO s VALUES (3, 'd', 'calm');
-- @sync
ALTER TABLE s RENAME TO t;
-- @sync
-- recopies
ALTER TABLE t RENAME TO u;
CREATE TABLE t (name text PRIMARY KEY);
INSERT INTO t VALUES ('new');
-- @sync
-- recopies
ALTER TABLE u DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code);
INSERT INTO u VALUES (3, 'e', 'wild');
DELETE FROM u WHERE code = 'b';
-- @sync
-- recopies
ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
-- @sync
-- recopies
ALTER TABLE u ADD drawn int DEFAULT (random() * 1000)::int;
-- @sync
-- recopies
CREATE TABLE parts_2 (id int PRIMARY KEY);
INSERT INTO parts_2 VALUES (11);
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (10) TO (20);
DROP TABLE parts_1;
-- @sync
-- recopies
ALTER TABLE t RENAME TO swap;
ALTER TABLE u RENAME TO t;
ALTER TABLE swap RENAME TO u;
INSERT INTO u VALUES ('swapped');
-- @sync
-- recopies
DROP TABLE u;
CREATE TABLE u (name text PRIMARY KEY);
INSERT INTO u VALUES ('made again');
-- @sync
