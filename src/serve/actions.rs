//! What a caller can have done to a pipeline.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, error_span, info, warn};

use super::keeper::Order;
use super::supervisor::{Supervisor, Telling};
use super::view::{self, Compared, Origin, State, Time, Verdict, Verification};
use super::{Post, turn};
use crate::change::TablePatterns;
use crate::config::roster::{Entry, Wanted, Wish};
use crate::error::{Error, Result};
use crate::pipeline::manage;
use crate::verify::{self, Mending, Report};

const MOST_CREATED: usize = 1000;
const STOP_LIMIT: Duration = Duration::from_secs(20);
const MOST_REFUSALS_SHOWN: usize = 100;

pub async fn create(supervisor: &Supervisor, name: &str, given: Value, wanted: Wanted) -> Result<Arc<Post>> {
    block_in_place(|| supervisor.served().define(name, &given)?.build_restartable())?;
    let wish = if wanted == Wanted::Running { Wish::new_job() } else { Wish { wanted, job: None } };
    let creating = supervisor.change(Telling::InTime, |entries| {
        if supervisor.board.find(name).is_some() || entries.get(name).is_some_and(|entry| entry.pipeline.is_some()) {
            return Err(Error::stop(format!("there is a pipeline {name} already"), "choose another name"));
        }
        if entries.values().filter(|entry| entry.pipeline.is_some()).count() >= MOST_CREATED {
            return Err(Error::stop(format!("the API has created {MOST_CREATED} pipelines"), "use another server"));
        }
        entries.insert(name.to_owned(), Entry { wish, pipeline: Some(given) });
        Ok(())
    });
    creating.await?;
    info!("pipeline {name} is created");
    supervisor.board.find(name).ok_or_else(gone)
}

/// Returns once it is so.
pub async fn want(supervisor: &Supervisor, post: &Post, wanted: Wanted) -> Result<view::Job> {
    let _errand = post.errand.lock().await;
    let never_started = || Error::stop("the pipeline has not been started", "start it");
    carry_out(supervisor, post, wanted).await?.job().ok_or_else(never_started)
}

async fn carry_out(supervisor: &Supervisor, post: &Post, wanted: Wanted) -> Result<Arc<Post>> {
    let (name, state) = (&post.name, post.standing.borrow().state());
    let now = supervisor.order(name).await.ok_or_else(gone)?.wish;
    let wish = match (wanted, state) {
        (Wanted::Running, State::Failed | State::Stopped) => Wish::new_job(),
        (Wanted::Paused, State::Stopped) => return Err(Error::stop("the pipeline is stopped", "start it first")),
        _ => Wish { wanted, ..now.clone() },
    };
    if wish != now {
        let telling = if wanted == Wanted::Running { Telling::InTime } else { Telling::First };
        let changing = supervisor.change(telling, |entries| {
            match entries.get_mut(name) {
                Some(entry) => entry.wish = wish,
                None if post.origin == Origin::Api => return Err(gone()),
                None => drop(entries.insert(name.clone(), Entry { wish, pipeline: None })),
            }
            Ok(())
        });
        changing.await?;
    }
    let Order { post, wish } = supervisor.order(name).await.ok_or_else(gone)?;
    let mut standing = post.standing.subscribe();
    match timeout(STOP_LIMIT, standing.wait_for(|standing| standing.wish == wish)).await.is_ok() {
        true => Ok(post),
        false => Err(Error::passing("the change is stored, and not yet carried out").with_remedy("ask for its state")),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Nothing,
    /// The slot and the checkpoint.
    State,
}

pub async fn delete(supervisor: &Supervisor, post: &Post, leaving: Leaving) -> Result<view::Deleted> {
    if post.origin == Origin::File {
        return Err(Error::stop(
            "the pipeline is in the server's configuration",
            "stop it, run `logwake drop --yes --config FILE NAME`, and remove it from the file",
        ));
    }
    let (_errand, mut removed) = (post.errand.lock().await, Vec::new());
    let post = carry_out(supervisor, post, Wanted::Stopped).await?;
    if leaving == Leaving::Nothing {
        // One that was never started may still have taken over a state, but needs no ends that answer.
        let excused = |error: Error| {
            if post.job().is_some() || post.summary().is_some() {
                return Err(error);
            }
            warn!(
                "pipeline {} was never started, so it is deleted unchecked; any slot that it took over stays: {}",
                post.name, error.cause
            );
            Ok(Vec::new())
        };
        removed = remove(&post).await.or_else(excused).map_err(|error| {
            let remedy = error.remedy.as_deref().unwrap_or("try again");
            let remedy = format!("{remedy}; or delete it with keep_state=true, which leaves any slot at the source");
            error.clone().context("it is stopped, but its state can't be removed").with_remedy(remedy)
        })?;
        post.change(|standing| standing.slot = None);
    }
    let forgetting = supervisor.change(Telling::InTime, |entries| {
        if entries.remove(&post.name).is_some_and(|entry| entry.wish.wanted != Wanted::Stopped) {
            return Err(Error::stop("the pipeline was started meanwhile", "delete it again"));
        }
        turn::forget(&supervisor.roster, &post.name);
        Ok(())
    });
    forgetting.await.map(|()| view::Deleted { removed })
}

/// Another server may take as long to stop it as this one.
async fn remove(post: &Post) -> Result<Vec<String>> {
    let (pipeline, until) = (post.build()?, Instant::now() + STOP_LIMIT / 2);
    loop {
        match manage::remove(&pipeline).await {
            Err(error) if error == manage::still_running(&post.name) && Instant::now() < until => {
                sleep(Duration::from_millis(200)).await;
            }
            outcome => return outcome,
        }
    }
}

pub async fn resync(post: &Post, tables: &TablePatterns) -> Result<view::Resynced> {
    let marked = manage::resync(&post.build()?, tables).await?;
    if marked.is_empty() {
        return Err(manage::no_such_table());
    }
    Ok(view::Resynced { tables: marked.iter().map(ToString::to_string).collect() })
}

pub async fn replay(post: &Post, tables: &TablePatterns) -> Result<view::Replayed> {
    let (mut all, mut shortfalls) = (view::Replayed::default(), post.progress.tables().shortfalls);
    for (table, outcome) in manage::replay(&post.build()?, tables).await? {
        all.applied += outcome.applied;
        all.superseded += outcome.superseded;
        let room = MOST_REFUSALS_SHOWN - all.refused.len();
        all.refused.extend(outcome.refused.iter().take(room).map(|why| format!("{table}: {why}")));
        shortfalls.entry(table).and_modify(|shortfall| shortfall.dead_letters = outcome.refused.len() as u64);
    }
    post.progress.fell_short(shortfalls);
    Ok(all)
}

/// It goes on after the answer.
pub fn verify(
    supervisor: &Supervisor,
    post: Arc<Post>,
    tables: TablePatterns,
    mending: Mending,
) -> Result<Verification> {
    // A caller's pipeline gets no way into the source of one of the file's.
    let (definition, posts) = (post.definition.clone()?, supervisor.board.posts());
    let kin =
        posts.iter().filter(|other| other.origin == post.origin).filter_map(|other| other.definition.as_ref().ok());
    let route = definition.route(definition.publisher(kin))?;

    let started = Time::now();
    let begun = Verification {
        verdict: Verdict::Running,
        started,
        ended: None,
        problem: None,
        compared: 0,
        tables: Vec::new(),
    };
    let is_begun = post.standing.send_if_modified(|standing| {
        let is_free = standing.verification.as_ref().is_none_or(|last| last.verdict != Verdict::Running);
        if is_free {
            standing.verification = Some(begun.clone());
        }
        is_free
    });
    if !is_begun {
        return Err(Error::stop("the pipeline is being verified", "wait for that to end"));
    }
    let (span, retired, answer) = (error_span!("pipeline", name = post.name), post.retired.clone(), begun.clone());
    let comparing = async move { retired.run_until_cancelled(verify::verify(&route, &tables, mending)).await };
    tokio::spawn(async move {
        let Some(report) = tokio::spawn(comparing.instrument(span)).await.map_err(Error::from).transpose() else {
            return;
        };
        post.change(|standing| standing.verification = Some(concluded(begun, report.flatten())));
    });
    Ok(answer)
}

fn concluded(begun: Verification, report: Result<Report>) -> Verification {
    let ended = Verification { ended: Some(Time::now()), ..begun };
    let report = match report
        .and_then(|report| if report.tables.is_empty() { Err(manage::no_such_table()) } else { Ok(report) })
    {
        Ok(report) => report,
        Err(error) => return Verification { verdict: Verdict::Failed, problem: Some((&error).into()), ..ended },
    };
    let behind = Error::stop(
        "the pipeline is behind and not catching up, so changes that it has yet to apply count as differences",
        "start it, and verify it again",
    );
    let tables =
        report.tables.iter().filter(|table| table.skipped.is_some() || table.flaws() > 0).map(|table| Compared {
            name: table.name.clone(),
            skipped: table.skipped.clone(),
            missing: table.missing,
            extra: table.extra,
            different: table.different,
            repaired: table.repaired,
        });
    Verification {
        verdict: if report.equal { Verdict::Equal } else { Verdict::Different },
        problem: (report.behind && !report.equal).then(|| (&behind).into()),
        compared: report.tables.len() as u64,
        tables: tables.collect(),
        ..ended
    }
}

fn gone() -> Error {
    Error::stop("the pipeline has been removed, or the server is stopping", "list the pipelines")
}
