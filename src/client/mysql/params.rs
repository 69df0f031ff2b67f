//! Where and how to connect, from a URL, properties and the variables that the `mysql` client reads.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};

use crate::client::url;
use crate::error::{Error, Result};

const KNOWN: &str = "user, password, host, port, socket, ssl-mode, ssl-ca, ssl-cert, ssl-key, connect-timeout, \
                     enable-cleartext-plugin";
const VARIABLES: [(&str, &str); 3] = [("password", "MYSQL_PWD"), ("host", "MYSQL_HOST"), ("port", "MYSQL_TCP_PORT")];
const KEEPALIVE: Duration = Duration::from_secs(15);
/// The most that the protocol allows. An event of the log may be larger than the server's own limit.
const LARGEST_PACKET: usize = 1 << 30;

#[derive(Clone)]
pub struct Params {
    pub database: Option<String>,
    pub(super) options: OptsBuilder,
    /// A server that offers no TLS is taken without it.
    pub(super) may_be_plain: bool,
    pub(super) timeout: Duration,
    server: String,
}

impl Params {
    pub fn new(url: &str, properties: &BTreeMap<String, String>) -> Result<Self> {
        let variables = VARIABLES.iter().filter_map(|&(key, name)| Some((key.to_owned(), std::env::var(name).ok()?)));
        let variables = variables.filter(|_| !properties.contains_key(url::CONFINED));
        let given = variables.chain(url::parse(url)?).chain(properties.clone());
        let mut settings: BTreeMap<_, _> = given.map(|(key, value)| (key.replace('_', "-"), value)).collect();
        settings.remove(url::CONFINED);
        let mut take = |key: &str| settings.remove(key);

        let host = take("host").unwrap_or_else(|| "localhost".to_owned());
        if host.contains(',') {
            return Err(url::malformed("it names more than one MySQL server"));
        }
        let port = number(take("port"), "the port", 3306)?;
        let (socket, database) = (take("socket"), take("dbname"));
        let (authority, mode) = (take("ssl-ca"), take("ssl-mode").map(|mode| mode.to_uppercase()));
        let mode = mode.as_deref().unwrap_or(if authority.is_some() { "VERIFY_CA" } else { "PREFERRED" });
        let tls = tls(mode, authority, take("ssl-cert"), take("ssl-key"))?.filter(|_| socket.is_none());
        let options = OptsBuilder::default()
            .ip_or_hostname(&host)
            .tcp_port(port)
            .socket(socket.clone())
            .prefer_socket(false)
            .user(take("user").or_else(|| whoami::username().ok()))
            .pass(take("password"))
            .db_name(database.clone())
            .ssl_opts(tls)
            .enable_cleartext_plugin(take("enable-cleartext-plugin").is_some_and(|on| on == "true" || on == "1"))
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(LARGEST_PACKET))
            .client_found_rows(true);
        let timeout = Duration::from_secs(number(take("connect-timeout"), "connect-timeout", 10)?.into());
        if let Some(unknown) = settings.keys().next() {
            return Err(Error::usage(format!("'{unknown}' is not a MySQL parameter"), format!("use one of {KNOWN}")));
        }
        let server = socket.unwrap_or_else(|| format!("{host}:{port}"));
        Ok(Self { database, options, may_be_plain: mode == "PREFERRED", timeout, server })
    }

    /// Holds no secret.
    pub fn address(&self) -> String {
        format!("mysql://{}/{}", self.server, self.database.as_deref().unwrap_or_default())
    }
}

fn number(given: Option<String>, what: &str, default: u16) -> Result<u16> {
    let parsed = given.map_or(Some(default), |text| text.parse().ok().filter(|&number| number > 0));
    parsed.ok_or_else(|| url::malformed(&format!("{what} is not a number from 1 to 65535")))
}

fn tls(
    mode: &str,
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
) -> Result<Option<SslOpts>> {
    let identity = match (certificate, key) {
        (Some(certificate), Some(key)) => {
            Some(ClientIdentity::new(PathBuf::from(certificate).into(), PathBuf::from(key).into()))
        }
        (None, None) => None,
        _ => return Err(Error::usage("ssl-cert and ssl-key go together", "give both, or neither")),
    };
    let has_authority = authority.is_some();
    let options = SslOpts::default()
        .with_client_identity(identity)
        .with_disable_built_in_roots(has_authority)
        .with_root_certs(authority.map(|path| PathBuf::from(path).into()).into_iter().collect());
    Ok(Some(match mode {
        "DISABLED" => return Ok(None),
        "PREFERRED" | "REQUIRED" => options.with_danger_accept_invalid_certs(true),
        "VERIFY_CA" if !has_authority => {
            return Err(Error::usage("VERIFY_CA needs an authority", "add ssl-ca=FILE, or use VERIFY_IDENTITY"));
        }
        // The driver forgives a wrong name only if the error's text has this word, and rustls prints just the
        // name that it wanted. The chain is verified first.
        "VERIFY_CA" => {
            options.with_danger_skip_domain_validation(true).with_danger_tls_hostname_override(Some("NotValidForName"))
        }
        "VERIFY_IDENTITY" => options,
        _ => {
            return Err(Error::usage(
                format!("'{mode}' is not an ssl-mode"),
                "use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
            ));
        }
    }))
}
