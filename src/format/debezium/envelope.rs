//! The fields around a change's rows: Debezium's envelope, and its source block for each database.

use super::column::data;
use crate::change::{Database, Stamp, TableName};
use crate::format::datum::Datum;
use crate::format::shape::{Base, Shape};

const VERSION: &str = concat!("logwake-", env!("CARGO_PKG_VERSION"));
const SNAPSHOT_STAGES: &str = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

/// Takes what its schemas' names start with.
pub fn shape(name: &str, row: &Shape, database: &Database) -> Shape {
    let counts = ["total_order", "data_collection_order"].map(|name| (name, Base::Int64.into()));
    let transaction = Shape::of([("id", Base::Text.into())].into_iter().chain(counts)).logical("event.block");
    let members = [
        ("before", row.clone()),
        ("after", row.clone()),
        ("source", source_shape(database)),
        ("transaction", transaction.optional()),
        ("op", Base::Text.into()),
    ];
    let times = ["ts_ms", "ts_us", "ts_ns"].map(|name| (name, optional(Base::Int64)));
    Shape { version: Some(2), ..Shape::of(members.into_iter().chain(times)).named(format!("{name}.Envelope")) }
}

/// What the source blocks of all databases start with.
pub fn source_head() -> Vec<(&'static str, Shape)> {
    let snapshot = Shape { default: Some("false"), ..data(Base::Text, "Enum").with("allowed", SNAPSHOT_STAGES) };
    vec![
        ("version", Base::Text.into()),
        ("connector", Base::Text.into()),
        ("name", Base::Text.into()),
        ("ts_ms", Base::Int64.into()),
        ("snapshot", snapshot.optional()),
        ("db", Base::Text.into()),
        ("sequence", optional(Base::Text)),
        ("ts_us", optional(Base::Int64)),
        ("ts_ns", optional(Base::Int64)),
    ]
}

fn source_shape(database: &Database) -> Shape {
    let mut members = source_head();
    match database {
        Database::MySql { .. } => members.extend([
            ("table", optional(Base::Text)),
            ("server_id", Base::Int64.into()),
            ("gtid", optional(Base::Text)),
            ("file", Base::Text.into()),
            ("pos", Base::Int64.into()),
            ("row", Base::Int32.into()),
            ("thread", optional(Base::Int64)),
            ("query", optional(Base::Text)),
        ]),
        Database::Postgres { .. } | Database::Unknown => members.extend([
            ("schema", Base::Text.into()),
            ("table", Base::Text.into()),
            ("txId", optional(Base::Int64)),
            ("lsn", optional(Base::Int64)),
            ("xmin", optional(Base::Int64)),
            ("origin", optional(Base::Text)),
            ("origin_lsn", optional(Base::Int64)),
        ]),
    }
    Shape::of(members).logical(&format!("io.debezium.connector.{}.Source", connector(database)))
}

fn optional(base: Base) -> Shape {
    Shape::from(base).optional()
}

fn connector(database: &Database) -> &'static str {
    if matches!(database, Database::MySql { .. }) { "mysql" } else { "postgresql" }
}

/// What all of a table's source blocks share.
pub struct Source {
    pub prefix: String,
    pub database: Database,
    pub table: TableName,
}

impl Source {
    pub fn envelope<'a>(&'a self, op: &'static str, rows: [Datum<'a>; 2], stamp: &'a Stamp, now: i64) -> Datum<'a> {
        let [before, after] = rows;
        let [millis, micros, nanos] = [now / 1_000_000, now / 1000, now].map(Datum::Int);
        let block = self.block(stamp, if op == "r" { "true" } else { "false" });
        Datum::List(vec![before, after, block, Datum::Null, Datum::text(op), millis, micros, nanos])
    }

    fn block<'a>(&'a self, stamp: &'a Stamp, snapshot: &'static str) -> Datum<'a> {
        let (schema, table) = (&self.table.schema, Datum::text(&self.table.name));
        let (database, sequence) = match &self.database {
            Database::MySql { .. } => (schema.as_str(), Datum::Null),
            Database::Unknown => ("", Datum::Null),
            Database::Postgres { name } => match stamp.previous_commit {
                Some(previous) => (name.as_str(), Datum::text(format!("[\"{previous}\",\"{}\"]", stamp.place))),
                None => (name.as_str(), Datum::text(format!("[null,\"{}\"]", stamp.place))),
            },
        };
        let mut block = Vec::with_capacity(17);
        block.extend([VERSION, connector(&self.database), &self.prefix].map(Datum::text));
        block.extend([Datum::Int(stamp.time / 1000), Datum::text(snapshot), Datum::text(database), sequence]);
        block.extend([stamp.time, stamp.time.saturating_mul(1000)].map(Datum::Int));
        if let Database::MySql { log } = &self.database {
            let gtid = stamp.gtid.as_deref().map_or(Datum::Null, Datum::text);
            block.extend([
                table,
                Datum::Int(stamp.server.into()),
                gtid,
                Datum::text(format!("{log}.{:06}", stamp.place >> 32)),
            ]);
            block.extend([
                Datum::Int((stamp.place as u32).into()),
                Datum::Int(stamp.row.into()),
                Datum::Null,
                Datum::Null,
            ]);
        } else {
            let transaction = stamp.transaction.map_or(Datum::Null, |id| Datum::Int(id.into()));
            block.extend([Datum::text(schema), table, transaction, Datum::Int(stamp.place as i64)]);
            block.extend([Datum::Null, Datum::Null, Datum::Null]);
        }
        Datum::List(block)
    }
}
