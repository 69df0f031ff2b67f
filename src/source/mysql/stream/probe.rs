//! Decodes a recorded log, which has no checksums, with no server. Its table maps stand in for the catalog.

use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use mysql_async::binlog::BinlogVersion;
use mysql_async::binlog::events::{Event as Raw, FormatDescriptionEvent};

use super::route::{Change, Route};
use crate::change::{BatchBuilder, Column, Declared, MySqlType, TableName, TableSchema, Version};
use crate::client::mysql::Flavor;
use crate::pipeline::Wants;
use crate::probes::Batcher;
use crate::source::mysql::binlog::{Event, LoggedColumn, Meaning, Storage};
use crate::source::mysql::catalog::{Fingerprint, SourceTable};
use crate::source::mysql::input::Input;
use crate::source::mysql::value::{Charsets, Decoder, Role, kind_of};

const HEADER_BYTES: usize = 19;
const FORMAT: u8 = 15;
/// The first that a column's decoder takes is its type.
const TYPES: &str = "inet4,inet6,uuid,smallint,int,bigint,tinyint unsigned,smallint unsigned,int unsigned,\
    bigint unsigned,float,double,date,time(6),datetime(6),timestamp(6),text,blob,json";

static CHARSETS: LazyLock<Charsets> = LazyLock::new(Charsets::invented);

/// Ends at the first thing that would stop a pipeline.
pub fn decode(mut log: &[u8], batcher: &mut Batcher<'_>) -> Option<()> {
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    let (mut routes, mut version, mut scratch) = (HashMap::new(), Version::default(), String::new());
    while let Some(header) = log.first_chunk::<HEADER_BYTES>() {
        let length = Input(&header[9..]).number(4).ok()? as usize;
        let bytes = log.split_off(..length.max(HEADER_BYTES))?;
        // The driver reads that one.
        if header[4] == FORMAT {
            continue;
        }
        match Event::parse(&Raw::read(&format, bytes).ok()?).ok()? {
            Event::TableMap(map) if !routes.contains_key(&map.id) => {
                let logged = map.columns(Flavor::MySql).or_else(|_| map.columns(Flavor::MariaDb)).ok()?;
                let table = table_of(&logged)?;
                let slot = batcher.add(BatchBuilder::new(table.schema.clone()));
                routes.insert(map.id, Route::new(slot, &table, &logged, &CHARSETS).ok()?);
            }
            Event::Rows(mut rows) => {
                let inflated = rows.is_compressed.then(|| rows.images.inflate()).transpose().ok()?;
                rows.images = inflated.as_deref().map_or(rows.images, Input);
                let route = routes.get(&rows.table_id).filter(|route| route.check(&rows).is_ok())?;
                let (mut input, mut change) = (rows.images, Change::default());
                while route.next(&rows, &mut input, &mut change).ok()? {
                    version.ordinal += 1;
                    batcher
                        .fill(route.table, |batch| route.push(&change, version, Wants::Effect, batch, &mut scratch))?;
                }
            }
            Event::Query(query) => drop(Meaning::of(&String::from_utf8_lossy(&query.text), query.sql_mode)),
            _ => {}
        }
    }
    Some(())
}

fn table_of(logged: &[LoggedColumn<'_>]) -> Option<SourceTable> {
    let column = |found: &LoggedColumn<'_>| {
        let decimal = match found.storage {
            Storage::Decimal { precision, scale } => Some(format!("decimal({precision},{scale})")),
            _ => None,
        };
        let mut candidates = decimal.iter().map(String::as_str).chain(TYPES.split(',')).filter_map(|sql| {
            let name = sql.split(['(', ' ']).next()?.to_owned();
            let declared = MySqlType { name, sql: sql.to_owned(), length: None, collation: None };
            let name = String::from_utf8(found.name.to_vec()).ok()?;
            Some(Column { name, kind: kind_of(&declared)?, declared: Declared::MySql(declared) })
        });
        candidates.find(|column| Decoder::new(found, column, &CHARSETS, Role::Value).is_some())
    };
    let schema = TableSchema {
        name: TableName::new("shop", "t"),
        columns: logged.iter().map(column).collect::<Option<_>>()?,
        key: (0..logged.len()).filter(|&index| logged[index].is_key).collect(),
        lineage: Default::default(),
    };
    Some(SourceTable {
        schema: Arc::new(schema),
        fingerprint: Fingerprint { columns: Vec::new(), key: Vec::new() },
        selectors: Vec::new(),
        roles: vec![Role::Value; logged.len()],
        ordered: Vec::new(),
        hides_changes: false,
        has_generated: false,
        is_transactional: true,
        estimated_rows: 0,
        estimated_row_bytes: 0,
    })
}
