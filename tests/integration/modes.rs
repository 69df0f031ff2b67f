//! The write modes that keep what the source has let go of.

use crate::rig::{Kind, Rig, Source, for_every_route};

for_every_route!(each_mode_keeps_its_record_through_changes_migrations_and_copies);

const TABLES: [&str; 3] = ["soft", "hist", "log"];
const FLAGS: &[&str] = &[
    "--set=target.writes.public.soft=soft-delete",
    "--set=target.writes.public.hist=history",
    "--set=target.writes.public.log=append",
];
const FLAGGED: &str = "CASE WHEN _logwake_deleted THEN 1 ELSE 0 END";
const OPEN: &str = "CASE WHEN _logwake_valid_to IS NULL THEN 1 ELSE 0 END";

fn each_mode_keeps_its_record_through_changes_migrations_and_copies(rig: &Rig<impl Source>) {
    let step = |script: &str| {
        TABLES.iter().for_each(|table| rig.source.run(&script.replace('$', table)));
        rig.once(FLAGS).expect(0, &[]);
        rig.verify(FLAGS).expect(0, &[]);
    };
    let soft = || rig.target.cells("soft", &format!("id, v, {FLAGGED}"));
    let history = || rig.target.cells("hist", &format!("id, v, {OPEN}"));
    let log = || rig.target.text("SELECT _logwake_op, CAST(id AS text) FROM public.log ORDER BY _logwake_version, id");

    step("CREATE TABLE $ (id int PRIMARY KEY, v int); INSERT INTO $ VALUES (1, 10), (2, 20)");
    step(
        "UPDATE $ SET v = 11 WHERE id = 1;\nUPDATE $ SET v = 12 WHERE id = 1;\nUPDATE $ SET v = 21 WHERE id = 2;\nDELETE FROM $ WHERE id = 2",
    );
    assert_eq!(soft(), "1|12|0;2|21|1");
    assert_eq!(history(), "1|10|0;1|11|0;1|12|1;2|20|0;2|21|0");
    assert_eq!(log(), "r|1;r|2;u|1;u|1;u|2;d|2");
    let gaps = "SELECT CAST(count(*) AS text) FROM public.hist a JOIN public.hist b ON a.id = b.id AND b.v = a.v + 1
                WHERE a._logwake_valid_to = b._logwake_valid_from AND a._logwake_valid_from <= a._logwake_valid_to";
    assert_eq!(rig.target.text(gaps), "3");

    step("INSERT INTO $ VALUES (2, 25);\nUPDATE $ SET id = 3 WHERE id = 1");
    assert_eq!(soft(), "1|12|1;2|25|0;3|12|0");
    assert_eq!(history(), "1|10|0;1|11|0;1|12|0;2|20|0;2|21|0;2|25|1;3|12|1");
    assert!(log().ends_with("d|2;c|2;d|1;c|3"), "{}", log());

    let before = (soft(), history());
    step("ALTER TABLE $ ADD w int DEFAULT 7");
    rig.command("resync", FLAGS).expect(0, &[]);
    step("SELECT 1");
    assert_eq!((soft(), history()), before);

    step("TRUNCATE $;\nINSERT INTO $ VALUES (4, 40, 0)");
    assert_eq!(soft(), "1|12|1;2|25|1;3|12|1;4|40|0");
    assert!(history().ends_with("2|25|0;3|12|0;4|40|1"), "{}", history());
    assert!(log().ends_with("t|NULL;c|4"), "{}", log());
}

#[test]
fn a_history_has_the_commit_times_of_the_source_and_no_state_that_never_committed() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0)";
    let rig = Rig::on(&crate::rig::Server::start(&["track_commit_timestamp=on"]), Kind::Postgres, setup);
    rig.once(&["--write=history"]).expect(0, &[]);
    rig.source.run("BEGIN; UPDATE t SET v = 1; UPDATE t SET v = 2; COMMIT");
    rig.once(&["--write=history"]).expect(0, &[]);
    assert_eq!(rig.target.cells("t", "v"), "0;2");
    assert_eq!(
        rig.target.text("SELECT extract(epoch FROM _logwake_valid_from) FROM t WHERE v = 2"),
        rig.source.value("SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin)) FROM t")
    );
}

#[test]
fn a_value_that_the_log_leaves_out_is_in_every_state() {
    let server = crate::rig::Server::start(&[]);
    for mode in ["--write=soft-delete", "--write=history", "--write=append"] {
        let setup =
            "CREATE TABLE t (id int PRIMARY KEY, v int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                     INSERT INTO t VALUES (1, 0, repeat('x', 9000))";
        let rig = Rig::on(&server, Kind::DuckDb, setup);
        rig.once(&[mode]).expect(0, &[]);
        rig.source.run("UPDATE t SET v = 1;\nUPDATE t SET v = 2;\nUPDATE t SET id = 2");
        rig.once(&[mode]).expect(0, &[]);
        assert_eq!(
            rig.target.text("SELECT DISTINCT CAST(length(big) AS text) FROM public.t WHERE v IS NOT NULL"),
            "9000"
        );
        rig.verify(&[mode]).expect(0, &[]);
    }
}
