//! Decodes a recorded stream with no server. Its Relation messages stand in for the catalog.

use hashbrown::HashMap;
use tokio_postgres::types::{Kind as Sort, Type};

use super::pgoutput::{self, Message, Relation, RelationColumn};
use super::route::Route;
use crate::change::{BatchBuilder, Declared, Kind, TableName, Version};
use crate::probes::Batcher;
use crate::source::postgres::catalog::{SourceTable, built_in};
use crate::source::postgres::fingerprint::{ColumnPrint, Fingerprint};
use crate::source::postgres::replication::{FRAME_HEADER, frame_length};

/// Ends at the first thing that would stop a pipeline.
pub fn decode(mut frames: &[u8], batcher: &mut Batcher<'_>) -> Option<()> {
    let (mut tables, mut version) = (HashMap::new(), Version::default());
    while let Some(length) = frame_length(frames).ok()? {
        match pgoutput::parse(&frames.split_off(..length)?[FRAME_HEADER..]).ok()? {
            Message::Relation(relation) => {
                let table = table_of(&relation)?;
                let slot = batcher.add(BatchBuilder::new(table.schema.clone()));
                tables.insert(relation.oid, (Route::new(slot, &table, &relation), table.schema));
            }
            Message::Change { relation, mut change, .. } => {
                let (route, schema) = tables.get(&relation).filter(|(route, _)| route.fits(&change))?;
                route.knows_labels(schema, &change).then_some(())?;
                route.complete(&mut change);
                version.ordinal += 1;
                batcher.fill(route.table, |batch| route.push(&change, version, batch))?;
            }
            _ => {}
        }
    }
    Some(())
}

fn table_of(relation: &Relation<'_>) -> Option<SourceTable> {
    let column = |sent: &RelationColumn<'_>| {
        let of = Type::from_oid(sent.type_oid).unwrap_or(Type::UNKNOWN);
        let plain = |of: &Type| (built_in(of.name(), sent.modifier.max(-1)), Declared::Postgres(of.name().to_owned()));
        let (kind, declared) = match of.kind() {
            Sort::Array(element) => (Kind::List(plain(element).0.into()), Declared::Array(plain(element).1.into())),
            _ => plain(&of),
        };
        let (name, type_oid, modifier) = (sent.name.to_owned(), sent.type_oid, sent.modifier);
        ColumnPrint { number: 0, name, type_oid, modifier, declared, kind: Some(kind), collation: 0 }
    };
    let key = relation.columns.iter().filter(|sent| sent.is_identity && !relation.has_full_identity);
    let print = Fingerprint {
        oid: relation.oid,
        columns: relation.columns.iter().map(column).collect(),
        last_number: 0,
        key: key.map(|sent| sent.name.to_owned()).collect(),
        row_filter: None,
        membership: String::new(),
        leaves: Vec::new(),
        branches: Vec::new(),
    };
    SourceTable::restored(&TableName::new("public", "t"), &print, None)
}
