//! Keeps many pipelines running, and shows them over HTTP.
//!
//! The configuration and the roster say what should be, and the `supervisor` gives each pipeline's `keeper` its order
//! from those alone. So a restart, a reload, a caller and another server on the same folder all act in one way.
//! Which process holds a pipeline is settled at its target, as for `logwake run`.

mod actions;
mod board;
mod console;
mod drafts;
mod http;
mod job;
mod keeper;
mod post;
mod supervisor;
mod turn;
mod view;
mod watcher;

use std::path::Path;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::Signal;
use tokio_util::sync::CancellationToken;

use self::board::Board;
use self::http::Control;
pub use self::http::probe;
pub use self::post::Post;
use self::supervisor::Supervisor;
use crate::config::server::{self, Served};
use crate::error::Result;

pub const USUAL_ADDRESS: &str = "127.0.0.1:8470";

/// Returns once every pipeline has ended, after `stop`.
pub async fn serve(path: &Path, listen: Option<String>, stop: CancellationToken, reloads: Signal) -> Result<()> {
    // A pipeline takes about ten files, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let served = Served::read(path)?;
    served.roster.read()?;
    let address = listen.or(served.listen.clone()).unwrap_or(USUAL_ADDRESS.to_owned());
    let port = http::Port::open(&address).await?;
    let supervisor = Supervisor::start(path, served, stop).await;
    port.serve(supervisor.board.clone(), Control::Supervised(supervisor.clone()));
    supervisor.follow(reloads).await;
    Ok(())
}

/// Shows pipelines that the caller runs, for as long as the process lasts.
pub async fn show(posts: Vec<Arc<Post>>, address: &str) -> Result<()> {
    let (token, board) = (server::token(None)?, Arc::<Board>::default());
    let port = http::Port::open(address).await?;
    for post in posts {
        board.put(post.clone());
        tokio::spawn(async move { watcher::watch(&post).await });
    }
    port.serve(board, Control::ReadOnly { token });
    Ok(())
}
