//! The program that an `exec:` URL names. No shell reads its words.

use std::path::Path;
use std::process::Stdio;

use rustix::fs::{Access, access};
use tokio::process::Command;

use crate::error::{Error, Result};

const FORM: &str = "write exec:PROGRAM ARGUMENTS, with a shell's quotes";
/// Where a program is looked for when there is no `PATH`.
const USUAL_PATH: &str = "/bin:/usr/bin";

#[derive(Clone)]
pub struct Program {
    /// For people. The arguments may hold a secret.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Program {
    /// Takes what follows `exec:`.
    pub fn new(line: &str) -> Result<Self> {
        let words = shell_words::split(line).map_err(|_| Error::usage("the command has an unclosed quote", FORM))?;
        let (name, arguments) = words.split_first().ok_or_else(|| Error::usage("the command is empty", FORM))?;
        // It would be shown as the program's name, and may be a password.
        if name.split('/').next().is_some_and(|first| first.contains('=')) {
            return Err(Error::usage("the command starts by setting a variable", "write exec:env NAME=VALUE PROGRAM"));
        }
        Ok(Self { name: name.clone(), arguments: arguments.to_vec() })
    }

    /// Looks for it, and doesn't start it.
    pub fn check(&self) -> Result<()> {
        let folders = std::env::var_os("PATH").unwrap_or(USUAL_PATH.into());
        let runs = |file: &Path| file.is_file() && access(file, Access::EXEC_OK).is_ok();
        let is_found = match self.name.contains('/') {
            true => runs(self.name.as_ref()),
            false => std::env::split_paths(&folders).any(|folder| runs(&folder.join(&self.name))),
        };
        if is_found {
            Ok(())
        } else {
            Err(self.unstartable(&std::io::Error::other("no executable file has that name")))
        }
    }

    /// It has a process group of its own, so that Ctrl-C leaves it to logwake to end it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
        command
    }

    pub fn unstartable(&self, error: &std::io::Error) -> Error {
        Error::stop(
            format!("can't start {}: {error}", self.name),
            "name a program that is executable and in PATH, or give its path; for a pipe, write exec:sh -c '...'",
        )
    }
}
