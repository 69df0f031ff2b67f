//! The `init` command. Its file appears whole or not at all, and never in the place of another.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Exit, done_if, print, report};
use crate::config::init::{self, Draft};
use crate::config::without_passwords;
use crate::error::{Error, Result};

const USUAL_FILE: &str = "logwake.toml";
const LARGEST_JSON: u64 = 1 << 20;

#[derive(Args)]
pub struct InitArgs {
    /// Two URLs, as for run, or none for a template. With --from-debezium: only a target, by default the connector's topics
    #[arg(value_name = "SOURCE TARGET")]
    ends: Vec<String>,
    /// Convert this JSON of a Postgres, MySQL or MariaDB connector; - reads standard input
    #[arg(long, value_name = "FILE")]
    from_debezium: Option<PathBuf>,
    /// The file to write, which must not exist; - prints the configuration
    #[arg(long, value_name = "FILE", default_value = USUAL_FILE)]
    output: PathBuf,
}

pub fn init(args: &InitArgs) -> Result<Exit> {
    let file = Some(args.output.as_path()).filter(|path| *path != Path::new("-"));
    let folder = file.and_then(Path::parent).filter(|folder| !folder.as_os_str().is_empty());
    let ends = args.ends.iter().map(|url| if folder.is_some() { init::from_anywhere(url) } else { Ok(url.clone()) });
    let draft = match (&args.from_debezium, &ends.collect::<Result<Vec<_>>>()?[..]) {
        (None, []) => init::template(),
        (None, [source, target]) => init::between(source, target)?,
        (None, _) => {
            let remedy = "give both, as in postgres://app@db/shop duckdb:shop.duckdb, or neither for a template";
            return Err(Error::usage("init takes a source and a target", remedy));
        }
        (Some(json), []) => init::from_debezium(&read(json)?, None)?,
        (Some(json), [target]) => init::from_debezium(&read(json)?, Some(target))?,
        (Some(_), _) => return Err(Error::usage("the connector names the source", "give only a target, or no URL")),
    };
    match file {
        Some(path) => create(path, folder.unwrap_or(Path::new(".")), &draft.text())?,
        None => print(&draft.text()),
    }
    let _ = io::stderr().write_all(report::printable(&advice(&draft, file)).as_bytes());
    Ok(done_if(draft.is_settled()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut json, most) = (Vec::new(), LARGEST_JSON + 1);
    let read = match path == Path::new("-") {
        true => io::stdin().take(most).read_to_end(&mut json),
        false => File::open(path).and_then(|file| file.take(most).read_to_end(&mut json)),
    };
    // What was typed for a path may be a URL with a login, or the JSON itself.
    let remedy = "name a file with one connector's JSON, or pipe that to --from-debezium -";
    match read {
        Ok(size) if size as u64 == most => Err(Error::usage("the connector's JSON is over 1 MiB", remedy)),
        Ok(_) => Ok(json),
        Err(error) => Err(Error::usage(format!("can't read the file of --from-debezium: {error}"), remedy)),
    }
}

fn create(path: &Path, folder: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<File> {
        let mut aside = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        aside.write_all(text.as_bytes())?;
        Ok(aside.persist_noclobber(path)?)
    };
    let shown = without_passwords(&path.to_string_lossy());
    write().map(drop).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::usage(
            format!("{shown} exists, and init replaces no file"),
            "name another with --output FILE, or print the configuration with --output -",
        ),
        kind => {
            Error::usage(format!("can't write {shown}: {kind}"), "give --output a file in a folder that you can write")
        }
    })
}

fn advice(draft: &Draft, file: Option<&Path>) -> Vec<String> {
    let path = file.map_or(USUAL_FILE.into(), Path::to_string_lossy);
    let word = shell_words::quote(&path);
    let mut lines = draft.report();
    lines.push(if file.is_some() { format!("Wrote {path}. Next:") } else { format!("Save this as {path}. Next:") });
    lines.extend(draft.steps().iter().map(|step| format!("  {step}")));
    lines.push(format!("  logwake check --config {word}   # lists the plan, and every problem with its fix"));
    lines.push(format!("  logwake run --config {word}     # copies, then streams until stopped"));
    lines
}
