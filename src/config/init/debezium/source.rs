//! Carries over how a connector reaches its database and where it begins. Its slot is left to it.

use std::net::Ipv6Addr;
use std::num::{NonZeroU8, NonZeroU16};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Conversion, Database};
use crate::config::init::draft::{Effect, literal, quoted};
use crate::error::{Error, Result};

/// What would end a part of a URL, or begin a variable.
const DELIMITERS: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'/').add(b'?').add(b'@').add(b':').add(b'$');

const POSTGRES_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const MYSQL_MODES: [&str; 5] = ["disabled", "preferred", "required", "verify_ca", "verify_identity"];
/// Those of MariaDB's driver.
const MARIADB_MODES: [(&str, &str); 4] =
    [("disable", "disabled"), ("trust", "required"), ("verify-ca", "verify_ca"), ("verify-full", "verify_identity")];

/// What a pipeline would need in order to go on where a Postgres connector stopped.
pub struct Slot {
    pub name: String,
    /// Unless the pipeline has it already.
    pub publication: Option<String>,
}

impl Conversion {
    /// Takes the one database that a MySQL connector reads, if it has just one.
    pub(super) fn source(&mut self, only_schema: Option<&str>) -> Result<()> {
        let escaped = |text: &str| Some(utf8_percent_encode(text, DELIMITERS).to_string());
        let lacks = |setting| Error::usage(format!("the connector has no {setting}"), "add it to the JSON");
        let host = self.text("database.hostname", "SOURCE_HOST", host).ok_or_else(|| lacks("database.hostname"))?;
        let port = self.text("database.port", "SOURCE_PORT", |port| Some(port.parse::<NonZeroU16>().ok()?.to_string()));
        let user = self.text("database.user", "SOURCE_USER", escaped);
        let password = self.secret("database.password", "SOURCE_PASSWORD");
        let (scheme, name) = match self.database {
            // The driver takes what follows a `?` for its parameters, among which may be a password.
            Database::Postgres => {
                let name = self
                    .text("database.dbname", "SOURCE_DATABASE", |name| escaped(name).filter(|_| !name.contains('?')));
                ("postgres", name.ok_or_else(|| lacks("database.dbname"))?)
            }
            Database::MySql => ("mysql", only_schema.and_then(escaped).unwrap_or_default()),
        };
        let [password, port] = [password, port].map(|part| part.map(|part| format!(":{part}")).unwrap_or_default());
        let login = user.unwrap_or_default() + password.as_str();
        let at = if login.is_empty() { "" } else { "@" };
        self.draft.set("source.url", quoted(&format!("{scheme}://{login}{at}{host}{port}/{name}")));
        match self.database {
            Database::Postgres => self.postgres_tls(),
            Database::MySql => self.mysql_parameters(),
        }
        if let Some(count) = self.take_parsed::<NonZeroU8>("snapshot.max.threads") {
            self.draft.set("source.snapshot_connections", count);
        }
        Ok(())
    }

    fn postgres_tls(&mut self) {
        let known = |mode: &str| Some(mode.to_lowercase()).filter(|mode| POSTGRES_MODES.contains(&mode.as_str()));
        if let Some(mode) = self.text("database.sslmode", "SOURCE_SSLMODE", known) {
            self.draft.set("source.properties.sslmode", quoted(&mode));
        }
        for name in ["sslrootcert", "sslcert", "sslkey"] {
            let (setting, variable) = (format!("database.{name}"), format!("SOURCE_{}", name.to_uppercase()));
            if let Some(path) =
                self.text(&setting, &variable, |path| Some(literal(path)).filter(|_| !path.contains('\n')))
            {
                self.draft.set(&format!("source.properties.{name}"), quoted(&path));
                let reason = "the file must be on logwake's machine, as PEM, and a key can't be encrypted";
                self.draft.note(Effect::Differs, &setting, reason);
            }
        }
    }

    fn mysql_parameters(&mut self) {
        let known = |mode: &str| {
            let mode = mode.to_lowercase();
            let mode = MARIADB_MODES.iter().find(|names| names.0 == mode).map_or(mode.as_str(), |names| names.1);
            MYSQL_MODES.contains(&mode).then(|| mode.to_uppercase())
        };
        let mode = self.text("database.ssl.mode", "SOURCE_SSL_MODE", known);
        let is_verified = mode.as_deref().is_some_and(|mode| mode.starts_with("VERIFY") || mode.starts_with('$'));
        let has_store = is_verified && self.take("database.ssl.truststore").is_some();
        let mut files = Vec::new();
        if has_store || mode.as_deref() == Some("VERIFY_CA") {
            files.push((
                "ssl-ca",
                "SOURCE_SSL_CA",
                "the path of a PEM file with the issuer of the server's certificate",
            ));
        }
        if self.take("database.ssl.keystore").is_some() {
            files.push((
                "ssl-cert",
                "SOURCE_SSL_CERT",
                "the path of a PEM file with database.ssl.keystore's certificate",
            ));
            files.push(("ssl-key", "SOURCE_SSL_KEY", "the path of a PEM file with database.ssl.keystore's key"));
        }
        if let Some(mode) = mode {
            self.draft.set("source.properties.ssl-mode", quoted(&mode));
        }
        for (name, variable, meaning) in files {
            let path = self.draft.variable(variable, meaning);
            self.draft.set(&format!("source.properties.{name}"), quoted(&path));
        }
        if let Some(millis) = self.take_parsed::<u32>("connect.timeout.ms") {
            self.draft.set("source.properties.connect-timeout", millis.div_ceil(1000).clamp(1, u16::MAX.into()));
        }
    }

    pub(super) fn slot(&mut self) -> Slot {
        let is_pgoutput = self.take("plugin.name").is_some_and(|plugin| {
            self.draft.note(Effect::Unneeded, "plugin.name", "logwake always reads with pgoutput");
            plugin.eq_ignore_ascii_case("pgoutput")
        });
        if !is_pgoutput {
            self.obstacles.push("a slot that isn't pgoutput's".to_owned());
        }
        let name = self.take("slot.name").inspect(|_| {
            let reason = "logwake makes a slot of its own, so the connector can go on running. Drop the connector's \
                          once you have deleted it, or it keeps log for ever";
            self.draft.note(Effect::Differs, "slot.name", reason);
        });
        let name = literal(name.as_deref().unwrap_or("debezium"));
        let mode = self.take("publication.autocreate.mode").map(|mode| mode.to_lowercase());
        let is_debeziums = matches!(mode.as_deref(), None | Some("all_tables" | "filtered"));
        if is_pgoutput && !is_debeziums {
            let publication = self.text("publication.name", "SOURCE_PUBLICATION", |name| Some(literal(name)));
            self.draft.comment("It chooses tables, rows and columns too. logwake never changes or drops it.");
            self.draft.set("source.publication", quoted(publication.as_deref().unwrap_or("dbz_publication")));
            return Slot { name, publication: None };
        }
        let publication = self.take("publication.name");
        let reason = "logwake makes a publication of its own, for which its role must own the tables. If somebody has \
                      narrowed the connector's to some tables, rows or columns, name that in source.publication";
        if mode.is_some() {
            self.draft.note(Effect::Differs, "publication.autocreate.mode", reason);
        }
        if is_pgoutput || publication.is_some() {
            // Unless it keeps that one to its own list of tables, Debezium takes it as it finds it.
            let may_be_narrowed = is_pgoutput && publication.is_some() && mode.as_deref() != Some("filtered");
            let effect = if may_be_narrowed { Effect::Unsettled } else { Effect::Differs };
            self.draft.note(effect, "publication.name", reason);
        }
        Slot { name, publication: Some(literal(publication.as_deref().unwrap_or("dbz_publication"))) }
    }

    /// Gives logwake's mode, unless that is its default.
    pub(super) fn snapshot(&mut self) -> Option<&'static str> {
        let (mode, effect, reason) = match self.take("snapshot.mode")?.to_lowercase().as_str() {
            "initial" | "exported" => return None,
            "initial_only" => (Some("only"), Effect::Differs, "each run copies the tables again"),
            "never" | "no_data" | "schema_only" => (
                Some("never"),
                Effect::Differs,
                "logwake streams from its own first start, not from the connector's offset, and the target gets only \
                 rows that change. Remove `snapshot` to copy the others too",
            ),
            "always" | "when_needed" => (
                None,
                Effect::Differs,
                "logwake copies at its first start. If the log is lost it stops, until `logwake resync` has it copy again",
            ),
            _ => (None, Effect::Unsettled, "logwake has no such mode. Set `snapshot` to initial, only or never"),
        };
        self.draft.note(effect, "snapshot.mode", reason);
        mode
    }
}

/// Postgres's driver also takes a list of hosts with their ports.
fn host(name: &str) -> Option<String> {
    match name.parse::<Ipv6Addr>() {
        Ok(_) => Some(format!("[{name}]")),
        Err(_) => super::is_hosts(name).then(|| name.to_owned()),
    }
}
