//! What stages and stores ask of opendal alike: a client that retries, the logins of S3 and Azure, and errors with no secret.

use std::time::Duration;

use opendal::layers::{RetryEvent, RetryInterceptor, RetryLayer};
use opendal::services::{Azblob, S3};
use opendal::{Builder, ErrorKind, Operator};

use super::address::Address;
use super::aws::access_keys;
use super::{http, tls};
use crate::error::{Error, Result};

pub fn build(builder: impl Builder) -> Result<Operator> {
    tls::install_provider();
    opendal::install_default();
    let operator = Operator::new(builder).map_err(|error| Error::usage(cause(&error), "correct its settings"))?;
    Ok(operator.layer(RetryLayer::new().with_min_delay(Duration::from_millis(100)).with_jitter().with_notify(Quiet)))
}

/// With no slash at its end.
pub fn endpoint(text: &str) -> Result<String> {
    let url = http::url(text, "endpoint")?;
    if url.authority().contains('@') || url.query().is_some() {
        return Err(Error::usage("endpoint has a login or a query", "write https://HOST:PORT"));
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_set(flag: &str) -> bool {
    variable(flag).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn aws_region() -> Option<String> {
    ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(variable)
}

/// Takes the access keys from the settings.
pub fn s3(address: &mut Address, bucket: &str, region: &str, endpoint: Option<String>) -> Result<S3> {
    let mut store = S3::default().bucket(bucket).region(region);
    let china = region.starts_with("cn-").then(|| format!("https://s3.{region}.amazonaws.com.cn"));
    if let Some(endpoint) = endpoint.or(china) {
        store = store.endpoint(&endpoint);
    }
    Ok(match access_keys(address)? {
        Some(keys) => {
            let store = store.access_key_id(keys.access_key_id()).secret_access_key(keys.secret_access_key());
            store.session_token(keys.session_token().unwrap_or_default()).disable_ec2_metadata()
        }
        None if is_set("AWS_EC2_METADATA_DISABLED") => store.disable_ec2_metadata(),
        None => store,
    })
}

pub enum AzureSecret {
    Signature(String),
    Key(String),
}

pub struct AzureAccount {
    name: String,
    pub endpoint: String,
    pub secret: Option<AzureSecret>,
}

impl AzureAccount {
    /// Takes an example of the whole URL.
    pub fn new(address: &mut Address, form: &str) -> Result<Self> {
        let name = address.take_or("account_name", "AZURE_STORAGE_ACCOUNT");
        let name = name.ok_or_else(|| Error::usage("the URL has no account_name", format!("write {form}")))?;
        let given = address.take("endpoint").unwrap_or_else(|| format!("https://{name}.blob.core.windows.net"));
        let (signature, key) = match (address.take("sas_token"), address.take("account_key")) {
            (None, None) => (variable("AZURE_STORAGE_SAS_TOKEN"), variable("AZURE_STORAGE_KEY")),
            given => given,
        };
        let secret = signature.map(AzureSecret::Signature).or(key.map(AzureSecret::Key));
        Ok(Self { name, endpoint: endpoint(&given)?, secret })
    }

    pub fn container(&self, container: &str) -> Azblob {
        let builder = Azblob::default().endpoint(&self.endpoint).account_name(&self.name).container(container);
        match &self.secret {
            Some(AzureSecret::Signature(token)) => builder.sas_token(token.trim_start_matches('?')),
            Some(AzureSecret::Key(key)) => builder.account_key(key),
            None => builder,
        }
    }
}

pub fn denied(cause: &str) -> Error {
    Error::stop(
        format!("access is denied: {cause}"),
        "check its credentials, which must allow listing, reading, writing and deleting there",
    )
}

pub fn failure(error: opendal::Error) -> Error {
    let cause = cause(&error);
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConfigInvalid => {
            Error::stop(format!("it is missing: {cause}"), "create it, or correct its name")
        }
        ErrorKind::PermissionDenied => denied(&cause),
        _ if status(&error).as_deref() == Some("401") => denied(&cause),
        _ => Error::passing(cause).with_remedy("check its address, its credentials and any region"),
    }
}

/// It is kept only as text.
fn status(error: &opendal::Error) -> Option<String> {
    Some(error.to_string().split_once("Parts { status: ")?.1.get(..3)?.to_owned())
}

/// The rest of the error repeats the request's URL, which may hold a signature, or the server's answer, which may quote it.
fn cause(error: &opendal::Error) -> String {
    let code = error.message().split_once("code: \"").and_then(|(_, rest)| rest.split_once('"'));
    let innermost = std::iter::successors(std::error::Error::source(error), |&cause| cause.source()).last();
    let of_network = innermost.and_then(|cause| cause.downcast_ref::<std::io::Error>()).map(ToString::to_string);
    let code = code.map(|(code, _)| code.to_owned()).filter(|code| !code.is_empty());
    (code.or(of_network).or_else(|| Some(format!("it answered {}", status(error)?)))).unwrap_or_else(|| {
        match error.message().split(':').next().unwrap_or_default() {
            step if step.contains("signing") => "no credentials were found that could sign a request".to_owned(),
            step => format!("{step:.80}"),
        }
    })
}

struct Quiet;

impl RetryInterceptor for Quiet {
    fn intercept(&self, _: RetryEvent<'_>) {}
}
