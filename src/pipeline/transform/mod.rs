//! Gives each table the shape that the user asked for, before any sink sees it.
//!
//! A rule finds a table and a column by every name that they have had, so no rename at the source
//! takes a mask off. One that names a column which can't be found stops its table.

mod expression;
mod filter;
mod mask;
mod plan;
mod policy;
mod rows;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use wildmatch::WildMatch;

pub use self::expression::check_syntax;
pub use self::mask::{Mask, MaskKey};
use self::plan::Reshaping;
pub use self::policy::{SchemaPolicy, changes};
use super::{Offer, Written};
use crate::change::{Batch, ChosenType, TableName, TableSchema};
use crate::error::{Error, Findings, Result};

/// The distance between two names takes time and memory by both their lengths.
const LONGEST_GUESSED: usize = 256;

/// What to do to the tables that a pattern matches. Columns go by their names at the source.
#[derive(Clone, Default)]
pub struct Rule {
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub mask: BTreeMap<String, Mask>,
    pub cast: BTreeMap<String, ChosenType>,
    pub compute: BTreeMap<String, String>,
    pub filter: Option<String>,
}

#[derive(Clone, Default)]
pub struct Transforms {
    /// Where two rules say different things of a column, the later one holds.
    pub rules: Vec<(WildMatch, Rule)>,
    pub mask_key: Option<MaskKey>,
}

impl Transforms {
    fn rules_for(&self, table: &TableSchema) -> Vec<&(WildMatch, Rule)> {
        self.rules.iter().filter(|(pattern, _)| table.names().any(|name| name.is_matched_by(pattern))).collect()
    }
}

/// What a table's transforms ask of its source.
#[derive(Default)]
pub struct Demands {
    /// The columns that an update must have even if it left them as they were.
    pub cells: Vec<usize>,
    /// Those among them that an expression reads.
    pub inputs: Vec<usize>,
    /// No value of the key may be stored in a checkpoint.
    pub hides_key: bool,
}

/// The transforms, planned for one offer.
#[derive(Default)]
pub struct Shaper {
    tables: HashMap<TableName, Vec<Reshaping>>,
}

impl Shaper {
    /// Changes the offer to what the sink will be sent. A table that has a problem is left out of it.
    pub fn plan(transforms: &[Transforms], offer: &mut Offer, is_first_start: bool, findings: &mut Findings) -> Self {
        // Such a source learns its tables as it reads.
        let (mut shaper, is_unread) = (Self::default(), offer.lacks_copies && offer.tables.is_empty());
        for transforms in transforms {
            let is_idle = |pattern: &&WildMatch| {
                let mut names = offer.tables.iter().flat_map(|table| table.names()).chain(&offer.dropped);
                !names.any(|name| name.is_matched_by(pattern))
            };
            for pattern in transforms.rules.iter().map(|rule| &rule.0).filter(is_idle).filter(|_| !is_unread) {
                let idle = Error::stop(
                    format!("the transforms of '{pattern}' match no table"),
                    "write SCHEMA.TABLE in its letter case, with * for tables that come later",
                );
                let is_mistake = is_first_start && !offer.lacks_copies && !offer.tables.is_empty() && is_exact(pattern);
                if is_mistake { findings.problems.push(idle) } else { findings.warnings.push(idle) }
            }
            for (pattern, rule) in transforms.rules.iter().filter(|(pattern, _)| !is_exact(pattern)) {
                for (unfound, is_mistake) in unfound_columns(pattern, rule, offer) {
                    if is_mistake && is_first_start { &mut findings.problems } else { &mut findings.warnings }
                        .push(unfound);
                }
            }
            shaper.add(offer, findings, |table| {
                let rules = transforms.rules_for(table);
                (!rules.is_empty()).then(|| Reshaping::new(table, &rules, transforms.mask_key.as_ref())).transpose()
            });
        }
        shaper
    }

    /// Takes the shapes that the sink has.
    pub fn enforce(&mut self, policy: SchemaPolicy, written: &[Written], offer: &mut Offer, findings: &mut Findings) {
        match policy {
            SchemaPolicy::Evolve => {}
            SchemaPolicy::Stop => findings.problems.extend(changes(written, offer)),
            SchemaPolicy::Ignore => self.add(offer, findings, |table| Ok(policy::as_written(table, written))),
        }
    }

    fn add(
        &mut self,
        offer: &mut Offer,
        findings: &mut Findings,
        plan: impl Fn(&Arc<TableSchema>) -> Result<Option<Reshaping>>,
    ) {
        offer.tables.retain_mut(|table| match plan(table) {
            Ok(None) => true,
            Ok(Some(reshaping)) => {
                *table = reshaping.schema.clone();
                self.tables.entry(table.name.clone()).or_default().push(reshaping);
                true
            }
            Err(error) => {
                findings.problems.push(blamed(error, &table.name));
                false
            }
        });
    }

    pub fn apply(&self, batch: Batch) -> Result<Batch> {
        let Some((name, steps)) = self.tables.get_key_value(&batch.schema.name) else { return Ok(batch) };
        steps.iter().try_fold(batch, |batch, step| step.apply(batch)).map_err(|error| blamed(error, name))
    }

    pub fn demands(&self, table: &TableName) -> Option<&Demands> {
        Some(&self.tables.get(table)?.first()?.demands)
    }

    /// A filter can pass over more changes if it sees their old rows.
    pub fn has_filters(&self) -> bool {
        self.tables.values().flatten().any(|step| !step.filters.is_empty())
    }

    /// Whether the table's key has the values that its source has.
    pub fn keeps_key(&self, table: &TableName) -> bool {
        self.tables.get(table).into_iter().flatten().all(|step| !step.demands.hides_key)
    }
}

fn is_exact(pattern: &WildMatch) -> bool {
    !pattern.pattern_chars().iter().any(|character| matches!(character, '*' | '?'))
}

/// The columns that a rule for several tables hides and none of them has, each with whether one has nearly that name.
fn unfound_columns(pattern: &WildMatch, rule: &Rule, offer: &Offer) -> Vec<(Error, bool)> {
    let tables = offer.tables.iter().filter(|table| table.names().any(|name| name.is_matched_by(pattern)));
    let known: BTreeSet<_> =
        tables.flat_map(|table| table.columns.iter().flat_map(|column| table.lineage.names_of(&column.name))).collect();
    let unfound = |name: &String| {
        let mut short = known.iter().filter(|known| known.len().max(name.len()) <= LONGEST_GUESSED);
        let near = short.find(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase()) < 2);
        let remedy = near
            .map_or("correct it, unless it is for a later table".to_owned(), |near| format!("did you mean {near}?"));
        (
            Error::stop(format!("the transforms of '{pattern}' hide {name}, and no table has that column"), remedy),
            near.is_some(),
        )
    };
    let hidden = rule.exclude.iter().chain(rule.mask.keys());
    hidden.filter(|name| !known.is_empty() && !known.contains(name.as_str())).map(unfound).collect()
}

fn blamed(error: Error, table: &TableName) -> Error {
    error.context(format_args!("the transforms of {table}")).of_table(table)
}
