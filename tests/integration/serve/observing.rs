//! What the API and the metrics say of a pipeline, and the actions that look into its ends.

use serde_json::{Value, json};

use super::{BAG, Home, Serving, ends, pipeline};
use crate::rig::{Flavor, Kind, MySqlServer, Rig, Running, Server, logwake, wait_until};

fn notice(pipeline: &Value, kind: &str) -> String {
    let mut notices = pipeline["notices"].as_array().into_iter().flatten();
    notices.find(|notice| notice["kind"] == kind).map_or(String::new(), |notice| notice["reason"].to_string())
}

#[test]
fn rows_lag_faults_schema_changes_and_what_is_set_aside_are_counted_and_mended() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int, big int); INSERT INTO t VALUES (1, 1), (2, 2); ANALYZE t";
    let rig = Rig::on(&Server::start(&["max_slot_wal_keep_size = 1GB"]), Kind::Postgres, setup);
    let more = "target.dead_letters = 'table'\ntarget.unfit = 'null'\ntarget.types.'public.t.big' = 'smallint'";
    let home = Home::new(&pipeline(r#"'a "b"'"#, &rig.source.url(), &rig.target.url(), more));
    let (serving, name) = (home.serve(), "a%20%22b%22");
    let metric = |series: &str, more: &str| serving.metric(&format!(r#"logwake_{series}{{pipeline="a \"b\""{more}}}"#));
    let table = serving.streaming(name)["tables"][0].take();
    assert!(table["rows_copied"] == 2 && table["estimated_rows"].as_u64() >= Some(2), "{table}");

    rig.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (v < 100)");
    rig.source.run("INSERT INTO t VALUES (3, 300, 0), (4, 4, 99999), (5, 5, 0)");
    let seen = serving.wait(name, |it| it["changes"] == 3);
    assert!(notice(&seen, "dead_letter").contains("small"), "{seen}");
    assert_eq!([metric("dead_letters", ""), metric("substituted_values", "")], [Some(1.0); 2]);
    assert_eq!(metric("rows_total", r#",phase="snapshot""#), Some(2.0));
    assert_eq!(metric("rows_total", r#",phase="stream""#), Some(3.0));
    assert!(metric("bytes_total", "").is_some_and(|bytes| (60.0..200.0).contains(&bytes)));
    assert!(metric("commit_seconds_count", "") >= Some(2.0) && metric("commit_seconds_sum", "") > Some(0.0));
    assert_eq!(metric("pipeline_state", r#",state="running""#), Some(1.0));
    wait_until("no lag", || [metric("lag_seconds", ""), metric("lag_bytes", "")] == [Some(0.0); 2]);
    assert_eq!(metric("retained_log_limit_bytes", ""), Some(f64::from(1 << 30)));
    assert!(metric("retained_log_bytes", "").is_some());

    let verify = |body| {
        serving.call(&format!("POST /api/pipelines/{name}/verify"), body).expect(202, "running");
        serving.wait(name, |it| it["verification"]["verdict"] != "running")["verification"].take()
    };
    let verified = verify(Value::Null);
    assert_eq!((&verified["verdict"], &verified["tables"][0]["missing"]), (&json!("different"), &json!(1)));
    assert_eq!(metric("verification_equal", ""), Some(0.0));
    rig.target.run("ALTER TABLE t DROP CONSTRAINT small");
    assert_eq!(serving.act(name, "replay")["applied"], 1);
    serving.wait(name, |it| it["dead_letters"] == 0);
    rig.target.run("DELETE FROM t WHERE id = 1");
    let repaired = verify(json!({"repair": true}));
    assert_eq!((&repaired["verdict"], &repaired["tables"][0]["repaired"]), (&json!("equal"), &json!(1)));

    rig.source.run("ALTER TABLE t ADD note text; INSERT INTO t VALUES (6)");
    serving.wait(name, |it| notice(it, "schema_change").contains("column note was added") && it["changes"] == 4);
    let retries = metric("retries_total", "");
    rig.source.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots; INSERT INTO t VALUES (7)");
    serving.wait(name, |it| it["changes"] == 5 && it["reason"].is_null() && !notice(it, "error").is_empty());
    assert!(metric("retries_total", "") > retries);

    let resync = |tables| serving.call(&format!("POST /api/pipelines/{name}/resync"), json!({"tables": [tables]}));
    resync("public.u").expect(409, "no such table");
    resync("public.*").expect(200, "public.t");
    serving.wait(name, |it| it["rows_copied"] == 9);
}

#[test]
fn a_draft_is_checked_and_previewed_with_its_masks_and_changes_nothing() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int, email text);
                 INSERT INTO t SELECT i, i * 2, 'hush' FROM generate_series(1, 50000) i";
    let (rig, home) = (Rig::new(Kind::Postgres, setup), Home::new("serve.allow.folders = ['data']"));
    let (serving, mut draft) = (home.serve(), ends(&rig.source.url(), "duckdb:data/a.duckdb"));
    draft["transforms"] = json!({"public.t": {"rename": {"n": "m"}, "cast": {"n": "text"}, "mask": {"email": "redact"}, "filter": "id > 4"}});
    let check = |draft: &Value| serving.call("POST /api/check", json!({"name": "p", "pipeline": draft}));
    let checked = check(&draft).expect(200, r#""problems":[]"#);
    let column = &checked["tables"][0]["columns"][1];
    assert_eq!([&column["name"], &column["target_type"]], ["m", "VARCHAR"]);

    let preview = |table| serving.call("POST /api/preview", json!({"name": "p", "pipeline": draft, "table": table}));
    let shown = preview("public.t").expect(200, "");
    assert_eq!((&shown["columns"], &shown["rows"][0]), (&json!(["id", "m", "email"]), &json!(["5", "10", "***"])));
    assert_eq!(shown["rows"].as_array().unwrap().len(), 10);
    preview("public.u").expect(400, "no table");
    check(&ends(&(rig.source.url() + "x"), &(rig.target.url() + "y"))).expect(200, "target: ");
    rig.assert_source_untouched();
    assert_eq!(std::fs::read_dir(home.path("data")).unwrap().count(), 0);
}

#[test]
fn mysqls_lag_is_known_while_it_is_paused() {
    let server = MySqlServer::start(Flavor::MySql, &[]);
    let rig = Rig::from_mysql(&server, Kind::Sqlite, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let home = Home::new(&pipeline("p", &rig.source.url(), &rig.target.url(), ""));
    let serving = home.serve();
    serving.streaming("p");
    serving.act("p", "pause");
    rig.source.run("INSERT INTO t VALUES (2); FLUSH BINARY LOGS; INSERT INTO t VALUES (3)");
    let behind = serving.wait("p", |it| it["lag_bytes"].as_u64() > Some(600) && it["lag_seconds"].as_f64() > Some(0.0));
    assert!(behind["lag_bytes"].as_u64() < Some(2000), "{behind}");
}

#[test]
fn run_shows_its_pipeline_and_takes_no_orders() {
    let rig = Rig::new(Kind::Sqlite, BAG);
    let mut command = logwake();
    command
        .args(["run", &rig.source.url(), &rig.target.url(), "--listen=127.0.0.1:0"])
        .env("LOGWAKE_TOKEN", super::TOKEN);
    let serving = Serving::new(Running::spawn(&mut command));
    assert_eq!(serving.streaming("default")["state"], "RUNNING");
    assert_eq!(serving.metric(r#"logwake_rows_total{pipeline="default",phase="snapshot"}"#), Some(1.0));
    serving.send("GET /", &[], String::new()).expect(200, "<title>");
    for action in ["stop", "resync", "replay", "verify"] {
        serving.call(&format!("POST /api/pipelines/default/{action}"), Value::Null).expect(403, "logwake serve");
    }
    serving.process.stop().expect(0, &[]);
}

#[test]
fn messages_that_are_set_aside_in_a_file_are_counted() {
    let more = "source.dead_letters = 'file:data/letters'\nformat = 'json'";
    let home = Home::new(&pipeline("p", "file:data/in.jsonl", "sqlite:data/p.db", more));
    std::fs::write(home.path("data/in.jsonl"), "{\"a\": 1}\n{\"a\": ]\n{\"a\": 2}\n").unwrap();
    let done = home.serve().wait("p", |it| it["state"] != "RUNNING");
    assert_eq!(
        (&done["state"], &done["changes"], &done["filed_dead_letters"]),
        (&json!("STOPPED"), &json!(2), &json!(1))
    );
    assert!(notice(&done, "dead_letter").contains("in.jsonl"), "{done}");
}

#[test]
fn the_openapi_file_is_the_servers() {
    let (home, path) = (Home::new(""), concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/openapi.json"));
    let served = serde_json::to_string_pretty(&home.serve().get("/api/openapi.json")).unwrap() + "\n";
    if std::env::var_os("LOGWAKE_BLESS").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == served, "run it again with LOGWAKE_BLESS=1");
}
