//! The URL and the properties, checked. No error repeats a value, which may be a secret.

use std::collections::BTreeMap;

use reqwest::Url;

use super::login::Login;
use crate::error::{Error, Result};
use crate::queue::control;
use crate::queue::transport::is_legal;

const DOMAIN: &str = "servicebus.windows.net";
const LONGEST_NAME: usize = 200;
const PROPERTIES: [&str; 7] =
    ["connection_string", "tenant_id", "client_id", "client_secret", "authority", "consumer_group", "endpoint"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Hub,
    HubAndControl,
}

pub struct Settings {
    pub host: String,
    pub hub: String,
    pub(super) control: Option<String>,
    pub(super) group: String,
    /// Where to connect, if not to the host.
    pub(super) endpoint: Option<Url>,
    pub(super) login: Login,
}

impl Settings {
    pub fn new(url: &str, mut given: BTreeMap<String, String>, reach: Reach) -> Result<Self> {
        let parts = url.strip_prefix("eventhubs://").and_then(|rest| rest.split_once('/'));
        let (namespace, hub) =
            parts.filter(|(namespace, hub)| is_name(namespace) && is_name(hub)).ok_or_else(|| {
                Error::usage(
                    "the URL is malformed",
                    "write eventhubs://NAMESPACE/HUB, with one hub, and give a login in properties",
                )
            })?;
        if let Some(unknown) = given.keys().find(|name| !PROPERTIES.contains(&name.as_str())) {
            return Err(Error::usage(
                format!("Event Hubs has no property {unknown}"),
                format!("choose among {}", PROPERTIES.join(", ")),
            ));
        }
        // The service ignores case, and the control records don't.
        let (namespace, hub) = (namespace.to_ascii_lowercase(), hub.to_ascii_lowercase());
        let host = if namespace.contains('.') { namespace } else { format!("{namespace}.{DOMAIN}") };
        let group = given.remove("consumer_group").unwrap_or_else(|| "$Default".to_owned());
        if !is_name(group.strip_prefix('$').unwrap_or(&group)) {
            return Err(Error::usage("consumer_group is no group's name", "use letters, digits, '.', '_' and '-'"));
        }
        let endpoint = given.remove("endpoint").map(|text| endpoint(&text)).transpose()?;
        let login = Login::new(given, &host, &hub, reach)?;
        let control = (reach == Reach::HubAndControl).then(|| control::partition(&hub).topic);
        Ok(Self { host, hub, control, group, endpoint, login })
    }
}

pub fn is_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.chars().all(is_legal)
        && name.starts_with(char::is_alphanumeric)
        && name.ends_with(char::is_alphanumeric)
}

fn endpoint(text: &str) -> Result<Url> {
    let is_sound = |url: &Url| {
        ["amqp", "amqps"].contains(&url.scheme())
            && url.has_host()
            && url.username().is_empty()
            && url.password().is_none()
    };
    Url::parse(text).ok().filter(is_sound).ok_or_else(|| {
        Error::usage("the property endpoint is malformed", "write amqps://HOST:PORT, or amqp://HOST:PORT for no TLS")
    })
}
