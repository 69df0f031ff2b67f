//! Tables that the user made at the target.

use crate::rig::{Kind, Rig, Server, Target, for_every_target};

for_every_target!(
    unique_indexes_wider_types_and_own_columns_survive_any_batch,
    a_row_that_the_target_refuses_stops_the_pipeline_and_is_not_lost,
    rows_that_were_there_are_kept_or_replaced_only_on_request,
    a_type_that_would_round_is_refused,
    a_table_that_is_remade_or_emptied_is_copied_again,
    a_column_that_the_user_adds_survives_updates_and_new_types,
    a_copy_that_somebody_changed_stops_where_it_would_go_wrong,
);

fn unique_indexes_wider_types_and_own_columns_survive_any_batch(kind: Kind) {
    let rig = Rig::new(
        kind,
        "CREATE TABLE t (id int PRIMARY KEY, seat text UNIQUE, doc text, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
         ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 'p', repeat('1', 9000), 1), (2, 'q', repeat('2', 9000), 2), (3, 'r', 'small', 3);",
    );
    let stored = if kind == Kind::Postgres { "STORED" } else { "" };
    let short = if kind == Kind::MySql { "varchar(9)" } else { "text" };
    rig.target.run(&format!(
        "CREATE TABLE public.t (note {short} DEFAULT 'new', n bigint, doc text, seat {short} UNIQUE, id bigint PRIMARY KEY,
           twice bigint GENERATED ALWAYS AS (n * 2) {stored});
         CREATE VIEW public.notes AS SELECT id, note FROM public.t"
    ));
    rig.sync(&[]);
    rig.target.run("UPDATE public.t SET note = 'was ' || id");
    rig.source.run(
        "UPDATE t SET seat = 'tmp' WHERE id = 1; UPDATE t SET seat = 'p' WHERE id = 2; UPDATE t SET seat = 'q' WHERE id = 1;
         UPDATE t SET id = 4, n = 9 WHERE id = 3; INSERT INTO t VALUES (3, 'r2', 'x', 0);",
    );
    rig.sync(&[]);
    let notes = "SELECT note FROM public.notes ORDER BY id";
    assert_eq!(rig.target.text(notes), "was 1;was 2;new;was 3");

    rig.source.run("ALTER TABLE t ALTER seat TYPE text USING seat || '!'; DELETE FROM t WHERE id = 2");
    rig.sync(&[]).expect(0, &["copying public.t again"]);
    assert_eq!(rig.target.text(notes), "was 1;new;was 3");
}

#[test]
fn foreign_keys_and_triggers_stay_out_of_the_way() {
    let tables = "CREATE TABLE public.parent (id int PRIMARY KEY);
        CREATE TABLE public.child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);";
    for (kind, trigger) in [
        (Kind::Sqlite, "CREATE TRIGGER audit AFTER INSERT ON child BEGIN INSERT INTO audit VALUES (1); END"),
        (
            Kind::Postgres,
            "ALTER TABLE child ALTER id ADD GENERATED ALWAYS AS IDENTITY (START 50);
             CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (1); RETURN NULL; END';
             CREATE TRIGGER audit AFTER INSERT ON child EXECUTE FUNCTION note()",
        ),
    ] {
        let rig = Rig::new(kind, &format!("{tables} INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2)"));
        rig.target.run(&format!("{tables} CREATE TABLE audit (v int); {trigger}"));
        rig.sync(&[]);
        rig.source.run("INSERT INTO parent VALUES (3); INSERT INTO child VALUES (3, 3); DELETE FROM parent WHERE id = 1; UPDATE parent SET id = id");
        rig.sync(&[]);
        assert_eq!(rig.target.text("SELECT count(*) FROM audit"), "0");
        rig.target.run("INSERT INTO child (parent) VALUES (2)");
        assert_eq!(rig.target.text("SELECT count(*) FROM audit"), "1");
    }
    let rig = Rig::new(Kind::DuckDb, tables);
    rig.target.run(&tables.replace("REFERENCES parent ON DELETE CASCADE", "REFERENCES public.parent"));
    rig.once(&[]).expect(1, &["public.parent at the target", "public.child at the target", "foreign key"]);
}

fn a_row_that_the_target_refuses_stops_the_pipeline_and_is_not_lost(kind: Kind) {
    let rig = Rig::new(kind, "CREATE TABLE t (id int PRIMARY KEY, v int)");
    rig.target.run("CREATE TABLE public.t (id int, v int CHECK (v < 10))");
    rig.sync(&[]);
    rig.source.run("INSERT INTO t VALUES (1, 11);\nINSERT INTO t VALUES (2, 1)");
    let finished = rig.once(&[]).expect(1, &["table public.t", "remedy", "the slot logwake_"]);
    assert!(finished.stderr.to_lowercase().contains("check constraint"), "{}", finished.stderr);
    assert_eq!(rig.target.text("SELECT CAST(count(*) AS text) FROM public.t"), "0");
    rig.target.run("DROP TABLE public.t; CREATE TABLE public.t (id int, v int)");
    rig.sync(&[]);
}

#[test]
fn a_refusal_names_its_own_table_and_not_one_that_was_written_after_it() {
    let rig = Rig::new(Kind::Postgres, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)");
    rig.sync(&[]);
    rig.target.run("ALTER TABLE a ADD CHECK (id < 9)");
    for rows in [1, 100_000] {
        rig.source.run(&format!(
            "DELETE FROM a; INSERT INTO a VALUES (9); DELETE FROM b; INSERT INTO b SELECT generate_series(1, {rows})"
        ));
        rig.once(&[]).expect(1, &["table public.a", "target.types.public.a.COLUMN"]).lacks("table public.b");
        assert_eq!(rig.target.text("SELECT CAST(count(*) AS text) FROM b"), "0");
    }
}

#[test]
fn text_that_is_too_long_in_the_targets_encoding_is_refused_and_not_cut() {
    let server = Server::start(&[]);
    let rig =
        Rig { source: server.create_database(), target: Target::Postgres(server.create_database_in("SQL_ASCII")) };
    rig.source.run("CREATE DOMAIN code AS varchar(2)");
    let cases = [("varchar(2)", "äö"), ("char(2)", "äö"), ("code", "äö"), ("varchar(2)[]", "{äö}")];
    for (number, (sql_type, value)) in cases.into_iter().enumerate() {
        rig.source.run(&format!("CREATE TABLE t{number} (id int PRIMARY KEY, v {sql_type})"));
        let flags = [&*format!("--tables=public.t{number}"), &*format!("--name=t{number}")];
        rig.once(&flags).expect(0, &[]);
        rig.source.run(&format!("INSERT INTO t{number} VALUES (1, '{value}')"));
        rig.once(&flags).expect(1, &["too long"]);
    }
}

#[test]
fn a_row_with_no_key_is_found_where_the_target_pads_it_otherwise() {
    let server = Server::start(&[]);
    let rig =
        Rig { source: server.create_database_in("SQL_ASCII"), target: Target::Postgres(server.create_database()) };
    rig.source.run("CREATE TABLE t (v char(5)); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES ('äö')");
    rig.once(&[]).expect(0, &[]);
    rig.source.run("DELETE FROM t");
    rig.sync(&[]);
}

#[test]
fn a_rule_that_always_acts_does_not_see_a_small_batch() {
    let rig = Rig::new(Kind::Postgres, "CREATE TABLE t (id int PRIMARY KEY)");
    rig.sync(&[]);
    rig.target.run("CREATE RULE idle AS ON INSERT TO t DO INSTEAD NOTHING; ALTER TABLE t ENABLE ALWAYS RULE idle");
    rig.source.run("INSERT INTO t VALUES (1)");
    rig.sync(&[]);
}

fn rows_that_were_there_are_kept_or_replaced_only_on_request(kind: Kind) {
    let rig = Rig::new(kind, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'source')");
    rig.target
        .run("CREATE TABLE public.t (id int, v text); INSERT INTO public.t VALUES (1, 'own'), (2, 'own'), (3, 'own')");
    rig.once(&[]).expect(1, &["holds rows that this pipeline didn't write", "target.existing=keep"]);
    rig.once(&["--set=target.existing=keep"]).expect(0, &[]);
    rig.source.run("INSERT INTO t VALUES (2, 'later')");
    rig.once(&[]).expect(0, &[]);
    assert_eq!(rig.target.text("SELECT v FROM public.t ORDER BY id"), "source;later;own");

    rig.source.run("TRUNCATE t");
    rig.once(&[]).expect(1, &["must be emptied"]);
    rig.source.run("ALTER TABLE t ALTER v TYPE text USING v || '!'");
    rig.once(&["--set=target.existing=keep"]).expect(1, &["target.existing=replace"]);
    rig.sync(&["--set=target.existing=replace"]);
}

fn a_type_that_would_round_is_refused(kind: Kind) {
    let rig = Rig::new(kind, "CREATE TABLE t (id int PRIMARY KEY, price numeric(30,4), absent int)");
    rig.target.run("CREATE TABLE public.t (id int, price numeric(30,2), needed int NOT NULL)");
    rig.once(&[]).expect(1, &["can't hold every numeric(30,4) exactly", "column absent of", "column needed of"]);
    rig.assert_source_untouched();
}

#[test]
fn a_key_whose_collation_merges_values_is_refused() {
    for (kind, table) in [
        (Kind::Sqlite, "CREATE TABLE t (k text COLLATE NOCASE PRIMARY KEY)"),
        (Kind::DuckDb, "CREATE TABLE public.t (k text COLLATE NOCASE)"),
        (
            Kind::Postgres,
            "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false); CREATE TABLE t (k text COLLATE loose)",
        ),
    ] {
        let rig = Rig::new(kind, "CREATE TABLE t (k text PRIMARY KEY)");
        rig.target.run(table);
        rig.once(&[]).expect(1, &["collation"]);
    }
}

#[test]
fn sqlite_tells_keys_apart_whatever_their_columns_collation() {
    let rig = Rig::new(Kind::Sqlite, "CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('k'), ('K')");
    rig.target.run("CREATE TABLE t (k text COLLATE NOCASE)");
    rig.sync(&[]);
    rig.source.run("DELETE FROM t WHERE k = 'K'");
    rig.sync(&[]);
}

fn a_copy_that_somebody_changed_stops_where_it_would_go_wrong(kind: Kind) {
    let rig =
        Rig::new(kind, "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (2)");
    rig.sync(&[]);
    rig.target.run("UPDATE public.t SET v = 9 WHERE v = 1");
    rig.source.run("DELETE FROM t WHERE v = 1");
    rig.once(&[]).expect(1, &["are not at the target", "resync --tables 'public.t'"]);
    rig.command("resync", &["--tables=public.t"]).expect(0, &[]);
    rig.sync(&[]);
}

#[test]
fn postgres_gets_the_sources_own_types_under_the_new_schema() {
    let rig = Rig::new(
        Kind::Postgres,
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN small AS numeric(4,1) CHECK (VALUE < 9); CREATE TYPE spot AS (m mood[], s small);
         CREATE TABLE t (id int PRIMARY KEY, p spot, v varchar(3)[]); INSERT INTO t VALUES (1, ROW('{calm}', 1), '{a}')",
    );
    for _ in 0..2 {
        rig.once(&["--set=target.rename_schemas.public=shop", "--set=target.rename_tables.public.t=things"])
            .expect(0, &[]);
    }
    let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid IN ('shop.things'::regclass, 'shop.spot'::regclass) AND attnum > 0 ORDER BY attname";
    assert_eq!(rig.target.text(types), "integer;shop.mood[];shop.spot;shop.small;character varying(3)[]");
    assert_eq!(rig.target.text("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'shop'::regnamespace AND contype <> 'n'"), "PRIMARY KEY (id)");
}

#[test]
fn json_that_duckdb_cannot_hold_names_its_column() {
    let rig = Rig::new(
        Kind::DuckDb,
        r#"CREATE TABLE t (id int PRIMARY KEY, doc json); INSERT INTO t VALUES (1, '"\ud800"')"#,
    );
    rig.once(&[]).expect(1, &["table public.t", "column doc has JSON", "target.types"]);
    rig.sync(&["--set=target.types.public.t.doc=text"]);
}

fn a_table_that_is_remade_or_emptied_is_copied_again(kind: Kind) {
    let rig = Rig::new(kind, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    rig.sync(&[]);
    for damage in ["DROP TABLE public.t; CREATE TABLE public.t (id int)", "DELETE FROM public.t"] {
        rig.target.run(damage);
        rig.sync(&[]);
    }
    rig.source.run("DELETE FROM t");
    rig.sync(&[]);
    rig.sync(&[]).lacks("copying");
}

fn a_column_that_the_user_adds_survives_updates_and_new_types(kind: Kind) {
    let rig = Rig::new(kind, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)");
    let running = rig.stream(&[]);
    rig.target.run("ALTER TABLE public.t ADD note text");
    rig.target.run("UPDATE public.t SET note = 'mine'");
    rig.source.run("UPDATE t SET v = 2");
    rig.wait_until_equal();
    running.stop().expect(0, &[]);
    rig.once(&["--set=target.types.public.t.v=text"]).expect(1, &["change its type"]);
    assert_eq!(rig.target.text("SELECT note FROM public.t"), "mine");
}

#[test]
fn no_rows_are_dropped_or_doubled_without_consent() {
    let rig = Rig::new(
        Kind::Sqlite,
        "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1);
         CREATE SCHEMA b; CREATE TABLE b.t (v int PRIMARY KEY);",
    );
    rig.once(&["--tables=public.t", "--snapshot=only"]).expect(0, &[]);
    rig.once(&["--tables=public.t", "--snapshot=never"]).expect(0, &[]);
    rig.once(&["--tables=b.t"]).expect(1, &["holds rows that this pipeline didn't write"]);
    rig.command("drop", &["--yes"]).expect(0, &[]);
    rig.once(&["--tables=public.t", "--set=target.existing=keep"]).expect(1, &["has no key"]);
    assert_eq!(rig.target.text("SELECT v FROM t"), "1");
}
