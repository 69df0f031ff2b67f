//! Short JSON requests to a service beside a queue.

use std::error::Error as _;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode, Url, redirect};
use serde_json::Value;

use super::tls::{Roots, TlsSettings, Trust};
use crate::change::read_tree;
use crate::error::{Error, Result};

const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 16 << 20;

/// Takes the name of the setting that holds it.
pub fn url(text: &str, setting: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| Error::usage(format!("{setting} is not an HTTP URL"), "write https://HOST:PORT"))
}

pub fn client(url: &Url, tls: &TlsSettings) -> Result<Client> {
    builder(url, tls)?.timeout(ANSWER_LIMIT).build().map_err(Error::unexpected)
}

/// Certificates are loaded only for a URL that needs them.
pub fn builder(url: &Url, tls: &TlsSettings) -> Result<ClientBuilder> {
    let plain = TlsSettings { trust: Trust::Anyone, revocations: None, identity: None };
    let tls = if url.scheme() == "https" { tls } else { &plain }.load()?;
    Ok(Client::builder().tls_backend_preconfigured(tls).redirect(redirect::Policy::none()))
}

pub fn trusting(authority: Option<&str>) -> TlsSettings {
    let roots = authority.map_or(Roots::System, |path| Roots::File(path.into()));
    TlsSettings { trust: Trust::IssuerAndName(roots), revocations: None, identity: None }
}

/// A failure of the service itself is a passing fault. An answer that is not JSON is null.
pub async fn ask(request: RequestBuilder) -> Result<(StatusCode, Value)> {
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > MOST_BYTES {
            return Err(Error::stop("its answer is over 16 MiB", "check its URL"));
        }
    }
    match response.status() {
        status if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
            Err(Error::passing(format!("it answered {status}")))
        }
        status => Ok((status, read_tree(&body).unwrap_or_default())),
    }
}

pub fn unreachable(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    Error::passing(cause.map_or_else(|| error.to_string(), ToString::to_string))
        .with_remedy("check its URL, that it runs, and that its certificate's issuer is trusted")
}
