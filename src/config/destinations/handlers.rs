//! Builds the targets that are handed each message.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Listed, Request, Takes};
use crate::client::http;
use crate::client::program::Program;
use crate::config::connectors::{self, refuse_keys};
use crate::config::model::{Properties, Property, TargetConfig};
use crate::config::queues::letter_file;
use crate::config::{messages, shaping};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::pipeline::apart::CourierConnector;
use crate::target::handler::contract::Handler;
use crate::target::handler::exec::{Exec, Mode};
use crate::target::handler::field::Field;
use crate::target::handler::function::{Body, Function};
use crate::target::handler::http::{Http, HttpOptions, Signer};
use crate::target::handler::output::{Form, OutputOptions};
use crate::target::handler::pace::Pace;
use crate::target::handler::template::Template;
use crate::target::handler::{HandlerConnector, HandlerOptions, Routes};

pub const LISTED: &[Listed] = &[Listed {
    schemes: &[
        "exec",
        "function",
        "http",
        "https",
        #[cfg(feature = "smtp")]
        "smtp",
        #[cfg(feature = "smtp")]
        "smtps",
    ],
    takes: Takes::Messages,
    keys: &["handler", "exec", "http", "email", "dead_letters", "key"],
    commit_interval: Duration::ZERO,
    build,
}];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandlerConfig {
    /// How many calls are made at once. Each key keeps its order. By default, 1.
    pub workers: Option<NonZeroU8>,
    /// Hand over JSON arrays of up to this many messages. By default, each message comes alone.
    pub batch: Option<NonZeroU16>,
    /// How often a call that failed is made again. By default, 3.
    pub retries: Option<u16>,
    /// The pause before the first retry, which then doubles, in seconds or such as `500ms`. By default, 1.
    pub backoff: Option<Property>,
    /// The longest that a call may take, in seconds or such as `5m`. By default, 60.
    pub timeout: Option<Property>,
    /// The most calls in a second, or such as `30/m` or `100/h`. By default, 1 for email, and else no limit.
    pub rate: Option<Property>,
    /// Given to the handler with each message, as `parameters`.
    pub parameters: Option<BTreeMap<String, serde_json::Value>>,
    /// The field whose value chooses one of `routes`, such as `table`, `op` or `value.kind`.
    pub route: Option<String>,
    /// From a value of that field to a handler's URL. The target's own URL gets every other message.
    #[serde(default)]
    pub routes: BTreeMap<String, String>,
    #[serde(skip)]
    pub function: Option<Body>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecConfig {
    /// How the command is run. By default, `each`.
    pub mode: Option<Mode>,
    /// A `worker`: start it again after this many messages. By default, never.
    pub restart_after: Option<NonZeroU64>,
    /// Where the lines that it prints go. By default, to logwake's standard output.
    pub output: Option<OutputConfig>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as { url = ... }")]
pub struct OutputConfig {
    /// A queue, a file store or another handler.
    pub url: Option<String>,
    /// The settings of that URL, as in a target's `properties`.
    #[serde(default)]
    pub properties: Properties,
    /// A file store: the format of its files, as in a target's `format`.
    pub format: Option<Format>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// The method of each request. By default, `POST`.
    pub method: Option<Method>,
    /// Sent with each request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// A bearer token. A user and a password go in the URL.
    pub token: Option<String>,
    /// Signs each request as Standard Webhooks says. It is `whsec_` and 24 or more bytes in base64.
    pub secret: Option<String>,
    /// JSON to send for each message, with its fields in double braces, such as `{{value.id}}`. By default, the
    /// message.
    pub body: Option<String>,
    /// From an operation (`r`, `c`, `u`, `d` or `t`) to the JSON for it, in place of `body`.
    #[serde(default)]
    pub bodies: BTreeMap<String, String>,
    /// The issuers to trust, as a PEM file. By default, the system's.
    pub ca_file: Option<String>,
    /// A client certificate, as a PEM file.
    pub certificate_file: Option<String>,
    /// The PEM file of that certificate's key. By default, the certificate's file.
    pub key_file: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Post,
    Put,
    Patch,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmailConfig {
    /// The sender, as `name@example.com` or `Name <name@example.com>`.
    pub from: Option<String>,
    /// The recipients.
    pub to: Option<Vec<String>>,
    /// Text with a message's fields in double braces, such as `{{key.id}}`. By default, it names the table or topic.
    pub subject: Option<String>,
    /// The mail's plain text, with fields in double braces as in `subject`. By default, the message's JSON.
    pub body: Option<String>,
}

fn build(Request { url, config, .. }: Request<'_>) -> Result<Box<dyn CourierConnector>> {
    let own = config.handler.clone().unwrap_or_default();
    let uses = |scheme: &str| own.routes.values().map(String::as_str).chain([url]).any(|url| url.starts_with(scheme));
    let of_schemes = [("exec", "exec"), ("http", "http"), ("smtp", "email"), ("smtp", "properties")];
    let unused = of_schemes.into_iter().filter(|(scheme, _)| !uses(scheme)).map(|(_, key)| key);
    refuse_keys("target", config, &Vec::from_iter(unused))?;

    let routes = match (&own.route, own.routes.is_empty()) {
        (None, true) => None,
        (Some(path), false) => {
            let route = |(value, url): (&String, &String)| {
                let built = handler(url, config).map_err(|error| error.context(format_args!("handler.routes.{value}")));
                Ok((value.clone(), built?))
            };
            let handlers = own.routes.iter().map(route).collect::<Result<_>>()?;
            Some(Routes { field: Field::new("target.handler.route", path)?, handlers })
        }
        _ => return Err(Error::usage("target.handler.route and routes go together", "set both, or neither")),
    };
    let usual_interval = Duration::from_secs(uses("smtp").into());
    let output = config.exec.as_ref().and_then(|exec| exec.output.as_ref()).map(|given| output(given, config));
    let parameters = own.parameters.as_ref().map(serde_json::to_string);
    Ok(Box::new(HandlerConnector::new(HandlerOptions {
        handler: handler(url, config)?,
        routes,
        workers: own.workers.map_or(1, |count| count.get().into()),
        batch: own.batch.map(|count| count.get().into()),
        retries: own.retries.unwrap_or(3).into(),
        backoff: time("target.handler.backoff", own.backoff, 1)?,
        timeout: time("target.handler.timeout", own.timeout, 60)?,
        pace: Pace::new(own.rate.map(interval).transpose()?.unwrap_or(usual_interval)),
        parameters: parameters.transpose().map_err(Error::unexpected)?,
        dead_letters: letter_file("target", config.dead_letters.as_deref())?,
        output: output.transpose().map_err(|error| error.context("exec.output"))?,
        has_own_key: config.key.is_some(),
    })))
}

fn time(setting: &str, given: Option<Property>, seconds: u64) -> Result<Duration> {
    match given.map_or(Ok(Duration::from_secs(seconds)), |given| shaping::interval(setting, given))? {
        Duration::ZERO => Err(Error::usage(format!("{setting} is zero"), "write seconds, or a time such as 500ms")),
        time => Ok(time),
    }
}

/// The time from one call to the next.
fn interval(rate: Property) -> Result<Duration> {
    let rate = String::from(rate);
    let (count, unit) = rate.split_once('/').unwrap_or((&rate, "s"));
    let time =
        humantime::parse_duration(&format!("1{}", unit.trim())).ok().filter(|_| !unit.contains(char::is_numeric));
    time.zip(count.trim().parse().ok()).and_then(|(time, count)| time.checked_div(count)).ok_or_else(|| {
        Error::usage("target.handler.rate is no rate", "write the calls in a second, or a rate such as 30/m or 100/h")
    })
}

fn handler(url: &str, config: &TargetConfig) -> Result<Arc<dyn Handler>> {
    Ok(match url.split_once(':') {
        Some(("exec", line)) => Arc::new(exec(line, &config.exec.clone().unwrap_or_default())?),
        Some(("http" | "https", _)) => Arc::new(service(url, config.http.clone().unwrap_or_default())?),
        #[cfg(feature = "smtp")]
        Some(("smtp" | "smtps", _)) => Arc::new(email(url, config)?),
        Some(("function", name)) => {
            let body = config.handler.as_ref().and_then(|own| own.function.clone());
            Arc::new(Function { name: name.to_owned(), body })
        }
        _ => return Err(Error::usage("that is no handler's URL", "write exec:COMMAND, https://... or smtp://...")),
    })
}

fn exec(line: &str, config: &ExecConfig) -> Result<Exec> {
    let mode = config.mode.unwrap_or_default();
    if config.restart_after.is_some() && mode != Mode::Worker {
        return Err(Error::usage(
            "target.exec.restart_after is for a long-lived worker",
            "set target.exec.mode=worker",
        ));
    }
    let restart_after = config.restart_after.map_or(u64::MAX, NonZeroU64::get);
    Ok(Exec { program: Program::new(line)?, mode, restart_after, has_output: config.output.is_some() })
}

fn output(given: &OutputConfig, parent: &TargetConfig) -> Result<OutputOptions> {
    let OutputConfig { url, properties, format } = given.clone();
    let mut config = TargetConfig { url, properties, format, ..TargetConfig::default() };
    let url = connectors::url(given.url.as_deref(), None)?;
    let listed = super::find(url);
    if let Some(listed) = listed.filter(|listed| listed.takes == Takes::Tables) {
        return Ok(OutputOptions { courier: listed.courier(&config, None)?, form: Form::Rows });
    }
    if config.format.replace(Format::Raw).is_some_and(|format| format != Format::Raw) {
        return Err(Error::usage("each line is a message as it is", "remove its format"));
    }
    config.dead_letters.clone_from(&parent.dead_letters);
    let courier = match listed {
        Some(listed) => listed.courier(&config, None)?,
        None if connectors::is_queue(url) => messages::courier(&config, Some(messages::packing(&config)?))?,
        None => return Err(Error::usage("lines can't go there", "name a queue, a file store or another handler")),
    };
    Ok(OutputOptions { courier, form: Form::Messages })
}

fn service(url: &str, config: HttpConfig) -> Result<Http> {
    let (url, mut headers) = (http::url(url, "the target's URL")?, HeaderMap::new());
    // A password with an unescaped '/' would turn its own start into the port, which errors show.
    if url.username().is_empty() && url.port().is_some() && url.path().contains('@') {
        return Err(Error::usage(
            "the URL has an '@' after a '/'",
            "write a password's / as %2F, or a path's @ as %40",
        ));
    }
    let bearer = config.token.map(|token| (AUTHORIZATION.to_string(), format!("Bearer {token}")));
    let has_login = !url.username().is_empty() || url.password().is_some();
    for (name, value) in config.headers.into_iter().chain(bearer) {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            let cause = "target.http.headers or token has a character that no header can hold";
            return Err(Error::usage(cause, "remove line breaks, and spaces and colons from a name"));
        };
        value.set_sensitive(true);
        if has_login && name == AUTHORIZATION || headers.insert(&name, value).is_some() {
            let remedy = "keep one of the URL's login, target.http.token and that header";
            return Err(Error::usage(format!("the header {name} is given twice"), remedy));
        }
    }
    let mut tls = http::trusting(config.ca_file.as_deref());
    let key = config.key_file.as_ref().or(config.certificate_file.as_ref());
    tls.identity = config.certificate_file.as_ref().zip(key).map(|(certificate, key)| (certificate.into(), key.into()));
    if key.is_some() && tls.identity.is_none() {
        return Err(Error::usage("target.http.key_file has no certificate", "set target.http.certificate_file"));
    }
    let body_of = |(op, body): (String, String)| match op.as_str() {
        "r" | "c" | "u" | "d" | "t" => {
            Template::json(&format!("target.http.bodies.{op}"), &body).map(|body| (op, body))
        }
        _ => Err(Error::usage(format!("target.http.bodies.{op} names no operation"), "write r, c, u, d or t")),
    };
    Http::new(HttpOptions {
        url,
        method: match config.method {
            None | Some(Method::Post) => reqwest::Method::POST,
            Some(Method::Put) => reqwest::Method::PUT,
            Some(Method::Patch) => reqwest::Method::PATCH,
        },
        headers,
        signer: config.secret.as_deref().map(Signer::new).transpose()?,
        tls,
        body: config.body.map(|body| Template::json("target.http.body", &body)).transpose()?,
        bodies: config.bodies.into_iter().map(body_of).collect::<Result<_>>()?,
    })
}

#[cfg(feature = "smtp")]
fn email(url: &str, config: &TargetConfig) -> Result<impl Handler + use<>> {
    use crate::client::address::Address;
    use crate::target::handler::email::{Email, Server, mailbox};

    let EmailConfig { from, to, subject, body } = config.email.clone().unwrap_or_default();
    let (from, to) = from.zip(to.filter(|to| !to.is_empty())).ok_or_else(|| {
        Error::usage("an email needs a sender and a recipient", "set target.email.from and target.email.to")
    })?;
    Ok(Email {
        server: Server::new(Address::new(url, connectors::texts(config.properties.clone()))?)?,
        from: mailbox("target.email.from", &from)?,
        to: to.iter().map(|to| mailbox("target.email.to", to)).collect::<Result<_>>()?,
        subject: Template::text("target.email.subject", subject.as_deref().unwrap_or("logwake: {{table}}{{topic}}"))?,
        body: body.map(|body| Template::text("target.email.body", &body)).transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_count_in_a_unit_of_time() {
        let millis = |rate: &str| interval(Property::Text(rate.to_owned())).ok().map(|time| time.as_millis());
        assert_eq!(["4", "30/m", "100 / hour"].map(millis), [Some(250), Some(2000), Some(36_000)]);
        assert_eq!(["0", "-1", "1/", "1/5s", "fast"].map(millis), [None; 5]);
    }
}
