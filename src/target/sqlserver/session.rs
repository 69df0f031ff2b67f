//! A connection over TDS, and what its errors mean.

use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tiberius::error::{Error as Failure, TokenError};
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, ToSql};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::client::address::Address;
use crate::client::tls::pem_bytes;
use crate::error::{Error, Result};

const LOGIN_LIMIT: Duration = Duration::from_secs(15);
/// A statement may take hours, so only the network can tell that the server has gone.
const KEEPALIVE: Duration = Duration::from_secs(15);
const PACKET_BYTES: u32 = 16_000;
/// Whatever the server's defaults, an error must end a transaction, and a statement must give its count.
const SETTINGS: &str = "SET XACT_ABORT ON; SET NOCOUNT OFF";

/// A session that was killed, memory, recovery, failover, locks, a shutdown, an upgrade, and Azure's moves and throttling.
const PASSING: [u32; 27] = [
    596, 701, 921, 922, 927, 976, 978, 983, 988, 1204, 1205, 1222, 4221, 6005, 8645, 10_928, 10_929, 10_936, 18_401,
    40_143, 40_197, 40_501, 40_540, 40_613, 49_918, 49_919, 49_920,
];
const DENIED: [u32; 7] = [229, 230, 262, 297, 2760, 6004, 15_247];
/// These quote only names and addresses. Any other may quote a row's value, or a statement with its secret.
const QUOTABLE: [u32; 15] = [207, 208, 511, 515, 547, 1088, 1105, 2714, 3701, 4902, 4922, 5074, 9002, 15_335, 40_615];

pub struct Login {
    config: Config,
    host: String,
    port: u16,
}

pub struct Session {
    pub client: Client<Compat<TcpStream>>,
}

impl Login {
    /// Takes an example of the whole URL.
    pub fn new(address: &mut Address, form: &str) -> Result<Self> {
        let (host, port, mut config) = (address.require("host", form)?, address.port(1433)?, Config::new());
        config.database(address.require("dbname", form)?);
        let (user, password) = (address.require("user", form)?, address.take_or("password", "SQLCMDPASSWORD"));
        config.authentication(AuthMethod::sql_server(user, password.unwrap_or_default()));
        config.application_name("logwake");
        config.packet_size(PACKET_BYTES);
        config.command_timeout(None);
        config.handshake_timeout(None);
        let is_encrypted = flag(address, "encrypt")?.unwrap_or(true);
        config.encryption(if is_encrypted { EncryptionLevel::Required } else { EncryptionLevel::NotSupported });
        match (address.take("ca_file"), flag(address, "trust_server_certificate")?) {
            (Some(_), Some(true)) => {
                return Err(Error::usage("trust_server_certificate would ignore ca_file", "remove one of them"));
            }
            (Some(path), _) => config.trust_cert_ca_bundle(pem_bytes(&path)?),
            (None, Some(true)) => config.trust_cert(),
            (None, _) => {}
        }
        Ok(Self { config, host, port })
    }

    pub async fn open(&self) -> Result<Session> {
        let opening = async {
            let client = match self.dial(&self.host, self.port).await {
                // Azure's gateway names the node that has the database, perhaps with an instance.
                Err(Failure::Routing { host, port }) => self.dial(host.split('\\').next().unwrap_or(&host), port).await,
                other => other,
            };
            let mut session = Session { client: client.map_err(refusal)? };
            session.run(SETTINGS).await.map(|()| session)
        };
        tokio::time::timeout(LOGIN_LIMIT, opening).await.map_err(|_| unreachable("no answer in 15 s"))?
    }

    async fn dial(&self, host: &str, port: u16) -> Result<Client<Compat<TcpStream>>, Failure> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))?;
        let mut config = self.config.clone();
        config.host(host);
        config.port(port);
        Client::connect(config, stream.compat_write()).await
    }
}

impl Session {
    /// An error may follow the outcome of any statement, so the whole answer is read.
    pub async fn try_run(&mut self, batch: &str) -> Result<(), Failure> {
        self.client.simple_query(batch).await?.into_results().await.map(drop)
    }

    pub async fn run(&mut self, batch: &str) -> Result<()> {
        self.try_run(batch).await.map_err(refusal)
    }

    /// Gives how many rows one statement has changed. The call that wraps it may repeat that number.
    pub async fn count(&mut self, sql: &str, values: &[&dyn ToSql]) -> Result<u64> {
        Ok(self.client.execute(sql, values).await.map_err(refusal)?.into_iter().max().unwrap_or(0))
    }
}

fn flag(address: &mut Address, name: &'static str) -> Result<Option<bool>> {
    let flag = address.take(name).map(|value| value.parse()).transpose();
    flag.map_err(|_| Error::usage(format!("{name} is neither true nor false"), "write one of those"))
}

fn unreachable(cause: impl Into<String>) -> Error {
    Error::passing(cause).with_remedy("check the host and the port, and that the server takes TCP connections")
}

pub fn refusal(failure: Failure) -> Error {
    match failure {
        Failure::Server(error) => answer(&error),
        Failure::Io { message, .. } => unreachable(message),
        Failure::Tls(cause) => Error::stop(
            format!("TLS failed: {}", cause.split(". ").next().unwrap_or_default()),
            "set ca_file to the certificate of the server's issuer, or trust_server_certificate=true to take any",
        ),
        Failure::Protocol(cause) if cause.contains("encryption") => {
            Error::stop("the server has no TLS", "give it a certificate, or set encrypt=false")
        }
        Failure::Protocol(_) | Failure::Routing { .. } => unreachable(failure.to_string()),
        Failure::Utf16 => Error::stop("a text at the target is not Unicode", "correct it there, or resync the table"),
        // It prints the value.
        Failure::BulkInput(_) => Error::unexpected("a value doesn't fit its column of a staging table"),
        other => Error::unexpected(other),
    }
}

fn answer(error: &TokenError) -> Error {
    let (code, message) = (error.code(), error.message());
    let whole = format!("{message:.400} (error {code})");
    let start = message.split(['\'', '"', '(', ':', '=']).next().unwrap_or_default().trim_end();
    let start = format!("{start:.400} (error {code})");
    let mend = "mend that at the target, and run again; nothing was lost";
    match code {
        18_456 => Error::stop(whole, "check the user, the password and the database, and that SQL logins are allowed"),
        // It says the same of one that is still starting.
        4060 => Error::passing(whole).with_remedy("create the database, and a user in it for the login"),
        _ if PASSING.contains(&code) => Error::passing(whole),
        _ if DENIED.contains(&code) => {
            Error::stop(whole, "grant that right; `logwake check` names all that are missing")
        }
        _ if QUOTABLE.contains(&code) => Error::stop(whole, mend),
        // From this severity on, the server ends the connection.
        _ if error.class() >= 20 => Error::passing(start),
        _ => Error::stop(start, mend),
    }
}
