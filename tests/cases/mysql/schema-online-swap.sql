-- An online schema change builds a copy and swaps the names.
-- targets: any
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1), (2, 2);
-- @sync
-- recopies
CREATE TABLE _t_gho LIKE t;
ALTER TABLE _t_gho ADD note varchar(9);
INSERT INTO _t_gho SELECT id, v, concat('n', id) FROM t;
RENAME TABLE t TO _t_del, _t_gho TO t;
DROP TABLE _t_del;
INSERT INTO t VALUES (3, 3, 'n3');
-- @sync
