//! Decides whether one table can be read exactly, and how.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Fingerprint;
use crate::change::{Column, Declared, MySqlType, Parent, TableName, TablePatterns, TableSchema};
use crate::client::mysql::{Flavor, Grants, backquoted};
use crate::error::{Error, Findings};
use crate::source::SnapshotMode;
use crate::source::course::{Readable, Verdict};
use crate::source::mysql::value::{Charset, Role, Selector, kind_of};
use crate::source::mysql::{Cascades, MySqlOptions};

pub const COLUMN_FACTS: &str = "column_name, data_type, column_type, character_maximum_length, collation_name, \
                                character_set_name, column_key, privileges";
pub const INDEX_FACTS: &str = "index_name, column_name, sub_part, collation";
/// A comparison with a literal of these gives the order of their index.
const ORDERED_TYPES: &str = "tinyint smallint mediumint int bigint decimal char varchar binary varbinary date time \
                             datetime timestamp uuid";
const CASCADES: [&str; 4] = ["ON DELETE CASCADE", "ON DELETE SET ", "ON UPDATE CASCADE", "ON UPDATE SET "];
/// These keep their rows in the server's own files, and change them only by statements that are logged.
const ENGINES: [&str; 5] = ["InnoDB", "MyISAM", "Aria", "ROCKSDB", "ARCHIVE"];

#[derive(Default)]
pub struct RawTable {
    pub kind: String,
    pub engine: String,
    pub rows: u64,
    pub row_bytes: u64,
    pub columns: Vec<RawColumn>,
    /// The unique ones, by name.
    pub indexes: BTreeMap<String, Vec<IndexPart>>,
    /// Unless the account may not see it.
    pub definition: Option<String>,
}

pub struct RawColumn {
    name: String,
    declared: MySqlType,
    pub charset_name: String,
    pub charset: Option<Arc<Charset>>,
    /// In the primary key, or in the unique index that the server takes for one.
    pub is_key: bool,
    is_readable: bool,
}

impl From<[String; 8]> for RawColumn {
    fn from([name, type_name, sql, length, collation, charset_name, key, rights]: [String; 8]) -> Self {
        let collation = Some(collation).filter(|name| !name.is_empty());
        let declared = MySqlType { name: type_name, sql, length: length.parse().ok(), collation };
        Self {
            name,
            declared,
            charset_name,
            charset: None,
            is_key: key == "PRI",
            is_readable: rights.contains("select"),
        }
    }
}

pub struct IndexPart {
    column: String,
    is_prefix: bool,
    direction: String,
}

impl From<[String; 3]> for IndexPart {
    fn from([column, prefix, direction]: [String; 3]) -> Self {
        Self { column, is_prefix: !prefix.is_empty(), direction }
    }
}

pub struct SourceTable {
    pub schema: Arc<TableSchema>,
    pub fingerprint: Fingerprint,
    pub selectors: Vec<Selector>,
    pub roles: Vec<Role>,
    /// The first columns of the key, as far as its index gives their order.
    pub ordered: Vec<usize>,
    /// A reduced row image may leave out columns that changed, as MariaDB's do for `REPLACE` and virtual columns.
    pub hides_changes: bool,
    /// Their values may follow from the types of others.
    pub has_generated: bool,
    pub is_transactional: bool,
    pub estimated_rows: u64,
    pub estimated_row_bytes: u64,
}

impl SourceTable {
    /// For the stream alone.
    pub fn restored(name: &TableName, print: &Fingerprint, now: Option<&Self>, flavor: Flavor) -> Option<Self> {
        let column = |(name, declared): &(String, MySqlType)| {
            Some(Column { name: name.clone(), kind: kind_of(declared)?, declared: Declared::MySql(declared.clone()) })
        };
        let columns: Vec<_> = print.columns.iter().map(column).collect::<Option<_>>()?;
        let key = print.key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        Some(Self {
            roles: columns.iter().map(|column| Role::of(print.key.contains(&column.name))).collect(),
            schema: Arc::new(TableSchema { name: name.clone(), columns, key, lineage: Default::default() }),
            fingerprint: print.clone(),
            hides_changes: flavor == Flavor::MariaDb,
            has_generated: false,
            is_transactional: now.is_none_or(|now| now.is_transactional),
            selectors: Vec::new(),
            ordered: Vec::new(),
            estimated_rows: 0,
            estimated_row_bytes: 0,
        })
    }
}

impl Readable<Fingerprint> for SourceTable {
    fn schema(&self) -> &Arc<TableSchema> {
        &self.schema
    }

    fn schema_mut(&mut self) -> &mut Arc<TableSchema> {
        &mut self.schema
    }

    fn is(&self, _: &Fingerprint) -> bool {
        false
    }

    fn parents(&self, earlier: &Fingerprint) -> Option<Vec<Parent>> {
        self.fingerprint.parents(earlier)
    }

    fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    fn since(&self, earlier: &Fingerprint) -> Verdict {
        self.fingerprint.since(earlier)
    }
}

pub struct Examiner<'a> {
    pub options: &'a MySqlOptions,
    pub flavor: Flavor,
    pub grants: Grants,
    pub logs_cascades: bool,
}

impl Examiner<'_> {
    pub fn examine(&self, name: &TableName, raw: RawTable, findings: &mut Findings) -> Result<SourceTable, Vec<Error>> {
        let mut problems = Vec::new();
        let mut refuse = |cause: String, remedy: &str| {
            let remedy = format!("{remedy} or leave it out with the pattern {}", TablePatterns::excluding(name));
            problems.push(Error::stop(cause, remedy));
        };
        let alter = format!("ALTER TABLE {}.{}", backquoted(&name.schema), backquoted(&name.name));
        if raw.definition.is_none() || raw.columns.is_empty() || raw.columns.iter().any(|column| !column.is_readable) {
            refuse(
                format!("the account may not read all of {name}"),
                &self.grants.statement("SELECT", Some(&name.schema)),
            );
        }
        let mut columns = Vec::new();
        for RawColumn { name: column, declared, .. } in &raw.columns {
            match kind_of(declared) {
                Some(kind) => {
                    columns.push(Column { name: column.clone(), kind, declared: Declared::MySql(declared.clone()) })
                }
                None => refuse(
                    format!("logwake can't read column {column} of {name}, whose type is {}", declared.sql),
                    &format!("change its type, or renew an old format with {alter} FORCE;"),
                ),
            }
        }
        let (key, ordered) = key(&raw);
        let is_transactional = raw.engine == "InnoDB";
        if self.options.copy.mode != SnapshotMode::Only {
            if raw.kind == "SYSTEM VERSIONED" {
                refuse(
                    format!("{name} is system-versioned, and its log mixes rows with their history"),
                    &format!("{alter} DROP SYSTEM VERSIONING;"),
                );
            }
            if !ENGINES.contains(&raw.engine.as_str()) {
                refuse(
                    format!("the engine of {name}, {}, can change rows unseen by the log", raw.engine),
                    &format!("{alter} ENGINE = InnoDB;"),
                );
            } else if key.is_empty() && !is_transactional {
                refuse(
                    format!("{name} has no key, and its engine has no snapshots"),
                    &format!("give it a key, or {alter} ENGINE = InnoDB;"),
                );
            }
            let cascades = raw.definition.as_ref().and_then(|sql| sql.split_once("FOREIGN KEY"));
            if !self.logs_cascades
                && cascades.is_some_and(|(_, keys)| CASCADES.iter().any(|action| keys.contains(action)))
            {
                let cause = format!(
                    "a foreign key of {name} can cascade, and the log doesn't show the rows that a cascade changes"
                );
                match self.options.cascades {
                    Cascades::Refuse => refuse(
                        cause,
                        "make it RESTRICT; or accept stale rows at the target with --set source.cascades=ignore;",
                    ),
                    Cascades::Ignore => {
                        findings.warning(cause, "have the application change those rows itself, before their parent")
                    }
                }
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        Ok(SourceTable {
            hides_changes: self.flavor == Flavor::MariaDb,
            has_generated: raw.definition.as_ref().is_some_and(|sql| sql.contains("GENERATED ALWAYS AS")),
            roles: raw.columns.iter().map(|column| Role::of(column.is_key)).collect(),
            selectors: columns
                .iter()
                .zip(&raw.columns)
                .map(|(column, raw)| Selector::new(column, raw.charset.clone()))
                .collect(),
            fingerprint: Fingerprint {
                key: key.iter().map(|&index| columns[index].name.clone()).collect(),
                columns: raw.columns.into_iter().map(|column| (column.name, column.declared)).collect(),
            },
            ordered: key[..ordered].to_vec(),
            schema: Arc::new(TableSchema { name: name.clone(), columns, key, lineage: Default::default() }),
            is_transactional,
            estimated_rows: raw.rows,
            estimated_row_bytes: raw.row_bytes,
        })
    }
}

/// The key's columns, and how many of them are ordered.
fn key(raw: &RawTable) -> (Vec<usize>, usize) {
    let count = raw.columns.iter().filter(|column| column.is_key).count();
    let place = |part: &IndexPart| raw.columns.iter().position(|column| column.is_key && column.name == part.column);
    let candidates =
        raw.indexes.get("PRIMARY").into_iter().chain(raw.indexes.values()).filter(|parts| parts.len() == count);
    let mut found = candidates.filter_map(|parts| Some((parts.iter().map(place).collect::<Option<Vec<_>>>()?, parts)));
    let Some((key, parts)) = found.next() else { return (Vec::new(), 0) };
    if key.iter().any(|&index| has_empty_label(&raw.columns[index].declared)) {
        return (Vec::new(), 0);
    }
    let is_ordered = |&(&index, part): &(&usize, &IndexPart)| {
        let MySqlType { name, collation, .. } = &raw.columns[index].declared;
        // MariaDB's index compares the values with their padding, and a query without.
        let is_padded = name == "char" && collation.as_ref().is_some_and(|name| name.contains("nopad"));
        let has_order = ORDERED_TYPES.split(' ').any(|ordered| ordered == name) && !is_padded;
        has_order && !part.is_prefix && !part.direction.is_empty() && part.direction == parts[0].direction
    };
    let ordered = key.iter().zip(parts).take_while(is_ordered).count();
    (key, ordered)
}

/// Such a label prints just as the absence of one does, so two keys can look alike.
fn has_empty_label(declared: &MySqlType) -> bool {
    ["('',", ",'',", ",'')", "('')"].iter().any(|label| declared.sql.contains(label))
}
