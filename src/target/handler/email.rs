//! Email over SMTP as a handler.
//!
//! The addresses come only from the configuration. A message's text is plain text in the body, or one line in the subject.
//! A password is sent only over TLS.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Body, Mailbox};
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::response::Severity;
use tokio::time::timeout;

use super::contract::{Call, Handler, Verdict, Worker, overdue};
use super::template::Template;
use crate::client::address::Address;
use crate::client::tls::pem_bytes;
use crate::error::{Error, Fault, Result};
use crate::sql::list;

const FORM: &str = "smtp://USER:PASSWORD@HOST:PORT, or smtps://";
const SUBJECT_CHARACTERS: usize = 200;
const QUIT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Security {
    /// From the first byte.
    Tls,
    StartTls,
    StartTlsIfOffered,
    None,
}

pub struct Server {
    host: String,
    port: u16,
    security: Security,
    tls: TlsParameters,
    credentials: Option<Credentials>,
}

impl Server {
    pub fn new(mut address: Address) -> Result<Self> {
        let (host, is_wrapped) = (address.require("host", FORM)?, address.url.starts_with("smtps:"));
        let credentials = match (address.take("user"), address.take("password")) {
            (Some(user), Some(password)) => Some(Credentials::new(user, password)),
            (None, None) => None,
            _ => return Err(Error::usage("the URL has only one of a user and a password", format!("write {FORM}"))),
        };
        let security = match (is_wrapped, address.take("starttls").as_deref(), &credentials) {
            (true, None, _) => Security::Tls,
            (false, Some("true"), _) | (false, None, Some(_)) => Security::StartTls,
            (false, None, None) => Security::StartTlsIfOffered,
            (false, Some("false"), None) => Security::None,
            _ => {
                let cause = "starttls is true or false, for smtp:// alone, and no password is sent without TLS";
                return Err(Error::usage(cause, "remove starttls"));
            }
        };
        let port = address.port(if is_wrapped { 465 } else { 587 })?;
        let tls = tls(&host, address.take("ca_file").as_deref())?;
        address.finish().map(|()| Self { host, port, security, tls, credentials })
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection> {
        let (name, wrapper) = (ClientId::default(), (self.security == Security::Tls).then(|| self.tls.clone()));
        let connecting = AsyncSmtpConnection::connect_tokio1((&*self.host, self.port), None, &name, wrapper, None);
        let mut connection = connecting.await.map_err(|error| self.fault(&error, "the connection", "check the URL"))?;
        match (self.security, connection.can_starttls()) {
            (Security::StartTls | Security::StartTlsIfOffered, true) => {
                let started = connection.starttls(self.tls.clone(), &name).await;
                started.map_err(|error| self.fault(&error, "STARTTLS", "check the URL"))?;
            }
            (Security::StartTls, false) => {
                let remedy = "name a port that has it, or write smtps://; no password is sent without TLS";
                return Err(Error::stop(format!("{self} offers no STARTTLS"), remedy));
            }
            _ => {}
        }
        if let Some(credentials) = &self.credentials {
            let login = connection.auth(DEFAULT_MECHANISMS, credentials).await;
            login.map_err(|error| self.fault(&error, "the login", "correct the URL's user and password"))?;
        }
        Ok(connection)
    }

    /// Takes what was being asked for, which holds nothing of a message's.
    fn fault(&self, error: &SmtpError, step: &str, remedy: &str) -> Error {
        match error.is_permanent() || error.is_client() {
            true => Error::stop(format!("{self} refused {step}: {error}"), remedy),
            false => Error::passing(error.to_string()),
        }
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the mail server {}:{}", self.host, self.port)
    }
}

fn tls(host: &str, issuers: Option<&str>) -> Result<TlsParameters> {
    let unusable = |error: &dyn Display| {
        Error::stop(format!("can't use the root certificates: {error}"), "name a readable PEM file in ca_file")
    };
    let mut builder = TlsParameters::builder(host.to_owned());
    if let Some(path) = issuers {
        let issuers = Certificate::from_pem(&pem_bytes(path)?).map_err(|error| unusable(&error))?;
        builder = builder.certificate_store(CertificateStore::None).add_root_certificate(issuers);
    }
    builder.build_rustls().map_err(|error| unusable(&error))
}

/// Takes the name of the setting that holds it.
pub fn mailbox(setting: &str, given: &str) -> Result<Mailbox> {
    given.parse().ok().filter(|mailbox: &Mailbox| mailbox.email.to_string().is_ascii()).ok_or_else(|| {
        Error::usage(format!("{setting} is no address in ASCII"), "write name@example.com, or Name <name@example.com>")
    })
}

pub struct Email {
    pub server: Server,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub subject: Template,
    pub body: Option<Template>,
}

impl Email {
    fn compose(&self, call: &Call) -> Result<Vec<u8>, String> {
        let documents = || call.jobs.iter().map(|job| &job.document);
        let subject = self.subject.fill(documents().next().map_or("", String::as_str))?;
        let on_one_line =
            |character: char| if character.is_control() || character.is_whitespace() { ' ' } else { character };
        let mut subject = String::from_iter(subject.chars().take(SUBJECT_CHARACTERS).map(on_one_line));
        // A mail client would decode what follows into other text.
        subject = subject.replace("=?", "= ?");
        if call.jobs.len() > 1 {
            subject += &format!(" (and {} more)", call.jobs.len() - 1);
        }
        let part =
            |document: &String| self.body.as_ref().map_or_else(|| Ok(document.clone()), |body| body.fill(document));
        let text = documents().map(part).collect::<Result<Vec<_>, _>>()?.join("\n\n");
        // It leaves no bare line break, which some servers would take for the end of the message.
        let body = Body::new_with_encoding(text, ContentTransferEncoding::QuotedPrintable);
        let id = format!("<{:032x}@{}>", call.id(), self.from.email.domain());
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned());
        let builder = Message::builder().from(self.from.clone()).subject(subject).message_id(Some(id));
        let builder = self.to.iter().fold(builder.raw_header(automatic), |builder, to| builder.to(to.clone()));
        let email = body.ok().and_then(|body| builder.header(ContentType::TEXT_PLAIN).body(body).ok());
        email.map(|email| email.formatted()).ok_or_else(|| "wasn't asked, since it makes no valid email".to_owned())
    }

    /// Goes as far as the content, so that a refusal of an address isn't blamed on a message.
    async fn address(&self, connection: &mut AsyncSmtpConnection) -> Result<()> {
        let from = connection.command(Mail::new(Some(self.from.email.clone()), Vec::new())).await;
        from.map_err(|error| self.server.fault(&error, "the sender", "correct target.email.from, or log in"))?;
        for to in &self.to {
            let to = connection.command(Rcpt::new(to.email.clone(), Vec::new())).await;
            to.map_err(|error| self.server.fault(&error, "a recipient", "correct target.email.to, or log in"))?;
        }
        match connection.command(Data).await {
            Ok(reply) if reply.code().severity == Severity::PositiveIntermediate => Ok(()),
            Ok(reply) => Err(Error::passing(format!("it answered {} to DATA", reply.code()))),
            Err(error) => Err(self.server.fault(&error, "to take an email", "check target.email.from and to")),
        }
    }
}

#[async_trait]
impl Handler for Email {
    fn name(&self) -> String {
        self.server.to_string()
    }

    fn identity(&self) -> String {
        format!("smtp://{}:{} {}", self.server.host, self.server.port, list(self.to.iter().map(|to| &to.email)))
    }

    async fn probe(&self) -> Result<()> {
        self.server.connect().await?.abort().await;
        Ok(())
    }

    fn worker(self: Arc<Self>) -> Box<dyn Worker> {
        Box::new(Mailer { email: self, connection: None })
    }
}

struct Mailer {
    email: Arc<Email>,
    /// Only one whose last email was accepted is kept.
    connection: Option<AsyncSmtpConnection>,
}

impl Mailer {
    async fn send(&mut self, content: &[u8]) -> Result<Verdict> {
        let mut connection = match self.connection.take() {
            Some(mut kept) => {
                if kept.test_connected().await {
                    kept
                } else {
                    self.email.server.connect().await?
                }
            }
            None => self.email.server.connect().await?,
        };
        self.email.address(&mut connection).await?;
        // The words of this reply may quote the content.
        Ok(match connection.message(content).await {
            Ok(reply) if reply.code().severity == Severity::PositiveCompletion => {
                self.connection = Some(connection);
                Verdict::Done(Vec::new())
            }
            Ok(reply) => Verdict::Down(format!("answered {}", reply.code()), None),
            Err(error) => match error.status() {
                // The subject 4 of RFC 3463 is the network, and has the sender's daily limit too.
                Some(code) if error.is_permanent() && !error.to_string().contains(": 5.4.") => {
                    Verdict::Refused(format!("answered {code}"))
                }
                Some(code) => Verdict::Down(format!("answered {code}"), None),
                None => Verdict::Down("didn't confirm an email".to_owned(), None),
            },
        })
    }
}

#[async_trait]
impl Worker for Mailer {
    async fn call(&mut self, call: &Call, _: &[Call], limit: Duration) -> Verdict {
        let content = match self.email.compose(call) {
            Ok(content) => content,
            Err(reason) => return Verdict::Refused(reason),
        };
        match timeout(limit, self.send(&content)).await {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(error)) if error.fault == Fault::Passing => Verdict::Down(format!("is away: {}", error.cause), None),
            Ok(Err(error)) => Verdict::Broken(error),
            Err(_) => Verdict::Down(overdue(limit), None),
        }
    }

    async fn close(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            let _ = timeout(QUIT_LIMIT, connection.abort()).await;
        }
    }
}
