//! The HTTP side: who may ask (`access`), what they can ask (`routes`), and the socket (`port`).

mod access;
mod metrics;
mod openapi;
mod port;
mod refusal;
mod routes;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::Semaphore;

pub use self::port::{Port, probe};
use self::refusal::Refusal;
use super::board::Board;
use super::console::ASSETS;
use super::supervisor::Supervisor;
use crate::error::Error;

const NAME: &str = "logwake";
const MOST_BODY_BYTES: usize = 1 << 20;
const MOST_TRIALS: usize = 8;

const HEADERS: [(HeaderName, &str); 5] = [
    (header::SERVER, NAME),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
];

pub enum Control {
    Supervised(Arc<Supervisor>),
    ReadOnly { token: Option<String> },
}

struct Site {
    board: Arc<Board>,
    control: Control,
    address: IpAddr,
    /// Checks and previews, each of which connects to two ends.
    trials: Semaphore,
}

impl Site {
    fn token(&self) -> Option<String> {
        match &self.control {
            Control::Supervised(supervisor) => supervisor.served().token.clone(),
            Control::ReadOnly { token } => token.clone(),
        }
    }

    fn supervisor(&self) -> Result<&Supervisor, Refusal> {
        match &self.control {
            Control::Supervised(supervisor) => Ok(supervisor),
            Control::ReadOnly { .. } => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "`logwake run` only shows its pipelines",
                "use `logwake serve`",
            )),
        }
    }
}

fn router(site: Arc<Site>) -> Router {
    let api = routes::all().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    let pages = ASSETS.iter().fold(api, |router, &(path, kind, text)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    });
    let unknown = |status, reason| async move || Refusal::new(status, reason, "see /api/openapi.json");
    pages
        .fallback(unknown(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(unknown(
            StatusCode::METHOD_NOT_ALLOWED,
            "that route takes only the methods in Allow",
        ))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(middleware::from_fn(see_through))
        .layer(middleware::from_fn_with_state(site.clone(), access::guard))
        .layer(middleware::map_response(with_headers))
        .with_state(site)
}

/// A caller that hangs up must not leave a change half made.
async fn see_through(request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request)).await.unwrap_or_else(|error| Refusal::from(Error::from(error)).into_response())
}

async fn with_headers(mut response: Response) -> Response {
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
