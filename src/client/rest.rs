//! Requests to a service's HTTP API, with throttling waited out.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::http::{self, unreachable};
use super::tls::TlsSettings;
use crate::change::read_tree;
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// After these the fault is a passing one, and the pipeline starts again.
const THROTTLING_LIMIT: Duration = Duration::from_secs(600);
const MOST_FAILURES: u32 = 5;
const CONNECT_LIMIT: Duration = Duration::from_secs(8);
const KEEPALIVE: Duration = Duration::from_secs(20);

/// Whether a request may be sent again when it is unknown what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    Never,
}

/// Pauses that grow, between the tries or the polls of one request.
pub struct Backoff {
    next: Duration,
    began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { next: FIRST_PAUSE, began: Instant::now() }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f32(rand::random_range(0.8..1.2))).await;
        self.next = LONGEST_PAUSE.min(self.next * 3 / 2);
    }

    /// Gives `refusal` once it has lasted too long.
    pub async fn throttled(&mut self, refusal: Error) -> Result<()> {
        if self.began.elapsed() > THROTTLING_LIMIT {
            return Err(refusal);
        }
        self.pause().await;
        Ok(())
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Answer {
    /// Null if it is not JSON.
    pub fn json(&self) -> Value {
        read_tree(&self.body).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Rest(Client);

impl Rest {
    /// No request has a time limit, unless it is given one.
    pub fn new(url: &Url, tls: &TlsSettings) -> Result<Self> {
        let builder = http::builder(url, tls)?.user_agent(concat!("logwake/", env!("CARGO_PKG_VERSION")));
        builder.connect_timeout(CONNECT_LIMIT).tcp_keepalive(KEEPALIVE).build().map(Self).map_err(Error::unexpected)
    }

    /// A 429 is waited out. After a 5xx or a lost answer it tries again if that is harmless, and else gives a passing fault.
    pub async fn send(&self, repeat: Repeat, build: impl Fn(&Client) -> RequestBuilder) -> Result<Answer> {
        let read = async |response: Response| Ok(Answer { status: response.status(), body: response.bytes().await? });
        let (mut backoff, mut failures) = (Backoff::new(), 0);
        loop {
            let error = match read(self.open(repeat, None, &build).await?).await {
                Ok(answer) => return Ok(answer),
                Err(error) => unreachable(error),
            };
            failures += 1;
            if repeat == Repeat::Never || failures == MOST_FAILURES {
                return Err(error);
            }
            backoff.pause().await;
        }
    }

    /// As `send`, and leaves the body unread. An answer with the header `verdict` is given whatever its status.
    pub async fn open(
        &self,
        repeat: Repeat,
        verdict: Option<&str>,
        build: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response> {
        let (mut backoff, mut failures) = (Backoff::new(), 0);
        loop {
            let error = match build(&self.0).send().await {
                Ok(response) if verdict.is_some_and(|name| response.headers().contains_key(name)) => {
                    return Ok(response);
                }
                Ok(response) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
                    let asked = response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                    tokio::time::sleep(THROTTLING_LIMIT.min(Duration::from_secs(asked.unwrap_or(0)))).await;
                    backoff.throttled(Error::passing("it keeps answering 429 Too Many Requests")).await?;
                    continue;
                }
                Ok(response)
                    if response.status().is_server_error() || response.status() == StatusCode::REQUEST_TIMEOUT =>
                {
                    Error::passing(format!("it answered {}", response.status()))
                }
                Ok(response) => return Ok(response),
                Err(error) if error.is_timeout() => return Err(unreachable(error)),
                Err(error) => unreachable(error),
            };
            failures += 1;
            if repeat == Repeat::Never || failures == MOST_FAILURES {
                return Err(error);
            }
            backoff.pause().await;
        }
    }
}
