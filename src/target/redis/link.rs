//! A connection to Redis, what the server says of itself, and what its errors mean.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ErrorKind, FromRedisValue, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, TlsCertificates, cmd,
};

use crate::client::address::Address;
use crate::client::tls::{install_provider, pem_bytes};
use crate::error::{Error, Result};

const FORM: &str = "redis://USER:PASSWORD@HOST:PORT/NUMBER";
const CONNECT_LIMIT: Duration = Duration::from_secs(8);
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const REACH: &str = "check its address, that it runs, and whether it needs rediss:// and a ca_file";
const LOGIN: &str = "check the user and the password in the URL";
const RIGHTS: &str =
    "grant the user +@read +@write +@scripting +@connection +info, on the tables' keys and ~_logwake:*";

pub struct Settings {
    host: String,
    port: u16,
    database: u32,
    user: Option<String>,
    password: Option<String>,
    tls: Option<TlsFiles>,
}

struct TlsFiles {
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Settings {
    pub fn new(mut address: Address) -> Result<Self> {
        let host = address.require("host", FORM)?;
        if host.contains(',') {
            return Err(Error::usage("the URL names several servers", "name the primary alone"));
        }
        let database = address.take("dbname").map_or(Ok(0), |number| number.parse());
        let database = database.map_err(|_| Error::usage("a Redis database is a number", format!("write {FORM}")))?;
        let tls = address.url.starts_with("rediss:").then(|| TlsFiles {
            authority: address.take("ca_file"),
            certificate: address.take("certificate_file"),
            key: address.take("key_file"),
        });
        let (user, password) = (address.take("user"), address.take_or("password", "REDISCLI_AUTH"));
        let port = address.port(6379)?;
        address.finish().map(|()| Self { host, port, database, user, password, tls })
    }

    pub fn identity(&self) -> String {
        format!("redis {}:{}/{}", self.host, self.port, self.database)
    }

    fn client(&self) -> Result<Client> {
        let (host, port) = (self.host.clone(), self.port);
        let login = RedisConnectionInfo::default().set_db(self.database.into());
        let login = self.user.iter().fold(login, RedisConnectionInfo::set_username);
        let login = self.password.iter().fold(login, RedisConnectionInfo::set_password);
        let server = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = server.into_connection_info().map_err(explain)?.set_redis_settings(login);
        let Some(TlsFiles { authority, certificate, key }) = &self.tls else {
            return Client::open(info).map_err(explain);
        };
        install_provider();
        let identity = |certificate: &String| -> Result<_> {
            Ok(ClientTlsConfig {
                client_cert: pem_bytes(certificate)?,
                client_key: pem_bytes(key.as_ref().unwrap_or(certificate))?,
            })
        };
        let certificates = TlsCertificates {
            client_tls: certificate.as_ref().map(identity).transpose()?,
            root_cert: authority.as_deref().map(pem_bytes).transpose()?,
        };
        let unusable =
            |error: RedisError| Error::stop(error.to_string(), "check ca_file, certificate_file and key_file");
        Client::build_with_tls(info, certificates).map_err(unusable)
    }

    pub async fn dial(&self) -> Result<Link> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_LIMIT))
            .set_response_timeout(Some(ANSWER_LIMIT));
        let client = self.client()?;
        let connecting = async {
            let mut link = Link(client.get_multiplexed_async_connection_with_config(&config).await.map_err(explain)?);
            link.facts().await.map(|_| link)
        };
        let silent = |_| Error::passing("Redis doesn't answer").with_remedy(REACH);
        tokio::time::timeout(CONNECT_LIMIT, connecting).await.map_err(silent)?
    }
}

pub struct Link(MultiplexedConnection);

/// How a server keeps what it has confirmed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    InMemory,
    /// It can't say when its append-only file is synced.
    Appended,
    Synced,
}

impl Link {
    pub async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query_async(&mut self.0).await.map_err(explain)
    }

    /// Fails for a server that can't keep a table whole. Its settings can change at any time.
    pub async fn facts(&mut self) -> Result<Keeping> {
        let info: String = self.ask(&cmd("INFO")).await?;
        let fact = |name: &str| {
            info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
        };
        if fact("cluster_enabled") == "1" {
            return Err(Error::stop(
                "it is a Redis Cluster, which logwake can't write",
                "name a server that is not one",
            ));
        }
        if fact("role") == "slave" {
            return Err(Error::passing("the Redis server is a replica").with_remedy("name the primary"));
        }
        if fact("maxmemory_policy").starts_with("allkeys") && fact("maxmemory") != "0" {
            return Err(Error::stop(
                format!("Redis has the maxmemory-policy {}, so it may evict rows unseen", fact("maxmemory_policy")),
                "run CONFIG SET maxmemory-policy volatile-lru, or noeviction; and `logwake resync` if it has evicted any",
            ));
        }
        let version = Vec::from_iter(fact("redis_version").split('.').filter_map(|part| part.parse::<u32>().ok()));
        Ok(match fact("aof_enabled") {
            "1" if version >= vec![7, 2] => Keeping::Synced,
            "1" => Keeping::Appended,
            _ => Keeping::InMemory,
        })
    }
}

/// Some of the server's messages name a row's key, so most are left out.
fn explain(error: RedisError) -> Error {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
            Error::stop("Redis refuses the login", LOGIN)
        }
        (_, Some("NOPERM")) => Error::stop("Redis denies the user a command or a key", RIGHTS),
        (_, Some("OOM")) => Error::passing("Redis is out of memory").with_remedy("raise its maxmemory"),
        (_, Some("MISCONF")) => Error::passing("Redis can't write to its disk").with_remedy("see its log"),
        (_, Some("WRONGTYPE")) => Error::stop(
            "a key that logwake writes in Redis holds a value of another type",
            "delete that key, or name the table otherwise in target.rename_tables",
        ),
        (
            _,
            Some(code @ ("LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "NOREPLICAS" | "TRYAGAIN" | "UNBLOCKED")),
        ) => Error::passing(format!("Redis answered {code}")),
        (_, Some(_)) if error.detail().is_some_and(|detail| detail.contains("max number of clients")) => {
            Error::passing("Redis has no connection to spare")
        }
        (_, Some(code)) => Error::stop(
            format!("Redis answered {code} {:.200}", error.detail().unwrap_or_default()),
            "mend that at the target, and run again; nothing was lost",
        ),
        (ErrorKind::Io | ErrorKind::Parse, None) => {
            Error::passing(format!("can't reach Redis: {error}")).with_remedy(REACH)
        }
        (_, None) => Error::unexpected(format!("Redis: {}", error.category())),
    }
}
