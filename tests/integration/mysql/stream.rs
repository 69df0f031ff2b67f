//! What the stream does with a log that doesn't say everything, and with a connection that fails.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::{TABLE, for_both_servers, numbers, rig};
use crate::rig::{Flavor, Running, logwake, wait_until};

for_both_servers!(
    a_change_that_the_log_does_not_spell_out_stops_the_run_and_the_next_one_copies,
    a_statement_stops_only_the_tables_that_it_can_reach,
    a_running_pipeline_follows_a_new_first_column_and_a_drop,
    an_xa_commit_whose_prepare_came_before_the_copy_is_not_lost,
    status_tells_the_lag_and_drop_keeps_the_rows,
    keys_that_could_look_alike_never_become_one,
);

fn a_change_that_the_log_does_not_spell_out_stops_the_run_and_the_next_one_copies(flavor: Flavor) {
    let rig = rig(
        flavor,
        &[],
        "CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 7, doc json, w int AS (v + 1)); CREATE TABLE bag (n int)",
    );
    rig.sync(&[]);
    let mut writes = vec![
        (
            "SET binlog_format = 'STATEMENT'; INSERT INTO t (id, v, doc) VALUES (1, 1, json_array(1, repeat('x', 900)))",
            "binlog_format",
        ),
        ("SET binlog_row_image = 'MINIMAL'; INSERT INTO t (id) VALUES (2)", "binlog_row_image"),
        (
            "SET GLOBAL binlog_row_metadata = 'MINIMAL'; DELETE FROM t WHERE id = 2; SET GLOBAL binlog_row_metadata = 'FULL'",
            "binlog_row_metadata",
        ),
    ];
    if flavor == Flavor::MySql {
        let partial = "SET binlog_row_image = 'MINIMAL', binlog_row_value_options = 'PARTIAL_JSON'; UPDATE t SET doc = json_set(doc, '$[0]', 2)";
        writes.push((partial, "JSON value"));
    } else {
        writes.push(("SET binlog_row_image = 'MINIMAL'; REPLACE INTO t (id) VALUES (1)", "all of its columns"));
    }
    let prepared = "SET binlog_row_image = 'MINIMAL'; XA START 'x'; INSERT INTO t (id) VALUES (3); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'";
    writes.push((prepared, "binlog_row_image"));
    for (write, named) in writes {
        rig.source.run(&format!("INSERT INTO bag VALUES (1); {write}"));
        rig.source.run("INSERT INTO bag VALUES (2)");
        rig.once(&[]).expect(1, &["changes to public.t:", named]);
        rig.sync(&[]).expect(0, &["copying public.t"]).lacks("copying public.bag");
    }
}

fn a_statement_stops_only_the_tables_that_it_can_reach(flavor: Flavor) {
    let setup = "CREATE DATABASE ops; CREATE TABLE ops.beat (n int); CREATE TABLE ops.fires (n int);
        CREATE TRIGGER ops.onward AFTER INSERT ON ops.fires FOR EACH ROW UPDATE public.t SET v = v + 1;
        CREATE VIEW ops.through AS SELECT * FROM public.t;
        CREATE FUNCTION ops.bump() RETURNS int DETERMINISTIC BEGIN UPDATE public.t SET v = v + 1; RETURN 1; END";
    let rig = rig(flavor, &[], &format!("{TABLE}; {setup}"));
    rig.sync(&[]);
    rig.source.run("SET binlog_format = 'STATEMENT'; INSERT INTO ops.beat SELECT count(*) FROM t; CREATE USER u IDENTIFIED BY 'hunter2'");
    rig.sync(&[]).lacks("copying");
    for write in [
        "INSERT INTO ops.fires VALUES (1)",
        "UPDATE ops.through SET v = 9",
        "INSERT INTO ops.beat VALUES (ops.bump())",
        "DO ops.bump()",
    ] {
        rig.source.run(&format!("SET binlog_format = 'STATEMENT'; {write}"));
        rig.once(&[]).expect(1, &["public.t", "logged as a statement"]);
        rig.sync(&[]);
    }
}

fn a_running_pipeline_follows_a_new_first_column_and_a_drop(flavor: Flavor) {
    let rig = rig(flavor, &[], &format!("{TABLE}; CREATE TABLE bag (n int)"));
    rig.sync(&[]);
    let running = rig.stream(&[]);
    rig.source.run("UPDATE t SET v = 1; ALTER TABLE t ADD extra int DEFAULT 4 FIRST; INSERT INTO t VALUES (5, 3, 3); INSERT INTO bag VALUES (1)");
    rig.wait_until_equal();
    rig.source.run("DROP TABLE t");
    running.wait_for("public.t was dropped");
    running.stop().expect(0, &[]).lacks("copying");
}

fn an_xa_commit_whose_prepare_came_before_the_copy_is_not_lost(flavor: Flavor) {
    let rig =
        rig(flavor, &[], &format!("{TABLE}; XA START 'x'; INSERT INTO t VALUES (3, 3); XA END 'x'; XA PREPARE 'x'"));
    rig.sync(&[]);
    rig.source.run("XA COMMIT 'x'");
    rig.sync(&[]).expect(0, &["copying public.t again"]);
}

fn keys_that_could_look_alike_never_become_one(flavor: Flavor) {
    let rig = rig(
        flavor,
        &[],
        "CREATE TABLE t (id int NOT NULL, v int, UNIQUE u (id)); INSERT INTO t VALUES (1, 1);
         CREATE TABLE labels (k enum('a', '') PRIMARY KEY); CREATE TABLE long_unique (k text NOT NULL, UNIQUE (k(9)));
         CREATE TABLE codes (k varchar(1) CHARSET cp932 PRIMARY KEY, v varchar(1) CHARSET cp932)",
    );
    rig.sync(&[]);
    rig.source.run(
        "SET sql_mode = ''; INSERT INTO labels VALUES (2), ('none'); INSERT INTO long_unique VALUES ('k');
         INSERT INTO codes VALUES (_cp932 x'878a', _cp932 x'fa58');
         ALTER TABLE t DROP INDEX u; INSERT INTO t VALUES (1, 2); DELETE FROM t WHERE v = 2; ALTER TABLE t ADD UNIQUE u (id)",
    );
    let finished = rig.sync(&[]).expect(0, &["copying public.t again"]);
    assert_eq!(finished.stderr.matches(" again: ").count(), 1);
    rig.source.run("INSERT INTO codes VALUES (_cp932 x'fa58', '')");
    rig.once(&[]).expect(1, &["column k of public.codes", "no exact form in Unicode"]);
}

fn status_tells_the_lag_and_drop_keeps_the_rows(flavor: Flavor) {
    let rig = rig(flavor, &[], TABLE);
    rig.sync(&[]);
    assert_eq!(rig.status()["lag_seconds"], 0.0);
    rig.source.run("SET timestamp = unix_timestamp() - 5000; UPDATE t SET v = 1");
    assert!(rig.status()["lag_seconds"].as_f64().unwrap() >= 5000.0);
    let (first, second) = (rig.stream(&[]), rig.start("run", &[]));
    second.wait_for("standing by");
    assert_eq!(rig.status()["state"], "RUNNING");
    first.kill();
    rig.source.run("UPDATE t SET v = 2");
    rig.wait_until_equal();
    second.stop().expect(0, &[]);
    rig.command("drop", &["--yes"]).expect(0, &["the state of pipeline"]);
    rig.assert_equal();
}

#[test]
fn a_transaction_that_commits_into_a_hole_of_the_gtids_arrives() {
    let rig = rig(Flavor::MySql, &[], "CREATE TABLE bag (n int)");
    for numbers in [&[1, 2][..], &[5], &[3], &[4, 6]] {
        for number in numbers {
            rig.source.run(&format!(
                "SET gtid_next = '00000000-0000-0000-0000-00000000000a:{number}'; INSERT INTO bag VALUES ({number})"
            ));
        }
        rig.sync(&[]).lacks(" again: ");
    }
}

#[test]
fn a_transaction_larger_than_memory_waits_on_disk() {
    let rig = rig(Flavor::MariaDb, &[], "CREATE TABLE t (id int PRIMARY KEY, filler text)");
    rig.sync(&[]);
    rig.source.run(&format!("INSERT INTO t SELECT i, repeat('x', 1000) FROM {}", numbers(20_000)));
    let arguments = ["run", "--once", &rig.source.url(), &rig.target.url()];
    Running::spawn(logwake().args(arguments).env("TMPDIR", "/nonexistent")).wait().expect(1, &["TMPDIR"]);
    rig.sync(&[]);
}

/// Passes bytes on until `era` changes, and then holds its older connections open and silent.
fn proxy(port: u16, era: Arc<AtomicU32>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().take(50).flatten() {
            let (server, born) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), era.load(SeqCst));
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                let era = era.clone();
                std::thread::spawn(move || {
                    let mut buffer = [0; 8192];
                    while let Ok(count @ 1..) = from.read(&mut buffer) {
                        if era.load(SeqCst) == born && to.write_all(&buffer[..count]).is_err() {
                            break;
                        }
                    }
                });
            }
        }
    });
    own
}

#[test]
fn a_connection_that_goes_silent_is_replaced() {
    let (rig, era) = (rig(Flavor::MariaDb, &[], TABLE), Arc::new(AtomicU32::new(0)));
    let url = format!("mysql://root@127.0.0.1:{}/public", proxy(rig.source.server.port, era.clone()));
    let running = Running::spawn(logwake().args(["run", &url, &rig.target.url()]));
    rig.wait_until_equal();
    era.store(1, SeqCst);
    rig.source.run("UPDATE t SET v = 1");
    wait_until("a new connection", || running.log().contains("retrying"));
    rig.wait_until_equal();
}
