//! Puts variables in the place of a URL's secrets. Where it can't tell which part is one, the whole URL becomes a variable.

use super::draft::{Draft, literal};
use crate::config::connectors::names_file;
use crate::config::without_passwords;

/// Takes "source" or "target".
pub fn hidden(url: &str, end: &str, draft: &mut Draft) -> String {
    // A hook's secret may be anywhere in its path, and a command's in any argument.
    let is_opaque = ["http:", "https:", "exec:"].iter().any(|scheme| url.starts_with(scheme));
    if names_file(url).is_some() || (is_opaque || !url.contains("://")) && is_clean(url) {
        return literal(url);
    }
    let mut variable = |part: &str, meaning: &str| draft.variable(&format!("{end}_{part}"), meaning);
    match url.split_once("://").filter(|_| !is_opaque).and_then(|(scheme, rest)| Parts::new(scheme, rest)) {
        Some(parts) => parts.joined(|part| variable(part, &format!("the {end}'s {part}, with no %-escapes"))),
        None => variable("url", &format!("the {end}'s whole URL, which may hold a secret")),
    }
}

fn is_clean(text: &str) -> bool {
    without_passwords(text) == text.trim_end_matches(['?', '&'])
}

struct Parts<'a> {
    /// Up to where a password would stand.
    start: String,
    has_password: bool,
    /// From there to the parameters.
    place: String,
    parameters: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    /// Nothing if a secret could be left, as when a password has an unescaped `/` or `?`.
    fn new(scheme: &str, rest: &'a str) -> Option<Self> {
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let authority = address.split_once('/').map_or(address, |(authority, _)| authority);
        let (login, place) = address.split_at(authority.rfind('@').unwrap_or(0));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (start, parameters) = (format!("{scheme}://{user}"), query.split('&').filter(|pair| !pair.is_empty()));
        let is_plain = is_clean(&format!("{start}{place}")) && !(query.contains('@') && authority.contains(':'));
        is_plain.then(|| Self {
            start,
            has_password: !password.is_empty(),
            place: place.to_owned(),
            parameters: parameters.collect(),
        })
    }

    fn joined(self, mut variable: impl FnMut(&str) -> String) -> String {
        let password = if self.has_password { format!(":{}", variable("password")) } else { String::new() };
        let mut url = [literal(&self.start), password, literal(&self.place)].concat();
        for (index, pair) in self.parameters.into_iter().enumerate() {
            url.push(if index == 0 { '?' } else { '&' });
            url += &match pair.split_once('=') {
                Some((name, value)) if !value.is_empty() && is_secret(pair) => {
                    format!("{}={}", literal(name), variable(name))
                }
                _ => literal(pair),
            };
        }
        url
    }
}

/// Some parameters hold others, as a connection string and MongoDB's `authMechanismProperties` do.
fn is_secret(pair: &str) -> bool {
    let pair = pair.to_lowercase();
    !is_clean(&format!("?{pair}")) || ["connection_string=", "_token:"].iter().any(|sign| pair.contains(sign))
}
