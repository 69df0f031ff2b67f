//! Debezium's records from a file, with the faults that their readers are known for.

use std::collections::BTreeMap;
use std::fs::File;

use serde_json::{Value, json};

use crate::rig::{Finished, Kind, Running, Server, Target, for_every_target, logwake};

for_every_target!(a_new_column_is_added_and_a_hidden_value_is_kept);

pub const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// A record of `public.t`, whose key is `id` if its row has one.
#[derive(Clone, Default)]
pub struct Change {
    pub key: Value,
    pub value: Value,
    pub headers: BTreeMap<String, String>,
}

impl Change {
    /// Takes the number of its transaction.
    pub fn new(number: u64, op: &str, row: Value) -> Self {
        let source = json!({
            "connector": "postgresql", "schema": "public", "table": "t", "ts_ms": 1000 + number, "txId": number,
            "lsn": number * 10, "sequence": format!("[\"{}\",\"{}\"]", number * 10 - 5, number * 10),
        });
        let key = row.get("id").map_or(Value::Null, |id| json!({"id": id}));
        let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
        let value =
            json!({"before": before, "after": after, "source": source, "op": op, "ts_ns": 1_000_001 + number * 2});
        Self { key, value, headers: [("__debezium.context.runId".to_owned(), "first".to_owned())].into() }
    }

    pub fn moved(number: u64, old: Value, new: Value) -> [Self; 2] {
        let [mut from, mut to] = [Self::new(number, "d", old), Self::new(number, "c", new)];
        from.headers.insert("__debezium.newkey".to_owned(), to.key.to_string());
        to.headers.insert("__debezium.oldkey".to_owned(), from.key.to_string());
        [from, to]
    }

    fn tombstone(id: i32) -> Self {
        Self { key: json!({"id": id}), ..Self::default() }
    }

    /// As its connector sends it after a restart.
    pub fn again(&self) -> Self {
        let mut again = self.clone();
        again.headers.insert("__debezium.context.runId".to_owned(), "second".to_owned());
        again.value["ts_ns"] = json!(self.value["ts_ns"].as_u64().unwrap() + 1000);
        again
    }

    /// Takes the fields beside `id`.
    fn with_schema(mut self, fields: Value) -> Self {
        let fields = [vec![json!({"field": "id", "type": "int32"})], fields.as_array().unwrap().clone()].concat();
        let sides = ["before", "after"].map(|side| json!({"field": side, "type": "struct", "fields": fields}));
        self.value = json!({"schema": {"type": "struct", "fields": sides}, "payload": self.value});
        self
    }

    fn line(&self) -> String {
        json!({"topic": "shop.public.t", "key": self.key, "value": self.value, "headers": self.headers}).to_string()
            + "\n"
    }
}

struct Feed {
    target: Target,
    file: tempfile::NamedTempFile,
}

impl Feed {
    fn new(kind: Kind) -> Self {
        Self { target: Target::new(kind, || Server::start(&[])), file: tempfile::NamedTempFile::new().unwrap() }
    }

    /// Adds to the file, and applies it.
    fn text(&self, text: &str, flags: &[&str]) -> Finished {
        std::fs::write(&self.file, std::fs::read_to_string(&self.file).unwrap() + text).unwrap();
        Running::spawn(
            logwake().args(["run", &format!("file:{}", self.file.path().display()), &self.target.url()]).args(flags),
        )
        .wait()
    }

    fn apply(&self, changes: &[Change], flags: &[&str]) -> Finished {
        self.text(&changes.iter().map(Change::line).collect::<String>(), flags)
    }

    fn rows(&self) -> String {
        self.target.text("SELECT * FROM public.t ORDER BY 1")
    }
}

/// Applies one value under one schema, and gives what Postgres prints.
fn landed(cases: &[(Value, Value)], flags: &[&str]) -> Vec<String> {
    let (feed, mut row, mut fields) = (Feed::new(Kind::Postgres), json!({"id": 1}), Vec::new());
    for (index, (field, value)) in cases.iter().enumerate() {
        row[format!("c{index:02}")] = value.clone();
        fields.push(field.clone());
        fields[index]["field"] = json!(format!("c{index:02}"));
    }
    feed.apply(&[Change::new(1, "c", row).with_schema(fields.into())], flags).expect(0, &[]);
    feed.target
        .text("SET TimeZone = UTC; SELECT * FROM public.t")
        .split('|')
        .take(cases.len())
        .map(String::from)
        .collect()
}

#[test]
fn a_schema_says_what_each_value_means() {
    let decimal =
        json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}});
    let mut narrow = decimal.clone();
    narrow["parameters"]["connect.decimal.precision"] = json!("10");
    let named = |base: &str, name: &str| json!({"type": base, "name": format!("io.debezium.{name}")});
    let cases = [
        (narrow.clone(), json!("/w=="), "-0.01"),
        (narrow.clone(), json!("gA=="), "-1.28"),
        (narrow.clone(), json!("AIA="), "1.28"),
        (narrow, json!(1.5), "1.50"),
        (decimal, json!("gAAAAAAAAAAAAAAAAAAAAAAAAAA="), "-7307508186654514591018424163581415098279662714.88"),
        (named("struct", "data.VariableScaleDecimal"), json!({"scale": -2, "value": "/w=="}), "-100"),
        (named("int64", "time.Timestamp"), json!(86_400_000), "1970-01-02 00:00:00"),
        (named("int64", "time.MicroTimestamp"), json!(86_400_000), "1970-01-01 00:01:26.4"),
        (named("int64", "time.NanoTimestamp"), json!(86_400_000), "1970-01-01 00:00:00.0864"),
        (named("int64", "time.MicroTimestamp"), json!(9_223_372_036_825_200_000_i64), "infinity"),
        (named("string", "time.IsoTimestamp"), json!("-0043-03-15T12:00:00Z"), "0044-03-15 12:00:00 BC"),
        (named("string", "time.ZonedTimestamp"), json!("2024-02-29T01:00:00.5+02:00"), "2024-02-28 23:00:00.5+00"),
        (named("int32", "time.Date"), json!(-2_147_472_691), "-infinity"),
        (json!({"type": "int32", "optional": true, "default": 5}), json!(null), "NULL"),
        (json!({"type": "double"}), json!("NaN"), "NaN"),
        (
            json!({"type": "array", "items": {"type": "string"}}),
            json!(["a b", null, "NULL", PLACEHOLDER]),
            r#"{"a b",NULL,"NULL",__debezium_unavailable_value}"#,
        ),
        (json!({"type": "string"}), json!("NAN"), "NaN"),
        (json!({"type": "string"}), json!("00ff"), "\\x00ff"),
        (json!({"type": "string"}), json!("1.500"), "1.50"),
    ];
    let flags = [
        "--set=source.types.public.t.c16=decimal-text",
        "--set=source.types.public.t.c17=bytes-hex",
        "--set=source.types.public.t.c18=decimal-text(5,2)",
    ];
    let given: Vec<_> = cases.iter().map(|case| (case.0.clone(), case.1.clone())).collect();
    assert_eq!(landed(&given, &flags), cases.map(|case| case.2));
}

#[test]
fn with_no_schema_nothing_is_guessed() {
    let row = [Change::new(1, "c", json!({"at": 86_400_000, "id": 1, "price": "1234"}))];
    let feed = Feed::new(Kind::Sqlite);
    feed.apply(&row, &[]).expect(0, &["kept as they are sent: at, id, price", "source.types"]);
    assert_eq!(feed.rows(), "86400000|1|1234");
    feed.apply(&[Change::new(2, "c", json!({"at": "hunter2", "id": 2}))], &[])
        .expect(1, &["line 2 of", "column at"])
        .lacks("hunter2");
    for (price, landed) in [("decimal-base64(10,2)", "-26588.24"), ("decimal-text(10,2)", "1234.00")] {
        let feed = Feed::new(Kind::Sqlite);
        feed.apply(
            &row,
            &["--set=source.types.public.t.at=timestamp-millis", &format!("--set=source.types.public.t.price={price}")],
        )
        .expect(0, &[]);
        assert_eq!(feed.rows(), format!("1970-01-02 00:00:00|1|{landed}"));
    }
}

#[test]
fn deletes_go_by_the_records_key_and_a_tombstone_is_one() {
    let feed = Feed::new(Kind::Sqlite);
    let create = |id: u64| Change::new(id, "c", json!({"id": id, "v": "a"}));
    let mut sparse = Change::new(6, "d", json!({"id": 3}));
    sparse.value["before"] = Value::Null;
    let [from, to] = Change::moved(7, json!({"id": 4}), json!({"id": 40, "v": "b"}));
    let changes = [
        Change::new(5, "d", json!({"id": 1})),
        Change::tombstone(1),
        Change::tombstone(2),
        sparse,
        from,
        Change::tombstone(4),
        to,
    ];
    feed.apply(&[&[1, 2, 3, 4].map(create)[..], &changes].concat(), &[]).expect(0, &[]);
    assert_eq!(feed.rows(), "40|b");
    feed.apply(&[Change::new(8, "d", json!({"id": null}))], &[]).expect(1, &["key is missing or null"]);

    let (feed, mut wider) = (Feed::new(Kind::Sqlite), create(1));
    wider.key["v"] = json!("a");
    feed.apply(&[create(1), wider], &[]).expect(1, &["its key has more columns"]);
}

fn a_new_column_is_added_and_a_hidden_value_is_kept(kind: Kind) {
    let feed = Feed::new(kind);
    let [from, to] = Change::moved(4, json!({"id": 1}), json!({"id": 3, "v": PLACEHOLDER, "w": "new", "x": "newer"}));
    let changes = [
        Change::new(1, "c", json!({"id": 1, "v": "large"})),
        Change::new(2, "c", json!({"id": 2, "v": "small"})),
        Change::new(3, "u", json!({"id": 1, "v": PLACEHOLDER, "w": "new"})),
        from,
        to,
    ];
    feed.apply(&changes, &[]).expect(0, &[]);
    feed.apply(&[Change::new(5, "c", json!({"id": 4, "x": "alone"}))], &[]).expect(0, &[]);
    let rows = feed.target.text("SELECT CAST(id AS text), v, w, x FROM public.t ORDER BY 1");
    assert_eq!(rows, "2|small|NULL|NULL;3|large|new|newer;4|NULL|NULL|alone");
    feed.apply(&[Change::new(6, "u", json!({"id": 9, "v": PLACEHOLDER}))], &[]).expect(1, &["not at the target"]);
}

#[test]
fn each_types_placeholder_means_unchanged() {
    let list = |items: &str, name: &str| json!({"type": "array", "items": {"type": items, "name": name}});
    let (bytes, uuid) = ("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", "0b6f2a5e-1111-4222-8333-444455556666");
    let cases = [
        (json!({"type": "string", "name": "io.debezium.data.Json"}), json!("{}"), json!(PLACEHOLDER)),
        (
            json!({"type": "string", "name": "io.debezium.data.Json"}),
            json!("{}"),
            json!(json!({PLACEHOLDER: PLACEHOLDER}).to_string()),
        ),
        (json!({"type": "bytes"}), json!("AQ=="), json!(bytes)),
        (list("string", ""), json!(["a"]), json!([PLACEHOLDER])),
        (list("bytes", ""), json!(["AQ=="]), json!([bytes])),
        (list("int32", ""), json!([1]), json!(PLACEHOLDER.as_bytes())),
        (list("string", "io.debezium.data.Uuid"), json!([uuid]), json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])),
    ];
    let (mut fields, mut whole, mut hidden) = (Vec::new(), json!({"id": 1}), json!({"id": 1}));
    for (index, (mut field, value, placeholder)) in cases.into_iter().enumerate() {
        let name = format!("c{index}");
        (field["field"], whole[&name], hidden[&name]) = (json!(name), value, placeholder);
        fields.push(field);
    }
    let change = |number, op, row: &Value| [Change::new(number, op, row.clone()).with_schema(fields.clone().into())];
    let feed = Feed::new(Kind::Sqlite);
    feed.apply(&change(1, "c", &whole), &[]).expect(0, &[]);
    let rows = feed.rows();
    feed.apply(&change(2, "u", &hidden), &[]).expect(0, &[]);
    assert_eq!(feed.rows(), rows);
    feed.apply(&change(3, "c", &hidden), &[]).expect(1, &["a placeholder hides"]);

    let feed = Feed::new(Kind::Sqlite);
    let changes =
        [Change::new(1, "c", json!({"id": 1, "v": PLACEHOLDER})), Change::new(2, "u", json!({"id": 1, "v": "?"}))];
    feed.apply(&changes, &["--set=source.placeholder=?"]).expect(0, &[]);
    assert_eq!(feed.rows(), format!("1|{PLACEHOLDER}"));
}

#[test]
fn a_replay_is_dropped_but_not_what_only_looks_like_one() {
    let feed = Feed::new(Kind::Sqlite);
    let entry = |number, n: i32| Change::new(number, "c", json!({"n": n}));
    let mut twin = entry(2, 2);
    twin.value["ts_ns"] = json!(1_000_006);
    let (sent, lost) = ([entry(1, 1), entry(2, 2), twin, entry(4, 4)], entry(3, 3));
    feed.apply(&sent, &[]).expect(0, &[]);
    feed.apply(&[sent[0].again(), sent[1].again()], &[]).expect(0, &[]);
    feed.apply(&[sent[2].again(), lost.again(), sent[3].again(), entry(5, 5).again()], &[]).expect(0, &[]);
    assert_eq!(feed.rows(), "1;2;2;3;4;5");
    let mut of_a_new_server = entry(1, 1).again();
    of_a_new_server.value["source"]["ts_ms"] = json!(9999);
    feed.apply(&[of_a_new_server], &[]).expect(0, &[]);
    assert_eq!(feed.rows(), "1;1;2;2;3;4;5");

    let feed = Feed::new(Kind::Sqlite);
    let [from, to] = Change::moved(3, json!({"id": 1}), json!({"id": 2, "v": PLACEHOLDER}));
    let sent =
        [Change::new(1, "c", json!({"id": 1, "v": "a"})), Change::new(2, "u", json!({"id": 1, "v": "b"})), from, to];
    feed.apply(&sent, &[]).expect(0, &[]);
    for change in &sent {
        feed.apply(&[change.again()], &[]).expect(0, &[]);
        assert_eq!(feed.rows(), "2|b");
    }
}

#[test]
fn a_snapshot_that_begins_again_doesnt_double_a_table_with_no_key() {
    let feed = Feed::new(Kind::Sqlite);
    let read = |number, n: i32| Change::new(number, "r", json!({"n": n}));
    feed.apply(&[read(1, 1), read(1, 1), read(2, 1), read(2, 1), read(2, 2)], &[]).expect(0, &[]);
    assert_eq!(feed.rows(), "1;1;2");
    feed.apply(&[Change::new(3, "c", json!({"n": 3})), read(2, 4)], &[]).expect(0, &[]);
    assert_eq!(feed.rows(), "1;1;2;3;4");
    feed.apply(&[Change::new(4, "u", json!({"n": 5}))], &[]).expect(1, &["no whole old row", "source.keys"]);
}

#[test]
fn flattened_rows_are_applied_and_other_records_passed_over() {
    let line = |key: Value, value: Value| Change { key, value, ..Change::default() }.line();
    let lines = [
        line(json!({"serverName": "shop"}), json!({"ts_ms": 5})),
        line(json!({"id": "7"}), json!({"status": "BEGIN", "id": "7", "event_count": null, "data_collections": null})),
        line(json!({"databaseName": ""}), json!({"source": {"db": "shop"}, "ddl": "DROP TABLE x", "tableChanges": []})),
        line(json!({"id": 1}), json!({"id": 1, "v": "a", "__deleted": "false", "__source_ts_ms": 5})),
        line(json!({"id": 2}), json!({"id": 2, "v": "b", "__op": "c"})),
        line(json!({"id": 1}), json!({"id": 1, "v": "", "__deleted": "true"})),
    ];
    let feed = Feed::new(Kind::Sqlite);
    feed.text(&lines.concat(), &[]).expect(0, &[]);
    feed.text(&line(json!({"id": 3}), json!({"id": 3, "v": "c"})), &[]).expect(1, &["not a Debezium change event"]);
    feed.text("", &["--set=source.flattened=true"]).expect(0, &[]);
    assert_eq!(feed.rows(), "2|b;3|c");
}

#[test]
fn bare_envelopes_come_from_standard_input_as_an_editor_saves_them() {
    let feed = Feed::new(Kind::Sqlite);
    let changes = [
        Change::new(1, "c", json!({"id": 1, "v": "é"})),
        Change::new(2, "c", json!({"id": 2, "v": "b"})),
        Change::new(3, "u", json!({"id": 2, "v": "c"})),
    ];
    std::fs::write(&feed.file, format!("\u{feff}{}", changes.map(|change| change.value.to_string()).join("\r\n\r\n")))
        .unwrap();
    for _ in 0..2 {
        let mut command = logwake();
        command.args(["run", "-", &feed.target.url(), "--set=source.keys.public.t=id"]);
        Running::reading(&mut command, File::open(&feed.file).unwrap().into()).wait().expect(0, &[]);
        assert_eq!(feed.rows(), "1|é;2|c");
    }
}

#[test]
fn a_bad_line_stops_the_run_or_is_set_aside_and_a_rewritten_file_is_noticed() {
    let feed = Feed::new(Kind::Sqlite);
    let good = |id: u64| Change::new(id, "c", json!({"id": id})).line();
    let deep = Change::new(2, "c", json!({"id": 5, "v": "deep"}))
        .line()
        .replace("\"deep\"", &("[".repeat(100_000) + &"]".repeat(100_000)));
    let text = [good(1), "{\"op\": \"c\", \"after\": {\"id\n".to_owned(), deep, "[1]\n".to_owned(), good(3)].concat();
    feed.text(&text, &[]).expect(1, &["line 2 of", "not valid JSON", "source.dead_letters"]);
    let letters = feed.target.path().with_file_name("letters");
    feed.text("", &[&format!("--set=source.dead_letters=file:{}", letters.display())]).expect(0, &[]);
    assert_eq!(feed.rows(), "1;3");
    let letters = std::fs::read_to_string(letters).unwrap();
    assert!(letters.lines().count() == 3 && letters.contains("nests more than"), "{letters:.2000}");
    std::fs::write(&feed.file, "").unwrap();
    feed.text(&(10..20).map(good).collect::<String>(), &[]).expect(1, &["line 5 of", "made anew"]);
}

#[test]
fn a_short_record_that_spells_out_to_a_huge_row_is_refused() {
    let bits = json!({"type": "bytes", "name": "io.debezium.data.Bits", "parameters": {"length": "65535"}});
    let listed = Change::new(1, "c", json!({"id": 1, "a": vec![""; 40_000]}));
    let listed = listed.with_schema(json!([{"field": "a", "type": "array", "items": bits}]));
    Feed::new(Kind::Sqlite).apply(&[listed], &[]).expect(1, &["line 1 of", "column a"]);

    let (mut row, mut fields) = (json!({"id": 1}), Vec::new());
    for name in (0..500).map(|number| format!("c{number}")) {
        row[&name] = json!({"scale": -131_000, "value": "AQ=="});
        fields.push(json!({"field": name, "type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}));
    }
    let wide = Change::new(1, "c", row).with_schema(fields.into());
    Feed::new(Kind::Sqlite).apply(&[wide], &[]).expect(1, &["line 1 of", "spell out to more"]);
}
