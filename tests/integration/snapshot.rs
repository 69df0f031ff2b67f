//! The copy: resuming it, what races with it, and the modes that do without a copy or a stream.

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Kind, Rig, Running, Server, Target, for_every_target, wait_until};

for_every_target!(
    a_resumed_copy_converges_though_rows_moved_across_its_edge,
    snapshot_only_needs_no_replication_and_leaves_nothing,
    snapshot_never_takes_only_what_changes,
);

const SLOWLY: &[&str] = &["--set=source.snapshot_chunk_bytes=8192", "--set=source.snapshot_connections=1"];

/// Returns when some chunks of a table are committed, and others aren't.
fn wait_for_part_of_a_copy(rig: &Rig, running: &Running) {
    running.wait_for("INFO copying");
    wait_until("a committed chunk", || {
        rig.target.text("SELECT checkpoint_detail FROM _logwake._logwake_pipelines").contains(r#""done_until":["#)
    });
}

fn a_resumed_copy_converges_though_rows_moved_across_its_edge(kind: Kind) {
    let rig = Rig::new(
        kind,
        r#"CREATE TABLE t (k text, n int, doc text, PRIMARY KEY (k, n));
           -- The tests' build of Postgres 14 has no ICU.
           DO $$ BEGIN IF current_setting('server_version_num')::int >= 150000 THEN
             ALTER TABLE t ALTER k TYPE text COLLATE "und-x-icu";
           END IF; END $$;
           ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
           INSERT INTO t SELECT (ARRAY['b', 'C', 'é', 'Y'])[1 + i % 4], i, repeat('x', 100) FROM generate_series(1, 100000) i;
           INSERT INTO t VALUES ('a', 1, repeat('first', 900)), ('z', 1, repeat('last', 900)), ('z', 2, repeat('gone', 900));
           CREATE TABLE u (v int);
           ALTER TABLE u REPLICA IDENTITY FULL;
           INSERT INTO u VALUES (1), (1);"#,
    );
    let running = rig.start("run", SLOWLY);
    wait_for_part_of_a_copy(&rig, &running);
    running.kill();
    assert_eq!(rig.status()["phase"], "snapshot");
    assert!(rig.target.try_rows("SELECT 1 FROM public.t").is_err(), "readers see part of a copy");

    rig.source.run(
        "UPDATE t SET k = 'A', n = 0 WHERE (k, n) = ('z', 1);
         UPDATE t SET n = -1 WHERE (k, n) = ('A', 0);
         UPDATE t SET k = 'z' WHERE (k, n) = ('a', 1);
         UPDATE t SET k = 'A' WHERE (k, n) = ('z', 2);
         DELETE FROM t WHERE n % 1000 = 2;
         INSERT INTO t VALUES ('a', 7, 'new'), ('z', 7, 'new');
         INSERT INTO u VALUES (1);",
    );
    let finished = rig.sync(&[]).expect(0, &["resuming the copy of public.t"]);
    let copied: u32 = finished.stderr.split("rows_copied=").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(copied < 99_900, "{copied}");
}

#[test]
fn a_table_that_is_rewritten_before_its_turn_does_not_arrive_empty() {
    let rig = Rig::new(
        Kind::Postgres,
        "CREATE TABLE a AS SELECT i AS id, repeat('x', 100) AS v FROM generate_series(1, 100000) i;
         ALTER TABLE a ADD PRIMARY KEY (id);
         CREATE TABLE z (id int PRIMARY KEY, v int);
         INSERT INTO z VALUES (1, 1);",
    );
    let running = rig.start("run", &[SLOWLY, &["--once"]].concat());
    wait_for_part_of_a_copy(&rig, &running);
    // The limit shows that the copy holds no lock on a table that waits.
    rig.source.run("SET lock_timeout = '20s'; ALTER TABLE z ALTER v TYPE int USING v + 1");
    // Either the look at the catalog or the table's own turn notices first, and only the former says why.
    let log = running.wait().expect(0, &[]).stderr;
    assert!(log.matches("copying public.z").count() > 1, "{log}");
    rig.assert_equal();
}

#[test]
fn other_tables_stream_while_a_new_one_is_copied() {
    let rig = Rig::new(
        Kind::Postgres,
        "CREATE TABLE live (id int PRIMARY KEY); CREATE TABLE bag (v int); ALTER TABLE bag REPLICA IDENTITY FULL;",
    );
    rig.sync(&[]);
    rig.source.run("CREATE TABLE big AS SELECT i AS id, repeat('x', 100) AS v FROM generate_series(1, 100000) i; ALTER TABLE big ADD PRIMARY KEY (id);");
    let running = rig.start("run", SLOWLY);
    wait_for_part_of_a_copy(&rig, &running);
    rig.source.run("BEGIN; INSERT INTO live VALUES (1); INSERT INTO bag VALUES (1); UPDATE big SET v = 'y' WHERE id IN (1, 99999); COMMIT;");
    let mut seen = String::new();
    wait_until("the live table's change", || {
        seen = rig.target.text("SELECT id, to_regclass('public.big') FROM public.live");
        !seen.is_empty()
    });
    assert_eq!(seen, "1|NULL");
    // The slot must have been held back for the table that the stream passed by.
    running.kill();
    rig.sync(&[]);
}

#[test]
fn a_commit_that_is_logged_but_not_yet_visible_is_not_missed() {
    let server = Server::start(&["synchronous_standby_names = absent", "synchronous_commit = local"]);
    let rig = Rig::on(&server, Kind::Sqlite, "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY LIST (id)");
    let running = rig.stream(&[]);
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    std::thread::scope(|scope| {
        let write = "SET synchronous_commit = on; CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 1)";
        scope.spawn(|| rig.source.run(write));
        wait_until("the commit to hang", || rig.source.value(&format!("SELECT count(*) {waiting}")) == "1");
        let end = rig.source.value("SELECT pg_current_wal_flush_lsn()");
        wait_until("it to be sent", || {
            rig.source.value(&format!("SELECT sent_lsn >= '{end}' FROM pg_stat_replication")) == "t"
        });
        std::thread::sleep(std::time::Duration::from_millis(500));
        rig.source.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"));
    });
    rig.wait_until_equal();
    running.stop().expect(0, &[]).lacks(" again: ");
}

#[test]
fn a_roles_timeouts_do_not_cut_the_copy_short() {
    let rig = Rig::new(
        Kind::Sqlite,
        "CREATE TABLE t AS SELECT generate_series(1, 200000) AS id; ALTER TABLE t ADD PRIMARY KEY (id);
         CREATE ROLE hasty SUPERUSER LOGIN;
         ALTER ROLE hasty SET idle_in_transaction_session_timeout = 1;
         ALTER ROLE hasty SET default_transaction_isolation = serializable;",
    );
    crate::rig::run(&["run", "--once", &rig.source.url_as("hasty"), &rig.target.url()])
        .expect(0, &[])
        .lacks("retrying");
    rig.assert_equal();
}

fn snapshot_only_needs_no_replication_and_leaves_nothing(kind: Kind) {
    let setup =
        "CREATE TABLE t (v int); INSERT INTO t VALUES (1), (2); CREATE ROLE reader LOGIN; GRANT SELECT ON t TO reader;";
    let rig = Rig::on(&Server::start(&["wal_level = replica"]), kind, setup);
    for _ in 0..2 {
        crate::rig::run(&["run", "--snapshot=only", &rig.source.url_as("reader"), &rig.target.url()])
            .expect(0, &[])
            .lacks("slot");
        rig.assert_equal();
        rig.source.run("UPDATE t SET v = v + 2");
    }
    rig.assert_source_untouched();
    assert_eq!(rig.status()["phase"], "done");
}

fn snapshot_never_takes_only_what_changes(kind: Kind) {
    let rig = Rig::new(
        kind,
        "CREATE TABLE t (id int PRIMARY KEY, doc text); ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old'), (9, repeat('x', 9000));",
    );
    rig.once(&["--snapshot=never"]).expect(0, &[]);
    rig.source
        .run("UPDATE t SET doc = 'updated' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'new')");
    rig.once(&["--snapshot=never"]).expect(0, &[]);
    assert_eq!(rig.target.text("SELECT doc FROM public.t ORDER BY id"), "updated;new");
    rig.source.run("UPDATE t SET id = 10 WHERE id = 9");
    rig.once(&["--snapshot=never"]).expect(1, &["public.t", "only some of their cells"]);
}

#[test]
fn snapshot_never_starts_at_the_given_place_or_where_the_slot_stands() {
    let rig = Rig::new(
        Kind::Sqlite,
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);\nCREATE PUBLICATION p FOR TABLE t;",
    );
    rig.source.run("SELECT pg_create_logical_replication_slot(name, 'pgoutput') FROM unnest('{one,two}'::text[]) name");
    rig.source.run("INSERT INTO t VALUES (2)");
    let start = format!("--set=source.start={}", rig.source.value("SELECT pg_current_wal_lsn()"));
    rig.source.run("INSERT INTO t VALUES (3)");
    let never = ["--snapshot=never", "--set=source.publication=p"];

    rig.once(&[never[0], never[1], "--set=source.slot=one", "--set=source.start=0/1"])
        .expect(1, &["no slot has kept the log"]);
    rig.once(&[never[0], never[1], "--set=source.slot=one", &start]).expect(0, &[]);
    assert_eq!(rig.target.text("SELECT id FROM t"), "3");
    rig.once(&[never[0], never[1], "--set=source.slot=two", "--name=two", "--set=target.rename_tables.public.t=t2"])
        .expect(0, &[]);
    assert_eq!(rig.target.text("SELECT id FROM t2"), "2;3");
}

#[test]
fn a_copy_that_waits_for_its_target_gives_way_to_ddl() {
    let rig = Rig {
        source: Server::start(&[]).create_database(),
        target: Target::new(Kind::Postgres, || Server::start(&[])),
    };
    rig.source.run("CREATE TABLE t AS SELECT i AS id, repeat(md5(i::text), 50) AS v FROM generate_series(1, 150000) i; ALTER TABLE t ADD PRIMARY KEY (id)");
    let running = rig.start("run", &["--once", "--set=source.snapshot_chunk_bytes=1000000000"]);
    running.wait_for("INFO copying");
    let loader = rig.target.text("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2");
    let loader = Pid::from_raw(loader.parse().unwrap()).unwrap();
    kill_process(loader, Signal::STOP).unwrap();
    wait_until("the copy's lock", || {
        rig.source.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'") == "1"
    });
    let altered = rig.source.try_rows("SET lock_timeout = '60s'; ALTER TABLE t ALTER v SET NOT NULL");
    kill_process(loader, Signal::CONT).unwrap();
    altered.unwrap();
    running.wait().expect(0, &["gave way"]);
    assert_eq!(rig.target.text("SELECT count(DISTINCT id) FROM t"), "150000");
}
