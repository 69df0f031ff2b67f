//! Carries out the orders for one name. Each job has ended before the next begins.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info, warn};

use super::board::Board;
use super::post::Course;
use super::view::Activity;
use super::{Post, job, watcher};
use crate::config::roster::{Roster, Wanted, Wish};
use crate::error::{Error, Fault};
use crate::pipeline::NoticeKind;

#[derive(Clone)]
pub struct Order {
    pub post: Arc<Post>,
    pub wish: Wish,
}

/// Ends when the orders do, or on `stop`.
pub async fn keep(mut orders: watch::Receiver<Order>, board: Arc<Board>, roster: Roster, stop: CancellationToken) {
    let mut watching: Option<(Arc<Post>, AbortOnDropHandle<_>)> = None;
    loop {
        let Order { post, wish } = orders.borrow_and_update().clone();
        if watching.as_ref().is_none_or(|(watched, _)| !Arc::ptr_eq(watched, &post)) {
            let watched = post.clone();
            let task = tokio::spawn(async move { watcher::watch(&watched).await }.in_current_span());
            watching = Some((post.clone(), AbortOnDropHandle::new(task)));
        }
        let end = stop.child_token();
        let mut was_standing_by = false;
        let next = {
            let mut working = pin!(work(&post, wish, &roster, &end));
            let mut next = pin!(stop.run_until_cancelled(orders.changed()));
            tokio::select! {
                biased;
                () = &mut working => next.await,
                next = &mut next => {
                    was_standing_by = post.activity() == Some(Activity::StandingBy);
                    end.cancel();
                    working.await;
                    next
                }
            }
        };
        post.job().into_iter().for_each(|job| board.end(job));
        let left = slot_left(&post).filter(|_| !was_standing_by);
        if !matches!(next, Some(Ok(()))) {
            return left.iter().for_each(|left| warn!("{left}"));
        }
        let successor = orders.borrow().post.clone();
        if let Some(left) = left.filter(|_| successor.ends() != post.ends()) {
            let cause = format!("the pipeline has other ends; unless they are the same two databases, {left}");
            warn!("{cause}");
            successor.progress.note(NoticeKind::Warning, Error::new(Fault::NeedsPerson, cause));
        }
    }
}

async fn work(post: &Arc<Post>, wish: Wish, roster: &Roster, end: &CancellationToken) {
    let wanted = wish.wanted;
    post.change(|standing| {
        standing.course = if wanted == Wanted::Running { Course::Working } else { Course::Idle };
        standing.failure = post.definition.as_ref().err().filter(|_| wanted == Wanted::Running).cloned();
        standing.wish = wish;
    });
    match wanted {
        Wanted::Paused => info!("paused"),
        Wanted::Stopped => info!("stopped"),
        Wanted::Running => {
            // In a task of its own, so that even a panic fails this pipeline alone.
            let running = job::run(post.clone(), roster.clone(), end.clone()).in_current_span();
            if let Err(error) = tokio::spawn(running).await.map_err(Error::from).flatten() {
                post.fail(&error);
            }
        }
    }
}

fn slot_left(post: &Post) -> Option<String> {
    let slot = post.standing.borrow().slot.clone()?;
    Some(slot.left_behind(&post.definition.as_ref().ok()?.drop_command(&slot.name)))
}
