//! Carries over which columns a connector leaves out or hides.
//!
//! Only a column that is named with its schema and table is settled: logwake doesn't start while such a name matches
//! nothing. What is unsettled is carried in the nearest form that shows no more than the connector did.

use std::collections::{BTreeMap, BTreeSet};

use super::globs::{self, WILDCARDS};
use super::tables::{LETTER_CASE, Tables};
use super::{Conversion, shown};
use crate::config::init::draft::{Effect, key, literals, quoted};
use crate::sql::list;

/// By the start of a setting's name: the mask that stands in, and how it differs.
const MASKS: [(&str, &str, &str); 3] = [
    (
        "column.truncate.to.",
        "redact",
        "logwake doesn't shorten values, so here the mask `redact` hides them whole. Keep that, or remove it to copy them whole",
    ),
    (
        "column.mask.hash.",
        "hash",
        "logwake's `hash` is an HMAC-SHA-256 under mask_key, so its values won't equal the connector's, and it also \
         hides columns that aren't text. See that nothing joins on the old hashes",
    ),
    (
        "column.mask.with.",
        "redact",
        "logwake's `redact` always gives ***, leaves NULL as NULL, and also hides columns that aren't text. Keep it, \
         or use the mask `null`",
    ),
];

/// From a glob over tables to some of their columns.
type Columns = BTreeMap<String, BTreeSet<String>>;

impl Conversion {
    pub(super) fn columns(&mut self, tables: &Tables) {
        let [kept, excluded] = self.lists("column");
        let mut lines = Vec::new();
        let rule = |table: &str, part: &str| format!("transforms.{}.{part}", quoted(table));
        if let Some((setting, text)) = kept {
            let kept = self.named(&setting, &text);
            if tables.included.is_empty() || !tables.included.iter().all(|table| kept.contains_key(table)) {
                let reason = "Debezium sends no column of a table that this list lacks, and logwake sends all of a \
                              table with no `columns`. Give each table its `columns`, or leave it out of `tables`";
                self.draft.note(Effect::Unsettled, &setting, reason);
            }
            lines.extend(kept.iter().map(|(table, columns)| (rule(table, "columns"), literals(columns))));
        }
        if let Some((setting, text)) = excluded {
            let excluded = self.named(&setting, &text);
            lines.extend(excluded.iter().map(|(table, columns)| (rule(table, "exclude"), literals(columns))));
        }
        let mut masks = BTreeMap::new();
        for (start, mask, difference) in MASKS {
            for (setting, text) in self.take_all(start) {
                let setting = shown(&setting);
                self.draft.note(Effect::Unsettled, &setting, difference);
                for (table, columns) in self.named(&setting, &text) {
                    masks.extend(columns.iter().map(|column| (rule(&table, &format!("mask.{}", key(column))), mask)));
                }
                self.obstacles.push(setting);
            }
        }
        if masks.values().any(|&mask| mask == "hash") {
            let secret = self.draft.variable("MASK_KEY", "16 or more random characters, the same on every run");
            lines.push(("mask_key".to_owned(), quoted(&secret)));
        }
        lines.extend(masks.into_iter().map(|(column, mask)| (column, quoted(mask))));
        if !lines.is_empty() {
            self.draft.comment("Columns to leave out or hide. docs/transforms.md has the rules.");
        }
        lines.iter().for_each(|(key, value)| self.draft.set(key, value));
    }

    fn named(&mut self, setting: &str, text: &str) -> Columns {
        let (mut columns, mut vague) = (Columns::new(), Vec::new());
        for (expression, globs) in globs::translate(text) {
            if globs.as_ref().is_some_and(|globs| globs.iter().all(|glob| is_one_column(glob))) {
                self.draft.note(Effect::Differs, setting, LETTER_CASE);
            } else {
                vague.push(format!("'{expression}'"));
            }
            let parts = globs.iter().flatten().filter_map(|glob| glob.rsplit_once(['.', '?']));
            for (tables, column) in parts.filter(|(_, column)| !column.is_empty() && !column.contains(WILDCARDS)) {
                for table in globs::qualified(tables) {
                    columns.entry(table).or_default().insert(column.to_owned());
                }
            }
        }
        if !vague.is_empty() {
            let reason = format!(
                "logwake takes each column by its exact name and letter case, so `transforms` may lack some that \
                 Debezium matches by {}. List them all there",
                list(vague)
            );
            self.draft.note(Effect::Unsettled, setting, &reason);
        }
        columns
    }
}

/// A column's whole name has two dots, so two places that could be dots are.
fn is_one_column(glob: &str) -> bool {
    let parts: Vec<_> = glob.split(['.', '?']).collect();
    parts.len() == 3 && parts.iter().all(|part| !part.is_empty() && !part.contains('*'))
}
