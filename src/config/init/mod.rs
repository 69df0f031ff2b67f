//! Drafts a configuration file. It holds no secret, and either loads or says what a person must settle first.

mod debezium;
mod draft;
mod secrets;

pub use self::debezium::from_debezium;
pub use self::draft::Draft;
use self::draft::quoted;
use super::connectors::{is_queue, names_file};
use super::{DEFAULT_NAME, Flags, Selection};
use crate::error::{Error, Result};

pub fn template() -> Draft {
    let mut draft = Draft::new(DEFAULT_NAME);
    let password = draft.variable("SOURCE_PASSWORD", "the source's password");
    draft.comment("Or mysql://USER@HOST/DATABASE, or kafka://HOST:PORT/TOPICS.");
    draft.set("source.url", quoted(&format!("postgres://app:{password}@localhost:5432/shop")));
    draft.comment("Or postgres://, mysql://, sqlite:PATH, kafka://HOST:PORT/PREFIX, s3://BUCKET/PATH or a warehouse.");
    draft.set("target.url", quoted("duckdb:shop.duckdb"));
    suggest_choices(&mut draft);
    draft.ask("put your own URLs in source.url and target.url");
    draft
}

/// It has the name that the same URLs have on the command line, and so goes on from that pipeline's checkpoint.
pub fn between(source: &str, target: &str) -> Result<Draft> {
    check_ends(source, target)?;
    let mut draft = Draft::new(DEFAULT_NAME);
    for (end, url) in [("source", source), ("target", target)] {
        let url = secrets::hidden(url, end, &mut draft);
        draft.set(&format!("{end}.url"), quoted(&url));
    }
    if !is_queue(source) {
        suggest_choices(&mut draft);
    }
    Ok(draft)
}

/// A relative path on the command line starts from the working folder, but in a file from the file's.
pub fn from_anywhere(url: &str) -> Result<String> {
    let Some((scheme, path)) = names_file(url).filter(|(_, path)| !matches!(*path, "" | ":memory:")) else {
        return Ok(url.to_owned());
    };
    let lost = |error| Error::stop(format!("can't find the working folder: {error}"), "run init in another");
    Ok(format!("{scheme}:{}", std::env::current_dir().map_err(lost)?.join(path).display()))
}

/// Connects to neither.
fn check_ends(source: &str, target: &str) -> Result<()> {
    let selection = Selection::Urls { source: source.to_owned(), target: target.to_owned() };
    super::pipelines(&selection, &Flags::default()).map(drop).map_err(|mut error| {
        let remedy = error.remedy.take().map(|remedy| remedy + ". ").unwrap_or_default();
        error.with_remedy(remedy + "For an end that needs more than its URL, edit the template of `logwake init`")
    })
}

fn suggest_choices(draft: &mut Draft) {
    draft.comment("Globs over SCHEMA.TABLE; one with ! excludes. By default: every table, and those created later.");
    draft.suggest("tables", r#"["public.*", "!public.audit"]"#);
    draft.comment("initial copies and then streams; only just copies; never just streams.");
    draft.suggest("snapshot", r#""initial""#);
    draft.comment("Columns to hide before the target sees them.");
    draft.suggest(r#"transforms."public.customers""#, r#"{ exclude = ["password"], mask = { phone = "redact" } }"#);
}
