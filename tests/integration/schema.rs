//! DDL that is followed, and the policies that stop at it or ignore it.

use crate::rig::{Kind, Rig, Server, Source, for_every_route, for_every_target, wait_until};

for_every_target!(
    a_running_pipeline_follows_labels_partitions_identities_and_new_tables,
    a_running_pipeline_follows_a_migration_with_no_new_copy
);
for_every_route!(
    the_policy_ignore_keeps_the_columns_and_their_names,
    what_is_dropped_stays_and_gives_way_to_its_namesake
);

const SETUP: &str = "
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE t (id int PRIMARY KEY, v int, s varchar(2), m mood) PARTITION BY LIST (id);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1, 2, 3);
INSERT INTO t VALUES (1, 1, 'a', 'calm');";

fn a_running_pipeline_follows_labels_partitions_identities_and_new_tables(kind: Kind) {
    let rig = Rig::new(kind, SETUP);
    let running = rig.stream(&[]);
    for change in [
        "UPDATE t SET v = 2",
        "ALTER TYPE mood ADD VALUE 'mild' BEFORE 'wild';\nINSERT INTO t VALUES (2, 2, 'b', 'mild')",
        "CREATE TABLE t_4 PARTITION OF t FOR VALUES IN (4); INSERT INTO t VALUES (4)",
        "ALTER TABLE t_1 REPLICA IDENTITY FULL; UPDATE t SET id = 3 WHERE id = 1",
        "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)",
        "INSERT INTO later VALUES (2)",
    ] {
        rig.source.run(change);
        rig.wait_until_equal();
    }
    running.stop().expect(0, &[]).lacks(" again: ");
    if kind == Kind::Postgres {
        assert_eq!(rig.target.text("SELECT enum_range(NULL::mood)"), "{calm,mild,wild}");
    }
}

const STOP: &str = "--set=on_schema_change=stop";

#[test]
fn the_policy_stop_names_each_change_and_applies_nothing_until_it_is_lifted() {
    let server = Server::start(&[]);
    for (change, message) in [
        ("ALTER TABLE t ADD w int DEFAULT 7", "column w was added"),
        ("ALTER TABLE t RENAME v TO w", "column v was renamed to w"),
        ("ALTER TABLE t DROP v; ALTER TABLE t ADD v int", "column v was dropped"),
        ("ALTER TABLE t ALTER s TYPE varchar(9)", "the type of column s changed"),
        ("ALTER TYPE mood RENAME VALUE 'calm' TO 'still'", "the type of column m changed"),
        ("ALTER TABLE t RENAME TO u", "it was renamed to public.u"),
        (
            "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v int, s varchar(2), m mood)",
            "another table took its name",
        ),
    ] {
        let rig = Rig::on(&server, Kind::Sqlite, SETUP);
        rig.sync(&[STOP]);
        rig.source.run(change);
        rig.once(&[STOP]).expect(1, &[message, "on_schema_change=evolve"]);
        assert_eq!(rig.target.text("SELECT * FROM t"), "1|1|a|calm");
        rig.sync(&[]);
        rig.sync(&[STOP]);
        rig.command("drop", &["--yes"]).expect(0, &[]);
    }
}

#[test]
fn a_running_pipeline_stops_before_the_first_row_of_a_new_shape_and_also_without_one() {
    let server = Server::start(&[]);
    for after in ["UPDATE t SET s = 'b'", ""] {
        let rig = Rig::on(&server, Kind::Sqlite, SETUP);
        let running = rig.stream(&[STOP]);
        rig.source.run(&format!("ALTER TABLE t DROP m; ALTER TABLE t ADD m mood; {after}"));
        running.wait().expect(1, &["column m was dropped"]);
        assert_eq!(rig.target.text("SELECT * FROM t"), "1|1|a|calm");
    }
}

const PLAIN: &str = "CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(9)); INSERT INTO t VALUES (1, 1, 'x');";

fn the_policy_ignore_keeps_the_columns_and_their_names(rig: &Rig<impl Source>) {
    let flags = ["--set=on_schema_change=ignore"];
    rig.source.run(PLAIN);
    rig.sync(&flags);
    rig.source.run("ALTER TABLE t ADD c int DEFAULT 3; ALTER TABLE t RENAME COLUMN a TO z");
    rig.once(&flags).expect(0, &[]);
    rig.source.run("INSERT INTO t VALUES (2, 2, 'y', 4)");
    rig.once(&flags).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "id, a, b"), "1|1|x;2|2|y");
    assert!(rig.target.try_rows("SELECT t.c FROM public.t AS t").is_err());
    // Only the publisher knows what the column was called.
    let is_relayed = rig.source.url() != rig.source.database_url();
    rig.verify(&flags).expect(is_relayed.into(), if is_relayed { &["not compared"] } else { &[] });
    rig.sync(&[]);
}

fn what_is_dropped_stays_and_gives_way_to_its_namesake(rig: &Rig<impl Source>) {
    rig.source.run(&format!("{PLAIN} CREATE TABLE gone (id int PRIMARY KEY); INSERT INTO gone VALUES (7)"));
    rig.sync(&[]);
    rig.source.run("ALTER TABLE t DROP a; DROP TABLE gone; INSERT INTO t VALUES (2, 'y')");
    rig.sync(&[]).lacks(" again: ");
    assert_eq!(rig.target.cells("t", "id, a"), "1|1;2|NULL");
    assert_eq!(rig.target.cells("gone", "id"), "7");

    rig.source.run("ALTER TABLE t ADD a varchar(3); CREATE TABLE gone (name varchar(3) PRIMARY KEY)");
    let recreated = rig.sync(&[]);
    assert_eq!(rig.target.cells("t", "id, _logwake_dropped_a"), "1|1;2|NULL");
    let kept = recreated.stderr.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    assert_eq!(
        rig.target.cells(kept.clone().find(|word| word.starts_with("_logwake_dropped_gone_")).unwrap(), "id"),
        "7"
    );

    let remove = ["--set=target.dropped=remove"];
    rig.source.run("ALTER TABLE t DROP b; DROP TABLE gone");
    rig.sync(&remove);
    assert!(rig.target.try_rows("SELECT t.b FROM public.t AS t").is_err());
    assert!(rig.target.try_rows("SELECT 1 FROM public.gone").is_err());
}

fn a_running_pipeline_follows_a_migration_with_no_new_copy(kind: Kind) {
    let rig = Rig::new(kind, PLAIN);
    let running = rig.stream(&[]);
    for change in [
        "ALTER TABLE t ADD c numeric(5,2) DEFAULT 1.5",
        "ALTER TABLE t RENAME a TO z; UPDATE t SET z = 5",
        "ALTER TABLE t ALTER b TYPE text; INSERT INTO t VALUES (2, 2, 'longer than nine')",
        "ALTER TABLE t DROP c; INSERT INTO t VALUES (3, 3, 'c')",
        "ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 1",
    ] {
        rig.source.run(change);
        rig.wait_until_equal();
    }
    running.stop().expect(0, &[]).lacks(" again: ");
}

#[test]
fn a_new_table_that_cannot_be_published_waits_and_its_updates_keep_working() {
    let rig = Rig::new(Kind::Sqlite, SETUP);
    let running = rig.stream(&[]);
    rig.source.run("CREATE TABLE bare AS SELECT 1 AS v");
    running.wait_for("public.bare is not copied");
    wait_until("the status", || rig.status()["tables"][1]["phase"] == "pending");
    running.stop().expect(0, &[]);

    rig.source.run("UPDATE bare SET v = 2; UPDATE t SET v = 2");
    rig.once(&[]).expect(1, &["ALTER TABLE public.bare REPLICA IDENTITY FULL;"]);
    assert_eq!(rig.target.text("SELECT v FROM t"), "2");
    rig.source.run("ALTER TABLE bare REPLICA IDENTITY FULL");
    rig.sync(&[]);
}

#[test]
fn a_table_that_becomes_unsafe_to_publish_is_withdrawn_and_later_copied_again() {
    let server = Server::start(&[]);
    for (harm, remedy) in [
        ("ALTER TABLE t_1 REPLICA IDENTITY NOTHING", "ALTER TABLE public.t_1 REPLICA IDENTITY DEFAULT;"),
        ("ALTER TABLE t_1 SET UNLOGGED", "ALTER TABLE public.t_1 SET LOGGED;"),
    ] {
        let rig = Rig::on(&server, Kind::Sqlite, SETUP);
        let running = rig.stream(&[]);
        rig.source.run(harm);
        running.wait().expect(1, &[remedy]);
        rig.source.run(&format!("UPDATE t SET v = 2;\n{remedy}"));
        rig.sync(&[]);
    }
}

#[test]
fn a_new_table_that_cannot_be_copied_yet_does_not_stall_the_others() {
    let server = Server::start(&[]);
    for hold_up in ["LOCK later IN SHARE UPDATE EXCLUSIVE MODE", "SELECT pg_current_xact_id()"] {
        let rig = Rig::on(&server, Kind::Sqlite, SETUP);
        rig.sync(&[]);
        rig.source.run("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1); UPDATE t SET v = 2");
        let mut blocker = rig.source.connect();
        blocker.batch_execute(&format!("BEGIN; {hold_up}")).unwrap();
        let running = rig.start("run", &["--set=source.snapshot_wait_seconds=2"]);
        wait_until("the live table's change", || rig.target.text("SELECT v FROM t") == "2");
        drop(blocker);
        rig.wait_until_equal();
        running.stop().expect(0, &[]);
    }
}
