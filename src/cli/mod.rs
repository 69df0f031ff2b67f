//! Arguments in; results, logs and an exit status out.

mod args;
mod audit;
mod init;
mod logs;
mod manual;
mod progress;
mod report;
mod run;
mod signals;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command, PipelineArgs};
use self::logs::Console;
use crate::config::{self, Catalog, without_passwords};
use crate::error::{Error, Fault, Result};
use crate::pipeline::{Pipeline, Until, manage};
use crate::queue::peek;
use crate::serve;
use crate::verify::{self, Mending};

/// Each pipeline into DuckDB keeps one for itself.
const MOST_THREADS: usize = 4096;

/// In rising order of what is reported when pipelines end differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Unfinished,
    NeedsPerson,
    Usage,
}

pub fn main() -> ExitCode {
    let exit = match Cli::try_parse() {
        Ok(cli) => {
            let console = logs::start(cli.log_format);
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.enable_all().max_blocking_threads(MOST_THREADS).build().map_err(Error::unexpected);
            let exit = runtime.and_then(|runtime| {
                let exit = runtime.block_on(execute(cli.command, &console));
                // A statement that is still running at the target must not delay the exit.
                runtime.shutdown_background();
                exit
            });
            exit.unwrap_or_else(|error| fail(&error))
        }
        Err(error) if error.use_stderr() => {
            let typed = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
            let message = typed.fold(error.to_string(), |message, typed| {
                // Clap repeats either the whole argument or what follows its first '='.
                let parts = [typed.as_str(), typed.split_once('=').unwrap_or_default().1];
                parts
                    .iter()
                    .filter(|part| part.contains(['@', '=']))
                    .fold(message, |message, part| message.replace(part, &without_passwords(part)))
            });
            let _ = write!(std::io::stderr(), "{message}");
            Exit::Usage
        }
        Err(help) => {
            let _ = help.print();
            Exit::Done
        }
    };
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::NeedsPerson => 1,
        Exit::Usage => 2,
        Exit::Unfinished => 3,
    })
}

async fn execute(command: Command, console: &Console) -> Result<Exit> {
    match command {
        Command::Run { pipelines, once, listen } => {
            run::run(&pipelines, if once { Until::CaughtUp } else { Until::Stopped }, listen, console).await
        }
        Command::Serve { config, listen } => {
            serve::serve(&config, listen, signals::stop()?, signals::reloads()?).await.map(|()| Exit::Done)
        }
        Command::Health { listen } => serve::probe(&listen).await.map(|()| Exit::Done),
        Command::Check { pipelines } => {
            let mut exit = Exit::Done;
            for pipeline in load(&pipelines)? {
                let check = manage::check(&pipeline).await;
                print(&report::check(&pipeline.name, &check));
                exit = check.findings.problems.iter().map(exit_for).fold(exit, Exit::max);
            }
            Ok(exit)
        }
        Command::Status { pipelines, json } => {
            let mut errors = Vec::new();
            let statuses = manage::statuses(&load(&pipelines)?, &mut errors).await;
            print(&if json {
                serde_json::to_string_pretty(&statuses).map_err(Error::unexpected)? + "\n"
            } else {
                report::statuses(&statuses)
            });
            Ok(errors.iter().map(fail).fold(Exit::Done, Exit::max))
        }
        Command::Verify { pipelines, repair, json } => {
            let ((flags, tables), mut reports) = (pipelines.narrowed()?, Vec::new());
            for route in config::routes(&pipelines.selection()?, &flags)? {
                let report =
                    verify::verify(&route, &tables, if repair { Mending::Repair } else { Mending::Report }).await?;
                if report.tables.is_empty() {
                    continue;
                }
                if !json {
                    print(&audit::verified(&report));
                }
                reports.push(report);
            }
            if reports.is_empty() {
                return Err(manage::no_such_table());
            }
            if json {
                print(&(serde_json::to_string_pretty(&reports).map_err(Error::unexpected)? + "\n"));
            }
            Ok(done_if(reports.iter().all(|report| report.equal)))
        }
        Command::Resync { pipelines } => {
            let ((flags, tables), mut count) = (pipelines.narrowed()?, 0);
            for pipeline in config::pipelines(&pipelines.selection()?, &flags)? {
                let marked = manage::resync(&pipeline, &tables).await?;
                let line =
                    |table| format!("{table} will be copied again, by the running pipeline or at its next start");
                print(&report::printable(&Vec::from_iter(marked.iter().map(line))));
                count += marked.len();
            }
            if count == 0 { Err(manage::no_such_table()) } else { Ok(Exit::Done) }
        }
        Command::Replay { pipelines } => {
            let ((flags, tables), mut is_done) = (pipelines.narrowed()?, true);
            for pipeline in config::pipelines(&pipelines.selection()?, &flags)? {
                let outcomes = manage::replay(&pipeline, &tables).await?;
                print(&audit::replayed(&outcomes));
                is_done &= outcomes.iter().all(|(_, outcome)| outcome.refused.is_empty());
            }
            Ok(done_if(is_done))
        }
        Command::Cutover { pipelines } => {
            let mut is_ready = true;
            for route in config::routes(&pipelines.selection()?, &pipelines.flags())? {
                let cutover = verify::cutover(&route).await?;
                print(&audit::cut_over(&cutover));
                is_ready &= cutover.report.equal;
            }
            Ok(done_if(is_ready))
        }
        Command::Discover { end } => {
            let listed = match end.look().catalog()? {
                Catalog::Queues(dial) => {
                    Vec::from_iter(dial.dial().await?.list().await?.into_iter().map(|queue| (queue.name, queue.detail)))
                }
                Catalog::Tables(source) => {
                    manage::tables(source.as_ref()).await?.iter().map(|table| report::outline(table)).collect()
                }
            };
            print(&report::listing(listed));
            Ok(Exit::Done)
        }
        Command::Peek { end, count } => {
            let lines = peek::peek(&end.look().peeking()?, count.into()).await?;
            if lines.is_empty() {
                tracing::info!("there is no message")
            } else {
                print(&(lines.join("\n") + "\n"))
            }
            Ok(Exit::Done)
        }
        Command::Init(args) => init::init(&args),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
        Command::Drop { yes: false, .. } => Err(Error::usage(
            "a dropped pipeline can't resume, so drop must be confirmed",
            "add --yes; the data at the target stays",
        )),
        Command::Drop { pipelines, slot: Some(slot), .. } => {
            let [source] = &pipelines.ends[..] else {
                return Err(Error::usage(
                    "--slot takes a source and no target",
                    "write: logwake drop SOURCE --slot NAME --yes",
                ));
            };
            let removed = config::source_at(source)?.connect().await?.remove_slot(&slot).await?;
            print(&report::removed(&removed, &format!("the source has no slot {slot}")));
            Ok(Exit::Done)
        }
        Command::Drop { pipelines, .. } => {
            for pipeline in load(&pipelines)? {
                let absent = format!(
                    "the target has no pipeline {} of this source; `logwake status` lists the source's slots",
                    pipeline.name
                );
                print(&report::removed(&manage::remove(&pipeline).await?, &absent));
            }
            Ok(Exit::Done)
        }
    }
}

fn done_if(is_done: bool) -> Exit {
    if is_done { Exit::Done } else { Exit::NeedsPerson }
}

fn load(args: &PipelineArgs) -> Result<Vec<Pipeline>> {
    config::pipelines(&args.selection()?, &args.flags())
}

/// A reader that has closed the pipe wants no more.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

fn fail(error: &Error) -> Exit {
    tracing::error!("{error}");
    exit_for(error)
}

fn exit_for(error: &Error) -> Exit {
    if matches!(error.fault, Fault::Usage | Fault::Forbidden) { Exit::Usage } else { Exit::NeedsPerson }
}
