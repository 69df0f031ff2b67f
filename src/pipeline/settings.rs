//! Tells whether a command was given the settings that its pipeline runs with.

use super::plan::plan;
use super::{Access, Held, Pipeline, Record, Timing};
use crate::change::TableSchema;
use crate::error::{Error, Result};

const SAME_SETTINGS: &str = "give the settings that the pipeline runs with";

/// Takes a table as the sink has it, and as these settings would offer it.
pub fn check_transforms(written: &TableSchema, offered: &TableSchema) -> Result<()> {
    let was_withheld = |name: &String| written.lineage.withheld.contains(&offered.lineage.id(name));
    if written.lineage.recipe != offered.lineage.recipe
        || offered.columns.iter().any(|column| was_withheld(&column.name))
    {
        return Err(Error::stop(format!("{} was written with other transforms", written.name), SAME_SETTINGS));
    }
    Ok(())
}

/// Fails if a run would change which tables the target has, or how. Changes nothing.
pub async fn check_run(pipeline: &Pipeline, record: &Record) -> Result<()> {
    let Some(checkpoint) = &record.checkpoint else { return Ok(()) };
    let patterns = pipeline.source.summarize(checkpoint)?.patterns;
    if let Some(patterns) = patterns.filter(|patterns| *patterns != pipeline.tables.given()) {
        let chosen =
            if patterns.is_empty() { "no --tables".to_owned() } else { format!("--tables '{}'", patterns.join(",")) };
        return Err(Error::stop(format!("the pipeline last ran with {chosen}"), SAME_SETTINGS));
    }
    let source = pipeline.source.connect().await.map_err(|error| error.context("source"))?;
    let mut target = pipeline.target.connect(Access::Read).await.map_err(|error| error.context("target"))?;
    let planned = plan(pipeline, source, target.as_mut(), record, Timing::InLogOrder).await;
    target.close().await;
    let planned = planned?;
    for written in planned.written.iter().filter(|table| table.is_current).map(|table| &table.schema) {
        let is_it = |offered: &&std::sync::Arc<TableSchema>| {
            offered.is_same_table(written) && offered.lineage.turns == written.lineage.turns
        };
        let Some(offered) = planned.offer.tables.iter().find(is_it) else { continue };
        check_transforms(written, offered)?;
        let names = [written, offered].map(|table| Vec::from_iter(table.columns.iter().map(|column| &column.name)));
        if names[0] != names[1] || planned.holdings.get(&offered.name) != Some(&Held::Current) {
            let cause = format!("with these settings, {} would be altered or copied again", offered.name);
            return Err(Error::stop(cause, format!("{SAME_SETTINGS}, or `logwake run --once` with these first")));
        }
    }
    Ok(())
}
