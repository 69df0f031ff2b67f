//! Tells Postgres errors that pass from those that need a person.

use std::error::Error as _;

use crate::error::{Error, Fault};

pub fn classify(error: tokio_postgres::Error) -> Error {
    if let Some(server) = error.as_db_error() {
        return server_error(server.code().code(), server.message(), server.hint());
    }
    let cause = error.source();
    let text = cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    if error.is_closed() || cause.is_some_and(|cause| cause.is::<std::io::Error>()) {
        Error::passing(text)
    } else {
        Error::stop(
            text,
            "check the URL's user, password, sslmode and channel_binding against the server's pg_hba.conf",
        )
    }
}

/// An error's detail is left out, since it quotes rows.
pub fn server_error(sqlstate: &str, message: &str, hint: Option<&str>) -> Error {
    let (fault, remedy) = match (sqlstate.get(..2).unwrap_or_default(), sqlstate) {
        (_, "53400") => (Fault::NeedsPerson, None),
        (_, "57P04" | "3D000") => (Fault::NeedsPerson, Some("create the database, or correct its name in the URL")),
        (_, "25006" | "55006" | "55P03") | ("08" | "40" | "53" | "57", _) => (Fault::Passing, None),
        (_, "28P01") => (Fault::NeedsPerson, Some("give the right password in the URL, in PGPASSWORD or in ~/.pgpass")),
        ("28", _) => (Fault::NeedsPerson, Some("check the role's name, and that pg_hba.conf lets it in from here")),
        (_, "42501") => (Fault::NeedsPerson, Some("grant the right; `logwake check` lists the statements")),
        ("22" | "23" | "54", _) => (Fault::Rejected, None),
        _ => (Fault::NeedsPerson, None),
    };
    Error {
        fault,
        cause: format!("{message} (SQLSTATE {sqlstate})"),
        remedy: remedy.or(hint).map(String::from),
        table: None,
    }
}
