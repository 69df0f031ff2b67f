//! Columns that are chosen, renamed, masked, cast and computed, and rows that are filtered.

use hmac::{Hmac, KeyInit, Mac};

use crate::rig::{Kind, Rig, Source, for_every_route};

for_every_route!(a_table_lands_in_the_shape_that_is_asked_for, a_mask_outlasts_a_swap_and_an_absence);

const KEY: &str = "sixteen letters or more";
const SETUP: &str = "
CREATE TABLE t (id int PRIMARY KEY, region varchar(9), email varchar(40), card varchar(40), pin varchar(40),
                notes varchar(40), price decimal(6,2), quantity int);
INSERT INTO t VALUES (1, 'eu', 'secret@one', 'secret card', 'secret pin', 'secret note', 1.50, 2),
                     (2, 'us', 'secret@two', NULL, NULL, NULL, 2.25, 4);";
const FLAGS: &[&str] = &[
    "--set=mask_key=sixteen letters or more",
    "--set=transforms.public.t.exclude=notes",
    "--set=transforms.public.t.rename.region=area",
    "--set=transforms.public.t.mask.email=hash",
    "--set=transforms.public.t.mask.card=redact",
    "--set=transforms.public.t.mask.pin=null",
    "--set=transforms.public.t.cast.quantity=text",
    "--set=transforms.public.t.cast.cents=bigint",
    "--set=transforms.public.t.compute.cents=to_int(price * quantity * 100)",
    "--set=transforms.public.t.filter=region == \"eu\"",
];

fn hash(text: &str) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(text).finalize().into_bytes(),
    )
}

fn a_table_lands_in_the_shape_that_is_asked_for(rig: &Rig<impl Source>) {
    let step = |script: &str| {
        rig.source.run(script);
        rig.once(FLAGS).expect(0, &[]).lacks("secret");
        rig.verify(FLAGS).expect(0, &[]);
        rig.target.cells("t", "id, area, email, card, pin, quantity, cents")
    };
    assert_eq!(step(SETUP), format!("1|eu|{}|***|NULL|2|300", hash("secret@one")));
    assert!(rig.target.try_rows("SELECT t.notes FROM public.t AS t").is_err());
    let second = format!("2|eu|{}|NULL|NULL|4|900", hash("secret@two"));
    assert_eq!(step("UPDATE t SET region = 'us' WHERE id = 1; UPDATE t SET region = 'eu' WHERE id = 2"), second);
    rig.source.run("ALTER TABLE t RENAME COLUMN email TO address; UPDATE t SET quantity = 5");
    rig.once(FLAGS).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "address, cents"), format!("{}|1125", hash("secret@two")));
}

fn a_mask_outlasts_a_swap_and_an_absence(rig: &Rig<impl Source>) {
    let step = |script: &str, tables: &str| {
        rig.source.run(script);
        rig.once(&["--set=transforms.public.t.mask.card=redact", tables]).expect(0, &[]);
    };
    step(&format!("{SETUP} CREATE TABLE next (id int PRIMARY KEY, card varchar(40));"), "--tables=*");
    match rig.source.database_url().starts_with("mysql") {
        true => step("RENAME TABLE t TO old, next TO t", "--tables=*"),
        false => step("ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t", "--tables=*"),
    }
    assert_eq!(rig.target.cells("old", "id, card"), "1|***;2|NULL");
    step("UPDATE old SET card = 'secret too'", "--tables=!public.old");
    step("SELECT 1", "--tables=*");
    assert_eq!(rig.target.cells("old", "id, card"), "1|***;2|***");
}

#[test]
fn a_row_that_is_gone_before_its_large_value_is_read_keeps_the_last_one() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 1, repeat('x', 9000)), (2, 0, repeat('x', 9000))";
    let (rig, flags) =
        (Rig::new(Kind::Sqlite, setup), ["--set=transforms.public.t.filter=v > 0", "--write=soft-delete"]);
    rig.once(&flags).expect(0, &[]);
    rig.source.run("UPDATE t SET v = 2;\nDELETE FROM t");
    rig.once(&flags).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "id, v, length(big), _logwake_deleted"), "1|2|9000|1");
}

#[test]
fn a_hidden_value_reaches_no_topic() {
    let rig = crate::kafka::rig(Kind::Sqlite, FLAGS, &format!("{SETUP} ALTER TABLE t REPLICA IDENTITY FULL"));
    rig.once(&[]).expect(0, &[]);
    rig.source.run("UPDATE t SET quantity = 3;\nALTER TABLE t ALTER notes SET DEFAULT 'secret';\nDELETE FROM t");
    rig.once(&[]).expect(0, &[]);
    let records = [rig.source.topic("t"), rig.source.control()].map(|topic| rig.source.kafka.records(&topic)).concat();
    let text = |bytes: &Option<Vec<u8>>| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into_owned();
    let all: String = records
        .iter()
        .map(|record| format!("{}{}{:?}", text(&record.key), text(&record.value), record.headers))
        .collect();
    assert!(all.contains(&hash("secret@one")) && !all.contains("secret"), "{all}");
}

#[test]
fn a_row_that_enters_the_filter_brings_the_values_that_the_log_leaves_out() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 0, repeat('x', 9000))";
    let (rig, flags) = (Rig::new(Kind::Sqlite, setup), ["--set=transforms.public.t.filter=v > 0"]);
    rig.once(&flags).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "id"), "");
    rig.source.run("UPDATE t SET v = 1");
    rig.sync(&flags);
}

#[test]
fn a_change_of_transforms_copies_the_table_again() {
    let rig = Rig::new(Kind::Sqlite, SETUP);
    rig.sync(&[]);
    rig.verify(FLAGS).expect(1, &["other transforms"]);
    rig.once(FLAGS).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "id, card"), "1|***");
    assert!(!rig.target.text("SELECT * FROM t").contains("secret"));
    rig.sync(&[]);
}

#[test]
fn a_transform_that_cannot_work_says_why_before_anything_is_copied() {
    let rig = Rig::new(Kind::Sqlite, SETUP);
    for (setting, status, message) in [
        ("mask.emial=redact", 1, "emial"),
        ("exclude=nots", 1, "nots"),
        ("mask.email=hash", 2, "mask_key"),
        ("mask.id=redact", 1, "key"),
        ("exclude=id", 1, "key"),
        ("rename.region=email", 1, "email"),
        ("filter=region = 'eu'", 2, "can't read the expression"),
        ("filter=regoin == \"eu\"", 1, "regoin"),
        ("cast.price=money", 2, "money"),
    ] {
        rig.once(&[&format!("--set=transforms.public.t.{setting}")]).expect(status, &[message]).lacks("secret");
    }
    rig.once(&["--set=transforms.public.tt.mask.email=redact"]).expect(1, &["public.tt"]);
    rig.once(&["--set=transforms.public.*.mask.Email=redact"]).expect(1, &["did you mean email"]);
    rig.assert_source_untouched();
    rig.once(&["--set=transforms.public.t.cast.email=bigint"]).expect(1, &["email"]).lacks("secret");
    rig.once(&["--set=transforms.public.t.compute.n=parse_int(card)", "--set=transforms.public.t.cast.n=bigint"])
        .expect(1, &["parse_int(card)"])
        .lacks("secret");
}
