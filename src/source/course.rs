//! Sets the catalog beside the checkpoint, and decides in which shape each table is offered.
//!
//! A table whose shape has changed is *behind*: it is offered as the checkpoint has it, until the stream has
//! given it every change of that shape. Then it *turns*: its next shape is committed, and the session starts
//! again. So a sink alters its table in the log's order, and between two commits.

use std::collections::HashSet;
use std::sync::Arc;

use super::state::{Place, State, Step, TableState};
use crate::change::{Fill, Lineage, Parent, TableName, TablePatterns, TableSchema};
use crate::error::Error;
use crate::pipeline::Timing;

/// What follows from a change of a table's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The log explains all that changed, and the shape is the same.
    Follow,
    /// The shape has changed, and the rows that the target has are good for the new one.
    Alter,
    /// The log may yet explain the change. If it doesn't, this is why the table is copied.
    Await(&'static str),
    Recopy(&'static str),
    /// It is another table.
    Replaced,
}

/// A chosen table that can be read.
pub trait Readable<F>: Sized {
    fn schema(&self) -> &Arc<TableSchema>;
    fn schema_mut(&mut self) -> &mut Arc<TableSchema>;
    fn fingerprint(&self) -> &F;
    fn since(&self, earlier: &F) -> Verdict;
    /// Whether it is known to be that table, whatever its name.
    fn is(&self, earlier: &F) -> bool;
    /// For each of its columns, as far as the catalog can tell. Nothing if they are just as they were.
    fn parents(&self, earlier: &F) -> Option<Vec<Parent>>;
}

/// What becomes of a table that is behind.
#[derive(Clone, Debug, PartialEq)]
pub enum Turn<F> {
    Shape {
        name: TableName,
        fingerprint: F,
        lineage: Lineage,
        recopy: Option<&'static str>,
    },
    Drop,
    /// Nothing but its absence says that it was dropped.
    Vanish,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Course<F> {
    /// Its name in the checkpoint, unless it is new.
    pub earlier: Option<TableName>,
    pub recopy: Option<&'static str>,
    /// Unless the log shows another first.
    pub turn: Option<Turn<F>>,
}

/// The tables to offer, in the order of their names, each with its course.
pub struct Aligned<T, F> {
    pub tables: Vec<T>,
    pub courses: Vec<Course<F>>,
    /// Tables of the checkpoint whose names are free from now on.
    pub gone: Vec<TableName>,
    /// One for each table that is let go of, and may only be hidden.
    pub warnings: Vec<Error>,
}

pub struct Surroundings<'a> {
    pub patterns: &'a TablePatterns,
    pub refused: HashSet<&'a TableName>,
    /// Whether a table that can't be read may still be there.
    pub may_be_hidden: &'a dyn Fn(&TableName) -> bool,
    pub timing: &'a Timing,
}

/// `restore` gives a table as the checkpoint has it, if the stream can be read so. It also gets the table as it is now.
pub fn align<P: Place, T: Readable<P::Fingerprint>>(
    state: &State<P>,
    now: Vec<T>,
    surroundings: &Surroundings<'_>,
    restore: impl Fn(&TableState<P>, Option<&T>) -> Option<T>,
) -> Aligned<T, P::Fingerprint> {
    let known = &state.detail().tables;
    let is_known = |name: &TableName| known.binary_search_by(|table| table.name.cmp(name)).is_ok();
    let names: Vec<_> = now.iter().map(|table| table.schema().name.clone()).collect();
    let mut now: Vec<_> = now.into_iter().map(Some).collect();
    let (mut offered, mut gone, mut warnings, mut is_name_moving) = (Vec::new(), Vec::new(), Vec::new(), false);

    for before in known.iter().filter(|table| surroundings.patterns.matches(&table.name)) {
        let namesake = names.binary_search(&before.name).ok();
        let is_heir = |table: &T| table.since(&before.fingerprint) != Verdict::Replaced;
        let renamed = || {
            now.iter().position(|table| {
                table.as_ref().is_some_and(|table| table.is(&before.fingerprint) && !is_known(&table.schema().name))
            })
        };
        let heir = namesake.filter(|&index| now[index].as_ref().is_some_and(is_heir)).or_else(renamed);
        let mut heir = heir.and_then(|index| now[index].take());
        if heir.is_none() && surroundings.refused.contains(&before.name) {
            continue;
        }
        let verdict = heir.as_mut().map(|table| succeed(table, before));
        let turn = match (&heir, verdict) {
            (Some(table), Some(Verdict::Alter)) => Some(shape_of(table, None)),
            (Some(table), Some(Verdict::Await(why))) => Some(shape_of(table, Some(why))),
            (Some(_), _) => None,
            (None, _) => Some(if (surroundings.may_be_hidden)(&before.name) { Turn::Vanish } else { Turn::Drop }),
        };
        let can_wait =
            before.step == Step::Live && state.position.at.is_some() && surroundings.timing.can_wait(&before.name);
        let earlier = Some(before.name.clone());
        let keeps_name = heir.as_ref().is_some_and(|table| table.schema().name == before.name);
        if turn.is_some()
            && can_wait
            && let Some(mut table) = restore(before, heir.as_ref())
        {
            Arc::make_mut(table.schema_mut()).lineage.clone_from(&before.lineage);
            is_name_moving |= !keeps_name;
            offered.push((table, Course { earlier, recopy: None, turn }));
            continue;
        }
        if matches!(turn, Some(Turn::Vanish)) {
            let cause = format!("{} was dropped or renamed, or is no longer open to logwake", before.name);
            warnings.push(Error::stop(cause, "its copy stays, and it is copied again if it returns"));
            continue;
        }
        gone.extend((!keeps_name).then(|| before.name.clone()));
        let recopy = match verdict {
            Some(Verdict::Await(why) | Verdict::Recopy(why)) => Some(why),
            Some(Verdict::Alter) => Some("its schema changed"),
            _ => None,
        };
        offered.extend(heir.map(|table| (table, Course { earlier, recopy, turn: None })));
    }
    // A table that looks new may be one that is still to be renamed, or may need a name that is still in use.
    for mut table in now.into_iter().flatten().filter(|_| !is_name_moving) {
        let name = &table.schema().name;
        let left_out = known.iter().filter(|before| !surroundings.patterns.matches(&before.name));
        let was_it = |before: &&TableState<P>| {
            table.is(&before.fingerprint)
                || before.name == *name && table.since(&before.fingerprint) != Verdict::Replaced
        };
        match left_out.chain(state.detail().absent.iter().rev()).find(was_it) {
            Some(before) => _ = succeed(&mut table, before),
            None => {
                let predecessors = state.detail().times_dropped(name) + u32::from(gone.contains(name));
                Arc::make_mut(table.schema_mut()).lineage.predecessors = predecessors;
            }
        }
        offered.push((table, Course { earlier: None, recopy: None, turn: None }));
    }
    offered.sort_by(|one, other| one.0.schema().name.cmp(&other.0.schema().name));
    let (tables, courses) = offered.into_iter().unzip();
    Aligned { tables, courses, gone, warnings }
}

/// Gives the table its lineage.
fn succeed<P: Place, T: Readable<P::Fingerprint>>(table: &mut T, before: &TableState<P>) -> Verdict {
    let (verdict, schema) = (table.since(&before.fingerprint), table.schema());
    let is_renamed = schema.name != before.name;
    let names = || schema.columns.iter().map(|column| column.name.clone());
    let lineage = match table
        .parents(&before.fingerprint)
        .or_else(|| is_renamed.then(|| names().map(Parent::Column).collect()))
    {
        Some(parents) => {
            let unsure = |parent| match parent {
                Parent::None(_) if verdict != Verdict::Alter => Parent::None(Fill::Unknown),
                known => known,
            };
            before.lineage.turned([&before.name, &schema.name], names().zip(parents.into_iter().map(unsure)))
        }
        None => before.lineage.clone(),
    };
    Arc::make_mut(table.schema_mut()).lineage = lineage;
    if verdict == Verdict::Follow && is_renamed { Verdict::Alter } else { verdict }
}

fn shape_of<F: Clone>(table: &impl Readable<F>, recopy: Option<&'static str>) -> Turn<F> {
    let TableSchema { name, lineage, .. } = &**table.schema();
    Turn::Shape { name: name.clone(), fingerprint: table.fingerprint().clone(), lineage: lineage.clone(), recopy }
}

pub fn vanished(name: &TableName) -> Error {
    Error::stop(
        format!("{name} is no longer open to logwake, or was dropped or renamed unseen by the log"),
        format!(
            "undo that, or run once with the pattern {} to let go of it; its copy stays",
            TablePatterns::excluding(name)
        ),
    )
    .of_table(name)
}

/// The turns that are due once the stream has passed the place where the catalog was read.
pub fn turns<F: Clone>(courses: &[Course<F>]) -> Vec<(usize, Turn<F>)> {
    courses.iter().enumerate().filter_map(|(index, course)| Some((index, course.turn.clone()?))).collect()
}
