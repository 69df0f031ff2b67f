//! Decides what a statement of DDL means for a table that it names.

use std::time::Duration;

use crate::change::{Parent, TableName};
use crate::error::Result;
use crate::source::course::{Readable, Turn};
use crate::source::mysql::binlog::Name;
use crate::source::mysql::catalog::{Catalog, Fingerprint, scaffolded};
use crate::source::mysql::ddl::{Alter, Ddl};
use crate::source::mysql::reader::Reading;
use crate::source::state::Step;

pub const UNEXPLAINED: &str = "DDL may have changed its rows";
/// A statement is in the log a moment before the catalog shows it.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(200);

pub struct Statement {
    pub ddl: Ddl,
    /// The session's own.
    pub database: String,
}

impl Statement {
    /// Nothing if all that is known is that the table must be copied again.
    pub async fn turn(&self, reading: &mut Reading, index: usize) -> Result<Option<Turn<Fingerprint>>> {
        let own = &reading.ledger.state.detail().tables[index].name;
        let whole = |name: &Name| {
            TableName::new(if name.database.is_empty() { &self.database } else { &name.database }, &name.table)
        };
        let is_same = |one: &TableName, other: &TableName| {
            reading.catalog.folded(&one.schema, &one.name) == reading.catalog.folded(&other.schema, &other.name)
        };
        let renamed = |pairs: &[(Name, Name)]| {
            pairs
                .iter()
                .fold(own.clone(), |name, (from, to)| if is_same(&whole(from), &name) { whole(to) } else { name })
        };
        let (name, alter, is_swap) = match &self.ddl {
            Ddl::Drop => return Ok(Some(Turn::Drop)),
            Ddl::Alter(alter) if is_same(&whole(&alter.table), own) => {
                (alter.new_name.as_ref().map_or_else(|| own.clone(), whole), Some(alter), false)
            }
            Ddl::Alter(_) => return Ok(None),
            // As in an online swap, another table's rows may have come under its name.
            Ddl::Rename(pairs) => (renamed(pairs), None, pairs.iter().any(|(_, to)| is_same(&whole(to), own))),
        };
        let name = if is_same(&name, own) { own.clone() } else { reading.catalog.folded(&name.schema, &name.name) };
        let is_lost = name != *own
            && (!reading.server.patterns.matches(&name) || reading.catalog.find(&name.schema, &name.name).is_some());
        // After this, the other half of a swap follows at once.
        let is_swap = is_swap || scaffolded(&name).as_ref() == Some(own);
        if is_swap || is_lost {
            if name != *own {
                reading.ledger.state.edit().note_offshoot(index, name);
            }
            return Ok((!is_swap).then_some(Turn::Drop));
        }
        let mut turn = shape(reading, index, &name, alter).await?;
        if !matches!(turn, Some(Turn::Shape { recopy: None, .. })) {
            tokio::time::sleep(SECOND_LOOK_AFTER).await;
            turn = shape(reading, index, &name, alter).await?;
        }
        Ok(turn)
    }
}

async fn shape(
    reading: &mut Reading,
    index: usize,
    name: &TableName,
    alter: Option<&Alter>,
) -> Result<Option<Turn<Fingerprint>>> {
    let before = reading.ledger.state.detail().tables[index].clone();
    let (fingerprint, parents, recopy) = match alter {
        None => {
            let parents = before.fingerprint.columns.iter().map(|column| Parent::Column(column.0.clone())).collect();
            (before.fingerprint.clone(), parents, None)
        }
        Some(alter) => {
            let now = Catalog::read_one(&mut reading.server, &mut reading.charsets, name).await?;
            let is_regenerated = now.as_ref().is_some_and(|now| now.has_generated) && alter.redefines_columns();
            let now = now.as_ref().map(Readable::fingerprint);
            match (alter.apply(&before.fingerprint, now).filter(|_| !is_regenerated), now) {
                (Some((fingerprint, parents)), _) => (fingerprint, parents, None),
                (None, Some(now)) => (now.clone(), alter.parents_of(&before.fingerprint, now), Some(UNEXPLAINED)),
                (None, None) => return Ok(None),
            }
        }
    };
    let names = fingerprint.columns.iter().map(|column| column.0.clone());
    let lineage = before.lineage.turned([&before.name, name], names.zip(parents));
    let recopy = recopy.or((before.step != Step::Live).then_some("its schema changed during its copy"));
    Ok(Some(Turn::Shape { name: name.clone(), fingerprint, lineage, recopy }))
}
