//! A warehouse's or a queue's URL and properties, as settings that its connector takes one by one.

use std::collections::BTreeMap;

use super::tls::TlsSettings;
use super::{http, url};
use crate::error::{Error, Result};

pub struct Address {
    /// As it was typed, for a client that reads it itself.
    pub url: String,
    /// The URL's parts are `user`, `password`, `host`, `port` and `dbname`.
    settings: BTreeMap<String, String>,
    known: Vec<&'static str>,
    is_confined: bool,
}

impl Address {
    pub fn new(url: &str, properties: BTreeMap<String, String>) -> Result<Self> {
        let mut settings = url::parse(url)?;
        settings.extend(properties);
        let is_confined = settings.remove(url::CONFINED).is_some();
        Ok(Self { url: url.to_owned(), settings, known: Vec::new(), is_confined })
    }

    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.settings.remove(name).filter(|value| !value.is_empty())
    }

    /// Takes an example of the whole URL.
    pub fn require(&mut self, name: &'static str, form: &str) -> Result<String> {
        let name_there = if name == "dbname" { "part after the last '/'" } else { name };
        self.take(name).ok_or_else(|| Error::usage(format!("the URL has no {name_there}"), format!("write {form}")))
    }

    /// From the settings, or else from the variable that the vendor's own tools read.
    pub fn take_or(&mut self, name: &'static str, variable: &str) -> Option<String> {
        self.take(name).or_else(|| std::env::var(variable).ok().filter(|value| !value.is_empty() && !self.is_confined))
    }

    pub fn port(&mut self, usual: u16) -> Result<u16> {
        self.take("port").map_or(Ok(usual), |port| port.parse().map_err(|_| url::malformed("its port is no number")))
    }

    /// Trusts the issuers in `ca_file`, or else the system's.
    pub fn tls(&mut self) -> TlsSettings {
        http::trusting(self.take("ca_file").as_deref())
    }

    /// For a client that checks them itself.
    pub fn take_rest(&mut self) -> BTreeMap<String, String> {
        std::mem::take(&mut self.settings)
    }

    /// Refuses a setting that nothing took.
    pub fn finish(mut self) -> Result<()> {
        let Some(unknown) = self.settings.keys().next() else { return Ok(()) };
        self.known.retain(|name| !["user", "host", "port", "dbname"].contains(name));
        Err(Error::usage(
            format!("'{unknown}' is no setting of this kind of URL"),
            format!("remove it; the settings are {}", self.known.join(", ")),
        ))
    }
}
