//! Moves the target's sequences past all that the source's have given, and all that its columns hold.

use super::Merger;
use super::store::first_number;
use super::table::{Table, folded};
use crate::change::{Counter, Kind, TableName};
use crate::error::{Error, Result};
use crate::pipeline::audit::Moved;
use crate::sql::{TargetColumn, identifier};

impl Merger {
    pub(super) async fn move_counters(&mut self, sources: &[Counter]) -> Result<Vec<Moved>> {
        let (dialect, mut moved, mut is_matched) = (self.driver.dialect(), Vec::new(), vec![false; sources.len()]);
        for counter in self.driver.counters().await? {
            let written = |(table, column): &(TableName, String)| {
                let table = self.tables.values().find(|own| folded(&own.target, dialect) == folded(table, dialect))?;
                let is_it = |own: &&TargetColumn| dialect.fold_column(&own.name) == dialect.fold_column(column);
                Some((table, table.layout.columns.iter().find(is_it)?))
            };
            let columns: Vec<(&Table, &TargetColumn)> = counter.columns.iter().filter_map(written).collect();
            let (mut next, mut is_ours) = (counter.clone(), !columns.is_empty());
            for (source, is_matched) in sources.iter().zip(&mut is_matched) {
                let feeds = |(table, column): &(&Table, &TargetColumn)| {
                    source.columns.contains(&(table.offered.name.clone(), column.name.clone()))
                };
                let name =
                    source.name.as_ref().map(|name| TableName::new(self.options.schema_of(&name.schema), &name.name));
                if columns.iter().any(feeds) || name.is_some() && name == counter.name {
                    if !source.is_readable {
                        return Err(Error::stop(
                            format!("the source's role may not read {}", label(source)),
                            "GRANT SELECT on it",
                        ));
                    }
                    (next.last, *is_matched, is_ours) = (next.beyond(source.last), true, true);
                }
            }
            for (table, column) in columns.iter().filter(|(_, column)| {
                matches!(column.kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Decimal { .. })
            }) {
                let (end, name) = (if counter.is_descending { "min" } else { "max" }, identifier(&column.name));
                let sql =
                    format!("SELECT CAST({end}({name}) AS {}) FROM {}", dialect.text_cast, table.published().name());
                // One that has given nothing starts at 1, or at -1.
                let is_ahead =
                    |value: &i64| next.last.is_some() || *value != 0 && (*value < 0) == counter.is_descending;
                next.last = next.beyond(first_number(self.driver.query(&sql).await?).filter(is_ahead));
            }
            if let Some(last) = next.last.filter(|_| is_ours) {
                if next.last != counter.last {
                    self.driver.set_counter(&counter, last).await?;
                }
                moved.push(Moved { name: label(&counter), last: Some(last) });
            }
        }
        let absent = sources.iter().zip(is_matched).filter(|(source, is_matched)| !is_matched && source.last.is_some());
        moved.extend(absent.map(|(source, _)| Moved { name: label(source), last: None }));
        Ok(moved)
    }
}

fn label(counter: &Counter) -> String {
    let of_column = || counter.columns.first().map(|(table, column)| format!("{table}.{column}"));
    counter.name.as_ref().map(TableName::to_string).or_else(of_column).unwrap_or_default()
}
