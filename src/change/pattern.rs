//! Chooses tables by anchored globs over `schema.table`.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::TableName;
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct TablePatterns {
    included: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    left_out: BTreeSet<TableName>,
}

impl TablePatterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut chosen = Self::default();
        for pattern in patterns {
            let (list, glob) = match pattern.strip_prefix('!') {
                Some(glob) => (&mut chosen.excluded, glob),
                None => (&mut chosen.included, pattern.as_str()),
            };
            // A bare name matches nothing, and an exclusion that does so would let its table through.
            if !glob.contains('.') && !glob.starts_with('*') || glob.ends_with('.') {
                return Err(Error::usage(
                    format!("the table pattern '{pattern}' doesn't name a schema and a table"),
                    "write SCHEMA.TABLE, as in 'public.orders', 'public.*' or '!*.audit'",
                ));
            }
            list.push(WildMatch::new(glob));
        }
        Ok(chosen)
    }

    pub fn without(&self, tables: &BTreeSet<TableName>) -> Self {
        Self { left_out: tables.clone(), ..self.clone() }
    }

    pub fn matches(&self, table: &TableName) -> bool {
        let name = table.to_string();
        let any = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(&name));
        !table.name.starts_with("_logwake")
            && (self.included.is_empty() || any(&self.included))
            && !any(&self.excluded)
            && !self.left_out.contains(table)
    }

    /// In an order of their own.
    pub fn given(&self) -> Vec<String> {
        let excluded = self.excluded.iter().map(|glob| format!("!{}", glob.pattern()));
        self.included.iter().map(WildMatch::pattern).chain(excluded).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a pattern is this very name.
    pub fn names(&self, table: &TableName) -> bool {
        self.included.iter().any(|glob| glob.pattern() == table.to_string())
    }

    /// Whether the user said which tables to take, and not just which to leave.
    pub fn is_explicit(&self) -> bool {
        !self.included.is_empty()
    }

    pub fn idle_inclusions(&self, tables: &[String]) -> Vec<String> {
        idle(&self.included, tables)
    }

    pub fn idle_exclusions(&self, tables: &[String]) -> Vec<String> {
        idle(&self.excluded, tables)
    }

    /// The pattern that leaves a table out, quoted for a shell.
    pub fn excluding(table: &TableName) -> String {
        Self::choosing(table).replacen('\'', "'!", 1)
    }

    pub fn choosing(table: &TableName) -> String {
        format!("'{}'", Self::naming(table).replace([',', '\''], "?"))
    }

    /// The closest pattern to a table's name. None can spell `*`, or start with `!`.
    pub fn naming(table: &TableName) -> String {
        let pattern = table.to_string().replace('*', "?");
        pattern.strip_prefix('!').map_or_else(|| pattern.clone(), |rest| format!("?{rest}"))
    }
}

fn idle(globs: &[WildMatch], tables: &[String]) -> Vec<String> {
    globs.iter().filter(|glob| !tables.iter().any(|table| glob.matches(table))).map(WildMatch::pattern).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chooses(patterns: &[&str], schema: &str, table: &str) -> bool {
        let patterns: Vec<_> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        TablePatterns::new(&patterns).unwrap().matches(&TableName::new(schema, table))
    }

    #[test]
    fn globs_are_anchored_and_exclusions_win() {
        assert!(chooses(&[], "a", "b"));
        assert!(chooses(&["!a.c"], "a", "b"));
        assert!(!chooses(&["a.b"], "a", "bb"));
        assert!(!chooses(&["a.b"], "aa", "b"));
        assert!(!chooses(&["a.b"], "a", "B"));
        assert!(!chooses(&["!a.b", "a.*"], "a", "b"));
        assert!(!chooses(&["*"], "a", "_logwake_tables"));
    }

    #[test]
    fn a_pattern_without_a_schema_is_refused() {
        for pattern in ["orders", "!audit", "", "!", "public."] {
            assert!(TablePatterns::new(&[pattern.to_owned()]).is_err(), "{pattern}");
        }
    }
}
