//! A gap is never skipped.

use rustix::process::Signal;

use crate::rig::{Kind, Rig, Running, Server, Target, for_every_target, logwake, run, wait_until};

for_every_target!(a_lost_or_recreated_slot_stops_and_the_way_out_works);

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)";

fn a_lost_or_recreated_slot_stops_and_the_way_out_works(kind: Kind) {
    let rig = Rig::new(kind, TABLE);
    rig.sync(&[]);
    let slot = rig.slot();
    rig.source.run(&format!("SELECT pg_drop_replication_slot('{slot}');\nDELETE FROM t WHERE id = 1"));
    rig.once(&[]).expect(1, &[&slot, "is gone", "logwake resync"]);
    rig.source.run(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    rig.once(&[]).expect(1, &["past the target's checkpoint"]);

    rig.command("drop", &["--yes"]).expect(0, &[]);
    rig.assert_source_untouched();
    rig.once(&[]).expect(1, &["target.existing"]);
    rig.assert_source_untouched();
    rig.sync(&["--set=target.existing=replace"]);
}

#[test]
fn an_invalidated_slot_stops() {
    let rig = Rig::on(&Server::start(&["max_slot_wal_keep_size = 1MB"]), Kind::Sqlite, TABLE);
    rig.sync(&[]);
    for id in 3..7 {
        rig.source.run(&format!("INSERT INTO t VALUES ({id});\nSELECT pg_switch_wal();\nCHECKPOINT"));
    }
    rig.once(&[]).expect(1, &["was invalidated"]);
}

#[test]
fn a_restored_target_stops() {
    let rig = Rig::new(Kind::DuckDb, TABLE);
    rig.sync(&[]);
    let backup = std::fs::read(rig.target.path()).unwrap();
    rig.source.run("INSERT INTO t VALUES (3)");
    rig.sync(&[]);
    std::fs::write(rig.target.path(), backup).unwrap();
    rig.once(&[]).expect(1, &["restored from a backup"]);
}

#[test]
fn a_dropped_publication_stops_a_running_pipeline() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    let running = rig.stream(&[]);
    rig.source.run(&format!("DROP PUBLICATION {};\nINSERT INTO t VALUES (3)", rig.slot()));
    running.wait().expect(1, &["publication", "logwake resync"]);
}

#[test]
fn changes_that_a_publication_left_out_for_a_while_are_made_up_for() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    rig.sync(&[]);
    let alter = format!("ALTER PUBLICATION {}", rig.slot());
    rig.source.run(&format!("{alter} SET (publish = 'insert');\nDELETE FROM t WHERE id = 1"));
    rig.once(&[]).expect(1, &["leaves out some kinds of change"]);
    rig.source.run(&format!("{alter} SET (publish = 'insert, update, delete, truncate')"));
    rig.sync(&[]);
    rig.source.run(&format!("{alter} DROP TABLE t;\nDELETE FROM t;\n{alter} ADD TABLE t"));
    rig.sync(&[]);
}

#[test]
fn another_database_at_the_same_address_stops() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    rig.sync(&[]);
    rig.source.server.database("postgres").run("DROP DATABASE db0 WITH (FORCE);\nCREATE DATABASE db0");
    rig.source.run(TABLE);
    rig.once(&[]).expect(1, &["is not the database that this pipeline copied"]);
    rig.command("drop", &["--yes"]).expect(0, &["removed the state"]);
    rig.sync(&["--set=target.existing=replace"]);
}

#[test]
fn a_promoted_standby_continues_only_if_it_has_all_that_the_target_has_since_17() {
    let primary = Server::start(&[]);
    let level = Rig::on(&primary, Kind::Sqlite, TABLE);
    let ahead = Rig { source: level.source.clone(), target: Target::new(Kind::Sqlite, || unreachable!()) };
    let standby = primary.standby(&["hot_standby_feedback = on"]).database(&level.source.name);
    wait_until("feedback", || {
        level.source.value("SELECT xmin IS NOT NULL FROM pg_replication_slots WHERE slot_name = 'standby'") == "t"
    });
    let mut syncing = standby.connect();
    // A standby keeps a slot only once it has passed the place where the standby first heard of it.
    wait_until("the slots to reach the standby", || {
        level.source.run("SELECT pg_log_standby_snapshot()");
        level.sync(&[]);
        ahead.sync(&[]);
        syncing.batch_execute("SELECT pg_sync_replication_slots()").unwrap();
        standby.value("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary") == "2"
    });
    let end = level.source.value("SELECT pg_current_wal_lsn()");
    wait_until("the standby", || standby.value(&format!("SELECT pg_last_wal_replay_lsn() >= '{end}'")) == "t");
    standby.run("SELECT pg_promote()");
    level.source.run("INSERT INTO t VALUES (99)");
    ahead.sync(&[]);
    primary.halt(Signal::QUIT);
    standby.run("INSERT INTO t SELECT generate_series(100, 999)");

    run(&["run", "--once", &standby.url(), &ahead.target.url()]).expect(1, &["lacks commits of timeline 1"]);
    Rig { source: standby, target: level.target }.sync(&[]).lacks("copying");
}

#[test]
fn a_standby_that_the_source_waits_for_is_waited_for_since_17() {
    let primary = Server::start(&[]);
    let rig = Rig::on(&primary, Kind::Sqlite, TABLE);
    let standby = primary.standby(&[]);
    rig.source.run("ALTER SYSTEM SET synchronized_standby_slots = standby;\nSELECT pg_reload_conf()");
    let running = Running::spawn(logwake().args(["run", &rig.source.url(), &rig.target.url()]));
    running.wait_for("streaming from");
    standby.halt(Signal::INT);
    rig.source.run("INSERT INTO t VALUES (99)");
    running.wait_for("until a standby has them");
    primary.restart(Signal::INT);
    standby.boot();
    rig.wait_until_equal();
    running.stop().expect(0, &[]).lacks("resync");
}

#[test]
fn state_of_a_newer_format_is_refused() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    rig.sync(&[]);
    for (table, newer, undone) in [
        ("pipelines", "format = 2", "format = 1"),
        ("tables", "format = 2", "format = 1"),
        (
            "pipelines",
            "checkpoint = json_set(checkpoint, '$.format', 2)",
            "checkpoint = json_set(checkpoint, '$.format', 1)",
        ),
    ] {
        rig.target.run(&format!("UPDATE _logwake_{table} SET {newer}"));
        rig.once(&[]).expect(1, &["has format 2", "upgrade logwake"]);
        rig.target.run(&format!("UPDATE _logwake_{table} SET {undone}"));
    }
    rig.sync(&[]).lacks("copying");
}
