//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::change::TablePatterns;
use crate::config::{Flags, Look, Selection};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::source::SnapshotMode;
use crate::sql::keeping::WriteMode;

const EXAMPLES: &str = "\
Examples:
  logwake check postgres://app@db/shop duckdb:shop.duckdb
  logwake run postgres://app@db/shop duckdb:shop.duckdb
  logwake run postgres://app@db/shop postgres://dw/dw --tables 'public.*,!public.audit' --once
  logwake run mysql://app@db/shop kafka://broker:9092/shop
  logwake run 'kafka://broker:9092/shop.*' postgres://dw/dw
  logwake run kafka://broker:9092/clicks duckdb:web.duckdb --format json
  logwake run rabbitmq://app@mq/orders kafka://broker:9092/orders
  logwake serve --config logwake.toml
  logwake verify postgres://app@db/shop duckdb:shop.duckdb --repair

Exit status: 0 done, 1 needs a person, 2 wrong usage, 3 a --once run that did not finish.";

/// Copies a live database and keeps the copy equal.
#[derive(Parser)]
#[command(name = "logwake", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How logs are written to standard error
    #[arg(long, global = true, value_enum, default_value = "text", env = "LOGWAKE_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Copy the tables, then stream their changes until stopped
    Run {
        #[command(flatten)]
        pipelines: PipelineArgs,
        /// Stop when all that the source held at the start is committed at the target
        #[arg(long)]
        once: bool,
        /// Serve /metrics, /healthz, /api/pipelines and the console at this address, such as 127.0.0.1:8470
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Run many pipelines under a supervisor, with the HTTP API and the console
    Serve {
        /// Take pipelines and settings from this file, and follow its changes
        #[arg(long, value_name = "FILE", default_value = "logwake.toml")]
        config: PathBuf,
        /// The address to serve at [default: serve.listen, else 127.0.0.1:8470]
        #[arg(long, value_name = "ADDR", env = "LOGWAKE_LISTEN")]
        listen: Option<String>,
    },
    /// Exit with status 0 if a logwake answers at an address, for a container's health check
    Health {
        /// The address that it serves at
        #[arg(long, value_name = "ADDR", env = "LOGWAKE_LISTEN", default_value = crate::serve::USUAL_ADDRESS)]
        listen: String,
    },
    /// List the planned tables and every problem at both ends, changing nothing
    Check {
        #[command(flatten)]
        pipelines: PipelineArgs,
    },
    /// Show how far a pipeline is, and every logwake slot on its source
    Status {
        #[command(flatten)]
        pipelines: PipelineArgs,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Compare a source database with its copy while both change, and list the keys that differ
    Verify {
        #[command(flatten)]
        pipelines: PipelineArgs,
        /// Mend the rows that differ
        #[arg(long)]
        repair: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Have the --tables copied again, or else all, by the running pipeline or at its next start
    Resync {
        #[command(flatten)]
        pipelines: PipelineArgs,
    },
    /// Apply the dead letters whose rows have had no newer change
    Replay {
        #[command(flatten)]
        pipelines: PipelineArgs,
    },
    /// Finish a migration: catch up, verify, and move the target's sequences on
    Cutover {
        #[command(flatten)]
        pipelines: PipelineArgs,
    },
    /// Remove a pipeline's state, and the slot and publication that logwake made; the data stays
    Drop {
        #[command(flatten)]
        pipelines: PipelineArgs,
        /// Remove this slot from SOURCE, with no target
        #[arg(long, value_name = "NAME", conflicts_with = "config")]
        slot: Option<String>,
        /// Confirm; a dropped pipeline can only start over with a new copy
        #[arg(long)]
        yes: bool,
    },
    /// List the tables, topics or queues that a source has
    Discover {
        #[command(flatten)]
        end: EndArgs,
    },
    /// Print a queue's or a file's first messages, decoded, as lines of JSON, and leave them there
    Peek {
        #[command(flatten)]
        end: EndArgs,
        /// How many messages to print
        #[arg(long, short = 'n', default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
        count: u16,
    },
    /// Write a commented configuration: a template, or one for two URLs or for a Debezium connector
    Init(super::init::InitArgs),
    /// Print the script that completes logwake's commands and flags in a shell
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
    /// Print the manual page; read it with: logwake man | man -l -
    Man,
}

#[derive(Args)]
pub struct EndArgs {
    /// A source's URL. With --config: a connection's name
    #[arg(value_name = "URL | NAME")]
    end: String,
    /// Take the connection from this file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How the messages are written [default: by a file's extension, else json]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Set any key of a source, such as source.registry.url=URL
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl EndArgs {
    pub fn look(&self) -> Look<'_> {
        let flags = Flags { format: self.format, settings: self.set.clone(), ..Flags::default() };
        Look { name: &self.end, file: self.config.as_deref(), flags }
    }
}

#[derive(Args)]
pub struct PipelineArgs {
    /// Two URLs, such as postgres://..., mysql://... or kafka://...; either may be file:PATH, s3://...,
    /// exec:COMMAND or -, and a target duckdb:PATH, sqlite:PATH or a service's. With --config: pipeline names
    #[arg(value_name = "SOURCE TARGET | NAME")]
    pub ends: Vec<String>,
    /// Take pipelines from this file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Tell apart pipelines that share both ends
    #[arg(long)]
    pub name: Option<String>,
    /// Globs over SCHEMA.TABLE, with ! to exclude; on verify, resync and replay they narrow the command [default: every table]
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    tables: Option<Vec<String>>,
    /// Whether to copy the rows that the tables hold at first [default: initial]
    #[arg(long, value_enum, value_name = "MODE")]
    snapshot: Option<SnapshotMode>,
    /// How changes land in a database [default: merge; append for plain messages]
    #[arg(long, value_enum, value_name = "MODE")]
    write: Option<WriteMode>,
    /// How a queue's or a file's messages are written [default: debezium-json; raw from queue to queue]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Set any configuration key, such as target.existing=replace
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl PipelineArgs {
    pub fn selection(&self) -> Result<Selection> {
        match (&self.config, &self.ends[..]) {
            (Some(path), names) => Ok(Selection::File { path: path.clone(), names: names.to_vec() }),
            (None, [source, target]) => Ok(Selection::Urls { source: source.clone(), target: target.clone() }),
            (None, _) => Err(Error::usage(
                "a pipeline needs a source and a target",
                "give both URLs, as in postgres://app@db/shop duckdb:shop.duckdb, or use --config FILE",
            )),
        }
    }

    pub fn flags(&self) -> Flags {
        Flags {
            name: self.name.clone(),
            tables: self
                .tables
                .as_ref()
                .map(|patterns| patterns.iter().map(|pattern| pattern.trim().to_owned()).collect()),
            snapshot: self.snapshot,
            format: self.format,
            write: self.write,
            settings: self.set.clone(),
        }
    }

    /// For a command that --tables narrows: the pipelines' flags, and the tables.
    pub fn narrowed(&self) -> Result<(Flags, TablePatterns)> {
        let mut flags = self.flags();
        let tables = TablePatterns::new(&flags.tables.take().unwrap_or_default())?;
        Ok((flags, tables))
    }

    /// The command that drops one of these pipelines, fit to paste into a shell, with no password.
    pub fn drop_command(&self, pipeline: &str) -> String {
        let mut words = vec!["logwake".to_owned(), "drop".to_owned(), "--yes".to_owned()];
        if let Some(path) = &self.config {
            words.extend(["--config".to_owned(), path.display().to_string()]);
        }
        match (&self.config, &self.name) {
            (Some(_), None) => words.push(pipeline.to_owned()),
            _ => words.extend(self.ends.iter().cloned()),
        }
        words.extend(self.name.iter().map(|name| format!("--name={name}")));
        let format = self.format.filter(|format| !format.is_debezium()).and_then(|format| format.to_possible_value());
        words.extend(format.map(|format| format!("--format={}", format.get_name())));
        let says_where = |setting: &&String| {
            let is_secret = ["password=", "secret=", "connection_string=", ".key.pem=", ".config="]
                .iter()
                .any(|key| setting.contains(key));
            [".url=", ".properties.", ".service=", ".state=", ".format=", ".email.from=", ".email.to="]
                .iter()
                .any(|key| setting.contains(key))
                && !is_secret
        };
        words.extend(self.set.iter().filter(says_where).map(|setting| format!("--set={setting}")));
        let quoted = words.iter().map(|word| shell_words::quote(&crate::config::without_passwords(word)).into_owned());
        crate::sql::joined(quoted, " ")
    }
}
