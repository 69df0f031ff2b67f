//! What the catalog says of a table, kept to notice the changes that the log doesn't show.
//!
//! A rewrite with `USING`, or a column dropped and added again, gives the same Relation message as
//! before, and attaching or dropping a partition gives none.

use serde::{Deserialize, Serialize};

use crate::change::{Declared, Fill, Kind, Parent};
use crate::source::course::Verdict;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub oid: u32,
    pub columns: Vec<ColumnPrint>,
    /// The highest number that a column has had, published or not.
    #[serde(default)]
    pub last_number: i16,
    pub key: Vec<String>,
    pub row_filter: Option<String>,
    /// Differs after the publication changed, or the table left it and came back.
    pub membership: String,
    /// The tables that hold its rows: itself, or its partitions.
    pub leaves: Vec<LeafPrint>,
    /// The partitioned tables above those.
    pub branches: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnPrint {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub declared: Declared,
    #[serde(default)]
    pub kind: Option<Kind>,
    pub collation: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeafPrint {
    pub oid: u32,
    pub file: u32,
    /// The sum of the transactions that last altered each column, in any way.
    pub column_versions: u64,
    /// The transactions that attached it, and each partitioned table above it.
    pub attachment: String,
    pub membership: String,
}

/// What the catalog says now that bears on a difference.
pub struct Circumstances<'a> {
    /// Partitions whose every row has gone through the publication.
    pub fully_logged: &'a [u32],
    /// The publication sends nothing when one partition is truncated.
    pub hides_truncates: bool,
    /// For each column, what the rows that are older than it have there, if nothing has rewritten them.
    pub fills: &'a [Fill],
}

impl Fingerprint {
    pub fn since(&self, earlier: &Self, circumstances: &Circumstances<'_>) -> Verdict {
        if self.oid != earlier.oid {
            return Verdict::Replaced;
        }
        let columns = || self.columns.iter().filter_map(|now| Some((now, earlier.numbered(now.number)?)));
        let pairs: Vec<_> =
            self.leaves.iter().map(|leaf| (leaf, earlier.leaves.iter().find(|other| other.oid == leaf.oid))).collect();
        let kept = || pairs.iter().filter_map(|&(leaf, before)| Some((leaf, before?)));
        let has_new_file = kept().any(|(leaf, before)| leaf.file != before.file);

        Verdict::Recopy(
            if self.key_numbers() != earlier.key_numbers()
                || columns().any(|(now, before)| now.collation != before.collation)
            {
                "its key or a collation changed"
            } else if (&self.membership, &self.row_filter) != (&earlier.membership, &earlier.row_filter)
                || kept().any(|(leaf, before)| leaf.membership != before.membership)
            {
                "its publication changed"
            } else if kept()
                .any(|(leaf, before)| leaf.file != before.file && leaf.column_versions != before.column_versions)
            {
                "it may have been rewritten"
            } else if has_new_file && circumstances.hides_truncates {
                "a partition may have been truncated"
            } else if pairs.iter().any(|(leaf, before)| match before {
                Some(before) => leaf.attachment != before.attachment,
                None => !circumstances.fully_logged.contains(&leaf.oid),
            }) {
                "a new partition may hold rows that the log doesn't"
            } else if kept().count() < earlier.leaves.len() {
                "a partition was detached or dropped"
            } else if self.has_shape_of(earlier) {
                return Verdict::Follow;
            } else if kept().count() < self.leaves.len() || !self.explains(earlier, circumstances.fills) {
                "its columns changed in a way that the log doesn't explain"
            } else {
                return Verdict::Alter;
            },
        )
    }

    fn numbered(&self, number: i16) -> Option<&ColumnPrint> {
        self.columns.iter().find(|column| column.number == number)
    }

    fn key_numbers(&self) -> Vec<Option<i16>> {
        self.key.iter().map(|name| Some(self.columns.iter().find(|column| column.name == *name)?.number)).collect()
    }

    fn has_shape_of(&self, earlier: &Self) -> bool {
        let is_same = |(now, before): (&ColumnPrint, &ColumnPrint)| {
            (now.number, &now.name, now.type_oid) == (before.number, &before.name, before.type_oid)
                && now.declared.extends(&before.declared)
        };
        self.columns.len() == earlier.columns.len() && self.columns.iter().zip(&earlier.columns).all(is_same)
    }

    /// For a table whose files are as they were. The log names a row's columns, so no name may have passed to another.
    fn explains(&self, earlier: &Self, fills: &[Fill]) -> bool {
        let is_explained = |(now, fill): (&ColumnPrint, &Fill)| match earlier.numbered(now.number) {
            _ if earlier.columns.iter().any(|before| before.name == now.name && before.number != now.number) => false,
            Some(before) => now.keeps_values_of(before),
            None => now.number > earlier.last_number && *fill != Fill::Unknown,
        };
        let added = self.columns.iter().filter(|column| earlier.numbered(column.number).is_none()).count();
        // One that has come and gone may have had a present one's name.
        let is_each_seen = added == 0 || usize::try_from(self.last_number - earlier.last_number) == Ok(added);
        is_each_seen && self.columns.iter().zip(fills).all(is_explained)
    }

    pub fn parents(&self, earlier: &Self, fills: &[Fill]) -> Option<Vec<Parent>> {
        let parent = |(now, fill): (&ColumnPrint, &Fill)| {
            earlier
                .numbered(now.number)
                .map_or_else(|| Parent::None(fill.clone()), |before| Parent::Column(before.name.clone()))
        };
        (!self.has_shape_of(earlier) || self.key != earlier.key)
            .then(|| self.columns.iter().zip(fills).map(parent).collect())
    }
}

impl ColumnPrint {
    /// A type changes with no rewrite only where the stored values suit the new one. They must also print the same.
    fn keeps_values_of(&self, before: &Self) -> bool {
        let is_text = |column: &Self| matches!(&column.declared, Declared::Postgres(sql) if sql == "text" || sql.starts_with("character varying"));
        let is_built_in = matches!(self.declared, Declared::Postgres(_));
        let is_alike = self.type_oid == before.type_oid && (is_built_in || self.declared.extends(&before.declared));
        (is_alike || is_text(self) && is_text(before))
            && before.kind.as_ref().zip(self.kind.as_ref()).is_some_and(|(from, to)| from.widens_to(to))
    }
}
