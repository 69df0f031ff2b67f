//! Runs OpenSSH's client, for its keys, agents and configuration. It never asks a person, nor takes a host key that is new.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::location::Server;
use crate::client::address::Address;
use crate::client::temporary;
use crate::error::{Error, Result};

/// They win over the user's own configuration.
const OPTIONS: [&str; 11] = [
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "ControlPath=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "NumberOfPasswordPrompts=1",
    "ServerAliveInterval=15",
    "LogLevel=ERROR",
];
/// ssh takes a password only from a terminal or a program. This one holds no secret.
const ASKPASS: &str = "#!/bin/sh\nprintf '%s\\n' \"$LOGWAKE_SSH_PASSWORD\"\n";
const MOST_COMPLAINT_BYTES: u64 = 16 << 10;

pub struct Ssh {
    pub server: Server,
    key: Option<String>,
    known_hosts: Option<String>,
}

/// Dropping it ends the connection.
pub struct Tunnel {
    pub process: Child,
    askpass: Option<TempPath>,
}

fn askpass() -> std::io::Result<TempPath> {
    let mut file = NamedTempFile::new()?;
    file.write_all(ASKPASS.as_bytes())?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o700))?;
    Ok(file.into_temp_path())
}

/// As an option of ssh takes it.
fn quoted(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

impl Ssh {
    pub fn new(address: &mut Address, form: &str) -> Result<Self> {
        let server = Server::new(address, form)?;
        Ok(Self { server, key: address.take("private_key_file"), known_hosts: address.take("known_hosts_file") })
    }

    pub fn start_sftp(&self) -> Result<Tunnel> {
        let Server { host, port, user, password } = &self.server;
        let mut options = Vec::from(OPTIONS.map(String::from));
        options.extend(port.map(|port| format!("Port={port}")));
        options.extend(self.known_hosts.as_deref().map(|file| format!("UserKnownHostsFile={}", quoted(file))));
        match (&self.key, password) {
            (Some(key), _) => options.extend([format!("IdentityFile={}", quoted(key)), "IdentitiesOnly=yes".into()]),
            (None, Some(_)) => options.push("PreferredAuthentications=password,keyboard-interactive".into()),
            (None, None) => {}
        }
        options.push(format!("BatchMode={}", if password.is_some() { "no" } else { "yes" }));

        let mut command = Command::new("ssh");
        command.args(options.iter().flat_map(|option| ["-o", option]));
        command.args(user.iter().flat_map(|user| ["-l", user])).args(["-T", "-x", "-s", "--", host, "sftp"]);
        let askpass = password.as_ref().map(|_| askpass()).transpose().map_err(temporary::unusable)?;
        if let Some((program, password)) = askpass.as_ref().zip(password.as_ref()) {
            command.env("SSH_ASKPASS", program).env("SSH_ASKPASS_REQUIRE", "force");
            command.env("LOGWAKE_SSH_PASSWORD", password);
        }
        // In a group of its own, it outlasts Ctrl-C for the last commit.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let process = (command.spawn()).map_err(|error| {
            Error::stop(format!("can't run ssh: {error}"), "install OpenSSH's client, 8.4 or later")
        })?;
        Ok(Tunnel { process, askpass })
    }
}

impl Tunnel {
    /// Lets go of what only the login needs.
    pub fn opened(mut self) -> Self {
        (self.askpass, self.process.stderr) = (None, None);
        self
    }

    /// Why it gave no session.
    pub async fn complaint(mut self) -> Error {
        let mut text = Vec::new();
        if let Some(errors) = self.process.stderr.take() {
            let _ = errors.take(MOST_COMPLAINT_BYTES).read_to_end(&mut text).await;
        }
        let text = String::from_utf8_lossy(&text);
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        let last = lines.get(lines.len().saturating_sub(3)..).unwrap_or_default().join(" ");
        let cause = format!("ssh gave no session: {last:.500}");
        if text.contains("Host key verification failed") {
            let remedy = "add the server's key to ~/.ssh/known_hosts, or to a file that known_hosts_file names; \
                ssh-keyscan prints it, and its owner can confirm it";
            Error::stop(cause, remedy)
        } else if ["Permission denied", "authentication failures"].iter().any(|words| text.contains(words)) {
            Error::stop(cause, "check the user, and the password or private_key_file")
        } else {
            Error::passing(cause).with_remedy("check its host and its port, and that it serves SFTP")
        }
    }
}
