//! Beside a live Debezium: the same records for the same SQL, and a handover under load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use super::Relayed;
use crate::bank::{Bank, RaiseOnDrop, write};
use crate::rig::{Connect, Consumed, Flavor, Kind, MySqlServer, Rig, Server, Source, Target};

const TABLES: [&str; 4] = ["scalars", "others", "items", "bag"];

#[test]
fn postgres_gives_the_same_records() {
    let source = Server::start(&[]).create_database();
    let script = include_str!("../../cases/debezium/postgres.sql");
    compare(source.clone(), script, |sql| source.run(sql), |prefix| Connect::postgres(&source, prefix));
}

#[test]
fn mysql_gives_the_same_records() {
    let source = Rig::from_mysql(&MySqlServer::start(Flavor::MySql, &[]), Kind::Sqlite, "DO 1").source;
    let script = include_str!("../../cases/debezium/mysql.sql");
    compare(source.clone(), script, |sql| source.run(sql), |_| Connect::mysql(&source));
}

fn compare(source: impl Source, script: &str, run: impl Fn(&str), connector: impl Fn(&str) -> Value) {
    let connect = Connect::shared();
    let (kafka, (before, after)) = (&connect.kafka, script.split_once("-- @sync").unwrap());
    let (ours, theirs) = (Relayed::new(source, kafka, &["--set=target.partitions=1"]), kafka.prefix());
    let topic = |table: &str| format!("{theirs}.public.{table}");
    TABLES.iter().for_each(|table| kafka.create(&topic(table), 1, &[]));
    let wait_for_debezium = || {
        let counts = TABLES.map(|table| comparable(kafka.records(&ours.topic(table)), "").len());
        connect.wait_until(&theirs, "Debezium's records", || {
            (0..TABLES.len()).all(|index| comparable(kafka.records(&topic(TABLES[index])), "").len() >= counts[index])
        });
    };
    run(before);
    ours.relay();
    connect.add_debezium(&theirs, connector(&theirs));
    wait_for_debezium();
    run(after);
    ours.relay();
    wait_for_debezium();
    connect.stop(&theirs);
    let mut differences = BTreeSet::new();
    for table in TABLES {
        let [own, expected] = [(ours.topic(table), &ours.prefix), (topic(table), &theirs)]
            .map(|(topic, prefix)| comparable(kafka.records(&topic), prefix));
        let ops = |all: &[Value]| Value::from_iter(all.iter().map(|record| record["value"]["payload"]["op"].clone()));
        assert!(own.len() > 3);
        differ(&format!("{table}'s ops"), &ops(&own), &ops(&expected), &mut differences);
        own.iter().zip(&expected).for_each(|(own, expected)| differ(table, own, expected, &mut differences));
    }
    assert!(differences.is_empty(), "{differences:#?}");

    let (name, topics) = (format!("{}-sink", ours.prefix), TABLES.map(|table| ours.topic(table)));
    let file = connect.file(&name);
    connect.add(&name, json!({"connector.class": "FileStreamSink", "topics": topics.join(","), "file": file}));
    let values = topics.iter().flat_map(|topic| kafka.records(topic)).filter(|record| record.value.is_some()).count();
    connect.wait_until(&name, "Connect to read our records", || {
        std::fs::read_to_string(&file).unwrap_or_default().matches(",op=").count() == values
    });
    connect.stop(&name);
}

/// Takes out the differences that docs/debezium.md lists.
fn comparable(mut records: Vec<Consumed>, prefix: &str) -> Vec<Value> {
    records.retain(|record| record.key.is_some() || record.value.is_some());
    let comparable = |record: Consumed| {
        let text = |bytes: Option<Vec<u8>>| {
            bytes.map(|bytes| String::from_utf8(bytes).unwrap().replace(&format!("\"{prefix}"), "\""))
        };
        let mut value = text(record.value).map_or(json!({}), |text| serde_json::from_str(&text).unwrap());
        for side in 0..2 {
            let fields = value.pointer_mut(&format!("/schema/fields/{side}/fields")).and_then(Value::as_array_mut);
            for field in fields.into_iter().flatten().filter(|field| field["field"] != "id") {
                field["optional"] = json!(true);
                field.get_mut("items").into_iter().for_each(|items| items["optional"] = json!(true));
            }
        }
        let payload = &mut value["payload"];
        ["ts_ms", "ts_us", "ts_ns"].into_iter().for_each(|time| payload[time] = json!(payload[time].is_i64()));
        let in_copy = ["snapshot", "ts_ms", "ts_us", "ts_ns", "txId", "lsn", "pos"];
        for own in ["version", "sequence", "thread"].into_iter().chain(in_copy.into_iter().filter({
            let is_copy = payload["op"] == "r";
            move |_| is_copy
        })) {
            payload["source"][own] = Value::Null;
        }
        if payload["op"] == "t" {
            ["pos", "ts_us", "ts_ns"].into_iter().for_each(|own| payload["source"][own] = Value::Null);
        }
        let headers: BTreeMap<_, _> = record.headers.into_iter().filter(|(name, _)| name.ends_with("key")).collect();
        json!({"key": text(record.key), "value": value, "headers": headers})
    };
    records.into_iter().map(comparable).collect()
}

fn differ(path: &str, own: &Value, expected: &Value, found: &mut BTreeSet<String>) {
    match (own, expected) {
        (Value::Object(one), Value::Object(other)) => {
            one.keys()
                .chain(other.keys())
                .for_each(|name| differ(&format!("{path}.{name}"), &own[name], &expected[name], found));
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            one.iter()
                .zip(other)
                .for_each(|(one, other)| differ(&format!("{path}[{}]", one["field"]), one, other, found));
        }
        _ if own == expected => {}
        _ => drop(found.insert(format!(
            "{path}: {:.300}, and Debezium has {:.300}",
            own.to_string(),
            expected.to_string()
        ))),
    }
}

#[test]
fn logwake_takes_over_from_debezium_on_postgres() {
    let setup = crate::bank::POSTGRES_SETUP.replace("20000", "2000").replace("id int PRIMARY", "id serial PRIMARY");
    let Rig { source, target } = Rig::new(Kind::Postgres, &setup);
    let flags = |prefix: &str, _| {
        vec![format!("--set=source.slot={prefix}"), "--set=source.publication=dbz_publication".to_owned()]
    };
    take_over(source.clone(), target, |prefix| Connect::postgres(&source, prefix), flags);
}

#[test]
fn logwake_takes_over_from_debezium_on_mysql() {
    let setup = crate::bank::MYSQL_SETUP.replace("20000", "2000");
    let Rig { source, target } = Rig::from_mysql(&MySqlServer::start(Flavor::MySql, &[]), Kind::Sqlite, &setup);
    let flags = |_: &str, offset: Value| vec![format!("--set=source.start={}", offset["gtids"].as_str().unwrap())];
    take_over(WholeRows(source.clone()), target, |_| Connect::mysql(&source), flags);
}

/// Debezium needs whole row images.
#[derive(Clone)]
struct WholeRows(crate::rig::MySqlDatabase);

impl Source for WholeRows {
    fn url(&self) -> String {
        self.0.url()
    }

    fn run(&self, script: &str) {
        self.0.run(script);
    }

    fn difference(&self, target: &Target) -> Option<String> {
        self.0.difference(target)
    }
}

impl Bank for WholeRows {
    const REFUND: &str = crate::rig::MySqlDatabase::REFUND;

    fn writer(&self) -> Option<crate::bank::Writer> {
        let mut writer = self.0.writer()?;
        writer("COMMIT; SET binlog_row_image = 'FULL'").then_some(writer)
    }
}

fn take_over<S: Bank + Clone>(
    source: S,
    target: Target,
    connector: impl Fn(&str) -> Value,
    flags: impl Fn(&str, Value) -> Vec<String>,
) {
    let connect = Connect::shared();
    let rig = Rig { source: Relayed::new(source.clone(), &connect.kafka, &["--snapshot=never"]), target };
    let (prefix, is_over) = (&rig.source.prefix, AtomicBool::new(false));
    connect.add_debezium(prefix, connector(prefix));
    let mut applier = rig.start("run", &[]);
    let mut wait_for_entries = |more: usize| {
        let entries = || rig.target.try_rows("SELECT 'x' FROM public.ledger").map_or(0, |rows| rows.len());
        let wanted = entries().max(2000) + more;
        connect.wait_until(prefix, "more entries", || {
            assert!(!applier.has_ended());
            entries() > wanted
        });
    };
    let (publisher, handed) = std::thread::scope(|scope| {
        let _over = RaiseOnDrop(&is_over);
        scope.spawn(|| write(&source, 1, &is_over));
        wait_for_entries(300);
        let handed = flags(prefix, connect.stop(prefix));
        let mut flags: Vec<_> = handed.iter().map(String::as_str).collect();
        rig.source.start("check", &flags).wait().expect(1, &["target.existing=keep"]);
        flags.push("--set=target.existing=keep");
        rig.source
            .start("check", &[&flags[..], &["--set=target.schemas=false"]].concat())
            .wait()
            .expect(1, &["JSON with schemas"]);
        let publisher = rig.source.start("run", &flags);
        publisher.wait_for("streaming from");
        wait_for_entries(600);
        (publisher, handed)
    });
    publisher.stop().expect(0, &[]).lacks("copying");
    applier.stop().expect(0, &[]);
    let flags: Vec<_> = handed.iter().map(String::as_str).collect();
    rig.source.publish(&flags).expect(0, &[]);
    rig.command("run", &["--once"]).expect(0, &[]);
    rig.assert_equal();

    let (ours, theirs): (Vec<_>, Vec<_>) = connect
        .kafka
        .records(&rig.source.topic("accounts"))
        .into_iter()
        .partition(|record| record.headers.contains_key("logwake.label"));
    let partitions: BTreeMap<_, _> = theirs.iter().map(|record| (&record.key, record.partition)).collect();
    let shared: Vec<_> =
        ours.iter().filter_map(|record| Some((partitions.get(&record.key)?, &record.partition))).collect();
    assert!(shared.len() > 20 && shared.iter().all(|(theirs, ours)| theirs == ours));
}
