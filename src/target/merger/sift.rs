//! Lands all of a run of changes but those that the target rejects, which become dead letters.
//!
//! A run that fails is undone and tried in halves, in order, down to single changes.

use tracing::warn;

use super::letters::{Age, Letters, keys};
use super::table::{Dating, Table};
use super::{Driver, Savepoint, Unfit};
use crate::change::{Batch, ColumnView, Declared, Op, text};
use crate::error::{Error, Fault, Result};

const BEHIND_ANOTHER: &str = "it lacks some of its cells, and an earlier change to its row waits as a dead letter";

/// What becomes of a change that the target rejects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    Fails,
    BecomesLetter,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub unfit: Unfit,
    pub rejection: Rejection,
    pub age: Age,
}

impl Policy {
    pub fn new(unfit: Unfit, rejection: Rejection) -> Self {
        Self { unfit, rejection, age: Age::Newer }
    }
}

impl Table {
    pub async fn take(
        &mut self,
        driver: &mut dyn Driver,
        batches: Vec<Batch>,
        policy: Policy,
        dating: Option<&Dating>,
    ) -> Result<()> {
        let is_watchful = |letters: &mut Letters| policy.rejection == Rejection::BecomesLetter || letters.count() > 0;
        let Some(mut letters) = self.letters.take_if(|letters| !batches.is_empty() && is_watchful(letters)) else {
            return self.land(driver, batches, policy.unfit, dating).await;
        };
        let (mut runs, count) = (vec![batches], letters.count());
        let sifting = async {
            while let Some(mut run) = runs.pop() {
                run.retain(|batch| !batch.ops.is_empty());
                if let [change] = &run[..]
                    && change.count() == 1
                {
                    runs.extend(self.take_one(driver, change, &mut letters, policy, dating).await?.into_iter().rev());
                } else if letters.concern(&run)? || self.attempt(driver, run.clone(), policy, dating).await?.is_some() {
                    runs.extend(halves(run)?.into_iter().rev());
                }
            }
            if letters.count() > count && self.state.aside.is_none() {
                self.state.has_rows = self.has_rows(driver).await?;
            }
            Ok(())
        };
        let sifted = sifting.await;
        self.letters = Some(letters);
        sifted
    }

    async fn land(
        &mut self,
        driver: &mut dyn Driver,
        mut batches: Vec<Batch>,
        unfit: Unfit,
        dating: Option<&Dating>,
    ) -> Result<()> {
        for batch in &mut batches {
            self.decorate(batch, self.state.aside.as_ref().map(|aside| &aside.dating).or(dating))?;
            let blanks = self.conform(batch, unfit)?;
            self.count(blanks);
        }
        self.apply(driver, batches).await
    }

    /// Gives the rejection, if there is one, and then has changed nothing.
    pub async fn attempt(
        &mut self,
        driver: &mut dyn Driver,
        run: Vec<Batch>,
        policy: Policy,
        dating: Option<&Dating>,
    ) -> Result<Option<Error>> {
        if policy.rejection == Rejection::Fails {
            return self.land(driver, run, policy.unfit, dating).await.map(|()| None);
        }
        let state = self.state.clone();
        driver.savepoint(Savepoint::Set).await?;
        // A driver may finish a load only at its next call.
        let landing = async {
            self.land(driver, run, policy.unfit, dating).await?;
            driver.savepoint(Savepoint::Release).await
        };
        match landing.await {
            Ok(()) => Ok(None),
            Err(error) if matches!(error.fault, Fault::Rejected | Fault::Unfit) => {
                self.state = state;
                driver.savepoint(Savepoint::RollBack).await.map_err(|failure| failure.context(&error.cause))?;
                Ok(Some(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Gives the runs that must be taken in its place.
    async fn take_one(
        &mut self,
        driver: &mut dyn Driver,
        change: &Batch,
        letters: &mut Letters,
        policy: Policy,
        dating: Option<&Dating>,
    ) -> Result<Vec<Vec<Batch>>> {
        let (is_bag, is_whole) = (change.schema.key.is_empty(), change.unchanged.is_empty());
        let keys: Vec<_> = keys(change)?.collect();
        let (old, new) = (&keys[0], &keys[keys.len() - 1]);
        let is_move = keys.len() == 2 && (is_bag || old != new);
        let rejection = match () {
            () if !letters.waits_for(old) => self.attempt(driver, vec![change.clone()], policy, dating).await?,
            () if is_bag && is_move => return parted(change),
            () if is_bag && change.ops[0] == Op::Delete => {
                return letters.supersede(driver, old, 1).await.map(|()| Vec::new());
            }
            () if is_whole => self.attempt(driver, vec![change.clone()], policy, dating).await?,
            () => Some(Error::stop(BEHIND_ANOTHER, "run `logwake replay`, or `logwake resync`; nothing was lost")),
        };
        match &rejection {
            Some(_) if is_move && is_whole => return parted(change),
            // Its origin would be lost to the next row that takes the old key.
            Some(error) if is_move || policy.rejection == Rejection::Fails || has_new_label(change)? => {
                return Err(error.clone());
            }
            _ if is_bag || !is_whole && !is_move || policy.age == Age::Older => {}
            _ => {
                letters.supersede(driver, old, usize::MAX).await?;
                letters.supersede(driver, new, usize::MAX).await?;
            }
        }
        if let Some(error) = rejection {
            letters.put(driver, change, policy.age, &error.cause).await?;
            self.state.is_mended = true;
            if letters.count().is_power_of_two() {
                warn!(
                    dead_letters = letters.count(),
                    "table {}: a row becomes a dead letter: {}", self.schema.name, error.cause
                );
            }
        }
        Ok(Vec::new())
    }
}

fn halves(mut run: Vec<Batch>) -> Result<[Vec<Batch>; 2]> {
    let [batch] = &run[..] else {
        let second = run.split_off(run.len() / 2);
        return Ok([run, second]);
    };
    let rows: Vec<_> = (0..batch.ops.len()).collect();
    let middle = rows.len() / 2;
    let middle = match batch.ops[middle - 1] {
        Op::Before if middle > 1 => middle - 1,
        Op::Before => middle + 1,
        _ => middle,
    };
    Ok([vec![batch.select(&rows[..middle])?], vec![batch.select(&rows[middle..])?]])
}

/// An update of a whole row, as a delete and an insert.
fn parted(change: &Batch) -> Result<Vec<Vec<Batch>>> {
    let part = |(row, op)| Ok(vec![Batch { ops: vec![op], ..change.select(&[row])? }]);
    [(0, Op::Delete), (1, Op::Insert)].into_iter().map(part).collect()
}

/// A label reaches the log with no notice, so a new survey is what such a row needs.
fn has_new_label(change: &Batch) -> Result<bool> {
    for (column, view) in change.schema.columns.iter().zip(ColumnView::all(&change.columns)?) {
        let (declared, is_list) = match column.declared.base() {
            Declared::Array(element) => (element.base(), true),
            other => (other, false),
        };
        let (Declared::Enum { labels, .. }, Some(cell)) = (declared, view.get(change.ops.len() - 1)) else { continue };
        let mut is_new = false;
        let mut look = |cell: Option<&[u8]>| {
            is_new |= cell.is_some_and(|cell| labels.iter().all(|label| label.as_bytes() != cell));
            Ok(())
        };
        let _ = if is_list { text::elements(cell, look) } else { look(Some(cell)) };
        if is_new {
            return Ok(true);
        }
    }
    Ok(false)
}
