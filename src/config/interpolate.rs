//! Puts the values of `${VAR}` and `${file:PATH}` in their places.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connectors::names_file;
use crate::error::{Error, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

type LookUp<'a> = dyn Fn(&str) -> Result<String> + 'a;

#[derive(Clone, Copy)]
enum Within {
    Text,
    Url,
    Command,
}

pub fn interpolate<T: Serialize + DeserializeOwned>(config: &T) -> Result<T> {
    interpolate_with(config, &look_up)
}

pub fn interpolate_with<T: Serialize + DeserializeOwned>(config: &T, look_up: &LookUp<'_>) -> Result<T> {
    let mut value = serde_json::to_value(config).map_err(Error::unexpected)?;
    walk("", &mut value, look_up)?;
    serde_json::from_value(value).map_err(Error::unexpected)
}

fn walk(key: &str, value: &mut Value, look_up: &LookUp<'_>) -> Result<()> {
    match value {
        Value::String(text) => {
            let within = match key {
                "url" if text.starts_with("exec:") => Within::Command,
                "url" if text.contains("://") && names_file(text).is_none() => Within::Url,
                _ => Within::Text,
            };
            *text = expand(text, within, look_up)?
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| walk(key, item, look_up))?,
        Value::Object(routes) if key == "routes" => {
            routes.values_mut().try_for_each(|url| walk("url", url, look_up))?
        }
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| walk(key, field, look_up))?,
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
    Ok(())
}

/// A value is never expanded again, and `$${` gives `${`.
fn expand(mut text: &str, within: Within, look_up: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or_else(|| {
            Error::usage("a '${' is not closed", "add the '}', or write '$${' for the characters themselves")
        })?;
        let value = look_up(name)?;
        match within {
            Within::Text => expanded.push_str(&value),
            Within::Url => expanded.extend(utf8_percent_encode(&value, RESERVED)),
            Within::Command => {
                // Any quote that is open is closed for the value, which has its own.
                let closes = |quote: &&str| shell_words::split(&format!("{expanded}{quote}")).is_ok();
                let quote = ["", "'", "\""].into_iter().find(closes).unwrap_or_default();
                expanded.extend([quote, &shell_words::quote(&value), quote]);
            }
        }
        text = rest;
    }
    Ok(expanded + text)
}

pub fn look_up(name: &str) -> Result<String> {
    let Some(path) = name.strip_prefix("file:") else {
        return std::env::var(name).map_err(|error| {
            let what = if error == std::env::VarError::NotPresent { "set" } else { "UTF-8" };
            Error::usage(format!("the variable {name} is not {what}"), "set it in logwake's environment")
        });
    };
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::usage(format!("can't read {path}: {error}"), "name a file that is saved as UTF-8"))?;
    // An editor's byte-order mark and last line break are no part of a secret.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_literal_and_escaped_only_inside_a_url() {
        let secret = |_: &str| Ok("p@/${X}".to_owned());
        assert_eq!(expand("postgres://u:${P}@h", Within::Url, secret).unwrap(), "postgres://u:p%40%2F%24%7BX%7D@h");
        assert_eq!(expand("${P} $${P} $P", Within::Text, secret).unwrap(), "p@/${X} ${P} $P");
        assert!(expand("${P", Within::Text, secret).is_err());
    }

    #[test]
    fn a_value_stays_within_its_word_of_a_command() {
        let line = expand(r#"exec:p ${P} 'a ${P}' "${P} b""#, Within::Command, |_| Ok("' \"/".to_owned())).unwrap();
        assert_eq!(shell_words::split(&line).unwrap(), ["exec:p", "' \"/", "a ' \"/", "' \"/ b"]);
    }
}
