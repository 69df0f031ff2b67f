//! Keeps each keeper's order equal to what the configuration and the roster say.
//!
//! A keeper whose definition and wish are as before gets no order, so nothing touches its pipeline.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::Signal;
use tokio::sync::{Mutex, watch};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, error, error_span, info};

use super::Post;
use super::board::Board;
use super::keeper::{Order, keep};
use super::view::Origin;
use crate::config::Definition;
use crate::config::roster::{Entries, Roster, Wanted, Wish};
use crate::config::server::{Served, clash};
use crate::error::{Error, Result};

const POLL: Duration = Duration::from_millis(250);
/// An editor may be amid writing a file that has changed more recently.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
const STOP_LIMIT: Duration = Duration::from_secs(17);

pub struct Supervisor {
    pub board: Arc<Board>,
    pub roster: Roster,
    path: PathBuf,
    served: watch::Sender<Arc<Served>>,
    orders: Mutex<Orders>,
    keepers: TaskTracker,
    stop: CancellationToken,
}

#[derive(Default)]
struct Orders {
    by_name: BTreeMap<String, watch::Sender<Order>>,
    /// As they were last read whole.
    entries: Entries,
    /// Why the file was not taken at the last reload.
    refusal: Option<Error>,
}

/// How other servers on the same folder are to hear of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Telling {
    InTime,
    /// Otherwise one that stands by would take over what this one lets go of.
    First,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    ByPerson,
    /// The file may have been saved half-way.
    ByChange,
}

impl Supervisor {
    pub async fn start(path: &Path, served: Served, stop: CancellationToken) -> Arc<Self> {
        let (board, orders, keepers) = Default::default();
        let (roster, served) = (served.roster.clone(), watch::Sender::new(Arc::new(served)));
        let supervisor = Self { board, roster, path: path.to_owned(), served, orders, keepers, stop };
        supervisor.reconcile(&mut *supervisor.orders.lock().await);
        Arc::new(supervisor)
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.borrow().clone()
    }

    /// Returns once the pipelines have ended, after the stop.
    pub async fn follow(&self, mut reloads: Signal) {
        // The first reload touches nothing, unless the file has changed since the start.
        let (mut file, mut changed_at, mut roster) = (None, None, Ok(None));
        loop {
            tokio::select! {
                () = self.stop.cancelled() => break,
                _ = reloads.recv() => self.reload(Asked::ByPerson).await,
                () = tokio::time::sleep(POLL) => {}
            }
            let now = block_in_place(|| (std::fs::read(&self.path).ok(), self.roster.text()));
            if now.0 != file {
                (file, changed_at) = (now.0, Some(Instant::now()));
            }
            if changed_at.take_if(|at| at.elapsed() >= SETTLED_AFTER).is_some() && self.served().is_watched {
                self.reload(Asked::ByChange).await;
            }
            if now.1 != roster {
                roster = now.1;
                self.reconcile(&mut *self.orders.lock().await);
            }
        }
        self.keepers.close();
        let _ = tokio::time::timeout(STOP_LIMIT, self.keepers.wait()).await;
    }

    pub async fn reload(&self, asked: Asked) {
        let mut orders = self.orders.lock().await;
        let before = self.served();
        orders.refusal = match block_in_place(|| Served::read(&self.path)) {
            Ok(served) if served.roster != before.roster || served.listen != before.listen => {
                Some(Error::usage("serve.listen or serve.folder has changed", "restart the server, or change it back"))
            }
            Ok(served)
                if asked == Asked::ByChange
                    && let Err(error) = served.check_is_whole(&before) =>
            {
                Some(error)
            }
            Ok(served) => {
                self.served.send_replace(Arc::new(served));
                None
            }
            Err(error) => Some(error),
        };
        self.reconcile(&mut orders);
    }

    /// Returns once the change is durable, and the keepers have their orders.
    pub async fn change(&self, telling: Telling, change: impl FnOnce(&mut Entries) -> Result<()>) -> Result<()> {
        let mut orders = self.orders.lock().await;
        block_in_place(|| self.check_roster(&orders).and_then(|()| self.roster.update(change)))?;
        if telling == Telling::First {
            tokio::time::sleep(POLL * 2).await;
        }
        self.reconcile(&mut orders);
        Ok(())
    }

    /// The latest, which its keeper may have yet to carry out.
    pub async fn order(&self, name: &str) -> Option<Order> {
        self.orders.lock().await.by_name.get(name).map(|order| order.borrow().clone())
    }

    fn reconcile(&self, orders: &mut Orders) {
        if self.stop.is_cancelled() {
            return;
        }
        block_in_place(|| {
            let refusal = orders.refusal.clone().map(|error| error.context("the configuration was not reloaded"));
            let mut problems = Vec::from_iter(refusal);
            match self.check_roster(orders).and_then(|()| self.roster.read()) {
                Ok(entries) => orders.entries = entries,
                Err(error) => problems.push(error),
            }
            let defined = self.defined(&orders.entries, &mut problems);
            for (name, _) in orders.by_name.extract_if(.., |name, _| !defined.contains_key(name)) {
                info!("pipeline {name} is removed");
                self.board.remove(&name);
            }
            for (name, (origin, definition)) in defined {
                problems.extend(self.instruct(orders, name, origin, definition).err());
            }
            let known = self.board.problems();
            problems.iter().filter(|problem| !known.contains(problem)).for_each(|problem| error!("{problem}"));
            self.board.set_problems(problems);
        });
    }

    /// Nothing that a server does removes the file, so its absence is no order to forget all that it held.
    fn check_roster(&self, orders: &Orders) -> Result<()> {
        if !orders.entries.is_empty() && self.roster.text()?.is_none() {
            let cause = format!("what the API has done is gone from {}", self.roster.folder.display());
            return Err(Error::stop(cause, "put that folder back; until then, the pipelines go on as they were"));
        }
        Ok(())
    }

    fn defined(&self, entries: &Entries, problems: &mut Vec<Error>) -> BTreeMap<String, (Origin, Result<Definition>)> {
        let served = self.served();
        let own = served.definitions().map(|(name, definition)| (name, (Origin::File, definition)));
        let mut defined = BTreeMap::from_iter(own);
        for (name, given) in entries.iter().filter_map(|(name, entry)| Some((name, entry.pipeline.as_ref()?))) {
            if defined.insert(name.clone(), (Origin::Api, served.define(name, given))).is_some() {
                problems.push(clash(name));
            }
        }
        defined
    }

    /// A mistake in the file leaves a pipeline as it was. One that the API created follows the allowance at once.
    fn instruct(&self, orders: &mut Orders, name: String, origin: Origin, defined: Result<Definition>) -> Result<()> {
        let earlier = orders.by_name.get(&name).map(|order| order.borrow().clone());
        let stored = orders.entries.get(&name).map(|entry| entry.wish.clone());
        let going = earlier.as_ref().map(|earlier| earlier.wish.clone()).filter(|wish| wish.wanted == Wanted::Running);
        let wish = stored.or(going).unwrap_or_else(Wish::new_job);

        let known = earlier.as_ref().map(|earlier| &earlier.post).filter(|post| post.origin == origin);
        let is_known = |defined: &Result<Definition>| known.is_some_and(|post| post.definition == *defined);
        let defined =
            if is_known(&defined) { defined } else { defined.and_then(|new| new.build_restartable().map(|_| new)) };
        let (post, outcome) = match (known, defined) {
            (Some(post), defined) if is_known(&defined) => (post.clone(), Ok(())),
            (Some(post), Err(error)) if origin == Origin::File && post.definition.is_ok() => {
                (post.clone(), Err(error.context(format_args!("pipeline {name} keeps its earlier settings"))))
            }
            (_, defined) => {
                let post = Post::new(name.clone(), origin, defined, wish.clone());
                self.board.put(post.clone());
                (post, Ok(()))
            }
        };
        match (earlier, orders.by_name.get(&name)) {
            (Some(earlier), _) if Arc::ptr_eq(&earlier.post, &post) && earlier.wish == wish => {}
            (Some(earlier), Some(order)) => {
                if !Arc::ptr_eq(&earlier.post, &post) {
                    info!("pipeline {name} has new settings");
                }
                order.send_replace(Order { post, wish });
            }
            _ => {
                let (order, receiver) = watch::channel(Order { post, wish });
                let keeping = keep(receiver, self.board.clone(), self.roster.clone(), self.stop.clone());
                self.keepers.spawn(keeping.instrument(error_span!("pipeline", name)));
                orders.by_name.insert(name, order);
            }
        }
        outcome
    }
}
