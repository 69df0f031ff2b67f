//! Finds a pipeline's record, and sets its two ends beside each other.

use std::sync::Arc;

use super::transform::Shaper;
use super::{
    Holdings, Offer, Origin, Parked, Pipeline, PipelineId, Placement, Reader, Record, Source, Target, Terms, Timing,
    Wants, Written,
};
use crate::error::{Error, Findings, Result};

/// Both ends' view of a pipeline, before anything is changed.
pub struct Plan {
    /// As the sink is sent it.
    pub offer: Offer,
    pub is_behind: bool,
    pub shaper: Arc<Shaper>,
    pub wants: Wants,
    pub written: Vec<Written>,
    pub holdings: Holdings,
    pub placements: Vec<Placement>,
    pub parked: Vec<Parked>,
    pub findings: Findings,
    pub reader: Box<dyn Reader>,
}

pub async fn plan(
    pipeline: &Pipeline,
    source: Box<dyn Source>,
    target: &mut dyn Target,
    record: &Record,
    timing: Timing,
) -> Result<Plan> {
    let parked = target.parked(&record.id).await?;
    let mut written = target.written(&record.id).await?;
    let terms = Terms {
        left_out: parked.iter().map(|parked| parked.table.clone()).collect(),
        timing,
        spares_log: written.iter().all(|table| !table.is_current),
    };
    written.retain(|table| !terms.left_out.contains(&table.schema.name));
    let mut survey = source.survey(record, &terms).await?;
    let (offer, findings) = (&mut survey.offer, &mut survey.findings);
    let mut shaper = Shaper::plan(&pipeline.transforms, offer, record.checkpoint.is_none(), findings);
    shaper.enforce(pipeline.on_schema_change, &written, offer, findings);
    let inspection = target.inspect(&record.id, offer).await?;
    findings.problems.extend(survey.reader.plan(inspection.holdings.clone(), inspection.wants));
    findings.absorb(inspection.findings);
    findings.warnings.extend(parked.iter().map(Parked::notice));
    Ok(Plan {
        offer: survey.offer,
        is_behind: survey.is_behind,
        wants: if shaper.has_filters() { Wants::History } else { inspection.wants },
        shaper: Arc::new(shaper),
        placements: inspection.placements,
        parked,
        written,
        holdings: inspection.holdings,
        findings: survey.findings,
        reader: survey.reader,
    })
}

/// By identity if the source is the same, and else by address.
pub fn find(records: Vec<Record>, identity: Option<&str>, address: &str) -> Option<Record> {
    let (same, others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| Some(record.origin.identity.as_str()) == identity);
    same.into_iter().chain(others.into_iter().filter(|record| record.origin.address == address)).next()
}

pub fn find_or_new(records: Vec<Record>, name: &str, origin: Origin) -> Result<Record> {
    match find(records, Some(&origin.identity), &origin.address) {
        None => Ok(Record { id: PipelineId::random(), name: name.to_owned(), origin, checkpoint: None }),
        Some(record) if record.origin.identity == origin.identity => Ok(Record { origin, ..record }),
        Some(record) => Err(Error::stop(
            format!(
                "{} is not the database that this pipeline copied: its identity is {}, and was {}",
                origin.address, origin.identity, record.origin.identity
            ),
            "point the source at the original database; or, to copy this one, run `logwake drop --yes` on the \
             pipeline and then run it with --set target.existing=replace",
        )),
    }
}
