//! The write modes, the columns that they add, and the statements that only they need.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::statements::own;
use super::{Statements, TargetColumn, identifier, joined, list, literal};

pub const SOURCE: &str = "_logwake_source";
pub const DELETED: &str = "_logwake_deleted";
pub const VALID_FROM: &str = "_logwake_valid_from";
pub const VALID_TO: &str = "_logwake_valid_to";
pub const OP: &str = "_logwake_op";
pub const VERSION: &str = "_logwake_version";
/// A JSON array of the columns that an update left as they were, and that the source's log lacks.
pub const UNCHANGED: &str = "_logwake_unchanged";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WriteMode {
    /// The table equals its source.
    #[default]
    Merge,
    /// A deleted row keeps its last values, and has `_logwake_deleted` set.
    SoftDelete,
    /// A row for each state that a commit left, between `_logwake_valid_from` and `_logwake_valid_to`.
    History,
    /// A row for each change, with `_logwake_op` and `_logwake_version`.
    Append,
}

impl WriteMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::SoftDelete => "soft-delete",
            Self::History => "history",
            Self::Append => "append",
        }
    }
}

/// Which open states outlast a copy in this table.
#[derive(Clone, Copy)]
pub enum Spared<'a> {
    None,
    /// Those that it has just as they are.
    Equal(&'a str),
    /// Those too whose keys it lacks.
    AlsoAbsent(&'a str),
}

impl Statements<'_> {
    /// The rows of `t` that belong to this source.
    pub(super) fn scope(&self) -> String {
        self.share.map_or_else(|| "1 = 1".to_owned(), |share| format!("t.{SOURCE} = {}", literal(share)))
    }

    /// The row of `t` that an update of its key starts from.
    pub(super) fn is_latest(&self) -> String {
        match self.mode {
            WriteMode::Merge | WriteMode::SoftDelete => "1 = 1".to_owned(),
            WriteMode::History => format!("t.{VALID_TO} IS NULL"),
            WriteMode::Append => {
                let same_key = self.key_is(
                    self.layout.key_columns().map(|column| format!("u.{}", identifier(&column.name))).collect(),
                );
                format!(
                    "t.{OP} <> 'd' AND t.{VERSION} = (SELECT max(u.{VERSION}) FROM {} AS u WHERE {same_key})",
                    self.name()
                )
            }
        }
    }

    /// What follows `FROM` in a query of the rows that the source should have, as `t`. The stage may hold keys.
    pub fn live_rows(&self, has_keys: bool) -> String {
        let is_live = match self.mode {
            WriteMode::Merge => "1 = 1".to_owned(),
            WriteMode::SoftDelete => format!("t.{DELETED} = FALSE"),
            WriteMode::History => self.is_latest(),
            WriteMode::Append if self.layout.key.is_empty() => format!("t.{OP} <> 'd' AND {}", self.is_untruncated()),
            WriteMode::Append => format!("{} AND {}", self.is_latest(), self.is_untruncated()),
        };
        let keys = match has_keys {
            true => {
                format!(" JOIN {} AS s ON {}", super::STAGE, self.key_is(self.staged(self.layout.key_columns(), 0)))
            }
            false => String::new(),
        };
        format!("{} AS t{keys} WHERE {} AND {is_live}", self.name(), self.scope())
    }

    /// As `live_rows`, for the deletes that cancel some of those.
    pub fn removals(&self) -> Option<String> {
        (self.mode == WriteMode::Append && self.layout.key.is_empty()).then(|| {
            format!("{} AS t WHERE {} AND t.{OP} = 'd' AND {}", self.name(), self.scope(), self.is_untruncated())
        })
    }

    fn is_untruncated(&self) -> String {
        let last = format!("SELECT max(t.{VERSION}) FROM {} AS t WHERE {} AND t.{OP} = 't'", self.name(), self.scope());
        format!("t.{VERSION} > coalesce(({last}), '')")
    }

    pub fn highest_version(&self) -> String {
        format!("SELECT max(t.{VERSION}) FROM {} AS t WHERE {}", self.name(), self.scope())
    }

    pub fn flag_all(&self) -> String {
        format!("UPDATE {} AS t SET {DELETED} = TRUE WHERE {} AND t.{DELETED} = FALSE", self.name(), self.scope())
    }

    /// Changes nothing, and counts the staged keys that have such a row.
    pub fn touch_unflagged(&self) -> String {
        let is_staged = self.key_is(self.staged(self.layout.key_columns(), 0));
        self.update_from_stage(&[(DELETED, "FALSE".to_owned())], &format!("{is_staged} AND t.{DELETED} = FALSE"))
    }

    pub fn delete_unflagged(&self) -> String {
        format!("{} AND t.{DELETED} = FALSE", self.delete_all())
    }

    pub fn insert_truncate(&self, version: &str) -> String {
        let share = self.share.map(|share| (SOURCE, share));
        let (names, values): (Vec<_>, Vec<_>) = [(OP, "t"), (VERSION, version)].into_iter().chain(share).unzip();
        format!("INSERT INTO {} ({}) VALUES ({})", self.name(), list(names), list(values.into_iter().map(literal)))
    }

    /// The stage holds keys, each with a time.
    pub fn end_staged(&self, time: &TargetColumn) -> String {
        self.end_where(time, self.layout.key.len(), &self.key_is(self.staged(self.layout.key_columns(), 0)))
    }

    /// The stage holds a time.
    pub fn end_all(&self, time: &TargetColumn, spared: Spared<'_>) -> String {
        let changed = {
            let theirs =
                |column: &TargetColumn| (self.dialect.cast)(column, &format!("o.{}", identifier(&column.name)));
            let compared =
                self.layout.columns.iter().filter(|column| ![VALID_FROM, VALID_TO, VERSION].contains(&&*column.name));
            let same_row = (self.dialect.same_row)(
                &compared.map(|column| (column, own(column), theirs(column))).collect::<Vec<_>>(),
            );
            let same_key = self.key_is(self.layout.key_columns().map(theirs).collect());
            match spared {
                Spared::None => None,
                Spared::Equal(other) => {
                    Some(format!("NOT EXISTS (SELECT 1 FROM {other} AS o WHERE {same_key} AND {same_row})"))
                }
                Spared::AlsoAbsent(other) => {
                    Some(format!("EXISTS (SELECT 1 FROM {other} AS o WHERE {same_key} AND NOT ({same_row}))"))
                }
            }
        };
        self.end_where(time, 0, &joined(std::iter::once(self.scope()).chain(changed), " AND "))
    }

    /// Inserts the rows of `other` whose keys have no open row.
    pub fn open_from(&self, other: &str) -> String {
        let open = format!(
            "SELECT 1 FROM {} AS t WHERE {} AND {}",
            self.name(),
            self.key_is(self.other_key()),
            self.is_latest()
        );
        format!("{} AS s WHERE NOT EXISTS ({open})", self.insert_from(other, &[]))
    }

    /// A clock that has stepped back must not end a state before it began.
    fn end_where(&self, time: &TargetColumn, place: usize, condition: &str) -> String {
        let time = (self.dialect.cast)(time, &format!("s.c{place}"));
        let end = format!("CASE WHEN {time} < t.{VALID_FROM} THEN t.{VALID_FROM} ELSE {time} END");
        self.update_from_stage(&[(VALID_TO, end)], &format!("{condition} AND t.{VALID_TO} IS NULL"))
    }
}
