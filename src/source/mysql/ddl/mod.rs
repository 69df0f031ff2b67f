//! Reads DDL, to tell what it has done to a table's rows.
//!
//! Only what is known to leave them as they were, or to give them a known value, is followed.
//! All else, and all that can't be parsed, has the table copied again.

mod column;

use sqlparser::ast::{
    AlterTableOperation as Operation, ObjectName, ObjectType, RenameTableNameKind, Statement, TableConstraint,
};
use sqlparser::dialect::MySqlDialect;
use sqlparser::parser::Parser;

use super::binlog::{ANSI_QUOTES, Name};
use super::catalog::Fingerprint;
use crate::change::{Fill, Parent};

const STRICT: u64 = 1 << 21 | 1 << 22;
const LONGEST_STATEMENT: usize = 1 << 20;

pub enum Ddl {
    Alter(Alter),
    /// In order.
    Rename(Vec<(Name, Name)>),
    Drop,
}

pub struct Alter {
    pub table: Name,
    pub new_name: Option<Name>,
    operations: Vec<Operation>,
    /// A value that didn't suit its new type would have failed the statement.
    is_strict: bool,
}

impl Ddl {
    pub fn parse(text: &str, sql_mode: u64) -> Option<Self> {
        // The parser knows neither the session's modes, nor which comments the server runs.
        let is_ambiguous = text.contains(['\\', '\u{fffd}'])
            || text.contains("/*!")
            || text.contains("/*M!")
            || sql_mode & ANSI_QUOTES != 0 && text.contains('"');
        if is_ambiguous || text.len() > LONGEST_STATEMENT {
            return None;
        }
        Some(match <[_; 1]>::try_from(Parser::parse_sql(&MySqlDialect {}, text).ok()?).ok()? {
            [Statement::Drop { object_type: ObjectType::Table, temporary: false, .. }] => Self::Drop,
            [Statement::RenameTable(pairs)] => Self::Rename(
                pairs.iter().map(|pair| name(&pair.old_name).zip(name(&pair.new_name))).collect::<Option<_>>()?,
            ),
            [Statement::AlterTable(mut alter)] => {
                let renames =
                    alter.operations.extract_if(.., |operation| matches!(operation, Operation::RenameTable { .. }));
                let new_name = match renames.last() {
                    Some(Operation::RenameTable {
                        table_name: RenameTableNameKind::As(to) | RenameTableNameKind::To(to),
                    }) => Some(name(&to)?),
                    _ => None,
                };
                Self::Alter(Alter {
                    table: name(&alter.name)?,
                    new_name,
                    operations: alter.operations,
                    is_strict: sql_mode & STRICT != 0,
                })
            }
            _ => return None,
        })
    }
}

fn name(name: &ObjectName) -> Option<Name> {
    let parts: Vec<_> = name.0.iter().map(|part| Some(part.as_ident()?.value.clone())).collect::<Option<_>>()?;
    match &parts[..] {
        [table] => Some(Name { database: String::new(), table: table.clone() }),
        [database, table] => Some(Name { database: database.clone(), table: table.clone() }),
        _ => None,
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

impl Alter {
    /// The table after the statement, and where each of its columns comes from. Nothing unless its rows are explained.
    ///
    /// Types come from the catalog, if it has the ones that the statement names. It may be some statements ahead.
    pub fn apply(&self, before: &Fingerprint, now: Option<&Fingerprint>) -> Option<(Fingerprint, Vec<Parent>)> {
        let mut columns: Vec<_> =
            before.columns.iter().map(|column| (column.clone(), Parent::Column(column.0.clone()))).collect();
        let in_catalog = |name: &str| now?.columns.iter().find(|column| is_same(&column.0, name)).cloned();
        // Every clause means a column by the name that it had before the statement.
        let place = |columns: &[(_, Parent)], name: &str| {
            columns.iter().position(|column| matches!(&column.1, Parent::Column(earlier) if is_same(earlier, name)))
        };
        for operation in &self.operations {
            match operation {
                Operation::AddColumn { if_not_exists: false, column_def: added, .. } => {
                    let found =
                        in_catalog(&added.name.value).filter(|found| column::is_type(&added.data_type, &found.1))?;
                    let fill =
                        column::fill(&added.options.iter().map(|given| &given.option).collect::<Vec<_>>(), &found.1)?;
                    columns.push((found, Parent::None(fill)));
                }
                Operation::DropColumn { column_names, if_exists: false, .. } => {
                    for name in column_names {
                        columns.remove(place(&columns, &name.value)?);
                    }
                }
                Operation::RenameColumn { old_column_name: from, new_column_name: to } => {
                    let index = place(&columns, &from.value)?;
                    columns[index].0.0.clone_from(&to.value);
                }
                Operation::ChangeColumn { old_name: from, new_name: to, data_type, options, .. }
                | Operation::ModifyColumn { col_name: from @ to, data_type, options, .. } => {
                    let found =
                        in_catalog(&to.value).filter(|found| self.is_strict && column::is_type(data_type, &found.1))?;
                    let index = place(&columns, &from.value)?;
                    column::keeps_values(&columns[index].0.1, &found.1, options).then_some(())?;
                    columns[index].0 = found;
                }
                // For a column that the statement adds, it would decide what the old rows get.
                Operation::AlterColumn { column_name, .. } => {
                    let is_added = |other: &Operation| matches!(other, Operation::AddColumn { column_def, .. } if is_same(&column_def.name.value, &column_name.value));
                    (!self.operations.iter().any(is_added)).then_some(())?;
                }
                Operation::AddConstraint {
                    constraint: TableConstraint::Index(_) | TableConstraint::Unique(_) | TableConstraint::Check(_),
                    ..
                }
                | Operation::DropIndex { .. }
                | Operation::DropForeignKey { .. }
                | Operation::Algorithm { .. }
                | Operation::Lock { .. }
                | Operation::AutoIncrement { .. } => {}
                _ => return None,
            }
        }
        let names: std::collections::BTreeSet<_> = columns.iter().map(|column| column.0.0.to_lowercase()).collect();
        (names.len() == columns.len()).then_some(())?;
        let key =
            before.key.iter().map(|name| Some(columns[place(&columns, name)?].0.0.clone())).collect::<Option<_>>()?;
        let order = |name: &String| now.and_then(|now| now.columns.iter().position(|column| column.0 == *name));
        columns.sort_by_key(|column| order(&column.0.0).unwrap_or(usize::MAX));
        let (columns, parents) = columns.into_iter().unzip();
        Some((Fingerprint { columns, key }, parents))
    }

    pub fn redefines_columns(&self) -> bool {
        self.operations
            .iter()
            .any(|operation| matches!(operation, Operation::ChangeColumn { .. } | Operation::ModifyColumn { .. }))
    }

    /// Where the catalog's columns come from, as far as the statement and their names say.
    pub fn parents_of(&self, before: &Fingerprint, now: &Fingerprint) -> Vec<Parent> {
        let mut fates: Vec<_> = before.columns.iter().map(|column| (&column.0, Some(&column.0))).collect();
        for operation in &self.operations {
            let (from, to) = match operation {
                Operation::RenameColumn { old_column_name: from, new_column_name: to }
                | Operation::ChangeColumn { old_name: from, new_name: to, .. } => {
                    (std::slice::from_ref(from), Some(&to.value))
                }
                Operation::DropColumn { column_names, .. } => (&column_names[..], None),
                _ => continue,
            };
            fates
                .iter_mut()
                .filter(|fate| from.iter().any(|name| is_same(&name.value, fate.0)))
                .for_each(|fate| fate.1 = to);
        }
        let parent =
            |(name, _): &(String, _)| match fates.iter().find(|fate| fate.1.is_some_and(|next| is_same(next, name))) {
                Some(fate) => Parent::Column(fate.0.clone()),
                None => Parent::None(Fill::Unknown),
            };
        now.columns.iter().map(parent).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::MySqlType;

    fn table(columns: &[(&str, &str)]) -> Fingerprint {
        let column = |&(name, sql): &(&str, &str)| {
            let (type_name, length) = (sql.split(['(', ' ']).next().unwrap().to_owned(), sql.split(['(', ')']).nth(1));
            let collation = ["varchar", "enum"].contains(&&*type_name).then(|| "utf8mb4_bin".to_owned());
            (
                name.to_owned(),
                MySqlType {
                    name: type_name,
                    sql: sql.to_owned(),
                    length: length.and_then(|length| length.parse().ok()),
                    collation,
                },
            )
        };
        Fingerprint { columns: columns.iter().map(column).collect(), key: vec!["id".to_owned()] }
    }

    fn last_parent(before: &str, clauses: &str, after: (&str, &str)) -> Option<Parent> {
        let Ddl::Alter(alter) = Ddl::parse(&format!("ALTER TABLE `t` {clauses}"), STRICT)? else { return None };
        let (before, now) = (table(&[("id", "int"), ("a", before)]), table(&[("id", "int"), ("a", before), after]));
        let now = if after.0 == "a" { table(&[("id", "int"), after]) } else { now };
        let (print, parents) = alter.apply(&before, Some(&now))?;
        parents.into_iter().nth(print.columns.iter().position(|column| column.0 == after.0)?)
    }

    #[test]
    fn a_new_column_is_followed_only_where_its_value_is_certain() {
        for (definition, sql, expected) in [
            ("int", "int", Some(None)),
            ("INTEGER NOT NULL DEFAULT -4, ALGORITHM = INSTANT", "int", Some(Some("-4"))),
            ("int NOT NULL", "int(11)", Some(Some("0"))),
            ("boolean DEFAULT TRUE", "tinyint(1)", Some(Some("1"))),
            ("decimal(5,2) DEFAULT '1.5'", "decimal(5,2)", Some(Some("1.50"))),
            ("varchar(9) DEFAULT 'it''s'", "varchar(9)", Some(Some("it's"))),
            ("enum('x','y') DEFAULT 'y'", "enum('x','y')", Some(Some("y"))),
            ("date DEFAULT '2030-01-02'", "date", Some(Some("2030-01-02"))),
            ("decimal(5,2) DEFAULT 1.555", "decimal(5,2)", None),
            ("int DEFAULT 1.5", "int", None),
            ("enum('x','y') DEFAULT 'Y'", "enum('x','y')", None),
            ("datetime DEFAULT now()", "datetime", None),
            ("timestamp NULL DEFAULT '2030-01-02 00:00:00'", "timestamp", None),
            ("int AS (id + 1)", "int", None),
            ("int AUTO_INCREMENT UNIQUE", "int", None),
            ("serial", "bigint unsigned", None),
            ("int DEFAULT 4", "bigint", None),
            ("int DEFAULT 4, ALTER c SET DEFAULT 5", "int", None),
        ] {
            let expected = expected
                .map(|value| Parent::None(value.map_or(Fill::Null, |value: &str| Fill::Value(value.to_owned()))));
            assert_eq!(last_parent("int", &format!("ADD c {definition}"), ("c", sql)), expected, "{definition}");
        }
    }

    #[test]
    fn a_new_type_is_followed_only_where_no_value_changes() {
        for (before, after, is_followed) in [
            ("int", "bigint", true),
            ("int", "smallint", false),
            ("varchar(2)", "varchar(9)", true),
            ("varchar(9)", "varchar(2)", false),
            ("decimal(5,2)", "decimal(9,2)", true),
            ("decimal(5,2)", "decimal(9,1)", false),
            ("datetime", "datetime(3)", true),
            ("datetime(3)", "datetime", false),
            ("enum('x')", "enum('x','y')", true),
            ("enum('x','y')", "enum('X','y')", false),
            ("int", "varchar(20)", false),
            ("timestamp", "timestamp(3)", false),
        ] {
            assert_eq!(
                last_parent(before, &format!("MODIFY a {after}"), ("a", after)).is_some(),
                is_followed,
                "{before} to {after}"
            );
        }
    }
}
