//! Tries out a pipeline that a caller has yet to create. It changes nothing.

use std::time::Duration;

use serde_json::Value;
use tokio::task::block_in_place;

use super::view::{Check, Planned, PlannedColumn, Preview};
use crate::change::TablePatterns;
use crate::config::server::Served;
use crate::error::{Error, Result};
use crate::pipeline::{Placement, manage, preview};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub async fn check(served: &Served, name: &str, given: &Value) -> Result<Check> {
    let pipeline = block_in_place(|| served.define(name, given)?.build_restartable())?;
    let manage::Check { placements, findings } = in_time(manage::check(&pipeline)).await?;
    let [problems, warnings] =
        [findings.problems, findings.warnings].map(|found| found.iter().map(Into::into).collect());
    Ok(Check { problems, warnings, tables: placements.into_iter().map(planned).collect() })
}

fn planned(Placement { source, target, types }: Placement) -> Planned {
    let columns = source.columns.iter().zip(types).enumerate().map(|(index, (column, target_type))| PlannedColumn {
        name: column.name.clone(),
        is_key: source.key.contains(&index),
        source_type: column.declared.to_string(),
        target_type,
    });
    Planned {
        name: source.name.to_string(),
        pattern: TablePatterns::naming(&source.name),
        target: target.to_string(),
        columns: columns.collect(),
    }
}

pub async fn preview(served: &Served, name: &str, given: &Value, table: &str) -> Result<Preview> {
    let pipeline = block_in_place(|| served.define(name, given)?.build_restartable())?;
    let (schema, rows) = in_time(preview::preview(&pipeline, table)).await??;
    Ok(Preview { columns: schema.columns.iter().map(|column| column.name.clone()).collect(), rows })
}

async fn in_time<T>(work: impl Future<Output = T>) -> Result<T> {
    let late = |_| Error::passing("the ends took over a minute").with_remedy("choose fewer tables, or try again");
    tokio::time::timeout(TIME_LIMIT, work).await.map_err(late)
}
