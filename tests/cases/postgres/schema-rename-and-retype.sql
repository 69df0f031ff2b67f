-- A rename keeps the data, a widening keeps the values, and a rewrite changes them unseen.
-- targets: any
CREATE TABLE t (id int PRIMARY KEY, v int, s varchar(2));
INSERT INTO t VALUES (1, 10, 'ab'), (2, 20, 'cd');
-- @sync
ALTER TABLE t RENAME v TO w;
ALTER TABLE t ALTER s TYPE varchar(20);
INSERT INTO t VALUES (3, 30, 'longer than before');
-- @sync
-- recopies
ALTER TABLE t ALTER w TYPE bigint USING w * 1000000000::bigint;
INSERT INTO t VALUES (4, 1, 'x');
-- @sync
