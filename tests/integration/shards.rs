//! Three sources with the same keys merge into one table.

use crate::rig::{Database, Finished, Kind, Rig, Server, Target, for_every_target, run, wait_until};

for_every_target!(three_shards_migrate_one_by_one_and_touch_only_their_own_rows);

fn three_shards_migrate_one_by_one_and_touch_only_their_own_rows(kind: Kind) {
    let server = Server::start(&[]);
    let target = Target::new(kind, || server.clone());
    let shards: Vec<(&str, Database)> = ["a", "b", "c"].map(|label| (label, server.create_database())).into();
    let command = |shard: usize, words: &[&str]| -> Finished {
        let (label, source) = &shards[shard];
        run(&[words, &[&source.url(), &target.url(), &format!("--set=source_column={label}")]].concat())
    };
    let step = |shard: usize, script: &str| {
        shards[shard].1.run(script);
        command(shard, &["run", "--once"]).expect(0, &[]);
        command(shard, &["verify"]).expect(0, &[]);
    };
    let rows = |columns: &str| target.cells("t", &format!("_logwake_source, {columns}"));

    for shard in 0..3 {
        step(shard, "CREATE TABLE t (id int PRIMARY KEY, v int, s varchar(2)); INSERT INTO t VALUES (1, 1), (2, 2)");
    }
    step(0, "UPDATE t SET v = 10 WHERE id = 1");
    step(1, "DELETE FROM t WHERE id = 1");
    step(2, "TRUNCATE t; INSERT INTO t VALUES (2, 20)");
    assert_eq!(rows("id, v"), "a|1|10;a|2|2;b|2|2;c|2|20");

    step(0, "ALTER TABLE t ADD w int DEFAULT 7, ALTER s TYPE varchar(9);\nUPDATE t SET s = 'widened' WHERE id = 1");
    step(1, "INSERT INTO t VALUES (3, 3)");
    assert_eq!(rows("id, w"), "a|1|7;a|2|7;b|2|NULL;b|3|NULL;c|2|NULL");
    step(1, "ALTER TABLE t ADD w int DEFAULT 8, ALTER s TYPE varchar(9)");
    step(0, "ALTER TABLE t RENAME v TO z;\nUPDATE t SET z = 11 WHERE id = 1");
    step(2, "UPDATE t SET v = 21");
    step(1, "ALTER TABLE t RENAME v TO z");
    step(2, "ALTER TABLE t ADD w int DEFAULT 9, ALTER s TYPE varchar(9); ALTER TABLE t RENAME v TO z");
    let merged = "a|1|11|7;a|2|2|7;b|2|2|8;b|3|3|8;c|2|21|9";
    assert_eq!(rows("id, z, w"), merged);

    target.run("UPDATE public.t SET w = 0 WHERE id = 2");
    command(0, &["verify", "--repair"]).expect(0, &["1 different, 1 repaired"]);
    command(1, &["resync"]).expect(0, &[]);
    step(1, "SELECT 1");
    assert_eq!(rows("id, z, w"), merged.replace("21|9", "21|0"));
    command(2, &["verify"]).expect(1, &["1 different"]).lacks("extra");

    step(0, "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, z int, s varchar(9), w int); INSERT INTO t VALUES (5)");
    assert_eq!(rows("id"), "a|5;b|2;b|3;c|2");
}

#[test]
fn a_running_shard_notices_that_another_has_widened_a_column() {
    let server = Server::start(&[]);
    let target = Target::new(Kind::Postgres, || server.clone());
    let [a, b] =
        [(); 2].map(|()| Rig { source: server.create_database(), target: Target::Postgres(target.postgres().clone()) });
    [&a, &b].iter().for_each(|shard| shard.source.run("CREATE TABLE t (id int PRIMARY KEY, v int)"));
    b.once(&["--set=source_column=b"]).expect(0, &[]);
    let running = a.stream(&["--set=source_column=a"]);
    b.source.run("ALTER TABLE t ALTER v TYPE bigint");
    b.once(&["--set=source_column=b"]).expect(0, &[]);
    a.source.run("INSERT INTO t VALUES (1, 7)");
    wait_until("the row", || target.cells("t", "id, v") == "1|7");
    running.stop().expect(0, &[]);
}
