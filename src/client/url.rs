//! Reads a database's URL as libpq does. No error repeats a part of it that could be a password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

/// With this property, a connection takes nothing from the process's variables or its home folder. No URL can spell it.
pub const CONFINED: &str = "\0confined";

pub fn parse(url: &str) -> Result<BTreeMap<String, String>> {
    let rest = url.split_once("://").ok_or_else(|| malformed("it lacks '//'"))?.1;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    if database.contains('@') {
        return Err(malformed("it has an '@' after a '/'"));
    }
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));

    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for server in servers.split(',') {
        let (host, port) = match server.strip_prefix('[') {
            Some(bracketed) => {
                let (host, port) = bracketed.split_once(']').ok_or_else(|| malformed("a '[' is not closed"))?;
                (host, port.strip_prefix(':').unwrap_or(port))
            }
            None => server.split_once(':').unwrap_or((server, "")),
        };
        hosts.push(host);
        ports.push(port);
    }

    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let mut settings = BTreeMap::new();
    for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        settings.insert(key.to_owned(), decode(value)?);
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some((key, value)) if key.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte)) => {
                settings.insert(key.to_owned(), decode(value)?);
            }
            _ => return Err(malformed("a parameter after '?' is not NAME=VALUE")),
        }
    }
    Ok(settings)
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| malformed("a %-escape is not UTF-8"))?.into_owned())
}

pub fn malformed(why: &str) -> Error {
    Error::usage(
        format!("the URL is malformed: {why}"),
        "write SCHEME://USER:PASSWORD@HOST:PORT/DATABASE, with / ? @ % in a password as %2F %3F %40 %25",
    )
}
