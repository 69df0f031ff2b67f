//! The fields around a change's rows: Debezium's envelope, and its source block for each database.

use super::column::data;
use crate::change::{Database, Stamp, TableName};
use crate::format::datum::Datum;
use crate::format::shape::{Base, Shape};
use crate::format::template::Part;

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
    /// The open parts that follow the rows' are those that `open_parts` gives.
    pub fn envelope<'a>(&'a self, [before, after]: [Part<'a>; 2]) -> Part<'a> {
        use Part::Open;
        let (text, null) = (|text: &'a str| Part::Fixed(Datum::text(text)), || Part::Fixed(Datum::Null));
        let (schema, table) = (text(&self.table.schema), text(&self.table.name));
        let mut block = vec![text(VERSION), text(connector(&self.database)), text(&self.prefix), Open, Open];
        block.extend(match &self.database {
            Database::MySql { .. } => {
                vec![schema, null(), Open, Open, table, Open, Open, Open, Open, Open, null(), null()]
            }
            other => {
                let name = if let Database::Postgres { name } = other { name } else { "" };
                vec![text(name), Open, Open, Open, schema, table, Open, Open, null(), null(), null()]
            }
        });
        Part::Struct(vec![before, after, Part::Struct(block), null(), Open, Open, Open, Open])
    }

    pub fn open_parts<'a>(&self, op: &'static str, stamp: &'a Stamp, now: i64) -> Vec<Datum<'a>> {
        let mut parts = Vec::with_capacity(13);
        let times = [stamp.time, stamp.time.saturating_mul(1000)].map(Datum::Int);
        parts.extend([Datum::Int(stamp.time / 1000), Datum::text(if op == "r" { "true" } else { "false" })]);
        if let Database::MySql { log } = &self.database {
            parts.extend(times);
            parts.extend([
                Datum::Int(stamp.server.into()),
                stamp.gtid.as_deref().map_or(Datum::Null, Datum::text),
                Datum::text(format!("{log}.{:06}", stamp.place >> 32)),
                Datum::Int((stamp.place as u32).into()),
                Datum::Int(stamp.row.into()),
            ]);
        } else {
            parts.push(if self.database == Database::Unknown { Datum::Null } else { Datum::text(sequence(stamp)) });
            parts.extend(times);
            parts.extend([
                stamp.transaction.map_or(Datum::Null, |id| Datum::Int(id.into())),
                Datum::Int(stamp.place as i64),
            ]);
        }
        parts.push(Datum::text(op));
        parts.extend([now / 1_000_000, now / 1000, now].map(Datum::Int));
        parts
    }
}

fn sequence(stamp: &Stamp) -> String {
    let [mut first, mut second] = [itoa::Buffer::new(); 2];
    match stamp.previous_commit {
        Some(previous) => ["[\"", first.format(previous), "\",\"", second.format(stamp.place), "\"]"].concat(),
        None => ["[null,\"", second.format(stamp.place), "\"]"].concat(),
    }
}
