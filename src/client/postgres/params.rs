//! Settles each connection parameter: from the URL, else a service, else `PG*`, else libpq's default.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, SslMode};

use super::{SESSION_SETTINGS, files};
use crate::client::tls::{Roots, TlsSettings, Trust};
use crate::client::url;
use crate::error::{Error, Result};

/// Each parameter that is understood, and its variable if it has one.
const PARAMETERS: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    /// Where to connect, when `host` serves only to check the certificate.
    pub address: Option<String>,
    pub port: u16,
}

impl Server {
    pub fn socket_file(&self) -> Option<PathBuf> {
        (self.address.is_none() && self.host.starts_with('/'))
            .then(|| Path::new(&self.host).join(format!(".s.PGSQL.{}", self.port)))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Any,
    Primary,
    Standby,
}

#[derive(Clone, Copy, Debug)]
pub struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    pub count: u32,
}

#[derive(Clone)]
pub struct Params {
    pub(super) servers: Vec<Server>,
    pub user: String,
    pub database: String,
    pub options: Option<String>,
    pub application_name: String,
    pub channel_binding: ChannelBinding,
    pub connect_timeout: Duration,
    /// Run after each login.
    pub session_settings: &'static str,
    password: Option<String>,
    passfile: PathBuf,
    /// Tried in turn.
    pub(super) ssl_modes: &'static [SslMode],
    pub(super) tls: TlsSettings,
    pub(super) wanted: Wanted,
    pub(super) keepalive: Option<Keepalive>,
    pub(super) user_timeout: Option<Duration>,
}

impl Params {
    pub fn new(url: &str, properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut properties = properties.clone();
        match properties.remove(url::CONFINED) {
            // No file is below that.
            Some(_) => Self::settle(url, &properties, |name| (name == "HOME").then(|| "/dev/null".to_owned())),
            None => Self::settle(url, &properties, |name| std::env::var(name).ok()),
        }
    }

    fn settle(url: &str, properties: &BTreeMap<String, String>, env: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let env = |name: &str| env(name).filter(|value| !value.is_empty());
        let home = PathBuf::from(env("HOME").unwrap_or_default());
        let mut given = url::parse(url)?;
        given.extend(properties.clone());
        if let Some(service) = given.get("service").cloned().or_else(|| env("PGSERVICE")) {
            let mut paths = vec![env("PGSERVICEFILE").map_or_else(|| home.join(".pg_service.conf"), PathBuf::from)];
            paths.extend(env("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf")));
            given = files::service(&service, &paths)?.into_iter().chain(given).collect();
        }
        if let Some(unknown) = given.keys().find(|key| PARAMETERS.iter().all(|(name, _)| name != key)) {
            let known: Vec<_> = PARAMETERS.iter().map(|(name, _)| *name).collect();
            return Err(Error::usage(
                format!("'{unknown}' is not a Postgres connection parameter that logwake knows"),
                format!("use one of {}", known.join(", ")),
            ));
        }
        for (name, variable) in PARAMETERS.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = env(variable) {
                given.entry((*name).to_owned()).or_insert(value);
            }
        }
        given.retain(|_, value| !value.is_empty());
        let given = Given(given);

        given.choice("gssencmode", &[("prefer", ()), ("disable", ())])?;
        let (ssl_modes, tls) = tls(&given, &home.join(".postgresql"))?;
        let user = match given.text("user") {
            Some(user) => user,
            None => whoami::username().map_err(|_| url::malformed("it names no user"))?,
        };
        let seconds =
            |name, default| Ok::<_, Error>(Duration::from_secs(given.number(name)?.unwrap_or(default).into()));
        Ok(Self {
            servers: servers(&given)?,
            database: given.text("dbname").unwrap_or_else(|| user.clone()),
            user,
            options: given.text("options"),
            application_name: given.text("application_name").unwrap_or_else(|| "logwake".to_owned()),
            channel_binding: given.choice(
                "channel_binding",
                &[
                    ("prefer", ChannelBinding::Prefer),
                    ("require", ChannelBinding::Require),
                    ("disable", ChannelBinding::Disable),
                ],
            )?,
            connect_timeout: seconds("connect_timeout", 5)?,
            session_settings: SESSION_SETTINGS,
            password: given.text("password"),
            passfile: given.text("passfile").map_or_else(|| home.join(".pgpass"), PathBuf::from),
            ssl_modes,
            tls,
            wanted: given.choice(
                "target_session_attrs",
                &[
                    ("any", Wanted::Any),
                    ("primary", Wanted::Primary),
                    ("read-write", Wanted::Primary),
                    ("standby", Wanted::Standby),
                    ("read-only", Wanted::Standby),
                ],
            )?,
            keepalive: (given.text("keepalives").as_deref() != Some("0")).then_some(Keepalive {
                idle: seconds("keepalives_idle", 15)?,
                interval: seconds("keepalives_interval", 5)?,
                count: given.number("keepalives_count")?.unwrap_or(6),
            }),
            user_timeout: given.number("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into())),
        })
    }

    /// Holds no secret, and no user.
    pub fn address(&self) -> String {
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        format!("{}/{}", servers.join(","), self.database)
    }

    pub fn is_local_socket(&self) -> bool {
        self.servers.iter().all(|server| server.socket_file().is_some())
    }

    pub(super) fn password(&self, server: &Server) -> Result<Option<String>> {
        if self.password.is_some() {
            return Ok(self.password.clone());
        }
        let host = if SOCKET_FOLDERS.contains(&server.host.as_str()) { "localhost" } else { &server.host };
        files::password(&self.passfile, [host, &server.port.to_string(), &self.database, &self.user])
    }
}

struct Given(BTreeMap<String, String>);

impl Given {
    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    fn list(&self, name: &str) -> Vec<&str> {
        self.0.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    /// Zero asks for the default.
    fn number(&self, name: &str) -> Result<Option<u32>> {
        let number = self.0.get(name).map(|text| text.parse()).transpose();
        let number = number.map_err(|_| Error::usage(format!("{name} is not a whole number"), "write it in digits"))?;
        Ok(number.filter(|&number| number > 0))
    }

    /// The first choice is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.0.get(name);
        let chosen = choices.iter().find(|(word, _)| given.is_none_or(|given| given == word));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            Error::usage(
                format!("logwake doesn't support that value of {name}"),
                format!("use one of {}", words.join(", ")),
            )
        })
    }
}

/// Where builds of libpq look when no host is named.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

fn servers(given: &Given) -> Result<Vec<Server>> {
    let (hosts, addresses, ports) = (given.list("host"), given.list("hostaddr"), given.list("port"));
    let count = hosts.len().max(addresses.len()).max(1);
    if ports.len() > 1 && ports.len() != count {
        return Err(url::malformed("it has more or fewer ports than hosts"));
    }
    (0..count)
        .map(|index| {
            let item = |list: &[&str], index| {
                list.get(index).filter(|item: &&&str| !item.is_empty()).map(|&item| item.to_owned())
            };
            let port = item(&ports, if ports.len() == 1 { 0 } else { index }).map_or(Ok(5432), |port| port.parse());
            let port = port.map_err(|_| url::malformed("its port is not a number up to 65535"))?;
            let address = item(&addresses, index);
            let host = item(&hosts, index).or(address.clone()).unwrap_or_else(|| {
                let listens = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
                SOCKET_FOLDERS.into_iter().find(listens).unwrap_or(SOCKET_FOLDERS[0]).to_owned()
            });
            Ok(Server { host, address, port })
        })
        .collect()
}

fn tls(given: &Given, folder: &Path) -> Result<(&'static [SslMode], TlsSettings)> {
    use SslMode::{Disable, Prefer, Require};
    let file = |name, default: &str| {
        given.text(name).map(PathBuf::from).or_else(|| Some(folder.join(default)).filter(|path| path.exists()))
    };
    let roots = file("sslrootcert", "root.crt")
        .map(|path| if path == Path::new("system") { Roots::System } else { Roots::File(path) });
    let default = if roots == Some(Roots::System) { "verify-full" } else { "prefer" };
    let mode = given.text("sslmode").unwrap_or_else(|| default.to_owned());
    let needed = || {
        roots.clone().ok_or_else(|| {
            Error::usage(
                format!("sslmode={mode} needs the certificate of the server's issuer"),
                "set sslrootcert to its file, or to 'system' for the system's authorities",
            )
        })
    };
    let (modes, trust): (&[SslMode], _) = match mode.as_str() {
        "verify-full" => (&[Require], Trust::IssuerAndName(needed()?)),
        _ if roots == Some(Roots::System) => {
            return Err(Error::usage(
                "with sslrootcert=system, anybody can get a certificate",
                "use sslmode=verify-full",
            ));
        }
        "verify-ca" => (&[Require], Trust::Issuer(needed()?)),
        "require" => (&[Require], roots.clone().map_or(Trust::Anyone, Trust::Issuer)),
        "prefer" => (&[Prefer, Disable], Trust::Anyone),
        "allow" => (&[Disable, Require], Trust::Anyone),
        "disable" => (&[Disable], Trust::Anyone),
        _ => {
            return Err(Error::usage(
                "that sslmode doesn't exist",
                "use one of disable, allow, prefer, require, verify-ca, verify-full",
            ));
        }
    };
    let key = given.text("sslkey").map_or_else(|| folder.join("postgresql.key"), PathBuf::from);
    let identity =
        file("sslcert", "postgresql.crt").filter(|_| mode != "disable").map(|certificate| (certificate, key));
    Ok((modes, TlsSettings { trust, revocations: file("sslcrl", "root.crl"), identity }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(url: &str, env: &[(&str, &str)]) -> Result<Params> {
        let env = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Params::settle(url, &BTreeMap::new(), env)
    }

    #[test]
    fn the_url_wins_over_the_environment_which_fills_the_gaps() {
        let env = [("PGHOST", "other"), ("PGPORT", "6"), ("PGPASSWORD", "pw"), ("PGDATABASE", "other")];
        let params = settle("postgres://a%40b@db/my%20shop", &env).unwrap();
        assert_eq!((params.address().as_str(), params.user.as_str()), ("db:6/my shop", "a@b"));
        assert_eq!(params.password.as_deref(), Some("pw"));
    }

    #[test]
    fn hosts_may_be_several_or_sockets_or_ipv6() {
        assert_eq!(settle("postgres://u@a:1,[::1],b:3/d", &[]).unwrap().address(), "a:1,::1:5432,b:3/d");
        assert!(settle("postgres://u@%2Frun%2Fpg/d", &[]).unwrap().is_local_socket());
        assert!(settle("postgres:///d?host=/run/pg&user=u", &[]).unwrap().is_local_socket());
    }

    #[test]
    fn a_malformed_url_is_refused_without_repeating_its_password() {
        for url in [
            "postgres://u:hunter2/x@db/d",
            "postgres://u:12/hunter2@db/d",
            "postgres://u:12?hunter2@db/d?sslmode=require",
            "postgres://u:hunter2/d",
            "postgres://u:hunter2@db/d?ssl_mode=require",
        ] {
            let error = settle(url, &[]).err().unwrap();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
