//! Finds the names and settings that can't work, before anything is written.

use std::collections::HashMap;

use super::MergeOptions;
use super::own::LONGEST_SHARE;
use super::table::{Table, folded};
use crate::change::{TableName, TablePatterns, can_cast};
use crate::error::{Error, Findings};
use crate::pipeline::Offer;
use crate::sql::Twins;
use crate::sql::keeping::WriteMode;

pub fn check_names(tables: &[Table], findings: &mut Findings) {
    let mut taken = HashMap::new();
    for Table { dialect, schema, offered, target, share, .. } in tables {
        let (name, mut found) = (&schema.name, Findings::default());
        let (all, findings) = (&mut *findings, &mut found);
        if share.as_ref().is_some_and(|share| share.chars().count() > LONGEST_SHARE) {
            findings.problem(
                format!("the value of source_column is longer than {LONGEST_SHARE} characters"),
                "give it a shorter one",
            );
        }
        if let Some(other) = taken.insert((folded(target, dialect), share), name) {
            findings.problem(
                format!("{other} and {name} would both be {target} in {}", dialect.name),
                format!("rename one with {}, or merge them with --set 'source_column={{schema}}'", renaming(name)),
            );
        }
        let is_held = |name: &str| (dialect.holds_name)(name) && (dialect.profile().holds_table_name)(name);
        if !is_held(&target.schema) || !is_held(&target.name) || target.name.to_lowercase().starts_with("_logwake") {
            findings.problem(
                format!(
                    "{target} is too long a name for {}, has a character that it forbids, or is one of logwake's own",
                    dialect.name
                ),
                format!("choose another with {}", renaming(name)),
            );
        }
        let leave_out = format!(
            "rename it at the source or with a transform, or leave the table out with the pattern {}",
            TablePatterns::excluding(name)
        );
        let is_reserved =
            |name: &str| dialect.warehouse.is_some() && name.to_ascii_lowercase().starts_with("_logwake_");
        for column in offered.columns.iter().filter(|column| is_reserved(&column.name)) {
            findings.problem(
                format!("column {} of {name} has a name that is logwake's own in {}", column.name, dialect.name),
                &leave_out,
            );
        }
        let mut columns = HashMap::new();
        for column in &schema.columns {
            let folded = dialect.fold_column(&column.name);
            if !(dialect.holds_name)(&column.name) {
                findings.problem(
                    format!(
                        "column {} of {name} has too long a name for {}, or a character that it forbids",
                        column.name, dialect.name
                    ),
                    &leave_out,
                );
            }
            if schema.key.is_empty() && matches!(dialect.twins, Twins::ByRowId(id) if id.contains(&folded.as_str())) {
                findings.problem(
                    format!("{name} has no key, and its column {} hides {}'s row id", column.name, dialect.name),
                    &leave_out,
                );
            }
            if let Some(other) = columns.insert(folded, &column.name) {
                findings.problem(
                    format!("columns {other} and {} of {name} would be one in {}", column.name, dialect.name),
                    &leave_out,
                );
            }
        }
        all.absorb_of(name, found);
    }
}

pub fn check_mode(table: &Table, options: &MergeOptions, offer: &Offer, findings: &mut Findings) {
    let (name, stored) = (&table.offered.name, table.state.mode);
    let only_here = |mode: &str| format!("--set 'target.writes.{name}={mode}'");
    if stored != WriteMode::Merge && options.mode_of(&table.offered).is_none() {
        findings.problem(
            format!("{} was written with --write {}, and now no mode is given", table.target, stored.name()),
            "give that one again; or say --write merge, which makes the table anew and keeps the old one beside it",
        );
    }
    if table.mode == WriteMode::History && table.offered.key.is_empty() {
        findings.problem(
            format!("{name} has no key, so nothing ties a row to its earlier states"),
            format!("give it a primary key, or write it as a change log with {}", only_here("append")),
        );
    }
    if offer.is_shared && matches!(table.mode, WriteMode::History | WriteMode::Append) {
        findings.problem(
            format!("the members of a group can't give the changes of {name} versions in one order"),
            "remove source.group, or use --write merge or soft-delete",
        );
    }
}

/// A setting that names nothing is most likely mistyped.
pub fn check_options(options: &MergeOptions, offer: &Offer, findings: &mut Findings) {
    let tables = || offer.tables.iter();
    let mut expect = |setting: &str, key: &String, is_known: bool| {
        if !is_known {
            findings.warning(
                format!("target.{setting} names {key}, which the pipeline doesn't read"),
                "check its spelling and letter case",
            );
        }
    };
    for key in options.rename_schemas.keys() {
        expect("rename_schemas", key, tables().any(|table| table.name.schema == *key));
    }
    for key in options.rename_tables.keys() {
        expect("rename_tables", key, tables().flat_map(|table| table.names()).any(|name| name.to_string() == *key));
    }
    for (pattern, _) in options.modes.iter().filter(|(pattern, _)| pattern.pattern() != "*") {
        let mut names = tables().flat_map(|table| table.names());
        expect("writes", &pattern.pattern(), names.any(|name| name.is_matched_by(pattern)));
    }
    let mut uncastable = Vec::new();
    for (key, chosen) in &options.types {
        let column = tables().find_map(|table| {
            let name = table.names().find_map(|name| key.strip_prefix(&format!("{name}.")))?;
            table.columns.iter().find(|column| table.lineage.names_of(&column.name).any(|known| known == name))
        });
        expect("types", key, column.is_some());
        uncastable.extend(column.filter(|column| !can_cast(&column.kind, &chosen.kind)).map(|column| {
            Error::stop(
                format!("{key} is {}, which has no exact cast to {}", column.declared, chosen.name),
                "choose another type for it in target.types; text holds any value",
            )
        }));
    }
    findings.problems.extend(uncastable);
}

pub fn renaming(table: &TableName) -> String {
    format!("--set 'target.rename_tables.{table}=NAME'")
}
