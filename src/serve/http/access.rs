//! Decides whether a request needs the token, and whether it has it.
//!
//! A web page can make its visitor's browser call a loopback address, by a name of the page's own or with a password
//! that the browser remembers. So only a loopback name reads with no token, and a password alone changes nothing.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Refusal, Site};

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let (only_reads, headers) = (request.method().is_safe(), request.headers());
    if is_open(&request, site.address) {
        return next.run(request).await;
    }
    let Some(token) = site.token() else {
        let remedy = "set serve.token, or start it with LOGWAKE_TOKEN, of 16 characters or more";
        let status = if only_reads { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN };
        return Refusal::new(status, "this needs a token, and the server has none", remedy).into_response();
    };
    let is_deliberate = only_reads || headers.contains_key("x-requested-with");
    let given = given(headers, is_deliberate).unwrap_or_default();
    if bool::from(Sha256::digest(given)[..].ct_eq(&Sha256::digest(token)[..])) {
        return next.run(request).await;
    }
    let challenge = if only_reads { "Basic realm=\"logwake: any name, and the token\"" } else { "Bearer" };
    let refusal =
        Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong", "send Authorization: Bearer TOKEN");
    ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
}

/// Takes the address that the server listens on.
fn is_open(request: &Request, address: IpAddr) -> bool {
    let is_local = address.is_loopback() && names_loopback(request.headers());
    request.method().is_safe() && (is_local || request.uri().path() == "/healthz")
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

fn given(headers: &HeaderMap, takes_password: bool) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" if takes_password => {
            Some(BASE64_STANDARD.decode(value.trim()).ok()?.splitn(2, |&byte| byte == b':').nth(1)?.to_vec())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn off_loopback_only_health_is_open_whatever_host_is_claimed() {
        let is_open = |address: &str, path| {
            let request = super::Request::get(path).header("host", "localhost:8470").body(Default::default());
            super::is_open(&request.unwrap(), address.parse().unwrap())
        };
        for (address, is_loopback) in [("127.0.0.1", true), ("::1", true), ("0.0.0.0", false), ("::", false)] {
            assert_eq!([is_open(address, "/metrics"), is_open(address, "/healthz")], [is_loopback, true]);
        }
    }
}
