//! `init`, `completions` and `man`.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Finished, Kind, Rig, Running, logwake, run};

const SECRET: &str = "hunter2";
const DATABASE: &str = "sqlite:copy.db";
const KAFKA: &str = "kafka://127.0.0.1:9";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Finished {
        Running::spawn(logwake().current_dir(&self.0).envs(variables.iter().copied()).args(arguments)).wait()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn text(&self) -> String {
        fs::read_to_string(self.0.path().join("logwake.toml")).unwrap()
    }

    fn pipeline(&self) -> Value {
        let file: Value = toml::from_str(&self.text()).unwrap();
        file["pipelines"].as_object().unwrap().values().next().unwrap().clone()
    }

    /// Takes the lines to keep, as they are to be.
    fn edit(&self, change: impl Fn(&str) -> Option<&str>) {
        self.write("logwake.toml", self.text().lines().filter_map(change).collect::<Vec<_>>().join("\n"));
    }

    fn settle(&self) {
        self.edit(|line| (!line.starts_with("\"UNSETTLED")).then_some(line));
    }

    /// `check` builds every pipeline before it connects, so a last one that is wrong shows that the others are right.
    #[track_caller]
    fn assert_loads(&self, variables: &[(&str, &str)]) {
        self.write("probe.toml", self.text() + "\n[pipelines.\"~last\"]\nsource = {}\ntarget = {}\n");
        self.run(&["check", "--config", "probe.toml"], variables).expect(2, &["pipeline ~last: source: it has no URL"]);
    }
}

fn connector(class: &str, more: Value) -> Value {
    let mut config = json!({
        "connector.class": class, "database.hostname": "127.0.0.1", "database.port": 9, "database.user": "app",
        "topic.prefix": "shop",
    });
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

fn postgres(more: Value) -> Value {
    let mut config = connector("io.debezium.connector.postgresql.PostgresConnector", more);
    config.as_object_mut().unwrap().entry("database.dbname").or_insert(json!("shop"));
    config
}

fn convert(json: &Value, target: &[&str]) -> (Folder, Finished) {
    let folder = Folder::new();
    folder.write("connector.json", json.to_string());
    let finished = folder.run(&[&["init", "--from-debezium", "connector.json"], target].concat(), &[]);
    assert!(!finished.says(SECRET) && !folder.text().contains(SECRET), "{}", folder.text());
    (folder, finished)
}

/// The notes under a heading, on one line.
fn section(report: &str, heading: &str) -> String {
    let section = report.split("\n\n").find(|section| section.starts_with(heading)).unwrap_or_default();
    section.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_template_loads_with_its_suggestions_and_replaces_no_file() {
    let folder = Folder::new();
    folder.run(&["init"], &[]).expect(0, &["export SOURCE_PASSWORD=", "logwake check --config logwake.toml"]);
    let template = folder.text();
    assert_eq!(folder.run(&["init", "--output", "-"], &[]).stdout, template);
    folder.run(&["init", "mysql://app@127.0.0.1/a", DATABASE], &[]).expect(2, &["logwake.toml exists", "--output"]);
    assert_eq!((folder.text(), fs::read_dir(&folder.0).unwrap().count()), (template, 1));
    folder.assert_loads(&[("SOURCE_PASSWORD", "x")]);

    let keys = ["tables =", "snapshot =", "transforms.", "schedule =", "[serve]", "listen =", "token ="];
    let is_suggestion = |line: &&str| keys.iter().any(|key| line.starts_with(key));
    folder.edit(|line| line.strip_prefix("# ").filter(is_suggestion).or(Some(line)));
    assert_eq!(folder.pipeline().as_object().unwrap().len(), 6);
    assert!(folder.text().contains("\n[serve]\nlisten = "));
    folder.assert_loads(&[("SOURCE_PASSWORD", "x")]);
}

#[test]
fn a_urls_secrets_become_variables_and_its_text_stays_text() {
    for (typed, written) in [
        ("postgres://app:hunter2@127.0.0.1:9/a", "postgres://app:${TARGET_PASSWORD}@127.0.0.1:9/a"),
        ("postgres://app:p@hunter2%2F@127.0.0.1/a", "postgres://app:${TARGET_PASSWORD}@127.0.0.1/a"),
        ("mysql://127.0.0.1/a?password=hunter2&user=a@b", "mysql://127.0.0.1/a?password=${TARGET_PASSWORD}&user=a@b"),
        ("redis://:hunter2@127.0.0.1:9", "redis://:${TARGET_PASSWORD}@127.0.0.1:9"),
        ("http://127.0.0.1:9/hooks/hunter2", "${TARGET_URL}"),
        ("exec:/bin/echo --token hunter2", "${TARGET_URL}"),
        ("sqlite:a \"b\"\\\n#${HOME}\u{7f}.db", "sqlite:a \"b\"\\\n#$${HOME}\u{7f}.db"),
    ] {
        let folder = Folder::new();
        folder.run(&["init", "postgres://app@127.0.0.1:9/a", typed], &[]).expect(0, &[]).lacks(SECRET);
        assert_eq!(folder.pipeline()["target"]["url"], written);
        assert!(!folder.text().contains(SECRET));
        folder.assert_loads(&[("TARGET_PASSWORD", "p@/ss"), ("TARGET_URL", typed)]);
    }
}

#[test]
fn a_file_in_another_folder_names_the_same_database() {
    let folder = Folder::new();
    fs::create_dir(folder.0.path().join("my conf")).unwrap();
    let init = ["init", "postgres://app@127.0.0.1/a", DATABASE, "--output", "my conf/a.toml"];
    folder.run(&init, &[]).expect(0, &["--config 'my conf/a.toml'"]);
    let database = folder.0.path().canonicalize().unwrap().join("copy.db");
    let text = fs::read_to_string(folder.0.path().join("my conf/a.toml")).unwrap();
    assert!(text.contains(&format!("\"sqlite:{}\"", database.display())), "{text}");
}

#[test]
fn wrong_input_writes_nothing_and_repeats_no_secret() {
    let folder = Folder::new();
    let refuses = |arguments: &[&str], cause| {
        folder.run(&[&["init"], arguments].concat(), &[]).expect(2, &[cause]).lacks(SECRET);
        assert!(!folder.0.path().join("logwake.toml").exists());
    };
    refuses(&["postgres://app:hunter2@127.0.0.1/a"], "a source and a target");
    refuses(&["postgres://app:a/hunter2@127.0.0.1/a", DATABASE], "malformed");
    refuses(&["oracle://app:hunter2@127.0.0.1/a", DATABASE], "kind of URL");
    refuses(&["--from-debezium", r#"{"database.password": "hunter2"}"#], "can't read");
    refuses(&["--output", "absent/a.toml"], "can't write absent/a.toml");
    for (json, cause) in [
        (r#"{"database.password": "hunter2",}"#.to_owned(), "line 1 column 33"),
        (json!({"error_code": 404}).to_string(), "no connector.class"),
        (connector("io.debezium.connector.oracle.OracleConnector", json!({})).to_string(), "not Debezium's for"),
        (postgres(json!({"database.hostname": null})).to_string(), "no database.hostname"),
        (postgres(json!({"column": {"mask": SECRET}})).to_string(), "holds other settings"),
        (json!({"config": postgres(json!({})), "column.exclude.list": "a.b.c"}).to_string(), "outside"),
        (" ".repeat((1 << 20) + 1), "over 1 MiB"),
    ] {
        folder.write("connector.json", json);
        refuses(&["--from-debezium", "connector.json"], cause);
    }
}

#[test]
fn each_form_of_a_connector_gives_the_same_file() {
    let config = postgres(json!({"name": "shop", "table.include.list": "public.a, public.b", "tasks.max": "1"}));
    let expected = convert(&config, &[]).0.text();
    let typed = postgres(json!({"table.include.list": ["public.a", "public.b"], "tasks.max": 1, "slot.name": null}));
    let answer =
        json!({"name": "shop", "config": config, "tasks": [{"connector": "shop", "task": 0}], "type": "source"});
    let wide = format!("\u{feff}{config:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let marked = format!("\u{feff}{answer:#}").replace('\n', "\r\n");
    for bytes in [json!({"name": "shop", "config": typed}).to_string().into_bytes(), marked.into_bytes(), wide] {
        let folder = Folder::new();
        folder.write("connector.json", bytes);
        let input = File::open(folder.0.path().join("connector.json")).unwrap();
        let init = ["init", "--from-debezium", "-", "--output", "-"];
        assert_eq!(Running::reading(logwake().args(init), input.into()).wait().expect(0, &[]).stdout, expected);
    }
}

#[test]
fn lists_of_tables_become_equal_globs_or_are_unsettled() {
    let (tables, schemas) = ("table.include.list", "schema.include.list");
    for (settings, globs, status) in [
        (json!({tables: "public.a,\n ^public\\.b$ ,"}), json!(["public.a", "public.b"]), 0),
        (json!({tables: "(?:a|b)[.]t[1-2]"}), json!(["a.t1", "a.t2", "b.t1", "b.t2"]), 0),
        (json!({tables: "a.b\\,c|a.items?"}), json!(["a.b,c", "a.item", "a.items"]), 0),
        (json!({tables: "public\\..*"}), json!(["public.*"]), 0),
        (json!({tables: "a.\\$\\{X\\}\""}), json!(["a.$${X}\""]), 0),
        (json!({schemas: "a,b"}), json!(["a.*", "b.*"]), 0),
        (json!({schemas: "a,B", tables: "a.x,b.y,c.z"}), json!(["a.x", "b.y"]), 0),
        (json!({schemas: "shop", tables: "shop.*"}), json!(["shop.*"]), 0),
        (json!({tables: ""}), Value::Null, 0),
        // Each of these could miss a name in another letter case.
        (json!({tables: "shop.*"}), json!(["shop*.*"]), 1),
        (json!({tables: "a.log.+"}), json!(["a.log?*", "a?log.*", "a?log?*.*"]), 1),
        (json!({"table.exclude.list": "a.audit"}), json!(["!a.audit"]), 1),
        (json!({"schema.exclude.list": "a"}), json!(["!a.*"]), 1),
        // None of these may come out as every table.
        (json!({tables: "a.x,a.log_\\d+"}), json!(["a.x"]), 1),
        (json!({tables: "a.(?!secret).*"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "a.x*"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "a.x\\*"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "!a.x"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "orders"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: ","}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "${env:TABLES}"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: "(".repeat(50_000)}), json!(["SCHEMA.TABLE"]), 1),
        (json!({tables: format!("a.{}", "[a-z]".repeat(40))}), json!(["SCHEMA.TABLE"]), 1),
        (json!({schemas: "a", tables: "b.x"}), json!(["SCHEMA.TABLE"]), 1),
        (json!({"table.whitelist": "a.x"}), json!(["a.x"]), 1),
    ] {
        let (folder, finished) = convert(&postgres(settings.clone()), &[DATABASE]);
        assert_eq!((&folder.pipeline()["tables"], finished.status), (&globs, Some(status)), "{settings}");
        folder.settle();
        folder.assert_loads(&[]);
    }
}

#[test]
fn what_could_show_or_lose_data_keeps_the_file_from_running() {
    let masked = |mask| json!({"a.t": {"mask": {"c": mask}}});
    for (setting, value, transforms) in [
        ("column.exclude.list", ".*\\.password", json!({"*.*": {"exclude": ["password"]}})),
        ("column.exclude.list", "a.t.secret_.*", Value::Null),
        ("column.exclude.list", "t.c", Value::Null),
        ("column.include.list", "a.t.id,a.t.c", json!({"a.t": {"columns": ["c", "id"]}})),
        ("column.include.list", "", Value::Null),
        ("column.mask.with.12.chars", "a.t.c", masked("redact")),
        ("column.truncate.to.4.chars", "a.t.c", masked("redact")),
        ("column.mask.hash.v2.SHA-256.with.salt.hunter2", "a.t.c", masked("hash")),
        ("column.hide.list", "a.t.c", Value::Null),
        ("skipped.operations", "t,d", Value::Null),
        ("snapshot.mode", "custom", Value::Null),
        ("snapshot.include.collection.list", "a.t", Value::Null),
        ("snapshot.select.statement.overrides.a.t", "SELECT 'hunter2'", Value::Null),
        ("transforms", "filter", Value::Null),
        ("post.processors", "mine", Value::Null),
        ("value.converter", "com.example.EncryptingConverter", Value::Null),
        ("value.converter.rule.executors._default_.param.secret", SECRET, Value::Null),
        ("database.ssl", "true", Value::Null),
        ("database.dbname", "a?password=hunter2", Value::Null),
        ("database.hostname", "app:hunter2@127.0.0.1", Value::Null),
    ] {
        let (folder, finished) = convert(&postgres(json!({setting: value})), &[DATABASE]);
        let unsettled = section(&finished.expect(1, &[]).stderr, "To settle");
        assert!(unsettled.contains(&setting.replace(SECRET, "*")), "{setting}: {unsettled}");
        assert_eq!(folder.pipeline()["transforms"], transforms, "{setting}");
        folder.run(&["run", "--config", "logwake.toml", "--tables", "a.t"], &[]).expect(2, &["UNSETTLED", ", line "]);
        folder.settle();
        folder.assert_loads(&[
            ("MASK_KEY", "sixteen characters"),
            ("SOURCE_DATABASE", "a"),
            ("SOURCE_HOST", "127.0.0.1"),
        ]);
    }
}

#[test]
fn every_setting_that_is_left_is_listed_by_what_follows_from_it() {
    let config = postgres(json!({
        "name": "a \"b\"\u{2028}${c}", "tasks.max": 1, "decimal.handling.mode": "string", "binary.handling.mode": "bytes",
        "vendor.key\n[serve]\u{1b}": SECRET, "transforms": "flat", "transforms.idle.type": "x",
        "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
        "plugin.name": "pgoutput", "publication.autocreate.mode": "disabled", "slot.name": "live",
    }));
    let (folder, finished) = convert(&config, &[DATABASE]);
    let (report, file) = (finished.expect(0, &[]).lacks("\u{1b}").stderr, folder.text());
    for (heading, settings) in [
        ("What logwake does", ["decimal.handling.mode", "vendor.key", "transforms.flat.type", "slot.name"]),
        ("Left out", ["tasks.max", "binary.handling.mode", "transforms.idle.type", "topic.prefix"]),
    ] {
        let (told, written) = (section(&report, heading), section(&file, &format!("# {heading}")));
        assert!(settings.iter().all(|setting| told.contains(setting) && written.contains(setting)), "{file}");
    }
    assert_eq!(
        folder.pipeline()["source"],
        json!({"url": "postgres://app@127.0.0.1:9/shop", "publication": "dbz_publication"})
    );
    folder.assert_loads(&[]);
    convert(&config, &[KAFKA]).1.expect(1, &["the transform 'flat' isn't applied"]);
}

#[test]
fn a_named_publication_that_may_have_been_narrowed_is_to_settle() {
    let connector = postgres(json!({"plugin.name": "pgoutput", "publication.name": "narrow"}));
    let (_, finished) = convert(&connector, &[DATABASE]);
    assert!(section(&finished.expect(1, &[]).stderr, "To settle").contains("publication.name"));
}

#[test]
fn a_connectors_slot_and_topics_are_taken_over_only_on_request() {
    let config = postgres(json!({"plugin.name": "pgoutput", "slot.name": "live"}));
    let (folder, _) = convert(&config, &[KAFKA]);
    let (source, target) = ("postgres://app@127.0.0.1:9/shop", "kafka://127.0.0.1:9/shop");
    assert_eq!(folder.pipeline(), json!({"source": {"url": source}, "target": {"url": target}}));
    let is_offered = |line: &&str| {
        ["snapshot =", "target.existing =", "source.slot =", "source.publication ="]
            .iter()
            .any(|key| line.starts_with(key))
    };
    folder.edit(|line| line.strip_prefix("# ").filter(is_offered).or(Some(line)));
    let taking_over = json!({
        "source": {"url": source, "slot": "live", "publication": "dbz_publication"},
        "target": {"url": target, "existing": "keep"}, "snapshot": "never",
    });
    assert_eq!(folder.pipeline(), taking_over);
    folder.assert_loads(&[]);

    for (setting, value) in
        [("plugin.name", "decoderbufs"), ("time.precision.mode", "connect"), ("slot.drop.on.stop", "true")]
    {
        let mut config = config.clone();
        config[setting] = json!(value);
        assert!(!convert(&config, &[KAFKA]).0.text().contains("source.slot ="), "{setting}");
    }
}

#[test]
fn an_old_mysql_connector_keeps_its_logins_format_and_topics() {
    let avro = "io.confluent.connect.avro.AvroConverter";
    let settings = json!({
        "topic.prefix": null, "database.server.name": "old", "database.whitelist": "shop", "table.whitelist": "shop.a",
        "column.whitelist": "shop.a.(id|total)", "database.user": "${env:DB_USER}", "database.ssl.mode": "required",
        "database.password": "${file:/secrets.properties:hunter2}", "snapshot.mode": "schema_only",
        "snapshot.max.threads": "2", "database.server.id": 7,
        "database.history.kafka.bootstrap.servers": "SASL_SSL://127.0.0.1:9, 127.0.0.1:10",
        "database.history.producer.security.protocol": "SASL_SSL", "database.history.producer.sasl.mechanism": "PLAIN",
        "database.history.producer.sasl.jaas.config": "PlainLoginModule required username='a' password='hunter2';",
        "key.converter": avro, "value.converter": avro, "value.converter.schema.registry.url": "http://127.0.0.1:9",
        "value.converter.basic.auth.user.info": "a:hunter2", "topic.creation.default.partitions": 6,
        "topic.creation.default.replication.factor": -1, "topic.creation.default.retention.ms": 60000,
    });
    let expected = json!({
        "source": {
            "url": "mysql://${DB_USER}:${SOURCE_PASSWORD}@127.0.0.1:9/shop", "properties": {"ssl-mode": "REQUIRED"},
            "snapshot_connections": 2,
        },
        "target": {
            "url": "kafka://127.0.0.1:9,127.0.0.1:10/old", "format": "debezium-avro", "partitions": 6,
            "registry": {"url": "http://${REGISTRY_USER}:${REGISTRY_PASSWORD}@127.0.0.1:9"},
            "properties": {
                "security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN",
                "sasl.username": "${KAFKA_USERNAME}", "sasl.password": "${KAFKA_PASSWORD}",
            },
            "topic_properties": {"retention.ms": "60000"},
        },
        "snapshot": "never", "tables": ["shop.a"], "transforms": {"shop.a": {"columns": ["id", "total"]}},
    });
    for class in ["io.debezium.connector.mysql.MySqlConnector", "io.debezium.connector.mariadb.MariaDbConnector"] {
        let (folder, finished) = convert(&connector(class, settings.clone()), &[]);
        assert_eq!(folder.pipeline(), expected);
        let report = finished.expect(0, &[]).stderr;
        let asked = report.lines().filter_map(|line| line.strip_prefix("  export ")?.split_once('='));
        folder.assert_loads(&Vec::from_iter(asked.map(|(name, _)| (name, "x"))));
    }
}

#[test]
fn a_converted_connector_copies_what_it_did_and_leaves_its_slot() {
    let rig = Rig::new(
        Kind::Sqlite,
        r#"CREATE TABLE people (id int PRIMARY KEY, name text, "Ssn" text); INSERT INTO people VALUES (1, 'Ann', 'x');
           CREATE TABLE audit (id int PRIMARY KEY);"#,
    );
    rig.source.value("SELECT slot_name::text FROM pg_create_logical_replication_slot('live', 'pgoutput')");
    let slot =
        || rig.source.value("SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = 'live'");
    let before = slot();
    let once = |column: &str| {
        let config = postgres(json!({
            "database.port": rig.source.server.port, "database.user": "postgres", "database.password": SECRET,
            "database.dbname": rig.source.name, "plugin.name": "pgoutput", "slot.name": "live",
            "table.include.list": "public.people", "column.exclude.list": column,
        }));
        let (folder, finished) = convert(&json!({"name": "people", "config": config}), &[&rig.target.url()]);
        finished.expect(0, &[]);
        folder.run(&["run", "--config", "logwake.toml", "--once"], &[("SOURCE_PASSWORD", SECRET)])
    };
    // Debezium hides the column by each of these spellings.
    once("public.people.ssn").expect(1, &["no column ssn"]);
    once("public.People.Ssn").expect(1, &["match no table"]);
    once("public.people.Ssn").expect(0, &[]);
    rig.source.run("INSERT INTO people VALUES (2, 'Bo', 'y')");
    once("public.people.Ssn").expect(0, &[]);
    assert_eq!(rig.target.text("SELECT group_concat(name) FROM people"), "Ann,Bo");
    assert_eq!(rig.target.text("SELECT group_concat(name) FROM pragma_table_info('people')"), "id,name");
    assert_eq!(rig.target.text("SELECT name FROM sqlite_master WHERE name = 'audit'"), "");
    assert_eq!(slot(), before);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let folder = Folder::new();
    folder.write("logwake.bash", run(&["completions", "bash"]).expect(0, &[]).stdout);
    let script = r#"source logwake.bash; COMP_WORDS=(logwake "$@"); COMP_CWORD=$#
        _logwake logwake "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [("ver", "verify\n"), ("init --fr", "--from-debezium\n"), ("run --snapshot n", "never\n")] {
        let mut bash = Command::new("bash");
        bash.current_dir(&folder.0).args(["-c", script, "bash"]).args(typed.split(' '));
        assert_eq!(Running::spawn(&mut bash).wait().expect(0, &[]).stdout, offered);
    }
}

#[test]
fn the_manual_page_has_every_command_with_its_flags() {
    let page =
        run(&["man"]).expect(0, &["LOGWAKE_LOG", "Wrong usage", "logwake verify postgres"]).stdout.replace("\\-", "-");
    let headings: Vec<_> = page.lines().filter_map(|line| line.strip_prefix(".SH ")).collect();
    assert_eq!(headings.join(" "), "NAME SYNOPSIS DESCRIPTION OPTIONS COMMANDS ENVIRONMENT \"EXIT STATUS\" EXAMPLES");
    let help = run(&["--help"]).stdout;
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|command| *command != "help").collect();
    assert_eq!(commands.len(), page.matches("\n.SS ").count());
    for command in commands {
        let part = page.split("\n.SS ").find(|part| part.starts_with(&format!("{command}\n"))).unwrap();
        let help = run(&[command, "-h"]).stdout;
        let flags = help.lines().filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")));
        for flag in flags.filter(|flag| !["--help", "--log-format"].contains(flag)) {
            assert!(part.contains(&format!("\\fB{flag}\\fR")), "{command} lacks {flag}");
        }
    }
}
