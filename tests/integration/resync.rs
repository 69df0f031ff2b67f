//! New copies on request, beside tables that go on streaming.

use std::time::Instant;

use crate::rig::{Flavor, Kind, MySqlServer, Rig, Source, for_every_route, wait_until};

for_every_route!(a_running_pipeline_copies_one_table_again_and_readers_never_find_it_empty);

const SETUP: &str = "
CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0);
CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1);";

fn a_running_pipeline_copies_one_table_again_and_readers_never_find_it_empty(rig: &Rig<impl Source>) {
    rig.source.run(SETUP);
    rig.sync(&[]);
    rig.target.run("UPDATE public.t SET id = 9 WHERE id = 2");
    let running = rig.stream(&[]);
    rig.command("resync", &["--tables=public.none"]).expect(1, &["no such table"]);
    rig.command("resync", &["--tables=public.t"]).expect(0, &["public.t"]).lacks("public.other");
    rig.source.run("INSERT INTO other VALUES (2)");
    rig.source.relay();
    wait_until("the new copy", || {
        let ids = rig.target.cells("t", "id");
        assert!(ids == "1;9" || ids == "1;2", "{ids}");
        ids == "1;2"
    });
    rig.wait_until_equal();
    running.stop().expect(0, &[]).lacks("copying public.other");
}

#[test]
fn a_publisher_copies_again_and_its_readers_follow() {
    let rig = crate::kafka::rig(Kind::Sqlite, &[], SETUP);
    rig.sync(&[]);
    rig.target.run("UPDATE t SET id = 9 WHERE id = 2");
    let publisher = rig.source.start("run", &[]);
    publisher.wait_for("streaming from");
    rig.source.start("resync", &["--tables=public.t"]).wait().expect(0, &[]);
    let reader = rig.start("run", &[]);
    rig.wait_until_equal();
    reader.stop().expect(0, &[]);
    publisher.stop().expect(0, &[]).lacks("copying public.other");
}

#[test]
fn it_is_the_way_out_of_a_lost_slot() {
    let rig = Rig::new(Kind::Postgres, SETUP);
    rig.sync(&[]);
    rig.source.run(&format!("SELECT pg_drop_replication_slot('{}');\nDELETE FROM t WHERE id = 1", rig.slot()));
    rig.once(&[]).expect(1, &["logwake resync"]);
    rig.command("resync", &["--tables=public.t"]).expect(0, &[]);
    rig.once(&[]).expect(1, &["logwake resync"]);
    rig.command("resync", &[]).expect(0, &[]);
    rig.sync(&[]);
    rig.source.run("DELETE FROM other");
    rig.sync(&[]).lacks("copying");
}

#[test]
fn it_is_the_way_out_of_a_purged_log() {
    let rig = Rig::from_mysql(&MySqlServer::start(Flavor::MySql, &[]), Kind::Sqlite, SETUP);
    rig.sync(&[]);
    rig.source.run("DELETE FROM t WHERE id = 1; FLUSH BINARY LOGS");
    wait_until("the purge", || {
        rig.source.run("PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY");
        rig.source.try_rows("SHOW BINARY LOGS").unwrap().len() == 1
    });
    rig.once(&[]).expect(1, &["logwake resync"]);
    rig.command("resync", &[]).expect(0, &[]);
    rig.sync(&[]);
    rig.source.run("DELETE FROM other");
    rig.sync(&[]).lacks("copying");
}

/// A slow machine only makes it slower.
#[test]
fn a_copy_keeps_to_its_rate() {
    let rig =
        Rig::new(Kind::Sqlite, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 3000)");
    let started = Instant::now();
    rig.sync(&["--set=source.snapshot_rows_per_second=1000"]);
    assert!(started.elapsed().as_secs() >= 2);
}

#[test]
fn a_slot_that_retains_too_much_is_given_up() {
    let (rig, flags) = (Rig::new(Kind::Postgres, SETUP), ["--set=max_retained_log=20MB"]);
    let running = rig.stream(&flags);
    let mut blocker = rig.target.postgres().connect();
    blocker.batch_execute("BEGIN; LOCK t").unwrap();
    rig.source.run("UPDATE t SET v = 1;\nSELECT pg_logical_emit_message(true, 'filler', repeat('x', 30000000))");
    running.wait().expect(1, &["max_retained_log", "logwake resync"]);
    assert_eq!(rig.source.value("SELECT count(*) FROM pg_replication_slots"), "0");
    drop(blocker);
    rig.command("resync", &[]).expect(0, &[]);
    rig.sync(&[]);
}

#[test]
fn no_change_of_schema_excuses_a_gap() {
    let rig = Rig::new(Kind::Sqlite, "CREATE TABLE t (id int PRIMARY KEY, v int)");
    rig.sync(&[]);
    rig.source.run(&format!("SELECT pg_drop_replication_slot('{}');\nALTER TABLE t ALTER v TYPE bigint", rig.slot()));
    rig.once(&["--write=append"]).expect(1, &["is gone", "logwake resync"]);
}

#[test]
fn rows_that_were_kept_are_not_given_up_unasked() {
    let (rig, keep) = (Rig::new(Kind::Sqlite, SETUP), ["--set=target.existing=keep"]);
    rig.target.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t VALUES (9, 9)");
    rig.once(&keep).expect(0, &[]);
    rig.command("resync", &keep).expect(1, &["target.existing=replace"]);
    rig.once(&keep).expect(0, &[]).lacks("copying");
    rig.command("resync", &["--tables=public.other"]).expect(0, &[]);
    assert_eq!((rig.phase("public.t"), rig.phase("public.other")), ("stream".into(), "snapshot".into()));
}

#[test]
fn a_table_that_leaves_its_publication_is_not_taken_for_dropped() {
    let rig = Rig::new(Kind::Sqlite, &format!("{SETUP} CREATE PUBLICATION chosen FOR TABLE t, other"));
    let flags = ["--set=source.publication=chosen", "--set=target.dropped=remove"];
    rig.sync(&flags);
    rig.source.run("ALTER PUBLICATION chosen DROP TABLE other");
    rig.once(&flags).expect(1, &["public.other is no longer open"]);
    rig.once(&[&flags[..], &["--tables=!public.other"]].concat()).expect(0, &[]);
    rig.once(&flags).expect(0, &[]);
    assert_eq!(rig.target.cells("other", "id"), "1");
}
