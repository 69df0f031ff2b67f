//! Compares a source with its target while both change, and mends what differs.
//!
//! One pass over each end narrows the table down to the keys that may differ. Only those are read
//! again, with the pipeline's lag waited out, and only a difference that stands still is reported.

mod cutover;
mod digest;
mod ends;
mod json;
mod pairing;
mod ranges;
mod repair;
mod sample;
mod settle;

use serde::Serialize;
use tracing::info;

pub use self::cutover::{Cutover, cutover};
use self::ends::Ends;
use self::pairing::Pair;
use crate::change::TablePatterns;
use crate::error::{Fault, Result};
use crate::pipeline::Pipeline;

/// How many keys are read again together.
const GROUP: usize = 20_000;
const MOST_LISTED: usize = 1000;
const TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mending {
    Report,
    Repair,
}

/// The JSON of `logwake verify`.
#[derive(Serialize)]
pub struct Report {
    pub name: String,
    /// After any repair.
    pub equal: bool,
    /// It isn't keeping up, so changes that it has yet to apply count as differences.
    pub behind: bool,
    pub tables: Vec<TableReport>,
    /// The source's tables that the pipeline doesn't take.
    pub left_out: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct TableReport {
    pub name: String,
    /// Why it was not compared.
    pub skipped: Option<String>,
    pub source_rows: i64,
    pub target_rows: i64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    pub repaired: u64,
    /// Rows that never stood still for long enough to be compared.
    pub changing: u64,
    /// The first of those that differ.
    pub keys: Vec<Difference>,
    /// Rows that differed at first, and only by lag.
    #[serde(skip)]
    pub lagging: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    Missing,
    Extra,
    Different,
}

#[derive(Serialize)]
pub struct Difference {
    pub kind: Flaw,
    /// Each column as text. For a table with no key, the row.
    pub key: serde_json::Map<String, serde_json::Value>,
    /// Those that differ, in a row that both ends have.
    pub columns: Vec<String>,
}

impl TableReport {
    pub fn flaws(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    fn is_equal(&self) -> bool {
        self.skipped.is_none() && self.flaws() == self.repaired
    }
}

pub async fn verify(pipeline: &Pipeline, tables: &TablePatterns, mending: Mending) -> Result<Report> {
    let mut ends = Ends::open(pipeline).await?;
    let report = compare_all(&mut ends, tables, mending).await;
    ends.mirror.close().await;
    report
}

async fn compare_all(ends: &mut Ends<'_>, tables: &TablePatterns, mending: Mending) -> Result<Report> {
    let (mut reports, pairing) = (Vec::new(), ends.pairing().await?);
    for name in pairing.tables.keys().filter(|name| tables.matches(name)) {
        let skipped = |why: String| TableReport { skipped: Some(why), ..TableReport::default() };
        for tries in 1.. {
            let compared = match ends.pair(name).await? {
                Some(Ok(pair)) => compare(ends, &pair, mending).await,
                Some(Err(skip)) => Ok(skipped(skip.to_string())),
                None => break,
            };
            let report = match compared {
                Ok(report) => report,
                Err(error) if error.fault == Fault::Passing && tries < TRIES => {
                    info!("table {name}: {error}; trying again");
                    ends.reopen().await?;
                    continue;
                }
                Err(error) if error.fault == Fault::Unfit || error.table.is_some() => {
                    ends.reopen().await?;
                    skipped(error.to_string())
                }
                Err(error) => return Err(error.context(format_args!("table {name}"))),
            };
            reports.push(TableReport { name: name.to_string(), ..report });
            break;
        }
    }
    Ok(Report {
        name: ends.pipeline.name.clone(),
        equal: reports.iter().all(TableReport::is_equal),
        behind: ends.is_behind,
        tables: reports,
        left_out: pairing.left_out.iter().filter(|name| tables.matches(name)).map(ToString::to_string).collect(),
    })
}

async fn compare(ends: &mut Ends<'_>, pair: &Pair, mending: Mending) -> Result<TableReport> {
    info!("comparing {}", pair.source.name);
    let mut ranges = ranges::survey(ends, pair).await?;
    let [source_rows, target_rows] = ranges.counts();
    let mut report = TableReport { source_rows, target_rows, ..TableReport::default() };
    loop {
        let suspects = tokio::task::block_in_place(|| ranges.suspects(GROUP))?;
        if suspects.is_empty() {
            return Ok(report);
        }
        let settled = settle::settle(ends, pair, &suspects).await?;
        report.changing += settled.changing;
        report.lagging += suspects.len() as u64 - settled.changing - settled.flawed.len() as u64;
        let is_ours = |difference: &Difference| difference.kind != Flaw::Extra || !pair.lens.traits().has_foreign_rows;
        let (keys, differences): (Vec<_>, Vec<_>) =
            settled.flawed.into_iter().filter(|(_, difference)| is_ours(difference)).unzip();
        for difference in differences {
            *match difference.kind {
                Flaw::Missing => &mut report.missing,
                Flaw::Extra => &mut report.extra,
                Flaw::Different => &mut report.different,
            } += 1;
            report.keys.extend((report.keys.len() < MOST_LISTED).then_some(difference));
        }
        if mending == Mending::Repair && !keys.is_empty() {
            report.repaired += keys.len() as u64 - repair::repair(ends, pair, keys).await?;
        }
    }
}
