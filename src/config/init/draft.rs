//! A configuration in the making, and its text.
//!
//! Outside text stays on its own line, in a TOML string or in a comment. Each unsettled note puts a key at the top of
//! the file that no configuration has, so no command, flag or variable gets past it until a person deletes that line.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::config::file::UNSETTLED;
use crate::sql::list;

const WIDTH: usize = 116;

const OPENING: &str = "\
# logwake's configuration. docs/configuration.md has every key.
# ${NAME} gives a variable's value and ${file:PATH} a file's, so no secret needs to be here.
";

const SERVING: &str = r#"
# For `logwake serve`: catch up at these times instead of streaming. Cron in UTC, or an interval such as "15m".
# schedule = "0 3 * * *"

# `logwake serve` runs the pipelines under a supervisor, with an HTTP API, a console and metrics.
# Changing anything through them needs the token, of 16 characters or more. LOGWAKE_TOKEN can give it too.
# [serve]
# listen = "127.0.0.1:8470"
# token = "${file:/run/secrets/logwake_token}"
"#;

/// What follows from a connector's setting that wasn't carried over as it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Other tables, columns, rows or values could reach the target, or less safely.
    Unsettled,
    Differs,
    Unneeded,
}

impl Effect {
    fn heading(self) -> &'static str {
        match self {
            Self::Unsettled => {
                "To settle. logwake refuses the file until you have dealt with each, and deleted its line:"
            }
            Self::Differs => "What logwake does differently:",
            Self::Unneeded => "Left out, since logwake has no need of them:",
        }
    }
}

pub struct Draft {
    name: String,
    /// Those of the pipeline's table.
    lines: Vec<String>,
    /// Each with what to set it to.
    variables: BTreeMap<String, String>,
    requests: Vec<String>,
    /// From a reason to the settings that it is given for.
    notes: BTreeMap<(Effect, String), Vec<String>>,
}

impl Draft {
    pub(super) fn new(name: &str) -> Self {
        let (lines, variables, requests, notes) = Default::default();
        Self { name: name.to_owned(), lines, variables, requests, notes }
    }

    /// Takes both as TOML.
    pub(super) fn set(&mut self, key: &str, value: impl Display) {
        self.lines.push(format!("{key} = {value}"));
    }

    /// Sets it in a comment.
    pub(super) fn suggest(&mut self, key: &str, value: impl Display) {
        self.lines.push(format!("# {key} = {value}"));
    }

    /// Opens a paragraph.
    pub(super) fn comment(&mut self, text: &str) {
        self.lines.extend((!self.lines.is_empty()).then(String::new));
        self.lines.extend(wrapped(text, "# ", "# "));
    }

    /// Gives the text that stands for its value.
    pub(super) fn variable(&mut self, name: &str, meaning: &str) -> String {
        let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
        self.variables.entry(name.clone()).or_insert_with(|| meaning.to_owned());
        format!("${{{name}}}")
    }

    pub(super) fn ask(&mut self, step: &str) {
        self.requests.push(step.to_owned());
    }

    pub(super) fn note(&mut self, effect: Effect, setting: &str, reason: &str) {
        let settings = self.notes.entry((effect, reason.to_owned())).or_default();
        if settings.last().is_none_or(|last| last != setting) {
            settings.push(setting.to_owned());
        }
    }

    pub fn is_settled(&self) -> bool {
        self.noted(Effect::Unsettled).next().is_none()
    }

    /// What to do before the first `check`.
    pub fn steps(&self) -> Vec<String> {
        let settle = (!self.is_settled()).then(|| "settle what is marked UNSETTLED in the file".to_owned());
        let set = self.variables.iter().map(|(name, meaning)| format!("export {name}=...   # {}", visible(meaning)));
        settle.into_iter().chain(self.requests.iter().cloned()).chain(set).collect()
    }

    /// The notes, for a terminal.
    pub fn report(&self) -> Vec<String> {
        let sections = [Effect::Unsettled, Effect::Differs, Effect::Unneeded].map(|effect| self.section(effect, ""));
        sections.concat()
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        if !self.variables.is_empty() {
            lines.push("# Set these in logwake's environment:".to_owned());
            let described = self.variables.iter().map(|(name, meaning)| format!("{name}: {meaning}"));
            lines.extend(described.flat_map(|variable| wrapped(&variable, "# - ", "#   ")));
        }
        lines.push(String::new());
        lines.extend((!self.is_settled()).then(|| format!("# {}\n", Effect::Unsettled.heading())));
        for (number, note) in (1..).zip(self.noted(Effect::Unsettled)) {
            lines.extend(wrapped(&note, "# ", "# "));
            lines.push(format!(
                "\"{UNSETTLED} {number}: do what the comment above says, then delete this line\" = true\n"
            ));
        }
        lines.push("# The pipeline finds its checkpoint by this name, so keep it.".to_owned());
        lines.push(format!("[pipelines.{}]", key(&self.name)));
        lines.extend(self.lines.iter().cloned());
        lines.push(SERVING.to_owned());
        lines.extend([Effect::Differs, Effect::Unneeded].into_iter().flat_map(|effect| self.section(effect, "# ")));
        format!("{OPENING}{}\n", lines.join("\n").trim_end())
    }

    fn noted(&self, effect: Effect) -> impl Iterator<Item = String> {
        let notes = self.notes.iter().filter(|((own, _), _)| *own == effect);
        let mut notes: Vec<_> = notes.map(|((_, reason), settings)| format!("{}: {reason}.", list(settings))).collect();
        notes.sort();
        notes.into_iter()
    }

    fn section(&self, effect: Effect, margin: &str) -> Vec<String> {
        let (first, later) = (format!("{margin}- "), format!("{margin}  "));
        let notes: Vec<_> = self.noted(effect).flat_map(|note| wrapped(&note, &first, &later)).collect();
        if notes.is_empty() {
            return notes;
        }
        [vec![format!("{margin}{}", effect.heading())], notes, vec![String::new()]].concat()
    }
}

/// For a value, in which `${` would begin a variable. A key has no variables.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// JSON's strings are TOML's once every control character is escaped, and unlike the TOML library's they keep to one line.
pub fn quoted(text: &str) -> String {
    visible(&serde_json::Value::from(text).to_string())
}

pub fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.to_owned() } else { quoted(name) }
}

pub fn literals<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    let items: Vec<_> = texts.into_iter().map(|text| quoted(&literal(text))).collect();
    match list(&items) {
        line if line.len() < WIDTH / 2 => format!("[{line}]"),
        _ => format!("[\n  {},\n]", items.join(",\n  ")),
    }
}

fn visible(text: &str) -> String {
    let shown = |character: char| match character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.to_string(),
    };
    text.chars().map(shown).collect()
}

/// Takes the margins of the first line and of the others.
fn wrapped(text: &str, first: &str, later: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in visible(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(format!("{later}{word}")),
            None => lines.push(format!("{first}{word}")),
        }
    }
    lines
}
