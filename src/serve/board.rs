//! The pipelines that the process has now, and the jobs that have ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Post;
use super::view::{Job, State};
use crate::error::Error;

const MOST_ENDED_JOBS: usize = 1000;

#[derive(Default)]
pub struct Board(Mutex<Listed>);

#[derive(Default)]
struct Listed {
    posts: BTreeMap<String, Arc<Post>>,
    /// Newest first.
    ended: VecDeque<Job>,
    problems: Vec<Error>,
}

impl Board {
    pub fn posts(&self) -> Vec<Arc<Post>> {
        self.lock().posts.values().cloned().collect()
    }

    pub fn find(&self, name: &str) -> Option<Arc<Post>> {
        self.lock().posts.get(name).cloned()
    }

    pub fn put(&self, post: Arc<Post>) {
        self.lock().posts.insert(post.name.clone(), post).inspect(|earlier| earlier.retired.cancel());
    }

    pub fn remove(&self, name: &str) {
        self.lock().posts.remove(name).inspect(|post| post.retired.cancel());
    }

    pub fn job(&self, id: &str) -> Option<Job> {
        let post = self.posts().into_iter().find(|post| post.standing.borrow().wish.job.as_deref() == Some(id));
        post.and_then(|post| post.job()).or_else(|| self.lock().ended.iter().find(|job| job.id == id).cloned())
    }

    pub fn end(&self, job: Job) {
        let stopped = Job { state: State::Stopped, reason: None, remedy: None, ..job.clone() };
        let ended = &mut self.lock().ended;
        ended.push_front(if job.state == State::Failed { job } else { stopped });
        ended.truncate(MOST_ENDED_JOBS);
    }

    /// Why some of the configuration is not in force.
    pub fn problems(&self) -> Vec<Error> {
        self.lock().problems.clone()
    }

    pub fn set_problems(&self, problems: Vec<Error>) {
        self.lock().problems = problems;
    }

    fn lock(&self) -> MutexGuard<'_, Listed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
