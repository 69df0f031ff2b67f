//! The user's say in where and how tables land, and the choices that can't work.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use wildmatch::WildMatch;

use super::contract::{Table, Traits};
use crate::change::{Column, Declared, Kind, TableSchema};
use crate::error::{Error, Findings};
use crate::pipeline::ExistingRows;
use crate::sql::keeping::{OP, UNCHANGED, VERSION, WriteMode};

const OWN_COLUMNS: [&str; 3] = [OP, VERSION, UNCHANGED];

pub struct Options {
    pub existing: ExistingRows,
    pub rename_tables: BTreeMap<String, String>,
    /// `Merge` or `Append`. The last that matches a table holds.
    pub modes: Vec<(WildMatch, WriteMode)>,
}

impl Options {
    pub(super) fn table(&self, source: &Arc<TableSchema>, traits: &Traits) -> Table {
        let is_plain = source.name.schema.is_empty();
        let usual = if is_plain && source.key.is_empty() { WriteMode::Append } else { WriteMode::Merge };
        let given = self.modes.iter().rfind(|(pattern, _)| source.names().any(|name| name.is_matched_by(pattern)));
        let (mode, mut columns) = (given.map_or(usual, |&(_, mode)| mode), source.columns.clone());
        if mode == WriteMode::Append && !(is_plain && traits.absorbs_repeats) {
            let text = |name: &str| Column { name: name.to_owned(), kind: Kind::Text, declared: Declared::text() };
            columns.extend(OWN_COLUMNS.map(text));
        }
        let renamed = source.names().find_map(|name| self.rename_tables.get(&name.to_string()));
        Table { source: source.clone(), name: renamed.unwrap_or(&source.name.name).clone(), mode, columns }
    }

    pub(super) fn check(&self, tables: &[&Table], service: &str, findings: &mut Findings) {
        let mut taken = HashMap::new();
        for table in tables {
            let (name, target) = (&table.source.name, &table.name);
            let mut problem = |cause, remedy: String| findings.problems.push(Error::stop(cause, remedy).of_table(name));
            let rename = format!("choose another name with {}", table.renaming());
            if let Some(other) = taken.insert(target, name) {
                problem(format!("{other} and {name} would both be {target} in {service}"), rename);
            } else if target.is_empty() || target.starts_with("_logwake") {
                problem(format!("{name} would have no name in {service}, or one of logwake's own"), rename);
            }
            if table.is_merged() && table.source.key.is_empty() {
                problem(
                    format!("{name} has no key, so {service} can't mirror it"),
                    format!("give it a key, or write it as a change log with --set 'target.writes.{name}=append'"),
                );
            }
            let own = &table.columns[table.source.columns.len()..];
            for column in table.source.columns.iter().filter(|column| own.iter().any(|own| own.name == column.name)) {
                let cause = format!("column {} of {name} has a name that is logwake's own", column.name);
                problem(cause, "rename it with a transform".to_owned());
            }
        }
        let names = || tables.iter().flat_map(|table| table.source.names());
        for key in self.rename_tables.keys().filter(|key| !names().any(|name| name.to_string() == **key)) {
            // A queue's table is known only once it has a row.
            if !tables.is_empty() {
                let cause = format!("target.rename_tables names {key}, which the pipeline doesn't read");
                findings.warning(cause, "check its spelling and letter case");
            }
        }
    }
}
