//! Fits a table into InnoDB's limits on the size of a key and of a row.

use super::SqlType;
use crate::change::{Declared, Kind};
use crate::sql::{Layout, TargetColumn, identifier, list};

const KEY_BYTES: u64 = 3072;
const KEY_PARTS: usize = 16;
/// A key that leaves less than this for a text is of no use as a primary key.
const SMALLEST_SHARE: u64 = 256;
/// Both leave room for the server's own fields, and for those of the stage.
const ROW_BYTES: u64 = 65_000;
const PAGE_BYTES: u64 = 7_800;
/// What a long value leaves in its row, and in its page.
const LOB_IN_ROW: u64 = 12;
const LOB_IN_PAGE: u64 = 42;
/// A value of a type that is no longer than this never leaves the page.
const ALWAYS_IN_PAGE: u64 = 255;

fn unit(sql_type: SqlType<'_>) -> u64 {
    if sql_type.name.ends_with("char") || sql_type.name.ends_with("text") { 4 } else { 1 }
}

fn is_string(sql_type: SqlType<'_>) -> bool {
    sql_type.name.ends_with("char") || sql_type.name.ends_with("binary")
}

/// The most that a value takes, unless it is stored apart.
fn bytes(column: &TargetColumn) -> Option<u64> {
    let sql_type = SqlType::parse(&column.sql_type);
    match sql_type.name {
        _ if sql_type.lob_bytes().is_some() => None,
        _ if is_string(sql_type) => Some(sql_type.size() * unit(sql_type)),
        "decimal" => Some(sql_type.size() / 2 + 2),
        "tinyint" | "smallint" | "mediumint" | "int" | "float" | "date" | "year" => Some(4),
        _ => Some(8),
    }
}

pub fn arrange(layout: &mut Layout) {
    bound_key(layout);
    shrink_row(layout, ROW_BYTES, |bytes| bytes.map_or(LOB_IN_ROW, |bytes| bytes + 3));
    shrink_row(layout, PAGE_BYTES, |bytes| {
        bytes.filter(|&bytes| bytes <= ALWAYS_IN_PAGE).map_or(LOB_IN_PAGE, |bytes| bytes + 1)
    });
}

/// Shares what is left of a primary key among its columns that have no length.
fn bound_key(layout: &mut Layout) {
    let open: Vec<_> = layout.key.iter().copied().filter(|&index| bytes(&layout.columns[index]).is_none()).collect();
    let is_meant_to_be_long = |column: &TargetColumn| column.is_chosen || matches!(column.declared, Declared::MySql(_));
    let left = KEY_BYTES.saturating_sub(layout.key_columns().filter_map(bytes).sum());
    let share = left.checked_div(open.len() as u64).unwrap_or(0);
    if share < SMALLEST_SHARE || open.iter().any(|&index| is_meant_to_be_long(&layout.columns[index])) {
        return;
    }
    for index in open {
        let column = &mut layout.columns[index];
        column.sql_type =
            if column.kind == Kind::Bytes { format!("varbinary({share})") } else { format!("varchar({})", share / 4) };
    }
}

/// Stores the longest strings apart until the rest fit. The stage has the key twice.
fn shrink_row(layout: &mut Layout, room: u64, cost: impl Fn(Option<u64>) -> u64) {
    let mut total: u64 = layout.columns.iter().chain(layout.key_columns()).map(|column| cost(bytes(column))).sum();
    let can_move = |column: &&mut TargetColumn| {
        is_string(SqlType::parse(&column.sql_type)) && (!column.is_key || bytes(column) > Some(KEY_BYTES))
    };
    let mut strings: Vec<_> = layout.columns.iter_mut().filter(can_move).collect();
    strings.sort_by_key(|column| std::cmp::Reverse(cost(bytes(column))));
    for column in strings {
        let saved = cost(bytes(column)).saturating_sub(cost(None)) * if column.is_key { 2 } else { 1 };
        if total <= room || saved == 0 {
            return;
        }
        total -= saved;
        column.sql_type = if column.kind == Kind::Bytes { "blob" } else { "text" }.to_owned();
    }
}

/// A key that is too long for a primary key gets an index on its start, which can't be unique.
pub fn key_clause(layout: &Layout) -> Option<String> {
    let total: Option<u64> = layout.key_columns().map(bytes).sum();
    if layout.tail.is_none() && layout.key.len() <= KEY_PARTS && total.is_some_and(|total| total <= KEY_BYTES) {
        return layout.primary_key();
    }
    let share = KEY_BYTES / layout.indexed().count().clamp(4, KEY_PARTS) as u64;
    let part = |column: &TargetColumn| {
        let (name, sql_type) = (identifier(&column.name), SqlType::parse(&column.sql_type));
        match bytes(column) {
            Some(bytes) if bytes <= share => name,
            _ => format!("{name}({})", share.min(sql_type.lob_bytes().unwrap_or(share)) / unit(sql_type)),
        }
    };
    Some(format!("KEY ({})", list(layout.indexed().take(KEY_PARTS).map(part))))
}
