//! Several processes on one pipeline, and other users of a DuckDB file.

use rustix::process::Signal;

use crate::rig::{Kind, Rig, for_every_target, wait_until};

for_every_target!(a_second_process_stands_by_and_takes_over);

/// With no key, a change that is applied twice shows.
const BAG: &str = "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL;";

fn a_second_process_stands_by_and_takes_over(kind: Kind) {
    let rig = Rig::new(kind, BAG);
    let first = rig.stream(&[]);
    let second = rig.start("run", &[]);
    second.wait_for("standing by");
    rig.source.run("INSERT INTO t VALUES (1)");
    rig.wait_until_equal();
    assert!(!second.log().contains("streaming"));
    rig.command("drop", &["--yes"]).expect(1, &["is running"]);

    first.kill();
    rig.source.run("INSERT INTO t VALUES (2)");
    rig.wait_until_equal();
    second.stop().expect(0, &["streaming from"]);
}

#[test]
fn a_process_that_freezes_inside_a_commit_is_replaced_and_harmless_when_it_wakes() {
    let rig = Rig::new(Kind::Postgres, BAG);
    let flags = ["--set=target.lease_seconds=3"];
    let first = rig.stream(&flags);
    let (target, mut blocker) = (rig.target.postgres(), rig.target.postgres().connect());
    blocker.batch_execute("BEGIN; SELECT FROM _logwake._logwake_pipelines FOR UPDATE").unwrap();
    rig.source.run("INSERT INTO t VALUES (1)");
    wait_until("its checkpoint to wait", || target.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1");
    first.freeze();
    drop(blocker);

    let second = rig.start("run", &flags);
    rig.wait_until_equal();
    first.signal(Signal::CONT);
    first.wait_for("standing by");
    rig.source.run("INSERT INTO t VALUES (2)");
    rig.wait_until_equal();
    second.stop().expect(0, &["standing by", "streaming from"]);
    first.stop().expect(0, &[]);
    rig.sync(&[]);
}

#[test]
fn duckdb_is_released_when_idle_and_waited_for_while_a_reader_has_it() {
    let rig = Rig::new(Kind::DuckDb, BAG);
    let running = rig.stream(&[]);
    let before = rig.source.value("SELECT pg_current_wal_lsn()");
    rig.source.run("INSERT INTO t VALUES (1)");
    wait_until("a commit", || {
        rig.source.value(&format!("SELECT confirmed_flush_lsn > '{before}' FROM pg_replication_slots")) == "t"
    });
    let mut reader = None;
    wait_until("the file to be free, unasked", || {
        reader = rig.target.try_open_duckdb();
        reader.is_some()
    });
    // Long enough for it to have let go of DuckDB itself too.
    std::thread::sleep(std::time::Duration::from_secs(12));
    rig.source.run("INSERT INTO t VALUES (3)");
    running.wait_for("another process holds");
    drop(reader);
    rig.wait_until_equal();
    running.stop().expect(0, &[]).lacks("retrying");
}

#[test]
fn two_pipelines_of_one_process_share_a_duckdb_file_and_status_gets_in() {
    let rig = Rig::new(Kind::DuckDb, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)");
    let config = rig.target.path().with_file_name("logwake.toml");
    let (source, target) = (rig.source.url(), rig.target.url());
    let pipeline = |name| {
        format!("[pipelines.{name}]\nsource.url = '{source}'\ntarget.url = '{target}'\ntables = ['public.{name}']\n")
    };
    std::fs::write(&config, pipeline("a") + &pipeline("b")).unwrap();
    let running = crate::rig::Running::spawn(crate::rig::logwake().arg("run").arg("--config").arg(&config));
    wait_until("both to stream", || running.log().matches("streaming from").count() == 2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rig.source.run("DO $$ BEGIN FOR i IN 1..300 LOOP INSERT INTO a VALUES (i); INSERT INTO b VALUES (i); COMMIT; PERFORM pg_sleep(0.01); END LOOP; END $$");
        });
        let status = crate::rig::run(&["status", "--json", "--config", config.to_str().unwrap()]).expect(0, &[]);
        assert_eq!(status.stdout.matches("RUNNING").count(), 2, "{}", status.stdout);
    });
    rig.wait_until_equal();
    running.stop().expect(0, &[]).lacks("retrying");
}
