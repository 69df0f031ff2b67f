//! Who may ask, and what a caller's pipeline may reach.

use std::os::unix::fs::{PermissionsExt, symlink};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{BAG, Home, Serving, TOKEN, ends};
use crate::rig::{Kind, Rig, Running};

#[test]
fn every_change_needs_the_token_and_so_does_a_look_by_another_name() {
    let home = Home::new("");
    let serving = home.serve();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("anybody:{TOKEN}")));
    let (away, password) = (("host", "logwake.test"), ("authorization", basic.as_str()));
    let send = |line: &str, headers: &[_]| serving.send(line, headers, String::new());
    let mut lines = vec!["GET /".to_owned(), "GET /absent".to_owned()];
    for (path, methods) in serving.get("/api/openapi.json")["paths"].as_object().unwrap() {
        lines.extend(methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert!(lines.len() > 15);
    for line in &lines {
        let (is_read, is_open) = (line.starts_with("GET"), line == "GET /healthz");
        assert_eq!(send(line, &[]).status != 401, is_read, "{line}");
        assert_eq!(send(line, &[away]).status != 401, is_open, "{line}");
        assert_eq!(send(line, &[away, ("authorization", "Bearer another-token-of-length")]).status != 401, is_open);
        assert_eq!(send(line, &[away, password]).status != 401, is_read, "{line}");
        assert_ne!(send(line, &[away, password, ("x-requested-with", "logwake")]).status, 401, "{line}");
    }
    assert!(send("GET /", &[]).headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'self'"));

    let start = |token| Running::spawn(home.command(&["serve", "--listen=127.0.0.1:0"]).env("LOGWAKE_TOKEN", token));
    start("hush").wait().expect(2, &["16 or more"]).lacks("hush");
    let open = Serving::new(start(""));
    assert_eq!(open.get("/api/server")["can_manage"], false);
    open.send("POST /api/reload", &[("authorization", "Bearer ")], String::new()).expect(403, "LOGWAKE_TOKEN");
    open.send("GET /metrics", &[away], String::new()).expect(401, "LOGWAKE_TOKEN");
}

#[test]
fn a_wrong_request_gets_its_cause_and_its_remedy() {
    let home = Home::new("");
    let serving = home.serve();
    let bearer = format!("Bearer {TOKEN}");
    let create = |body: String| serving.send("POST /api/pipelines", &[("authorization", &bearer)], body);
    let given = |name, pipeline| json!({"name": name, "pipeline": pipeline}).to_string();
    for (body, status, cause) in [
        ("{".to_owned(), 400, "send JSON"),
        (format!(r#"{{"name": "p", "pipeline": {}"#, "[".repeat(100_000)), 400, "recursion limit"),
        (" ".repeat((1 << 20) + 1), 413, "1 MiB"),
        (r#"{"name": "p", "pipline": {}}"#.to_owned(), 400, "did you mean 'pipeline'"),
        (r#"{"name": "p", "pipeline": {"$serde_json::private::RawValue": "{}"}}"#.to_owned(), 400, "no key can start"),
        (given("../p", json!({})), 400, "no name for a pipeline"),
        (given("p", json!({"source": {"ulr": ""}})), 400, "did you mean 'url'"),
        (given("p", json!({"source": "postgres://u:hush@localhost/d"})), 400, "source: "),
        (given("p", json!({"source": {}, "target": {}})), 400, "no URL"),
    ] {
        let answer = create(body);
        assert!(answer.expect(status, cause)["remedy"].is_string() && !answer.text.contains("hush"), "{}", answer.text);
    }
    serving.call("POST /api/pipelines/absent/start", Value::Null).expect(404, "no such pipeline");
    serving.call("GET /api/jobs/absent", Value::Null).expect(404, "no such job");
    assert!(!home.path("logwake.state").exists());
}

#[test]
fn a_caller_reaches_only_what_the_configuration_allows() {
    let rig = Rig::new(Kind::Sqlite, BAG);
    let (source, here) = (rig.source.url(), "sqlite:data/t.db");
    let config = |allow: &str| {
        format!("connections.shop.url = '{source}'\nconnections.private.url = '{source}'\n[serve.allow]\n{allow}")
    };
    let home = Home::new(&config("connections = ['sh*']\nfolders = ['data']\nvariables = ['OPEN_*']"));
    symlink(home.path(""), home.path("data/up")).unwrap();
    symlink(home.path("absent"), home.path("data/dangling")).unwrap();
    let mut command = home.command(&["serve", "--listen=127.0.0.1:0"]);
    let serving = Serving::new(Running::spawn(command.env("OPEN_URL", &source).env("OPEN_CMD", "exec:/bin/true")));

    let with = |end: &str, key: &str, value: Value| {
        let mut pipeline = ends(&source, here);
        pipeline[end][key] = value;
        pipeline
    };
    let shop = |key: &str, value: Value| json!({"source": {"connection": "shop", key: value}, "target": {"url": here}});
    let kafka = |key: &str| json!({"url": "kafka://127.0.0.1:1/t", "properties": {key: "x"}});
    let (own, base) = (home.path("logwake.toml").display().to_string(), source.split('?').next().unwrap());
    let mut refused = vec![
        json!({"source": {"connection": "private"}, "target": {"url": here}}),
        json!({"source": {"url": source}, "target": kafka("plugin.library.paths")}),
        json!({"source": kafka("ssl.ca.location"), "target": {"url": here}}),
        json!({"source": {"url": source}, "target": {"url": here}, "mask_key": "${LOGWAKE_TOKEN}"}),
        shop("url", json!(source)),
        shop("properties", json!({"host": "localhost"})),
        with("source", "properties", json!({"passfile": own})),
        with("source", "properties", json!({"host": "/tmp"})),
        with("source", "slot", json!(format!("${{file:{own}}}"))),
        with("source", "dead_letters", json!("file:letters")),
        with("source", "avro", json!({"schema": own})),
        with("source", "protobuf", json!({"file": own})),
        with("source", "registry", json!({"ca_file": own})),
        with("target", "state", json!("sqlite:data/state.db")),
        ends(&source, "clickhouse://x/db?host=127.0.0.1:1/path"),
        with("target", "dead_letters", json!("file:/tmp/letters")),
        with("target", "handler", json!({"routes": {"a": "exec:/bin/true"}})),
        with("target", "exec", json!({"output": {"url": "exec:/bin/true"}})),
        with("target", "properties", json!({"temp_directory": "/tmp"})),
    ];
    let paths = ["logwake.toml", "data/../logwake.toml", "data/up/logwake.toml", "data/dangling", "data*/x", "//etc/x"];
    let files = paths.iter().flat_map(|path| [format!("file:{path}"), format!("sqlite:{path}")]);
    let others = ["exec:/bin/true", "${OPEN_CMD}", "-", "duckdb:data/a.raw", "postgres:///d", "postgres://%2Ftmp/d"];
    let by_url = ["sslkey", "service", "sslrootcert"].map(|key| format!("{base}?{key}=x"));
    let remote = ["s3://b/p?endpoint=http://127.0.0.1:1", "sftp://127.0.0.1:1/p", "mysql://127.0.0.1:1/d?socket=/x"];
    for url in files.chain(others.into_iter().chain(remote).map(str::to_owned)).chain(by_url) {
        refused.extend([ends(&url, here), ends(&source, &url)]);
    }
    for pipeline in refused {
        for line in ["POST /api/pipelines", "POST /api/check"] {
            let answer = serving.call(line, json!({"name": "p", "pipeline": pipeline}));
            assert_eq!(answer.status, 403, "{pipeline}: {}", answer.text);
        }
    }

    std::fs::write(home.path("data/key"), "k".repeat(1000)).unwrap();
    let check = |key: &str, value: Value| {
        let mut pipeline = ends(&source, here);
        pipeline[key] = value;
        serving.call("POST /api/check", json!({"name": "p", "pipeline": pipeline}))
    };
    check("mask_key", json!("${file:data/key}")).expect(200, r#""problems":[]"#);
    check("mask_key", json!("${file:data/key}".repeat(70))).expect(400, "64 KiB");
    for endless in [r#""a".pad(2, "") == ()"#, r#"[9999].map("sleep") == []"#] {
        let mut pipeline = ends(&source, here);
        pipeline["transforms"] = json!({"public.t": {"filter": endless}});
        serving
            .call("POST /api/preview", json!({"name": "p", "pipeline": pipeline, "table": "public.t"}))
            .expect(409, "");
    }
    let own_table = json!({"url": here, "rename_tables": {"public.t": "_LOGWAKE_PIPELINES"}});
    check("target", own_table).expect(200, "one of logwake's own");

    assert_eq!(serving.get("/api/server")["connections"], json!([{"name": "shop", "kind": "postgres"}]));
    serving.create("by-name", shop("snapshot_connections", json!(1)));
    serving.create("by-variable", ends("${OPEN_URL}", "duckdb:data/t.duckdb"));
    serving.streaming("by-name");
    serving.streaming("by-variable");

    home.write(&config("folders = ['.']"));
    serving.call("POST /api/reload", Value::Null).expect(200, "the server's own secrets");
    home.write(&config("connections = ['shop']\nfolders = ['data']"));
    serving.wait("by-variable", |it| it["state"] == "FAILED");
    home.write(&config("all = true"));
    serving.streaming("by-variable");
    serving.create("command", ends(&source, "exec:/bin/true"));
    serving.wait("command", |it| it["rows_copied"] == 1);
}

#[test]
fn the_servers_passwords_are_not_lent_and_a_callers_is_not_shown() {
    let rig = Rig::new(Kind::Sqlite, &format!("{BAG}; CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hush'"));
    rig.source
        .server
        .write("pg_hba.conf", "local all all trust\nhost all app all scram-sha-256\nhost all all all trust\n");
    rig.source.server.restart(rustix::process::Signal::INT);
    let (bare, here) = (rig.source.url_as("app"), "sqlite:data/t.db");
    let home = Home::new(&format!(
        "connections.shop.url = '{bare}'\nserve.allow = {{ connections = ['*'], folders = ['data'] }}"
    ));
    std::fs::write(home.path(".pgpass"), "*:*:*:*:hush").unwrap();
    std::fs::set_permissions(home.path(".pgpass"), PermissionsExt::from_mode(0o600)).unwrap();
    let mut command = home.command(&["serve", "--listen=127.0.0.1:0"]);
    let serving = Serving::new(Running::spawn(command.env("PGPASSWORD", "hush").env("HOME", home.path(""))));
    let check = |pipeline| serving.call("POST /api/check", json!({"name": "p", "pipeline": pipeline}));
    check(json!({"source": {"connection": "shop"}, "target": {"url": here}})).expect(200, r#""problems":[]"#);
    check(ends(&bare, here)).expect(200, "password");

    serving.create("p", ends(&rig.source.url_as("app:hush"), here));
    serving.create("wrong", ends(&rig.source.url_as("app:hushed"), here));
    serving.streaming("p");
    serving.wait("wrong", |it| it["state"] == "FAILED");
    for path in ["/api/pipelines", "/api/pipelines/p", "/api/pipelines/wrong", "/api/server", "/metrics"] {
        assert!(!serving.call(&format!("GET {path}"), Value::Null).text.contains("hush"), "{path}");
    }
    let stored = std::fs::metadata(home.path("logwake.state/pipelines.json")).unwrap();
    assert_eq!(stored.permissions().mode() & 0o077, 0);
    serving.process.stop().expect(0, &[]).lacks("hush").lacks(TOKEN);
}
