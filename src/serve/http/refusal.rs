//! An error as an answer, and the parts of a request whose faults become one.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use crate::change::read_tree;
use crate::error::{Error, Fault};
use crate::serve::view::Problem;

pub struct Refusal(StatusCode, Problem);

impl Refusal {
    pub fn new(status: StatusCode, reason: &str, remedy: &str) -> Self {
        Self(status, Problem { reason: reason.to_owned(), remedy: Some(remedy.to_owned()) })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.fault {
            Fault::Usage => StatusCode::BAD_REQUEST,
            Fault::Forbidden => StatusCode::FORBIDDEN,
            Fault::Passing => StatusCode::SERVICE_UNAVAILABLE,
            Fault::NeedsPerson | Fault::Rejected | Fault::Unfit | Fault::Gap => StatusCode::CONFLICT,
        };
        Self(status, (&error).into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

/// JSON, whatever its content type says. No body is `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let unread = |rejection: axum::extract::rejection::BytesRejection| {
            Refusal::new(rejection.status(), "the body is over 1 MiB, or was cut short", "send less")
        };
        let bytes = Bytes::from_request(request, state).await.map_err(unread)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        read_tree(if json.is_empty() { b"{}" } else { json }).map(Self).map_err(|error| {
            let error = crate::config::explain(&error.to_string()).context("the body");
            let is_guess = error.remedy.as_ref().is_some_and(|remedy| remedy.starts_with("did you mean"));
            if is_guess { error } else { error.with_remedy("send JSON in UTF-8, as /api/openapi.json describes") }
                .into()
        })
    }
}
