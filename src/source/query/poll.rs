//! Surveys a query, and sends its rows.
//!
//! A row's version is its number among all that the pipeline has sent. Rows that tie are put in an order of their own,
//! so that a replay from any checkpoint gives each the number that it had.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tracing::info;

use super::frontier::{MOST_TIES, can_rise, exact_literal};
use super::state::{Stage, State};
use super::{Connected, Query};
use crate::change::{Batch, Column, Event, Op, Stamp, TableName, TableSchema, Version, now};
use crate::error::{Error, Findings, Result};
use crate::pipeline::{self, Ending, Held, Holdings, Offer, Outlet, Reader, Record, Survey, Until, Wants};
use crate::source::Next;
use crate::source::drain::Drain;
use crate::source::session::{About, Session, cell};
use crate::sql::list;

const START_AGAIN: &str = "run `logwake drop --yes` on the pipeline, which then starts from the first row";

pub async fn survey(Connected { query, mut session }: Connected, pipeline: &Record) -> Result<Survey> {
    session.begin().await?;
    let columns = session.describe(&query.from).await.map_err(explained)?;
    let name = match &query.table {
        Some(table) => session.resolve(table).await?,
        None => query.name.clone(),
    };
    session.end().await?;
    let (schema, rising) = shape(&query, name, columns)?;
    let stage = if rising.is_some() { Stage::Polling } else { Stage::Reading };
    let stored = pipeline.checkpoint.as_ref().map(State::read).transpose()?;
    let (is_started, mut findings) = (stored.is_some(), Findings::default());
    let state = stored.unwrap_or_else(|| State::new(query.digest(), schema.name.clone(), stage));
    if state.position.query != query.digest() || state.position.table != schema.name {
        findings.problem(
            "this pipeline began with another source.query, and its checkpoint says nothing of this one",
            format!("set it as it was, or give this query a --name of its own; or {START_AGAIN}"),
        );
    }
    let About { instance, database, .. } = session.about();
    // Only under its own name can a target tell that a table is the one being read.
    let instance = if query.table.is_some() { instance } else { String::new() };
    let offer = Offer { tables: vec![schema.clone()], instance, database, lacks_copies: true, ..Offer::default() };
    let reader = Polling { query, session, sender: Sender { schema, rising, state }, is_started };
    Ok(Survey { offer, is_behind: false, findings, reader: Box::new(reader) })
}

/// Also gives the place of the rising column.
fn shape(query: &Query, name: TableName, columns: Vec<Column>) -> Result<(Arc<TableSchema>, Option<usize>)> {
    let first = |name: &str| columns.iter().position(|column| column.name == name);
    if columns.is_empty() || columns.iter().zip(0..).any(|(column, place)| first(&column.name) != Some(place)) {
        return Err(Error::stop(
            "the query has no column, or two of one name",
            "name each with AS in source.query.sql",
        ));
    }
    let place = |setting: &str, name: &String| {
        let names = list(columns.iter().map(|column| &column.name));
        let cause = format!("source.query.{setting} names {name}, which is no column of the query");
        first(name).ok_or_else(|| Error::stop(cause, format!("choose from {names}")))
    };
    let key: Vec<_> = query.key.iter().map(|name| place("key", name)).collect::<Result<_>>()?;
    if key.iter().zip(0..).any(|(place, before)| key[..before].contains(place)) {
        return Err(Error::usage("source.query.key names a column twice", "name each once"));
    }
    let rising = query.rising.as_ref().map(|name| place("rising", name)).transpose()?;
    if let Some(column) = rising.map(|place| &columns[place]).filter(|column| !can_rise(&column.kind)) {
        return Err(Error::stop(
            format!("the rising column {} is {}, which can't mark an exact place", column.name, column.declared),
            "set source.query.rising to an integer, a decimal, a date, a timestamp or a UUID",
        ));
    }
    Ok((Arc::new(TableSchema { name, columns, key, lineage: Default::default() }), rising))
}

fn explained(error: Error) -> Error {
    let remedy = error.remedy.clone().unwrap_or_else(|| "correct source.query, which must be one SELECT".to_owned());
    error.context("source.query").with_remedy(remedy)
}

struct Polling {
    query: Arc<Query>,
    session: Box<dyn Session>,
    sender: Sender,
    /// The target has the table.
    is_started: bool,
}

#[async_trait]
impl Reader for Polling {
    fn plan(&mut self, holdings: Holdings, _: Wants) -> Vec<Error> {
        let name = &self.sender.schema.name;
        let is_lost = self.is_started && holdings.get(name).is_some_and(|&held| held != Held::Current);
        Vec::from_iter(is_lost.then(|| {
            Error::stop(
                format!("the target no longer has {name} as logwake wrote it"),
                format!("{START_AGAIN}, and give that run --set target.existing=replace"),
            )
        }))
    }

    async fn stand_down(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    async fn read(mut self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        if !self.is_started {
            outlet.send(Event::Schema(self.sender.schema.name.clone())).await?;
            self.sender.commit(&outlet).await?;
        }
        match (&self.query.rising, self.sender.state.position.stage) {
            (Some(rising), _) => info!("polling {} by {rising}", self.sender.schema.name),
            (None, Stage::Done) => info!("the query has run, and its rows are not sent again"),
            (None, _) => info!("running the query"),
        }
        outlet.progress.enter(pipeline::Stage::Streaming);
        while self.sender.state.position.stage != Stage::Done {
            if self.poll(&outlet).await? == Next::Resurvey {
                return Ok(Ending::Resurvey);
            }
            let Some(pause) = self.query.interval.filter(|_| until == Until::Stopped) else { break };
            tokio::time::sleep(pause).await;
        }
        Ok(Ending::Done)
    }
}

impl Polling {
    async fn poll(&mut self, outlet: &Outlet) -> Result<Next> {
        let schema = self.sender.schema.clone();
        self.session.begin().await?;
        if self.session.describe(&self.query.from).await.map_err(explained)? != schema.columns {
            return Ok(Next::Resurvey);
        }
        let before = self.sender.extent();
        let from = match self.sender.rising {
            Some(rising) => self.new_rows(&schema.columns[rising]).await?,
            None => self.query.from.clone(),
        };
        let (rows, mut batches) = mpsc::channel(1);
        let reading = async {
            let drain = Drain::Scan(rows);
            self.session.read(&schema, &from, &drain).await.map_err(explained)
        };
        let sending = async {
            while let Some(batch) = batches.recv().await {
                self.sender.send(batch, outlet).await?;
            }
            Ok(())
        };
        tokio::try_join!(reading, sending)?;
        self.session.end().await?;

        let State { position, frontier } = &mut self.sender.state;
        frontier.end_poll();
        if position.stage == Stage::Reading {
            position.stage = Stage::Done;
        }
        if self.sender.extent() != before {
            self.sender.commit(outlet).await?;
        }
        Ok(Next::GoOn)
    }

    /// Gives what follows `FROM` for the rows that may be new, in their order.
    async fn new_rows(&mut self, rising: &Column) -> Result<String> {
        let (from, column, schema) = (&self.query.from, cell(rising), &self.sender.schema);
        let any_null = format!("SELECT 1 FROM {from} WHERE {column} IS NULL LIMIT 1");
        if self.session.value(&any_null).await.map_err(explained)?.is_some() {
            return Err(Error::stop(
                format!("the rising column {} has a NULL, whose row no poll would find", rising.name),
                "give such rows a value at the source, or have source.query.sql leave them out; nothing was lost",
            ));
        }
        let frontier = &mut self.sender.state.frontier;
        let last = frontier.value().map(|value| exact_literal(&rising.kind, value).ok_or_else(|| dead_end(rising)));
        let condition = match last.transpose()? {
            None => "1 = 1".to_owned(),
            Some(last) if frontier.lacks_digests() => {
                let counting = format!("SELECT count(*) FROM {from} WHERE {column} = {last}");
                let count = self.session.value(&counting).await.map_err(explained)?.and_then(|it| it.parse().ok());
                frontier.recount(count.filter(|&count| count <= frontier.ties()).ok_or_else(|| crowded(rising))?);
                format!("{column} > {last}")
            }
            Some(last) => {
                frontier.await_ties();
                format!("{column} >= {last}")
            }
        };
        let mut order = vec![column];
        order.extend(schema.key.iter().map(|&place| cell(&schema.columns[place])));
        if schema.key.is_empty() {
            // The first column is most often an id.
            order.extend(schema.columns.first().filter(|first| can_rise(&first.kind)).map(cell));
            order.push(self.session.checksum(&schema.columns));
        }
        Ok(format!("{from} WHERE {condition} ORDER BY {}", list(order)))
    }
}

fn dead_end(rising: &Column) -> Error {
    Error::stop(
        format!("the last value of the rising column {} is no finite {}", rising.name, rising.declared),
        format!("correct that row at the source; if the column's type has changed, {START_AGAIN}"),
    )
}

fn crowded(rising: &Column) -> Error {
    Error::stop(
        format!(
            "more than {MOST_TIES} rows had the last value of {}, and those that have joined them can't be told apart",
            rising.name
        ),
        format!(
            "give the new rows a higher value at the source; or choose a finer source.query.rising, and {START_AGAIN}"
        ),
    )
}

struct Sender {
    schema: Arc<TableSchema>,
    rising: Option<usize>,
    state: State,
}

impl Sender {
    /// Differs after a poll that has anything to commit.
    fn extent(&self) -> (Stage, u64, u64) {
        (self.state.position.stage, self.state.position.rows, self.state.frontier.ties())
    }

    async fn commit(&mut self, outlet: &Outlet) -> Result<()> {
        outlet.send(Event::Commit(self.state.next_checkpoint()?)).await
    }

    async fn send(&mut self, mut batch: Batch, outlet: &Outlet) -> Result<()> {
        let State { position, frontier } = &mut self.state;
        if let Some(rising) = self.rising {
            let (new, column) = (frontier.pass(&batch, rising)?, &self.schema.columns[rising]);
            frontier.value().and_then(|value| exact_literal(&column.kind, value)).ok_or_else(|| dead_end(column))?;
            match new.len() {
                0 => return Ok(()),
                count if count < batch.ops.len() => batch = batch.select(&new)?,
                _ => {}
            }
        }
        if let Some(&place) = self.schema.key.iter().find(|&&place| batch.columns[place].null_count() > 0) {
            return Err(Error::stop(
                format!("column {} is in source.query.key, and has a NULL", self.schema.columns[place].name),
                "give such rows a value at the source, or choose another key; nothing was lost",
            ));
        }
        batch.ops.fill(if self.schema.key.is_empty() { Op::Insert } else { Op::Update });
        for version in &mut batch.versions {
            position.rows += 1;
            *version = Version { commit: position.rows, ..Version::default() };
        }
        if outlet.wants == Wants::History {
            batch.stamps = vec![Stamp { time: now() / 1000, ..Stamp::default() }; batch.ops.len()];
        }
        let is_commit_point = self.rising.is_some() && !frontier.is_crowded();
        outlet.send(Event::Rows(batch)).await?;
        if is_commit_point { self.commit(outlet).await } else { Ok(()) }
    }
}
