//! Reads a connector's settings from the JSON that Kafka Connect takes or gives. No error quotes a value.

use std::collections::BTreeMap;

use serde_json::Value;

use super::shown;
use crate::change::read_tree;
use crate::error::{Error, Result};

pub const CLASS: &str = "connector.class";
const REMEDY: &str = "give what is posted to Kafka Connect, or what `curl CONNECT/connectors/NAME` answers";

pub fn settings(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if is_garbled {
        return Err(Error::usage("the connector's JSON is not UTF-8", "save it as UTF-8"));
    }
    let json = read_tree(text.as_bytes())
        .map_err(|error| Error::usage(format!("the connector's JSON is malformed: {error}"), REMEDY))?;
    let no_connector = || Error::usage(format!("the JSON has no {CLASS}, at its top or under \"config\""), REMEDY);
    let Value::Object(mut outer) = json else { return Err(no_connector()) };
    let config = match outer.remove("config") {
        Some(Value::Object(mut config)) => {
            if let Some(stray) = outer.keys().find(|name| name.contains('.')) {
                let cause = format!("the setting {:?} is outside \"config\"", shown(stray));
                return Err(Error::usage(cause, "move it there, or remove it"));
            }
            config.extend(outer.remove_entry("name"));
            config
        }
        _ => outer,
    };
    if !config.get(CLASS).is_some_and(Value::is_string) {
        return Err(no_connector());
    }
    let setting = |(name, value): (String, Value)| match spelled(&value) {
        Some(text) => Ok((name, text)),
        None => Err(Error::usage(format!("the setting {:?} holds other settings", shown(&name)), "give it as text")),
    };
    config.into_iter().filter(|(_, value)| !value.is_null()).map(setting).collect()
}

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(items) => Some(items.iter().map(spelled).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Null | Value::Object(_) => None,
    }
}
