//! Changes a table's columns in place.

use super::{Alters, Statements, identifier, list};
use crate::change::TableName;

/// All of it at once. Every name that comes first is one that the table has before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Alteration {
    pub removed: Vec<String>,
    pub renamed: Vec<(String, String)>,
    /// These three have a type.
    pub retyped: Vec<(String, String)>,
    /// They must take NULL from now on.
    pub relaxed: Vec<(String, String)>,
    pub added: Vec<(String, String)>,
}

impl Alteration {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn name_after<'a>(&'a self, column: &'a str) -> &'a str {
        self.renamed.iter().find(|(from, _)| from == column).map_or(column, |(_, to)| to)
    }
}

impl Statements<'_> {
    pub fn alter(&self, alteration: &Alteration) -> Vec<String> {
        let Alteration { removed, renamed, retyped, relaxed, added } = alteration;
        let rename = |from: &str, to: &str| format!("RENAME COLUMN {} TO {}", identifier(from), identifier(to));
        let add = |(name, sql_type): &(String, String)| format!("ADD COLUMN {} {sql_type}", identifier(name));
        let mut clauses: Vec<_> = removed.iter().map(|name| format!("DROP COLUMN {}", identifier(name))).collect();
        if self.dialect.alters == Alters::Together {
            let changed = || retyped.iter().chain(relaxed);
            clauses.extend(changed().map(|(name, sql_type)| {
                format!("CHANGE COLUMN {} {} {sql_type}", identifier(name), identifier(alteration.name_after(name)))
            }));
            let only_renamed = renamed.iter().filter(|(from, _)| changed().all(|(name, _)| name != from));
            clauses.extend(only_renamed.map(|(from, to)| rename(from, to)).chain(added.iter().map(add)));
            return Vec::from_iter(
                (!clauses.is_empty()).then(|| format!("ALTER TABLE {} {}", self.name(), list(clauses))),
            );
        }
        clauses.extend(retyped.iter().map(|(name, to)| format!("ALTER COLUMN {} TYPE {to}", identifier(name))));
        clauses.extend(relaxed.iter().map(|(name, _)| format!("ALTER COLUMN {} DROP NOT NULL", identifier(name))));
        // By way of a spare name, since one may be wanted before its column has left it.
        let spare = |index: usize| format!("_logwake_renamed_{index}");
        clauses.extend(renamed.iter().enumerate().map(|(index, (from, _))| rename(from, &spare(index))));
        clauses.extend(renamed.iter().enumerate().map(|(index, (_, to))| rename(&spare(index), to)));
        // A table can't be left with no column.
        let first =
            if renamed.is_empty() && added.iter().all(|(name, _)| !removed.contains(name)) { 0 } else { clauses.len() };
        clauses.splice(first..first, added.iter().map(add));
        clauses.into_iter().map(|clause| format!("ALTER TABLE {} {clause}", self.name())).collect()
    }

    /// The stage holds one cell.
    pub fn fill(&self, column: usize) -> String {
        let column = &self.layout.columns[column];
        self.update_from_stage(&[(&column.name, (self.dialect.cast)(column, "s.c0"))], &self.scope())
    }

    pub fn copy_column(&self, from: &str, to: &str) -> String {
        format!("UPDATE {} AS t SET {} = t.{} WHERE {}", self.name(), identifier(to), identifier(from), self.scope())
    }

    pub fn copy_to(&self, other: &TableName) -> String {
        format!("CREATE TABLE {} AS SELECT * FROM {} AS t WHERE {}", super::qualified(other), self.name(), self.scope())
    }
}
