//! Rows that a target rejects are set aside, and can be applied later.

use crate::rig::{Kafka, Kind, Rig, for_every_target};

for_every_target!(the_rest_lands_and_a_replay_spares_newer_rows);

const SETUP: &str = "CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(20)); INSERT INTO t VALUES (1, 1), (2, 2)";
const TABLE: &[&str] = &["--set=target.dead_letters=table"];

fn the_rest_lands_and_a_replay_spares_newer_rows(kind: Kind) {
    let rig = Rig::new(kind, SETUP);
    rig.target.run("CREATE TABLE public.t (id int PRIMARY KEY, v int CHECK (v < 100), note varchar(20))");
    rig.sync(TABLE);
    rig.source.run("INSERT INTO t VALUES (3, 3), (4, 400), (5, 500), (6, 600); UPDATE t SET v = v * 100 WHERE id = 2");
    rig.once(&[]).expect(1, &["public.t"]);
    rig.once(TABLE).expect(0, &["dead letter"]);
    assert_eq!(rig.target.cells("t", "id, v"), "1|1;2|2;3|3");
    rig.verify(&[]).expect(1, &["3 missing", "1 different"]);

    rig.source.run("UPDATE t SET v = 5 WHERE id = 5; DELETE FROM t WHERE id = 6");
    rig.once(TABLE).expect(0, &[]);
    rig.command("replay", TABLE).expect(1, &["0 applied, 2 superseded by newer changes, 2 still rejected"]);

    rig.target.run("CREATE TABLE public.lax (id int PRIMARY KEY, v int, note varchar(20))");
    rig.target
        .run("INSERT INTO public.lax SELECT * FROM public.t; DROP TABLE public.t; ALTER TABLE public.lax RENAME TO t");
    rig.command("replay", TABLE).expect(0, &["2 applied"]);
    rig.assert_equal();
    rig.command("replay", TABLE).expect(0, &["0 applied"]);
}

#[test]
fn a_file_or_a_topic_gets_each_letter_with_its_reason_and_no_masked_value() {
    let (folder, kafka) = (tempfile::tempdir().unwrap(), Kafka::shared());
    let (path, topic) = (folder.path().join("letters.jsonl"), kafka.prefix());
    for place in [format!("file:{}", path.display()), kafka.url(&topic)] {
        let rig = Rig::new(Kind::Postgres, SETUP);
        let flags = [&format!("--set=target.dead_letters={place}"), "--set=transforms.public.t.mask.note=redact"];
        rig.once(&flags).expect(0, &[]);
        rig.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (v < 100)");
        rig.source.run("INSERT INTO t VALUES (3, 300, 'secret'), (4, 4, 'secret')");
        rig.once(&flags).expect(0, &[]).lacks("secret");
        assert_eq!(rig.target.cells("t", "id"), "1;2;4");
    }
    let sent = kafka.records(&topic).into_iter().map(|record| record.value.unwrap()).collect::<Vec<_>>().concat();
    for letter in [std::fs::read(path).unwrap(), sent] {
        let letter: serde_json::Value = serde_json::from_slice(&letter).unwrap();
        assert_eq!(letter["row"], serde_json::json!({"id": "3", "v": "300", "note": "***"}));
        assert!(letter["reason"].as_str().unwrap().contains("small"), "{letter}");
    }
}

#[test]
fn a_value_that_the_target_cannot_hold_is_a_letter_in_a_copy_too() {
    let rig = Rig::new(
        Kind::DuckDb,
        "CREATE TABLE t (id int PRIMARY KEY, v numeric(5,2)); INSERT INTO t VALUES (1, 1), (2, 'NaN')",
    );
    rig.once(TABLE).expect(0, &["dead letter"]);
    assert_eq!(rig.target.cells("t", "id"), "1");
    rig.source.run("UPDATE t SET v = 2");
    rig.sync(TABLE);
    rig.command("replay", TABLE).expect(0, &["1 superseded"]);
    rig.assert_equal();
}

#[test]
fn a_replay_follows_its_columns_and_lands_rows_that_swapped_a_unique_value() {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY, u int, a int, b int); INSERT INTO t VALUES (1, 1, 0, 0), (2, 2, 0, 0)";
    let rig = Rig::new(Kind::Postgres, setup);
    rig.sync(TABLE);
    rig.target.run("ALTER TABLE t ADD UNIQUE (u), ADD CONSTRAINT small CHECK (a < 100)");
    rig.source.run("UPDATE t SET u = 3 - u, a = 100 + id, b = 7");
    rig.once(TABLE).expect(0, &["dead letter"]);
    for change in ["DROP b", "RENAME a TO c", "ADD a int DEFAULT 5", "ADD b int DEFAULT 6"] {
        rig.source.run(&format!("ALTER TABLE t {change}"));
        rig.once(TABLE).expect(0, &[]).lacks("copying");
    }
    rig.target.run("ALTER TABLE t DROP CONSTRAINT small");
    rig.command("replay", TABLE).expect(0, &["2 applied"]);
    assert_eq!(rig.target.cells("t", "id, u, c, a, b"), "1|2|101|5|6;2|1|102|5|6");
}

#[test]
fn a_copied_row_that_is_rejected_is_superseded_whatever_form_its_key_is_stored_in() {
    let rig = Rig::new(Kind::Sqlite, "CREATE TABLE t (id bool PRIMARY KEY, v int); INSERT INTO t VALUES (true, 100)");
    rig.target.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER CHECK (v < 100))");
    rig.once(TABLE).expect(0, &["dead letter"]);
    rig.source.run("UPDATE t SET v = 1");
    rig.once(TABLE).expect(0, &[]);
    rig.command("replay", TABLE).expect(0, &["0 applied, 1 superseded"]);
}

#[test]
fn a_table_with_no_key_is_not_repaired_under_its_letters() {
    let rig = Rig::new(Kind::Postgres, "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL");
    rig.sync(TABLE);
    rig.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (v < 100)");
    rig.source.run("INSERT INTO t VALUES (100)");
    rig.once(TABLE).expect(0, &["dead letter"]);
    rig.target.run("ALTER TABLE t DROP CONSTRAINT small");
    rig.verify(&["--repair"]).expect(1, &["logwake replay"]);
    rig.command("replay", TABLE).expect(0, &["1 applied"]);
    rig.assert_equal();
}
