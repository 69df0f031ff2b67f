//! All that this process knows of one pipeline, for as long as its definition stays the same.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::view::{self, Activity, Origin, Sample, State, Time, Verification};
use crate::config::Definition;
use crate::config::roster::{Wanted, Wish};
use crate::error::{Error, Result};
use crate::pipeline::{Finish, Lag, NoticeKind, Phase, Pipeline, Progress, Slot, Stage, Summary, manage};

pub struct Post {
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) definition: Result<Definition>,
    pub progress: Arc<Progress>,
    pub(super) standing: watch::Sender<Standing>,
    /// Held by whoever starts, stops or deletes it.
    pub(super) errand: Mutex<()>,
    /// It has left the board.
    pub(super) retired: CancellationToken,
    /// For asking its source, and never for running.
    pub(super) pipeline: Option<Pipeline>,
    schedule: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Course {
    Working,
    /// For its schedule.
    Waiting(Time),
    /// Another server has this turn of its schedule.
    Yielding,
    Idle,
}

pub(super) struct Standing {
    /// The one that is being carried out.
    pub wish: Wish,
    pub course: Course,
    pub failure: Option<Error>,
    /// Another process may have moved the checkpoint.
    pub is_out_of_date: bool,
    pub lag: Lag,
    pub slot: Option<Slot>,
    pub history: VecDeque<Sample>,
    pub verification: Option<Verification>,
}

impl Standing {
    pub fn state(&self) -> State {
        match (self.wish.wanted, self.course) {
            _ if self.failure.is_some() => State::Failed,
            (Wanted::Paused, _) => State::Paused,
            (Wanted::Stopped, _) | (_, Course::Idle) => State::Stopped,
            (Wanted::Running, _) => State::Running,
        }
    }
}

impl Post {
    pub(super) fn new(name: String, origin: Origin, definition: Result<Definition>, wish: Wish) -> Arc<Self> {
        let pipeline = definition.as_ref().ok().and_then(|definition| definition.build().ok());
        let schedule = definition.as_ref().ok().and_then(|definition| Some(definition.schedule().ok()??.text));
        let standing = watch::Sender::new(Standing {
            course: if wish.wanted == Wanted::Running { Course::Working } else { Course::Idle },
            failure: definition.as_ref().err().filter(|_| wish.wanted == Wanted::Running).cloned(),
            wish,
            is_out_of_date: true,
            lag: Lag::default(),
            slot: None,
            history: VecDeque::new(),
            verification: None,
        });
        let (progress, errand, retired) = Default::default();
        Arc::new(Self { name, origin, definition, progress, standing, errand, retired, pipeline, schedule })
    }

    /// For a pipeline that the caller runs.
    pub fn unsupervised(definition: Definition) -> Arc<Self> {
        Self::new(definition.name.clone(), Origin::File, Ok(definition), Wish::new_job())
    }

    pub fn finished(&self, finish: &Finish) {
        match finish {
            Finish::Done => self.change(|standing| (standing.course, standing.failure) = (Course::Idle, None)),
            Finish::Stopped => self.change(|standing| standing.course = Course::Idle),
            Finish::Failed(error) | Finish::OutOfRetries(error) => self.show_failure(error),
        }
    }

    pub(super) fn fail(&self, error: &Error) {
        tracing::error!("{}", Error { remedy: view::Problem::from(error).remedy, ..error.clone() });
        self.show_failure(error);
    }

    fn show_failure(&self, error: &Error) {
        self.progress.note(NoticeKind::Error, error.clone());
        self.change(|standing| (standing.course, standing.failure) = (Course::Idle, Some(error.clone())));
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Standing)) {
        self.standing.send_modify(change);
    }

    /// A new one, since connectors remember things from one session to the next.
    pub(super) fn build(&self) -> Result<Pipeline> {
        self.definition.clone()?.build_restartable()
    }

    pub(super) fn ends(&self) -> [String; 2] {
        self.definition.as_ref().map(Definition::ends).unwrap_or_default()
    }

    /// Nothing while it has no work.
    pub(super) fn activity(&self) -> Option<Activity> {
        let course = self.standing.borrow().course;
        Some(match (course, self.progress.tally().stage) {
            (Course::Idle, _) => return None,
            (Course::Waiting(_), _) => Activity::Waiting,
            (Course::Yielding, _) | (_, Stage::StandingBy) => Activity::StandingBy,
            _ if self.progress.fault().is_some() => Activity::Retrying,
            (_, Stage::Starting) => Activity::Starting,
            (_, Stage::Copying { .. }) => Activity::Copying,
            (_, Stage::Streaming) => Activity::Streaming,
        })
    }

    pub(super) fn summary(&self) -> Option<Summary> {
        self.pipeline.as_ref()?.source.summarize(&self.progress.tally().checkpoint?).ok()
    }

    pub(super) fn job(&self) -> Option<view::Job> {
        let view::Pipeline { name, state, reason, remedy, job, .. } = self.view();
        Some(view::Job { id: job?, pipeline: name, state, reason, remedy })
    }

    pub(super) fn view(&self) -> view::Pipeline {
        // What a state or a count implies is read after it.
        let (activity, fault) = (self.activity(), self.progress.fault());
        let standing = self.standing.borrow();
        let (tally, tables, summary) = (self.progress.tally(), self.progress.tables(), self.summary());
        let (state, slot) = (standing.state(), standing.slot.as_ref());
        let problem = standing.failure.as_ref().or(fault.as_ref()).map(view::Problem::from);
        let [source, target] = self.ends();
        let own_limit = self.pipeline.as_ref().and_then(|pipeline| pipeline.max_retained_log);
        let pending = summary.iter().flat_map(|summary| &summary.tables).filter(|table| table.1 == Phase::Pending);
        let shortfalls = || tables.shortfalls.values();
        view::Pipeline {
            name: self.name.clone(),
            state,
            reason: problem.as_ref().map(|problem| problem.reason.clone()),
            remedy: problem.and_then(|problem| problem.remedy),
            job: standing.wish.job.clone(),
            activity: activity.filter(|_| state == State::Running),
            origin: self.origin,
            source,
            target,
            schedule: self.schedule.clone(),
            next_run: if let Course::Waiting(time) = standing.course { Some(time) } else { None },
            phase: summary.as_ref().map(|summary| summary.phase),
            position: summary.as_ref().and_then(|summary| summary.position.clone()),
            lag_seconds: standing.lag.seconds,
            lag_bytes: standing.lag.bytes,
            slot: summary.as_ref().and_then(|summary| summary.slot.clone()),
            retained_bytes: slot.and_then(|slot| slot.retained_bytes),
            retained_limit_bytes: own_limit.into_iter().chain(slot.and_then(|slot| slot.limit_bytes)).min(),
            rows_copied: tally.ever_copied,
            changes: tally.changes,
            rows_per_second: standing.history.back().map_or(0.0, |sample| sample.rows_per_second),
            last_commit: tally.committed_at.map(|time| Time(time.into())),
            retries: tally.retries,
            dead_letters: tally.has_worked.then(|| shortfalls().map(|table| table.dead_letters).sum()),
            filed_dead_letters: tally.filed_letters,
            substituted_values: tally.has_worked.then(|| shortfalls().map(|table| table.substituted_values).sum()),
            stalled_tables: (tables.parked.len() + pending.count()) as u64,
            verification: standing.verification.clone(),
        }
    }

    pub(super) fn detail(&self) -> view::Detail {
        let pipeline = self.view();
        let (figures, listed) = (self.progress.tables(), self.summary().map(|summary| summary.tables));
        let tables = manage::with_parked(listed.unwrap_or_default(), &figures.parked).map(|(name, phase, reason)| {
            let (copy, shortfall) = (figures.copies.get(&name), figures.shortfalls.get(&name));
            view::Table {
                name: name.to_string(),
                phase,
                reason,
                rows_copied: copy.map(|copy| copy.rows),
                estimated_rows: copy.and_then(|copy| copy.estimated_rows),
                dead_letters: shortfall.map_or(0, |shortfall| shortfall.dead_letters),
                substituted_values: shortfall.map_or(0, |shortfall| shortfall.substituted_values),
            }
        });
        let notices = self.progress.notices().into_iter().map(|notice| view::Notice {
            time: Time(notice.time.into()),
            kind: notice.kind,
            problem: (&notice.what).into(),
            count: notice.count,
        });
        let history = self.standing.borrow().history.clone();
        view::Detail { pipeline, tables: tables.collect(), history, notices: notices.collect() }
    }
}
