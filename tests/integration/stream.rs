//! The stream's duties to its source, and transactions that strain it.

use rustix::process::Signal;

use crate::rig::{Kind, Rig, Server, Target, for_every_target, wait_until};

for_every_target!(a_transaction_larger_than_the_queue_lands_whole);

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text)";

fn a_transaction_larger_than_the_queue_lands_whole(kind: Kind) {
    let rig = Rig::new(kind, TABLE);
    let running = rig.stream(&[]);
    rig.source.run("INSERT INTO t SELECT i, repeat(md5(i::text), 30) FROM generate_series(1, 60000) i");
    wait_until("the transaction", || match rig.target.text("SELECT CAST(count(*) AS text) FROM public.t").as_str() {
        "0" => false,
        count => count == "60000" || panic!("a reader saw {count} rows"),
    });
    running.stop().expect(0, &[]);
}

#[test]
fn a_transaction_that_began_before_the_checkpoint_and_commits_after_it_arrives() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    rig.sync(&[]);
    let mut slow = rig.source.connect();
    slow.batch_execute("BEGIN; INSERT INTO t VALUES (0)").unwrap();
    for id in 1..5 {
        // A commit that is not even flushed yet still counts for --once.
        rig.source.run(&format!("SET synchronous_commit = off; INSERT INTO t VALUES ({id})"));
        rig.sync(&[]);
    }
    slow.batch_execute("COMMIT").unwrap();
    rig.sync(&[]);
}

#[test]
fn a_stalled_target_neither_loses_the_connection_nor_lets_the_slot_move() {
    let source = Server::start(&["wal_sender_timeout = 2s"]).create_database();
    let rig = Rig { source, target: Target::new(Kind::Postgres, || Server::start(&[])) };
    rig.source.run(TABLE);
    let running = rig.stream(&[]);
    let mut blocker = rig.target.postgres().connect();
    blocker.batch_execute("BEGIN; LOCK t").unwrap();
    let before = rig.source.value("SELECT pg_current_wal_lsn()");
    rig.source.run(
        "INSERT INTO t VALUES (0);\nINSERT INTO t SELECT i, repeat(md5(i::text), 30) FROM generate_series(1, 100000) i",
    );

    let since = rig.source.value("SELECT now()");
    let has_reported = format!("SELECT reply_time > timestamptz '{since}' + '6s' FROM pg_stat_replication");
    wait_until("status updates well past the timeout", || rig.source.value(&has_reported) == "t");
    assert_eq!(rig.source.value(&format!("SELECT confirmed_flush_lsn <= '{before}' FROM pg_replication_slots")), "t");
    // The statement at the target is still blocked.
    rig.source.server.restart(Signal::INT);
    running.stop().expect(0, &[]).lacks("retrying");
    drop(blocker);
    rig.sync(&[]);
}

#[test]
fn an_idle_pipeline_lets_the_source_drop_its_log() {
    let rig = Rig::new(Kind::DuckDb, TABLE);
    let running = rig.stream(&[]);
    let elsewhere = rig.source.server.create_database();
    elsewhere.run("CREATE TABLE noise AS SELECT repeat(md5(i::text), 30) FROM generate_series(1, 50000) i");
    assert!(rig.status()["retained_bytes"].as_u64().unwrap() > 40_000_000);
    wait_until("the slot to move", || {
        elsewhere.run("CHECKPOINT");
        std::thread::sleep(std::time::Duration::from_millis(500));
        rig.status()["retained_bytes"].as_u64().unwrap() < 17_000_000
    });
    assert_eq!(rig.status()["lag_seconds"], 0.0);
    running.kill();
    rig.source.run("INSERT INTO t VALUES (1)");
    rig.sync(&[]);
}

#[test]
fn the_source_can_shut_down_and_the_pipeline_resumes() {
    let rig = Rig::new(Kind::Sqlite, TABLE);
    let running = rig.stream(&[]);
    rig.source.server.restart(Signal::INT);
    rig.source.run("INSERT INTO t VALUES (1)");
    rig.wait_until_equal();
    running.stop().expect(0, &["retrying"]);
}

#[test]
fn a_source_in_another_encoding_arrives_as_the_same_text() {
    let server = Server::start(&[]);
    let rig =
        Rig { source: server.create_database_in("LATIN9"), target: Target::new(Kind::Postgres, || server.clone()) };
    rig.source.run("CREATE TABLE größe (é text PRIMARY KEY, j jsonb); INSERT INTO größe VALUES ('€', '\"ü\"')");
    rig.sync(&[]);
    rig.source.run("INSERT INTO größe VALUES ('œ', '\"ß\"')");
    rig.sync(&[]);
}

#[test]
fn a_given_publications_filter_and_columns_hold_on_both_paths_since_15() {
    let rig = Rig::new(
        Kind::Postgres,
        "CREATE TABLE t (id int PRIMARY KEY, doc text, secret text); ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
         CREATE TABLE unpublished (v int);
         INSERT INTO t VALUES (1, repeat('1', 9000), 's'), (11, 'in', 's'), (12, 'leaves', 's');
         CREATE PUBLICATION \"My Pub\" FOR TABLE t (id, doc) WHERE (id > 10);",
    );
    let flags = ["--set=source.publication=My Pub"];
    rig.once(&flags).expect(0, &[]);
    rig.source.run("INSERT INTO t VALUES (4, 'out'), (14, 'in'); UPDATE t SET id = 5 WHERE id = 14");
    rig.once(&flags).expect(0, &[]).lacks(" again: ");
    assert_eq!(rig.target.text("SELECT * FROM t ORDER BY id"), "11|in;12|leaves");
    rig.source
        .run("UPDATE t SET id = 2 WHERE id = 12; UPDATE t SET id = 13 WHERE id = 1; INSERT INTO t VALUES (3, 'out')");
    rig.once(&flags).expect(0, &["entered the publication's filter"]);
    assert_eq!(rig.target.text("SELECT id, length(doc) FROM t ORDER BY id"), "11|2;13|9000");
}

#[test]
fn a_partition_truncated_under_a_publication_via_the_root_is_noticed() {
    let rig = Rig::new(
        Kind::Sqlite,
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t_rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES (1), (2);
         CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);",
    );
    let flags = ["--set=source.publication=p"];
    rig.sync(&flags);
    rig.source.run("UPDATE t SET id = 3 WHERE id = 2");
    rig.sync(&flags).lacks(" again: ");
    rig.source.run("TRUNCATE t_1");
    rig.sync(&flags).expect(0, &["may have been truncated"]);
}
