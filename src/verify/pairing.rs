//! Sets each table of a pipeline beside its source, or says why the two can't be compared.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::digest::Digester;
use super::ends::Ends;
use crate::change::{TableName, TablePatterns, TableSchema};
use crate::error::{Error, Findings, Result};
use crate::pipeline::audit::{Lens, Standing};
use crate::pipeline::transform::{SchemaPolicy, Shaper};
use crate::pipeline::{Phase, Written, resync_command, settings};

#[derive(Clone)]
pub struct Pair {
    /// In the source's offer.
    pub index: usize,
    pub source: Arc<TableSchema>,
    pub shaper: Arc<Shaper>,
    pub lens: Arc<dyn Lens>,
    pub digester: Arc<Digester>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Skip {
    BeingCopied,
    Stale,
    OtherShape,
    Gone,
    Pending,
    Parked(TableName),
    Failed(String),
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BeingCopied => f.write_str("it is being copied, or waits to be"),
            Self::Stale => f.write_str("it waits for a new copy, or its publisher or applier has left it out"),
            Self::OtherShape => f.write_str("its columns or its key at the target are not those of the source"),
            Self::Gone => f.write_str("it is not at the source, or can't be read there"),
            Self::Pending => f.write_str("it is pending, since it can't be read at the source"),
            Self::Parked(table) => write!(f, "it is parked, until {}", resync_command(table)),
            Self::Failed(why) => f.write_str(why),
        }
    }
}

#[derive(Default)]
pub struct Pairing {
    pub tables: BTreeMap<TableName, Result<Pair, Skip>>,
    /// The source's other tables.
    pub left_out: Vec<TableName>,
}

pub async fn pair_all(ends: &mut Ends<'_>) -> Result<Pairing> {
    let pipeline = ends.pipeline;
    let parked = ends.mirror.parked(&ends.record.id).await?;
    let stored = ends.mirror.open(&ends.record).await?;
    let stored: BTreeMap<_, _> = stored.into_iter().map(|table| (table.0.name.clone(), table)).collect();
    let checkpoint = ends.record.checkpoint.as_ref().filter(|_| !ends.is_relayed());
    let summary = checkpoint.map(|stored| pipeline.source.summarize(stored)).transpose()?;
    let chosen =
        summary.as_ref().and_then(|summary| summary.patterns.as_deref()).map(TablePatterns::new).transpose()?;

    let (sources, mut findings) = (ends.original.offer(), Findings::default());
    let mut offer = sources.clone();
    let mut shaper = Shaper::plan(&pipeline.transforms, &mut offer, false, &mut findings);
    let whole = offer.clone();
    let written = stored.values().map(|(schema, _)| Written { schema: schema.clone(), is_current: true });
    shaper.enforce(SchemaPolicy::Ignore, &Vec::from_iter(written), &mut offer, &mut findings);

    let (shaper, mut pairing) = (Arc::new(shaper), Pairing::default());
    for (shaped, whole) in offer.tables.iter().zip(&whole.tables) {
        let name = &shaped.name;
        let Some(index) = sources.tables.iter().position(|source| source.name == *name) else { continue };
        let found = stored.get(name).map(|(schema, lens)| (schema, lens, lens.traits().standing));
        let paired = match (found, chosen.as_ref().map(|chosen| chosen.matches(name))) {
            (None, None) | (_, Some(false)) => {
                pairing.left_out.push(name.clone());
                continue;
            }
            (Some((schema, lens, Standing::Live)), _) => {
                settings::check_transforms(schema, whole)?;
                let may_lack = |column: &String| {
                    pipeline.on_schema_change == SchemaPolicy::Ignore || ends.original.is_unlogged(index, column)
                };
                let is_whole =
                    whole.columns.iter().all(|column| shaped.columns.contains(column) || may_lack(&column.name));
                let pair = (is_whole && has_same_shape(schema, shaped)).then(|| Pair {
                    index,
                    source: sources.tables[index].clone(),
                    shaper: shaper.clone(),
                    lens: lens.clone(),
                    digester: Arc::new(Digester::new(lens.as_ref())),
                });
                pair.ok_or(Skip::OtherShape)
            }
            (Some((.., Standing::Stale)), None) => Err(Skip::Stale),
            _ => Err(Skip::BeingCopied),
        };
        pairing.tables.insert(name.clone(), paired);
    }

    let is_offered = |name: &TableName| sources.tables.iter().any(|table| table.names().any(|known| known == name));
    let live = stored.iter().filter(|(_, (_, lens))| lens.traits().standing == Standing::Live);
    let live = || live.map(|(name, _)| (name.clone(), Phase::Stream)).collect();
    for (name, phase) in summary.map_or_else(live, |summary| summary.tables) {
        if phase == Phase::Pending {
            pairing.tables.insert(name, Err(Skip::Pending));
        } else if !is_offered(&name) {
            pairing.tables.insert(name, Err(Skip::Gone));
        }
    }
    for problem in findings.problems {
        let Error { table: Some(table), .. } = &problem else { return Err(problem) };
        pairing.tables.insert((**table).clone(), Err(Skip::Failed(problem.to_string())));
    }
    pairing.tables.extend(parked.into_iter().map(|parked| (parked.table.clone(), Err(Skip::Parked(parked.table)))));
    pairing.left_out.retain(|name| !pairing.tables.contains_key(name));
    Ok(pairing)
}

fn has_same_shape(one: &TableSchema, other: &TableSchema) -> bool {
    let columns =
        [one, other].map(|table| Vec::from_iter(table.columns.iter().map(|column| (&column.name, &column.kind))));
    columns[0] == columns[1] && one.key == other.key
}
