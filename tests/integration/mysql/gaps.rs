//! A log that no longer continues from the checkpoint stops the pipeline. One that does, on another server, is followed.

use rustix::process::Signal;

use super::{TABLE, for_both_servers, rig};
use crate::rig::{Flavor, Kind, MySqlDatabase, MySqlServer, Rig, Source, run, wait_until};

for_both_servers!(a_promoted_replica_is_followed_only_if_it_has_all_that_was_read);

const MODES: [(Flavor, &[&str]); 3] =
    [(Flavor::MySql, &[]), (Flavor::MySql, &["--gtid-mode=OFF"]), (Flavor::MariaDb, &[])];

fn purge(source: &MySqlDatabase) {
    source.run("FLUSH BINARY LOGS");
    wait_until("the purge", || {
        let files = source.try_rows("SHOW BINARY LOGS").unwrap();
        source.run(&format!("PURGE BINARY LOGS TO '{}'", files.last().unwrap()[0].as_ref().unwrap()));
        files.len() == 1
    });
}

fn reset(source: &MySqlDatabase, to: &str) {
    if source.try_rows(&format!("RESET MASTER {to}")).is_err() {
        source.run(&format!("RESET BINARY LOGS AND GTIDS {to}"));
    }
}

fn start_over(rig: &Rig<MySqlDatabase>) {
    rig.command("drop", &["--yes"]).expect(0, &[]);
    rig.sync(&["--set=target.existing=replace"]);
}

#[test]
fn a_purged_or_reset_log_stops_the_pipeline_and_the_remedy_works() {
    for (flavor, settings) in MODES {
        eprintln!("{flavor:?} {settings:?}");
        let rig = rig(flavor, settings, TABLE);
        rig.sync(&[]);
        rig.source.run("UPDATE t SET v = 1");
        purge(&rig.source);
        rig.command("check", &[]).expect(1, &["purged"]);
        rig.once(&[]).expect(1, &["purged", "logwake resync"]);
        start_over(&rig);

        reset(&rig.source, "");
        rig.once(&[]).expect(1, &["reset"]);
        start_over(&rig);

        // The new log has the old one's name, and more transactions. Its time tells them apart.
        rig.source.run("UPDATE t SET v = 2");
        rig.sync(&[]);
        std::thread::sleep(std::time::Duration::from_millis(1100));
        reset(&rig.source, "");
        rig.source.run(&"UPDATE t SET v = v + 1;".repeat(5));
        rig.once(&[]).expect(1, &["reset or replaced"]);
    }
}

#[test]
fn files_that_were_read_may_go_and_their_numbers_may_gain_a_digit() {
    for (flavor, settings) in MODES {
        eprintln!("{flavor:?} {settings:?}");
        let rig = rig(flavor, settings, "CREATE TABLE bag (n int)");
        reset(&rig.source, "TO 999998");
        for _ in 0..3 {
            rig.source.run("INSERT INTO bag VALUES (1); FLUSH BINARY LOGS; INSERT INTO bag VALUES (2)");
            rig.sync(&[]).lacks(" again: ");
        }
        if settings.is_empty() {
            purge(&rig.source);
            rig.source.run("INSERT INTO bag VALUES (3)");
            rig.sync(&[]).lacks("copying");
        }
    }
}

#[test]
fn a_damaged_event_stops_the_pipeline() {
    let rig = rig(Flavor::MariaDb, &[], "CREATE TABLE t (id int PRIMARY KEY, v text)");
    rig.sync(&[]);
    rig.source.run("SET binlog_annotate_row_events = OFF; INSERT INTO t VALUES (1, 'original')");
    let file = rig.source.server.folder().join("data/binlog.000001");
    let mut log = std::fs::read(&file).unwrap();
    let at = log.windows(8).position(|bytes| bytes == b"original").unwrap();
    log[at] = b'O';
    std::fs::write(&file, log).unwrap();
    rig.once(&[]).expect(1, &["checksum"]);
    assert_eq!(rig.target.text("SELECT count(*) FROM t"), "0");
}

#[test]
fn another_server_at_the_same_address_stops_the_pipeline() {
    for flavor in [Flavor::MySql, Flavor::MariaDb] {
        let (rig, other) = (rig(flavor, &[], TABLE), rig(flavor, &[], TABLE));
        rig.sync(&[]);
        rig.source.server.halt(Signal::KILL);
        other.source.server.configure(&[&format!("--port={}", rig.source.server.port)]);
        other.source.server.restart(Signal::KILL);
        run(&["run", "--once", &rig.source.url(), &rig.target.url()])
            .expect(1, &["is not the database that this pipeline copied"]);
    }
}

fn a_promoted_replica_is_followed_only_if_it_has_all_that_was_read(flavor: Flavor) {
    let rig = rig(flavor, &[], &format!("{TABLE}; CREATE TABLE bag (n int); FLUSH BINARY LOGS; FLUSH BINARY LOGS"));
    let (replica, port) = (MySqlServer::start(flavor, &[]), rig.source.server.port);
    let admin = replica.database("mysql");
    admin.run(&match flavor {
        Flavor::MySql => format!("CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = {port}, source_user = 'root', source_auto_position = 1"),
        Flavor::MariaDb => format!("CHANGE MASTER TO master_host = '127.0.0.1', master_port = {port}, master_user = 'root', master_use_gtid = slave_pos"),
    });
    let catch_up = |rows: &str| {
        admin.run("START REPLICA");
        wait_until("the replica", || {
            admin.try_rows("SELECT count(*) FROM public.bag").is_ok_and(|found| found[0][0].as_deref() == Some(rows))
        });
        admin.run("STOP REPLICA");
    };
    rig.sync(&[]);
    catch_up("0");
    rig.source.run("INSERT INTO bag VALUES (1)");
    rig.sync(&[]);
    let promoted = replica.database("public");
    let once = || run(&["run", "--once", &promoted.url(), &rig.target.url()]);
    once().expect(1, &["belongs to another pipeline"]);

    rig.source.run("INSERT INTO bag VALUES (2); UPDATE t SET v = 1; INSERT INTO bag VALUES (3)");
    catch_up("3");
    rig.source.server.halt(Signal::KILL);
    for number in 1..4 {
        promoted.run("INSERT INTO bag VALUES (4); UPDATE t SET v = v + 1");
        if flavor == Flavor::MariaDb {
            promoted.run(&format!("SET server_id = 7, gtid_seq_no = {number}; INSERT INTO bag VALUES (5)"));
        }
        once().expect(0, &[]).lacks("copying");
        assert_eq!(promoted.difference(&rig.target), None);
    }
}

#[test]
fn writes_while_gtids_were_off_are_not_passed_over() {
    let rig = rig(Flavor::MySql, &[], TABLE);
    rig.sync(&[]);
    let modes = |modes: [&str; 3]| modes.map(|mode| format!("SET GLOBAL gtid_mode = {mode};")).concat();
    rig.source.run(&modes(["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]));
    rig.source.run("UPDATE t SET v = 1");
    rig.once(&[]).expect(1, &["gtid_mode is not ON"]);
    rig.source.run(&modes(["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]));
    rig.once(&[]).expect(1, &["anonymous transaction", "logwake resync"]);
    rig.source.run("PURGE BINARY LOGS TO 'binlog.000002'");
    rig.once(&[]).expect(1, &["anonymous transaction"]);
}

#[test]
fn a_primary_that_was_a_replica_meanwhile_and_logged_nothing_stops_the_pipeline() {
    let (rig, other) = (rig(Flavor::MariaDb, &["--skip-log-slave-updates"], TABLE), rig(Flavor::MariaDb, &[], TABLE));
    let running = rig.stream(&[]);
    let from = other.source.value("SELECT @@gtid_binlog_pos");
    other.source.run("UPDATE t SET v = 1");
    rig.source.run(&format!(
        "SET GLOBAL gtid_slave_pos = '{from}'; CHANGE MASTER TO master_host = '127.0.0.1', master_port = {},
         master_user = 'root', master_use_gtid = slave_pos; START REPLICA",
        other.source.server.port
    ));
    running.wait().expect(1, &["the source is a replica"]);
    wait_until("the replica", || rig.source.value("SELECT sum(v) FROM t") == "2");
    rig.source.run("STOP REPLICA; RESET REPLICA ALL");
    rig.once(&[]).expect(1, &["has been a replica", "logwake resync"]);
    rig.source.server.configure(&["--log-slave-updates"]);
    rig.source.server.restart(Signal::TERM);
    rig.once(&[]).expect(1, &["has been a replica"]);
    start_over(&rig);
    rig.sync(&[]);
}

#[test]
fn a_restored_target_catches_up_from_the_log() {
    let rig =
        Rig::from_mysql(&MySqlServer::start(Flavor::MySql, &[]), Kind::DuckDb, "CREATE TABLE t (id int PRIMARY KEY)");
    rig.sync(&[]);
    let backup = std::fs::read(rig.target.path()).unwrap();
    rig.source.run("INSERT INTO t VALUES (3)");
    rig.sync(&[]);
    std::fs::write(rig.target.path(), backup).unwrap();
    rig.sync(&[]).lacks("copying");
}
