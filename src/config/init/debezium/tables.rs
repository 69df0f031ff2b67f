//! Carries over which tables a connector takes.
//!
//! Debezium ignores letter case and logwake doesn't. An inclusion that names its table or its schema is safe, since
//! logwake reports one that matches nothing. Any other pattern with a letter could miss a table unseen, so it is unsettled.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::globs::{self, MOST_GLOBS, WILDCARDS};
use super::{Conversion, Database};
use crate::config::init::draft::Effect;
use crate::sql::list;

/// With no inclusion at all, every table would be copied.
const NO_TABLE: &str = "SCHEMA.TABLE";

pub const LETTER_CASE: &str = "Debezium matches names in any letter case, and logwake only as they are written. \
    `logwake check` reports a name that matches nothing; if two differ only in case, list both";

pub struct Tables {
    /// Nothing stands for every table.
    pub included: BTreeSet<String>,
    pub excluded: BTreeSet<String>,
    /// If the connector keeps to one.
    pub only_schema: Option<String>,
}

struct Listed {
    setting: String,
    globs: Vec<String>,
}

impl Conversion {
    pub(super) fn tables(&mut self) -> Tables {
        let level = if self.database == Database::Postgres { "schema" } else { "database" };
        let [schemas, other_schemas] =
            self.lists(level).map(|list| list.map(|list| self.listed(list, |glob| vec![glob.to_owned()])));
        let [tables, other_tables] =
            self.lists("table").map(|list| list.map(|list| self.listed(list, globs::qualified)));
        let only_schema = match schemas.as_ref().map(|schemas| &schemas.globs[..]) {
            Some([name]) if !name.contains(WILDCARDS) => Some(name.clone()),
            _ => None,
        };
        let whole = |Listed { setting, globs }| Listed {
            setting,
            globs: globs.iter().map(|schema| format!("{schema}.*")).collect(),
        };
        let included = match (schemas, tables) {
            (Some(schemas), Some(tables)) => Some(self.within(&schemas, tables)),
            (schemas, tables) => tables.or(schemas.map(whole)),
        };
        let included = included.map(|listed| self.inclusions(listed)).unwrap_or_default();
        let mut excluded = BTreeSet::new();
        for Listed { setting, globs } in other_schemas.map(whole).into_iter().chain(other_tables) {
            let outcome = "a table that is spelled otherwise would be copied";
            self.doubt_case(&setting, globs.iter(), outcome);
            excluded.extend(globs.iter().map(|glob| format!("!{glob}")));
        }
        Tables { included, excluded, only_schema }
    }

    /// The including list and the excluding one, each with its setting's name.
    pub(super) fn lists(&mut self, level: &str) -> [Option<(String, String)>; 2] {
        let lists = [("include.list", "whitelist"), ("exclude.list", "blacklist")].map(|(new, old)| {
            let (new, old) = (format!("{level}.{new}"), format!("{level}.{old}"));
            let found = self.take_any(&[&new, &old])?;
            if found.0 == old && self.is_since_2 {
                let reason = "Debezium 2 and later ignore this name, and it is carried over all the same. If the \
                              connector is that new, take out what came from it";
                self.draft.note(Effect::Unsettled, &old, reason);
            }
            Some(found)
        });
        if let [Some((including, _)), Some((excluding, _))] = &lists {
            let reason = format!("Debezium doesn't take it together with {including}, and here both apply. Keep one");
            self.draft.note(Effect::Unsettled, excluding, &reason);
        }
        lists
    }

    fn listed(&mut self, (setting, text): (String, String), finish: fn(&str) -> Vec<String>) -> Listed {
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        for (expression, globs) in globs::translate(&text) {
            match Vec::from_iter(globs.iter().flatten().flat_map(|glob| finish(glob))) {
                globs if globs.is_empty() => lost.push(format!("'{expression}'")),
                globs => kept.extend(globs),
            }
        }
        if !lost.is_empty() {
            let reason = format!(
                "no glob over SCHEMA.TABLE equals {}. Put the tables that are meant in `tables`, with ! before one \
                 to exclude; `logwake discover URL` lists them all",
                list(lost)
            );
            self.draft.note(Effect::Unsettled, &setting, &reason);
        }
        Listed { setting, globs: kept }
    }

    /// Debezium takes a table only if both lists have it.
    fn within(&mut self, schemas: &Listed, tables: Listed) -> Listed {
        let matches = |glob: &str, name: &str| WildMatch::new_case_insensitive(glob).matches(name);
        let mut is_exact = schemas.globs.len() * tables.globs.len() <= 10 * MOST_GLOBS;
        let mut globs = Vec::new();
        let parts =
            tables.globs.iter().take(if is_exact { usize::MAX } else { 0 }).filter_map(|glob| glob.split_once('.'));
        for (own, table) in parts {
            for schema in &schemas.globs {
                let shared = match (own.contains(WILDCARDS), schema.contains(WILDCARDS)) {
                    (false, _) => matches(schema, own).then_some(own),
                    (true, false) => matches(own, schema).then_some(schema.as_str()),
                    _ if own == "*" || own == schema => Some(schema.as_str()),
                    _ if schema == "*" => Some(own),
                    _ => {
                        is_exact = false;
                        None
                    }
                };
                globs.extend(shared.map(|schema| format!("{schema}.{table}")));
            }
        }
        if !is_exact {
            let reason =
                format!("init can't tell which of its tables {} has too. List them in `tables`", schemas.setting);
            self.draft.note(Effect::Unsettled, &tables.setting, &reason);
        }
        Listed { globs, ..tables }
    }

    fn inclusions(&mut self, Listed { setting, globs }: Listed) -> BTreeSet<String> {
        if globs.is_empty() {
            let reason = format!("it leaves no table to copy. Put those that you want in the place of {NO_TABLE}");
            self.draft.note(Effect::Unsettled, &setting, &reason);
            return BTreeSet::from([NO_TABLE.to_owned()]);
        }
        let is_named = |glob: &&String| !glob.strip_suffix(".*").unwrap_or(glob).contains(WILDCARDS);
        if globs.iter().any(|glob| is_named(&glob)) {
            self.draft.note(Effect::Differs, &setting, LETTER_CASE);
        }
        let outcome = "a table that is spelled otherwise would be left out";
        self.doubt_case(&setting, globs.iter().filter(|glob| !is_named(glob)), outcome);
        globs.into_iter().collect()
    }

    fn doubt_case<'a>(&mut self, setting: &str, globs: impl Iterator<Item = &'a String>, outcome: &str) {
        let lettered = globs.filter(|glob| glob.contains(|character: char| character.is_ascii_alphabetic()));
        let lettered: BTreeSet<_> = lettered.map(|glob| format!("'{glob}'")).collect();
        if !lettered.is_empty() {
            let reason = format!(
                "Debezium matches names in any letter case and logwake doesn't, so {outcome}. Compare {} in `tables` \
                 with the names that `logwake discover URL` lists",
                list(lettered)
            );
            self.draft.note(Effect::Unsettled, setting, &reason);
        }
    }
}
