//! Shell completions and the manual page. Both come from the command line's own definition, so they can't fall behind it.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::Cli;
use super::{Exit, print};
use crate::error::{Error, Result};

const DESCRIPTION: [&str; 2] = [
    "logwake copies a Postgres, MySQL or MariaDB database into another database, a warehouse, a queue, files or a \
     service, and then streams its changes there. It also applies Debezium's topics, and moves plain messages.",
    "A pipeline is a SOURCE and a TARGET, each a URL, or is named in the TOML file of --config. Results go to standard \
     output, and logs to standard error.",
];

const ENVIRONMENT: [(&str, &str); 9] = [
    ("LOGWAKE_LOG", "The level of the logs: error, warn or info, which is the default."),
    ("LOGWAKE_LOG_FORMAT", "Stands for --log-format."),
    ("LOGWAKE_LISTEN", "Stands for --listen on serve and health."),
    ("LOGWAKE_TOKEN", "The token of the HTTP API, unless the file has serve.token."),
    ("LOGWAKE_DUCKDB", "DuckDB's library. By default it is looked for beside the binary, and then in the system."),
    ("PGPASSWORD, PGHOST, PGSERVICE, ...", "What a Postgres URL leaves out, as in libpq. They apply to both ends."),
    ("MYSQL_PWD, MYSQL_HOST, MYSQL_TCP_PORT", "What a MySQL URL leaves out. They apply to both ends."),
    ("XDG_STATE_HOME", "Its folder logwake has the checkpoints that a target can't hold. By default, ~/.local/state."),
    ("TMPDIR", "Where large transactions and standard input wait."),
];

const STATUSES: [(&str, &str); 4] = [
    ("0", "Done, or a stream that was told to stop."),
    (
        "1",
        "Needs a person. That includes a failed check, a difference that verify finds, and what init left unsettled.",
    ),
    ("2", "Wrong usage or configuration."),
    ("3", "A --once run or a one-shot copy that was interrupted, or a --once run out of retries."),
];

type Section = fn(&Man, &mut dyn Write) -> io::Result<()>;

pub fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "logwake", &mut script);
    print(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}

pub fn man() -> Result<Exit> {
    let logwake = Cli::command().subcommand_value_name("command");
    let mut page = Roff::new().render();
    page += &rendered(&logwake, Man::render_title)?;
    // A flag or a column's name that is hyphenated can't be searched for or pasted.
    page += ".nh\n.ad l\n";
    page += &rendered(&logwake, Man::render_name_section)?;
    page += &rendered(&logwake, Man::render_synopsis_section)?;
    page += ".SH DESCRIPTION\n";
    page.extend(DESCRIPTION.map(paragraph));
    page += &rendered(&logwake, Man::render_options_section)?;
    page += ".SH COMMANDS\n";
    for command in logwake.get_subcommands() {
        page += &subsection(command)?;
    }
    page += &definitions("ENVIRONMENT", &ENVIRONMENT);
    page += &paragraph("In a configuration file, ${NAME} gives the value of any variable.");
    page += &definitions("EXIT STATUS", &STATUSES);
    page += &examples(&logwake);
    print(&page);
    Ok(Exit::Done)
}

/// The library gives each command a page of its own, whose headings have no place within another.
fn subsection(command: &Command) -> Result<String> {
    let name = command.get_name();
    let alone = command.clone().bin_name(format!("logwake {name}")).disable_help_flag(true);
    let body = |section| {
        let text = rendered(&alone, section)?;
        Result::<String>::Ok(text.split_inclusive('\n').filter(|line| !line.starts_with(".SH ")).collect())
    };
    let (synopsis, about) = (body(Man::render_synopsis_section)?, body(Man::render_description_section)?);
    Ok(format!(".SS {name}\n{synopsis}.PP\n{about}{}", body(Man::render_options_section)?))
}

/// Without the definitions that the library puts before every section.
fn rendered(command: &Command, section: Section) -> Result<String> {
    let mut text = Vec::new();
    section(&Man::new(command.clone()), &mut text).map_err(Error::unexpected)?;
    Ok(String::from_utf8_lossy(&text).replacen(&Roff::new().render(), "", 1))
}

fn paragraph(text: &str) -> String {
    Roff::new().control("PP", []).text([roman(text)]).to_roff()
}

fn definitions(heading: &str, terms: &[(&str, &str)]) -> String {
    let mut roff = Roff::new();
    roff.control("SH", [heading]);
    for &(term, meaning) in terms {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    roff.to_roff()
}

fn examples(logwake: &Command) -> String {
    let (mut roff, help) = (Roff::new(), logwake.get_after_help().map(ToString::to_string).unwrap_or_default());
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in help.lines().map(str::trim).filter(|line| line.starts_with("logwake ")) {
        roff.text([roman(example)]);
    }
    // Only `render` keeps an apostrophe fit to paste into a shell.
    roff.control("fi", []).render().replacen(&Roff::new().render(), "", 1)
}
