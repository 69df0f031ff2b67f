//! What a sink is told of a table whose shape has changed at its source.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::Reshaping;
use crate::change::TableSchema;
use crate::error::Error;
use crate::pipeline::{Offer, Written, resync_command};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaPolicy {
    /// Change the target's table too.
    #[default]
    Evolve,
    /// Stop before the change.
    Stop,
    /// Keep the target's columns and their names: a new one is left out, and a dropped one stays.
    Ignore,
}

/// One problem for each table that the sink has in an earlier shape.
pub fn changes(written: &[Written], offer: &Offer) -> Vec<Error> {
    let change = |Written { schema: earlier, .. }: &Written| {
        let mut tables = offer.tables.iter();
        let what = match tables.clone().find(|table| table.is_same_table(earlier)) {
            Some(table) if table.lineage.turns > earlier.lineage.turns => difference(table, earlier)?,
            Some(_) => return None,
            None if tables.any(|table| table.name == earlier.name) => "another table took its name".to_owned(),
            None => offer.dropped.contains(&earlier.name).then(|| "it was dropped".to_owned())?,
        };
        let remedy = format!(
            "run once with --set on_schema_change=evolve to follow that, or have the table copied afresh with {}",
            resync_command(&earlier.name)
        );
        let cause = format!("the schema of {} changed: {what}", earlier.name);
        let name = offer.tables.iter().find(|table| table.is_same_table(earlier)).map_or(earlier, |table| table);
        Some(Error::stop(cause, remedy).of_table(&name.name))
    };
    written.iter().filter(|table| table.is_current).filter_map(change).collect()
}

fn difference(table: &TableSchema, earlier: &TableSchema) -> Option<String> {
    if table.name != earlier.name {
        return Some(format!("it was renamed to {}", table.name));
    }
    let parents = table.parents(earlier);
    if let Some(dropped) = (0..earlier.columns.len()).find(|&index| !parents.contains(&Some(index))) {
        return Some(format!("column {} was dropped", earlier.columns[dropped].name));
    }
    let of_column = table.columns.iter().zip(&parents).find_map(|(column, parent)| {
        let (name, before) = (&column.name, parent.map(|index| &earlier.columns[index]));
        match before {
            None => Some(format!("column {name} was added")),
            Some(before) if before.name != *name => Some(format!("column {} was renamed to {name}", before.name)),
            Some(before) if !column.declared.extends(&before.declared) => {
                Some(format!("the type of column {name} changed"))
            }
            Some(_) => None,
        }
    });
    let has_same_key = table.key.iter().map(|&index| parents[index]).eq(earlier.key.iter().copied().map(Some));
    of_column.or((!has_same_key).then(|| "its key changed".to_owned()))
}

/// Hides what the source has added and renamed since the sink first had the table. A key is never hidden.
pub fn as_written(table: &TableSchema, written: &[Written]) -> Option<Reshaping> {
    let schemas = || written.iter().map(|written| &written.schema);
    let earlier = schemas()
        .find(|earlier| table.is_same_table(earlier))
        .or(schemas().find(|earlier| earlier.name == table.name))?;
    let kept = table.parents(earlier).into_iter().enumerate().filter_map(|(index, parent)| match parent {
        Some(parent) => Some((index, &earlier.columns[parent].name)),
        None => table.key.contains(&index).then_some((index, &table.columns[index].name)),
    });
    let kept: Vec<_> = kept.collect();
    let is_same = kept.iter().map(|column| column.1).eq(table.columns.iter().map(|column| &column.name));
    (!is_same && !kept.is_empty()).then(|| Reshaping::selecting(table, &kept))
}
