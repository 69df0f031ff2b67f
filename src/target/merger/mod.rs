//! Applies events to a SQL database, and keeps the checkpoint there, in the same transaction.
//!
//! Every transaction that changes rows ends with an update of the pipeline's row that names the fence and the
//! position which this process last saw. A process that was replaced, or a target that was restored
//! behind its back, makes that update miss, and so nothing that came before it is committed.

mod alteration;
mod apply;
mod conform;
mod counters;
mod driver;
mod evolve;
mod fit;
mod inspect;
mod keeper;
mod letters;
mod mirror;
#[cfg(test)]
mod model_test;
mod modes;
mod names;
mod options;
mod own;
mod registry;
mod replace;
mod replay;
mod report;
mod rewrite;
mod scan;
mod settle;
mod shares;
mod sift;
mod state_tables;
mod store;
mod swap;
mod table;
mod view;
pub mod warehouse;
mod widening;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

pub use apply::all_taken;
pub use driver::{
    Dial, Driver, Existing, ExistingColumn, Fit, Needs, Pause, Rows, Savepoint, TextRows, has_width, parse_descriptions,
};
#[cfg(test)]
pub use letters::RejectedRow;
pub use options::{DeadLetters, Dropped, MergeOptions, Share, Unfit};
pub use scan::{Gatherer, Scan};

use self::letters::{LETTERS, Letters};
use self::store::Holder;
use self::table::Table;
use crate::change::{Batch, Checkpoint, Event, TableName};
use crate::error::{Error, Fault, Result};
use crate::pipeline::audit::Mirror;
use crate::pipeline::{
    Access, ExistingRows, Inspection, Offer, PipelineId, Progress, Sink, Target, TargetConnector, Written,
};
use crate::sql::Ddl;
use crate::sql::keeping::WriteMode;

/// How often an idle pipeline looks for a command that has raised its fence.
const FENCE_POLL: Duration = Duration::from_secs(2);

pub struct MergeConnector {
    pub dial: Box<dyn Dial>,
    pub options: Arc<MergeOptions>,
}

#[async_trait]
impl TargetConnector for MergeConnector {
    async fn connect(&self, access: Access) -> Result<Box<dyn Target>> {
        Ok(Box::new(Merger::new(self.dial.dial(access).await?, self.options.clone())))
    }

    async fn mirror(&self, access: Access) -> Result<Box<dyn Mirror>> {
        let mut driver = self.dial.dial(access).await?;
        driver.expect_savepoints();
        Ok(Box::new(Merger::new(driver, self.options.clone())))
    }
}

struct Merger {
    driver: Box<dyn Driver>,
    options: Arc<MergeOptions>,
    progress: Arc<Progress>,
    holder: Holder,
    /// Whether other processes write the same tables, and the shares that this one holds in place of a claim.
    is_shared: bool,
    shares: Option<shares::HeldShares>,
    /// By their names at the source.
    tables: BTreeMap<TableName, Table>,
    /// Tables that the pipeline wrote before and doesn't now.
    retired: Vec<store::Ownership>,
    /// Those among them that go, as they have at the source.
    removed: Vec<store::Ownership>,
    polled_at: Instant,
    /// The tables know of their dead letters.
    has_letters: bool,
    in_transaction: bool,
    /// The transaction holds something that must not commit without its checkpoint.
    holds_changes: bool,
    /// The tables whose state the next commit stores, and those among them that it shows to readers.
    changed: BTreeSet<TableName>,
    published: BTreeSet<TableName>,
}

impl Merger {
    fn new(driver: Box<dyn Driver>, options: Arc<MergeOptions>) -> Self {
        Self {
            driver,
            options,
            progress: Arc::default(),
            holder: Holder::default(),
            is_shared: false,
            shares: None,
            tables: BTreeMap::new(),
            retired: Vec::new(),
            removed: Vec::new(),
            polled_at: Instant::now(),
            has_letters: false,
            in_transaction: false,
            holds_changes: false,
            changed: BTreeSet::new(),
            published: BTreeSet::new(),
        }
    }

    async fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            self.driver.begin().await?;
            self.in_transaction = true;
        }
        Ok(())
    }

    async fn end(&mut self) -> Result<()> {
        self.driver.commit().await?;
        (self.in_transaction, self.holds_changes) = (false, false);
        Ok(())
    }

    /// Commits a change of the state, under the fence.
    async fn seal(&mut self) -> Result<()> {
        self.holder.advance(self.driver.as_mut(), None).await?;
        self.end().await
    }

    fn table(&mut self, name: &TableName) -> Result<&mut Table> {
        announced(&mut self.tables, name)
    }

    /// Letters that wait must hear of newer changes, even if no new ones are wanted.
    async fn load_letters(&mut self) -> Result<()> {
        if Letters::are_kept(self.driver.as_mut()).await? {
            let names: Vec<_> = self.tables.keys().cloned().collect();
            for (name, letters) in Letters::load(self.driver.as_mut(), &self.holder.id, &names).await? {
                self.table(&name)?.letters = Some(letters);
            }
        }
        if self.options.dead_letters.is_some() {
            self.driver.expect_savepoints();
        }
        Ok(())
    }

    fn needs(&self) -> Needs {
        let mut schemas: BTreeSet<_> = self.tables.values().map(|table| table.target.schema.clone()).collect();
        schemas.insert(self.driver.dialect().state_schema.to_owned());
        let columns =
            self.tables.values().flat_map(|table| table.layout.columns.iter().map(move |column| (table, column)));
        Needs {
            schemas: schemas.into_iter().collect(),
            tables: self.tables.values().map(|table| table.target.clone()).collect(),
            types: columns
                .filter(|(_, column)| !column.is_widened)
                .map(|(table, column)| (format!("{}.{}", table.schema.name, column.name), column.declared.clone()))
                .collect(),
        }
    }

    /// Applies a table's waiting batches, and then the event that had to come after them.
    async fn flush(&mut self, name: &TableName, batches: Vec<Batch>, then: Option<&Event>) -> Result<()> {
        self.holds_changes |= !batches.is_empty() || !then.is_some_and(makes_table);
        if self.is_own_commit(then) {
            self.clear_way(name).await?;
        }
        self.begin().await?;
        let (table, driver, options) = (announced(&mut self.tables, name)?, self.driver.as_mut(), &*self.options);
        let before = table.state.clone();
        let applying = async {
            table.take(driver, batches, options.policy(), None).await?;
            match then {
                Some(Event::Truncate(_, version, stamp)) => {
                    table.truncate(driver, options.existing, *version, stamp).await
                }
                Some(Event::Schema(_)) => table.adopt(driver, options).await,
                Some(Event::BeginReplace(_, time)) => table.begin_replace(driver, options.existing, *time).await,
                Some(Event::EndReplace(_)) => table.end_replace(driver, options).await,
                Some(Event::Rows(_) | Event::Messages(_) | Event::Commit(_)) | None => Ok(()),
            }
        };
        // What was sent for another table may fail only now, and already names it.
        applying.await.map_err(|error| explained(error.of_table(name)))?;
        let unposted = table.letters.as_mut().map(|letters| std::mem::take(&mut letters.unposted)).unwrap_or_default();
        if let Some(copies) =
            options.dead_letters.as_ref().and_then(|letters| letters.copies.as_ref()).filter(|_| !unposted.is_empty())
        {
            copies.post(&unposted).await?;
        }
        if table.state != before {
            self.changed.insert(name.clone());
        }
        if table.dialect.ddl == Ddl::CommitsItself && matches!(then, Some(Event::Schema(_) | Event::EndReplace(_))) {
            self.published.insert(name.clone());
        }
        Ok(())
    }

    async fn flush_all(&mut self, waiting: BTreeMap<TableName, Vec<Batch>>) -> Result<()> {
        for (name, batches) in waiting {
            self.flush(&name, batches, None).await?;
        }
        self.driver.collect().await.map_err(explained)
    }

    /// Whether the event's DDL would commit what came before it.
    fn is_own_commit(&self, event: Option<&Event>) -> bool {
        self.driver.dialect().ddl == Ddl::CommitsItself && event.is_some_and(makes_table)
    }

    fn ownerships(&self, names: &BTreeSet<TableName>) -> Vec<store::Ownership> {
        names.iter().filter_map(|name| self.tables.get(name)).map(Table::ownership).collect()
    }
}

fn explained(error: Error) -> Error {
    let Some(name) = error.table.clone() else { return error };
    let remedy = (error.fault == Fault::Rejected).then(|| {
        format!(
            "change the target table so that it takes the row, or store the column at fault as text \
             with --set target.types.{name}.COLUMN=text, and run again; nothing was lost"
        )
    });
    Error { remedy: error.remedy.clone().or(remedy), ..error }.context(format_args!("table {name}"))
}

fn makes_table(event: &Event) -> bool {
    matches!(event, Event::Schema(_) | Event::BeginReplace(..))
}

fn announced<'a>(tables: &'a mut BTreeMap<TableName, Table>, name: &TableName) -> Result<&'a mut Table> {
    tables.get_mut(name).ok_or_else(|| Error::unexpected(format!("{name} was not announced")))
}

#[async_trait]
impl Sink for Merger {
    fn report_to(&mut self, progress: &Arc<Progress>) {
        self.progress = progress.clone();
    }

    async fn written(&mut self, pipeline: &PipelineId) -> Result<Vec<Written>> {
        let states = self.owned_by(pipeline).await?.into_iter().map(|own| own.state);
        Ok(states.filter_map(|state| Some(Written { schema: state.schema?, is_current: state.is_current })).collect())
    }

    async fn inspect(&mut self, pipeline: &PipelineId, offer: &Offer) -> Result<Inspection> {
        self.holder.id.clone_from(&pipeline.0);
        self.plan_tables(pipeline, offer).await
    }

    async fn prepare(&mut self) -> Result<()> {
        self.begin().await?;
        let needs = self.needs();
        self.driver.define(&needs).await?;
        if self.is_shared && !state_tables::exists(self.driver.as_mut(), shares::SHARES).await? {
            shares::create(self.driver.as_mut()).await?;
        }
        if self.options.dead_letters.is_some() {
            let columns = Letters::definition(self.driver.dialect());
            state_tables::create(self.driver.as_mut(), LETTERS, &columns).await?;
        }
        for mut ownership in std::mem::take(&mut self.retired) {
            if ownership.state.aside.take().is_some() {
                self.driver.execute(&self.driver.dialect().drop_table(&ownership.aside())).await?;
            }
            ownership.state.is_current = false;
            self.holder.save_ownership(self.driver.as_mut(), &ownership).await?;
        }
        self.seal().await?;
        self.evolve().await?;
        self.load_letters().await?;
        self.has_letters = true;
        self.report();
        Ok(())
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        if !std::mem::replace(&mut self.has_letters, true) {
            self.load_letters().await?;
        }
        let mut waiting: BTreeMap<TableName, Vec<Batch>> = BTreeMap::new();
        for event in events {
            match event {
                Event::Rows(batch) => waiting.entry(batch.schema.name.clone()).or_default().push(batch),
                Event::Commit(_) => {}
                Event::Messages(_) => return Err(Error::unexpected("a database was sent messages that are no rows")),
                Event::Truncate(ref name, ..) => {
                    let is_kept = self.table(name)?.mode != WriteMode::Merge;
                    self.flush(name, waiting.remove(name).filter(|_| is_kept).unwrap_or_default(), Some(&event))
                        .await?;
                }
                Event::Schema(ref name) | Event::BeginReplace(ref name, _) | Event::EndReplace(ref name) => {
                    self.flush(name, waiting.remove(name).unwrap_or_default(), Some(&event)).await?;
                }
            }
        }
        self.flush_all(waiting).await
    }

    async fn commit(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.begin().await?;
        let (changed, published) = (std::mem::take(&mut self.changed), std::mem::take(&mut self.published));
        if let Some(held) = &mut self.shares {
            held.advance(self.driver.as_mut(), &checkpoint.shares).await?;
        } else {
            for ownership in self.ownerships(&changed) {
                self.holder.save_ownership(self.driver.as_mut(), &ownership).await?;
            }
            self.holder.advance(self.driver.as_mut(), Some(checkpoint)).await?;
        }
        self.end().await?;
        self.report();
        if !published.is_empty() {
            self.finish_swaps(self.ownerships(&published)).await?;
        }
        self.driver.pause(Pause::BetweenCommits).await
    }

    async fn idle(&mut self) -> Result<()> {
        // A warehouse holds no lock between two statements, so its claim needs keeping amid a transaction too.
        if (!self.in_transaction || self.driver.warehouse().is_some())
            && self.shares.is_none()
            && self.polled_at.elapsed() > FENCE_POLL
            && !self.driver.is_untouched()
        {
            self.polled_at = Instant::now();
            registry::registry(self.driver.as_mut()).check(&self.holder).await?;
        }
        self.rest().await
    }

    async fn close(&mut self) {
        for table in self.tables.values().filter(|table| !self.changed.contains(&table.schema.name)) {
            for (_, blanks) in table.blanks().filter(|(column, _)| table.blanked_now.contains(*column)) {
                tracing::warn!("{}", blanks.cause);
            }
        }
        self.driver.close().await;
    }
}
