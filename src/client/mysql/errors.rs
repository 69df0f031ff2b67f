//! Tells MySQL errors that pass from those that need a person.

use std::io::ErrorKind;

use mysql_async::{DriverError, IoError, ServerError};

use crate::error::{Error, Fault};

const CHECK_TLS: &str = "check ssl-mode, ssl-ca, ssl-cert and ssl-key against the server's certificate";
/// Errors about a row whose messages quote only names.
const NAMES_ONLY: [u16; 7] = [1048, 1263, 1264, 1265, 1406, 3819, 4025];

pub fn classify(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => server_error(&error),
        mysql_async::Error::Io(IoError::Io(error)) => match error.kind() {
            ErrorKind::InvalidData | ErrorKind::NotFound if !error.to_string().contains("lookup") => {
                Error::stop(error.to_string(), format!("check the socket's path, or {CHECK_TLS}"))
            }
            _ => Error::passing(error.to_string()),
        },
        mysql_async::Error::Io(error) => Error::stop(error.to_string(), CHECK_TLS),
        mysql_async::Error::Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
            Error::passing("the server closed the connection")
        }
        // These quote what the server sent.
        mysql_async::Error::Driver(
            DriverError::UnexpectedPacket { .. } | DriverError::FromValue { .. } | DriverError::FromRow { .. },
        ) => Error::passing("the server sent a packet out of place"),
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Error::stop("the server offers no TLS", "turn it on there, or use ssl-mode=PREFERRED")
        }
        other => Error::stop(other.to_string(), "check the URL, and the account's authentication plugin"),
    }
}

/// The server's number for an error that `classify` gave.
pub fn server_code(error: &Error) -> Option<u16> {
    error.cause.rsplit_once("(MySQL error ")?.1.strip_suffix(')')?.parse().ok()
}

fn server_error(&ServerError { code, ref message, ref state }: &ServerError) -> Error {
    let (fault, remedy) = match (code, state.get(..2).unwrap_or_default()) {
        (1045 | 1698, _) => (Fault::NeedsPerson, Some("give the right user, and its password in the URL or MYSQL_PWD")),
        (1049, _) => (Fault::NeedsPerson, Some("create the database, or correct its name in the URL")),
        (1044, _) => (Fault::NeedsPerson, Some("check the database's name, and the account's grants on it")),
        (1142 | 1143 | 1227, _) => (Fault::NeedsPerson, Some("grant the right; `logwake check` lists the statements")),
        (3159, _) => (Fault::NeedsPerson, Some("the server requires TLS: use ssl-mode=REQUIRED or stricter")),
        (1153 | 1301, _) => (Fault::NeedsPerson, Some("raise the server's max_allowed_packet")),
        (1117 | 1118, _) => {
            (Fault::NeedsPerson, Some("the table has too many columns for InnoDB: leave it out with --tables"))
        }
        _ if is_disk_full(code, message) => (Fault::Passing, None),
        // Too many connections, a lock's timeout, a read-only server, a statement that was ended,
        // a table that is newer than the snapshot.
        (1412 | 1040 | 1203 | 1226 | 1205 | 1290 | 1836 | 1317 | 1927 | 3024 | 3169 | 4031, _) | (_, "08" | "40") => {
            (Fault::Passing, None)
        }
        (1265 | 1366 | 3819 | 4025, _) | (_, "22" | "23") => (Fault::Rejected, None),
        _ => (Fault::NeedsPerson, None),
    };
    let may_quote = (fault == Fault::Rejected || code == 1064) && !NAMES_ONLY.contains(&code);
    let message = if may_quote { without_values(message) } else { message.clone() };
    Error { fault, cause: format!("{message} (MySQL error {code})"), remedy: remedy.map(String::from), table: None }
}

/// Any failure of a file has one of the latter codes, and the system's own words.
fn is_disk_full(code: u16, message: &str) -> bool {
    matches!(code, 1021 | 1114 | 1878 | 3019 | 3675)
        || matches!(code, 1..=4 | 1004..=1006 | 1025 | 1026 | 1030 | 1180)
            && ["No space left on device", "quota exceeded"].iter().any(|words| message.contains(words))
}

/// A message quotes a value first, and then names the column or the key.
fn without_values(message: &str) -> String {
    let named = [" for column ", " for key "].iter().filter_map(|words| message.rfind(words)).max();
    let (start, end) = message.split_at(named.unwrap_or(message.len()));
    match start.find(['\'', '"']).into_iter().chain(start.find(" value ").map(|at| at + " value ".len())).min() {
        Some(at) => format!("{}...{end}", &start[..at]),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_passes_however_the_server_puts_it() {
        for (code, state, message, fault) in [
            (3675, "HY000", "Create table/tablespace 't' failed, as disk is full", Fault::Passing),
            (1030, "HY000", "Got error 28 - 'No space left on device' from storage engine", Fault::Passing),
            (3, "HY000", "Error writing file 'f' (OS errno 122 - Disk quota exceeded)", Fault::Passing),
            (1004, "HY000", "Can't create file 'f' (errno: 13 - Permission denied)", Fault::NeedsPerson),
            (1062, "23000", "Duplicate entry 'No space left on device' for key 't.u'", Fault::Rejected),
        ] {
            assert_eq!(server_error(&ServerError { code, message: message.into(), state: state.into() }).fault, fault);
        }
    }

    #[test]
    fn a_refused_value_is_not_repeated() {
        for (message, shown) in [
            ("Duplicate entry 'a' for key 'b' for key 't.u'", "Duplicate entry ... for key 't.u'"),
            ("Data too long for column 'c' at row 1", "Data too long for column 'c' at row 1"),
            ("Table has no partition for value 42", "Table has no partition for value ..."),
            ("Truncated incorrect DOUBLE value: 'x'", "Truncated incorrect DOUBLE value: ..."),
        ] {
            assert_eq!(without_values(message), shown);
        }
    }
}
