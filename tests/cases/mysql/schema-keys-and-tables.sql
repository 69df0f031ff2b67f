-- Types, keys and tables come and go.
CREATE TABLE t (id int PRIMARY KEY, code varchar(4) NOT NULL, m enum('calm', 'wild'), n smallint);
INSERT INTO t VALUES (1, 'a', 'calm', 1), (2, 'b', 'wild', 2);
-- @sync
ALTER TABLE t MODIFY m enum('calm', 'wild', 'mild'), MODIFY n bigint, CHANGE code label varchar(40) NOT NULL;
INSERT INTO t VALUES (3, 'longer than four', 'mild', 5000000000);
ALTER TABLE t ADD first_one varchar(5) DEFAULT 'it''s' FIRST, ADD price decimal(5,2) NOT NULL;
UPDATE t SET n = 7 WHERE id = 1;
-- @sync
RENAME TABLE t TO u;
DELETE FROM u WHERE id = 2;
CREATE TABLE t (name varchar(9) PRIMARY KEY);
INSERT INTO t VALUES ('new');
-- @sync
-- recopies
ALTER TABLE u DROP PRIMARY KEY, ADD PRIMARY KEY (label);
INSERT INTO u (id, label, price) VALUES (3, 'e', 1);
-- @sync
-- recopies
ALTER TABLE u ADD made datetime(6) DEFAULT current_timestamp(6), MODIFY n varchar(20);
-- @sync
-- recopies
RENAME TABLE t TO swap, u TO t, swap TO u;
INSERT INTO u VALUES ('swapped');
-- @sync
-- recopies
DROP TABLE u;
CREATE TABLE u (name varchar(12) PRIMARY KEY);
INSERT INTO u VALUES ('made again');
-- @sync
