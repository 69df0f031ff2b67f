//! Decides for each table, given its course and what the target has: go on, copy, or stop.

use std::collections::HashMap;

use super::course::{Course, Readable};
use super::state::{Detail, Place, State, Step, TableState};
use crate::change::{TableName, TablePatterns};
use crate::error::{Error, Fault, Findings, Result, all_clear};
use crate::pipeline::{Held, Holdings, Terms};

pub const START_OVER: &str = "run `logwake resync` on the pipeline, with no --tables, and start it; \
    that copies every table again, and readers see the old rows until the new are in";

pub fn gap(cause: impl Into<String>) -> Error {
    Error::stop(cause, START_OVER).with_fault(Fault::Gap)
}

/// Takes the gaps out of a survey's problems if they are none, since every table will be copied anyway.
pub fn excused_gaps(terms: &Terms, findings: &mut Findings) -> Vec<Error> {
    findings.problems.extract_if(.., |problem| terms.spares_log && problem.fault == Fault::Gap).collect()
}

/// The chosen tables.
pub struct Chosen<'a, T, F> {
    /// In the order of their names.
    pub readable: &'a [T],
    pub courses: &'a [Course<F>],
    pub gone: &'a [TableName],
    pub refused: Vec<(&'a TableName, &'a [Error])>,
    pub patterns: &'a [String],
}

impl<T: Readable<F>, F> Chosen<'_, T, F> {
    /// The names that tables have left and that none has now.
    pub fn dropped<P: Place>(&self, state: &State<P>, patterns: &TablePatterns) -> Vec<TableName> {
        let is_used = |name: &TableName| {
            self.readable.iter().any(|table| table.schema().name == *name)
                || self.refused.iter().any(|refused| refused.0 == name)
        };
        let names = state.detail().dropped.iter().map(|dropped| &dropped.0).chain(self.gone);
        let names: std::collections::BTreeSet<_> =
            names.filter(|name| patterns.matches(name) && !is_used(name)).collect();
        names.into_iter().cloned().collect()
    }
}

pub struct Plan<P: Place> {
    /// With one table for each that is readable, in the same order.
    pub detail: Detail<P>,
    pub problems: Vec<Error>,
    /// Why the pending tables wait.
    pub refusals: Vec<Error>,
    /// Tables whose copy is given up, and why.
    recopies: Vec<(TableName, &'static str)>,
}

impl<P: Place> Plan<P> {
    /// A table that `holdings` leaves out counts as current.
    pub fn new(
        state: &State<P>,
        chosen: &Chosen<'_, impl Readable<P::Fingerprint>, P::Fingerprint>,
        holdings: &Holdings,
    ) -> Self {
        // Without the log, nothing that was copied before can be built on.
        let known = state.detail().tables.iter().filter(|_| state.position.at.is_some());
        let known: HashMap<_, _> = known.map(|table| (&table.name, table)).collect();
        let Detail { log, dropped, forgotten, has_started_over, absent, tables, .. } = state.detail();
        let detail = Detail {
            log: log.clone(),
            dropped: dropped.clone(),
            forgotten: *forgotten,
            patterns: chosen.patterns.to_vec(),
            has_started_over: *has_started_over,
            ..Detail::default()
        };
        let mut plan = Self { detail, problems: Vec::new(), refusals: Vec::new(), recopies: Vec::new() };
        chosen.gone.iter().for_each(|name| plan.detail.note_dropped(name));
        let is_left = |table: &&TableState<P>| {
            chosen.readable.binary_search_by(|readable| readable.schema().name.cmp(&table.name)).is_err()
                && !chosen.readable.iter().any(|readable| table.stands_for(readable.schema()))
                && !chosen.gone.contains(&table.name)
        };
        absent.iter().chain(tables).filter(is_left).for_each(|table| plan.detail.note_absent(table.clone()));

        for (table, course) in chosen.readable.iter().zip(chosen.courses) {
            let (name, fingerprint, lineage) =
                (&table.schema().name, table.fingerprint().clone(), table.schema().lineage.clone());
            let (from, read_until) = Default::default();
            let mut next =
                TableState { name: name.clone(), fingerprint, lineage, step: Step::Waiting, from, read_until };
            if let Some(&before) = course.earlier.as_ref().and_then(|earlier| known.get(earlier)) {
                let why = match (course.recopy, holdings.get(name).copied().unwrap_or(Held::Current)) {
                    (None, Held::Current) => {
                        (next.step, next.from, next.read_until) =
                            (before.step.clone(), before.from.clone(), before.read_until.clone());
                        None
                    }
                    _ if matches!(before.step, Step::Waiting) => None,
                    (Some(why), _) => Some(why),
                    _ if matches!(before.step, Step::Copying { done_until: None }) => None,
                    (None, Held::Nothing) => Some("the target doesn't have it"),
                    (None, Held::Stale) => Some("it was resynced, or its types or transforms changed"),
                };
                plan.recopies.extend(why.map(|why| (name.clone(), why)));
            }
            plan.detail.tables.push(next);
        }

        for &(name, problems) in &chosen.refused {
            if known.contains_key(name) && !chosen.gone.contains(name) || !state.has_run() {
                plan.problems.extend(problems.iter().map(|problem| problem.clone().of_table(name)));
            } else {
                plan.detail.pending.push(name.clone());
                let refusal = |problem: &Error| problem.clone().context(format_args!("{name} is not copied"));
                plan.refusals.extend(problems.iter().map(refusal));
            }
        }
        plan
    }

    /// Whether a run that has this state can go on with the plan in its place.
    pub fn continues(&self, state: &State<P>) -> bool {
        self.problems.is_empty() && self.recopies.is_empty() && self.detail.pending == state.detail().pending
    }

    pub fn carry_out(self, state: &mut State<P>) -> Result<()> {
        all_clear(&self.problems)?;
        self.recopies.iter().for_each(|(table, why)| tracing::warn!("copying {table} again: {why}"));
        if *state.detail() != self.detail {
            *state.edit() = self.detail;
        }
        Ok(())
    }
}

/// Reports the patterns that do nothing, given the names of all tables and the count of the chosen ones.
pub fn review_patterns<P: Place>(
    patterns: &TablePatterns,
    all: &[String],
    chosen: usize,
    state: &State<P>,
) -> Findings {
    let mut findings = Findings::default();
    let look = "patterns are matched against SCHEMA.TABLE, in its letter case; a partition goes by its root's name";
    let idle = patterns.idle_inclusions(all);
    for pattern in &idle {
        let cause = format!("the pattern '{pattern}' matches no table");
        // A wildcard may be meant for tables that come later.
        if !state.has_run() && (!pattern.contains(['*', '?']) || chosen == 0) {
            findings.problem(cause, look);
        } else {
            findings.warning(cause, look);
        }
    }
    for pattern in patterns.idle_exclusions(all) {
        findings.warning(format!("the pattern '!{pattern}' excludes no table"), look);
    }
    if chosen == 0 && idle.is_empty() {
        findings
            .warning("no table is chosen", "check the database's name; tables that are created later will be copied");
    }
    findings
}
