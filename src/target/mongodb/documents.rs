//! Rows as the statements of MongoDB's write commands. A name or a value is never read as a path or an operator.

use mongodb::bson::{Bson, Document, RawArrayBuf, RawDocumentBuf, doc};

use super::values;
use crate::error::{Error, Result};
use crate::sql::keeping::UNCHANGED;
use crate::target::service::{Key, Row, Table};

pub const ID: &str = "_id";
const LARGEST_DOCUMENT: usize = 16 << 20;
const COMMAND_BYTES: usize = 8 << 20;

fn encode(document: &Document) -> Result<RawDocumentBuf> {
    RawDocumentBuf::try_from(document).map_err(|_| Error::unexpected("a row can't be encoded as BSON"))
}

/// The key of a mirror's row is a document that holds its id.
pub fn key_of(id: Bson) -> Result<Key> {
    let id = match id {
        Bson::Document(parts) => {
            Bson::Document(parts.into_iter().map(|(name, part)| (name, values::narrowed(part))).collect())
        }
        other => values::narrowed(other),
    };
    Ok(encode(&doc! { ID: id })?.into_bytes())
}

pub fn key(table: &Table, cells: &[&[u8]]) -> Result<Key> {
    let parts =
        table.key_columns().zip(cells).map(|(column, cell)| (&column.name, values::key_part(&column.kind, cell)));
    let mut parts = Vec::from_iter(parts);
    // An id can't have such names.
    let escaped = |name: &str| name.replace('%', "%25").replace('$', "%24").replace('.', "%2E");
    key_of(match parts.len() {
        1 => parts.remove(0).1,
        _ => Bson::Document(parts.into_iter().map(|(name, part)| (escaped(name), part)).collect()),
    })
}

pub fn id_of(table: &Table, key: &[u8]) -> Result<Bson> {
    if !table.is_merged() {
        return Ok(Bson::String(String::from_utf8_lossy(key).into_owned()));
    }
    let id = Document::from_reader(key).ok().and_then(|mut holder| holder.remove(ID));
    id.ok_or_else(|| Error::unexpected("a key is no BSON"))
}

pub fn removal(id: Bson) -> Result<RawDocumentBuf> {
    encode(&doc! { "q": { ID: { "$eq": id } }, "limit": 1 })
}

pub fn upsert(table: &Table, Row { key, cells }: Row<Bson>) -> Result<RawDocumentBuf> {
    let (id, mut document) = (id_of(table, &key)?, Document::new());
    let is_said = |name: &str, cell: &Option<Bson>| name != ID && (name != UNCHANGED || cell.is_some());
    for (column, cell) in table.columns.iter().zip(cells).filter(|(column, cell)| is_said(&column.name, cell)) {
        document.insert(&column.name, cell.unwrap_or(Bson::Null));
    }
    // Only a pipeline can store such a name, and it takes longer.
    let update = match document.keys().any(|name| name.starts_with('$')) {
        true => Bson::Array(vec![doc! { "$replaceWith": { "$literal": document } }.into()]),
        false => Bson::Document(document),
    };
    let statement = doc! { "q": { ID: { "$eq": id } }, "u": update, "upsert": true };
    let encoded = encode(&statement)?;
    if encoded.as_bytes().len() > LARGEST_DOCUMENT {
        return Err(table.unfit(&largest(&statement), "makes a document larger than MongoDB's 16 MiB"));
    }
    Ok(encoded)
}

/// The field that takes the most room in what a statement stores.
fn largest(statement: &Document) -> String {
    let piped = || {
        let stage = statement.get_array("u").ok()?.first()?.as_document()?;
        stage.get_document("$replaceWith").ok()?.get_document("$literal").ok()
    };
    let fields = statement.get_document("u").ok().or_else(piped).into_iter().flatten();
    let size = |value: &Bson| encode(&doc! { "": value }).map_or(0, |encoded| encoded.as_bytes().len());
    fields.max_by_key(|(_, value)| size(value)).map(|(name, _)| name.clone()).unwrap_or_default()
}

/// Each list fits one command.
pub fn lists(statements: impl Iterator<Item = Result<RawDocumentBuf>>) -> Result<Vec<RawArrayBuf>> {
    let (mut lists, mut bytes) = (Vec::<RawArrayBuf>::new(), 0);
    for statement in statements {
        let statement = statement?;
        bytes += statement.as_bytes().len();
        match lists.last_mut() {
            Some(list) if bytes <= COMMAND_BYTES => list.push(statement),
            _ => {
                bytes = statement.as_bytes().len();
                lists.push(RawArrayBuf::from_iter([statement]));
            }
        }
    }
    Ok(lists)
}
