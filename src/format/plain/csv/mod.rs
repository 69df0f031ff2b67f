//! CSV: a message is a header and its rows, or only rows if the settings name the columns.
//!
//! Every row has as many cells as there are columns, and every message has a row.

mod head;
mod scan;
#[cfg(test)]
mod tests;
mod write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::head::{Dialect, Head, MOST_TITLE_LINES};
pub use self::scan::{BadQuote, outline};
pub use self::write::writer;
use super::loose::frame::{self, Parse, check_columns, owned};
use super::loose::{Spelling, TextConfig};
use super::{Datum, Decode};
use crate::error::{Error, Result};
use crate::format::Malformed;

/// Those that are found with no setting.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// For CSV.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CsvConfig {
    /// One character, or `tab`. By default a comma is written, and a comma, semicolon, tab or bar is found when
    /// reading.
    pub delimiter: Option<String>,
    /// The columns' names, for rows with no header.
    pub columns: Option<Vec<String>>,
    /// Whether text that a spreadsheet would run is written with an apostrophe before it, and read without. True by
    /// default.
    pub escape_formulas: Option<bool>,
}

impl CsvConfig {
    fn checked(&self) -> Result<(Option<u8>, Option<Vec<String>>)> {
        let delimiter = match self.delimiter.as_deref().map(str::as_bytes) {
            None => None,
            Some(b"tab" | b"\\t") => Some(b'\t'),
            Some(&[byte]) if can_delimit(byte) => Some(byte),
            Some(_) => {
                let remedy = "write tab, or one ASCII character that is no letter, digit, quote or line end";
                return Err(Error::usage("csv.delimiter can't separate cells", remedy));
            }
        };
        self.columns.as_deref().map_or(Ok(()), |names| check_columns(names, "csv.columns"))?;
        Ok((delimiter, self.columns.clone()))
    }
}

fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte)
}

pub fn decoder(config: &CsvConfig, text: &TextConfig) -> Result<Box<dyn Decode>> {
    let (mut dialect, unescapes) = (Dialect::new(config, text)?, config.escape_formulas.unwrap_or(true));
    dialect.spelling.follow_delimiter(b',');
    frame::decoder(Reader { dialect, unescapes, known: None }, text)
}

struct Reader {
    dialect: Dialect,
    unescapes: bool,
    /// The last head, after its text, which the next message is likely to start with.
    known: Option<(String, Head)>,
}

impl Reader {
    fn known(&self, text: &str) -> Option<&Head> {
        self.known.as_ref().filter(|(start, _)| text.starts_with(start)).map(|(_, head)| head)
    }

    fn rows<'a>(&self, head: &'a Head, text: &'a str, rows: &mut Vec<Datum<'a>>) -> Result<(), Malformed> {
        let (mut rest, mut budget, mut count) = (&text[head.length..], frame::budget(), 0);
        while !rest.is_empty() {
            let (start, line) = (rest, outline(rest, head.delimiter)?);
            let record = &start[..start.len() - line.rest.len()];
            rest = scan::past_line_end(line.rest);
            let is_header = match count {
                0 => !rest.is_empty() && head.is_spelled_by(record),
                _ => head.is_repeated_by(record),
            };
            if is_header || head.is_empty(&line) {
                continue;
            }
            count += 1;
            head.check(&line, (count > 1 || !rest.is_empty()).then_some(count))?;
            if count > 1 {
                self.dialect.check_last(head, record, rest)?;
            }
            budget.spend(line.cells)?;
            let mut quotes_all = head.quotes_all;
            if head.header.is_empty() && !line.has_bare {
                scan::record(record, head.delimiter, |cell| quotes_all |= self.dialect.is_overquoted(cell))?;
            }
            rows.push(self.row(head, record, quotes_all)?);
        }
        if count == 0 && !head.header.is_empty() {
            return Err("it has a header and no row: if it is a row, name its columns in source.csv.columns".into());
        }
        Ok(())
    }

    fn row<'a>(&self, head: &'a Head, record: &'a str, quotes_all: bool) -> Result<Datum<'a>, Malformed> {
        let (mut fields, mut names) = (Vec::with_capacity(head.names.len()), head.names.iter());
        scan::record(record, head.delimiter, |cell| {
            let is_literal = cell.is_quoted && !quotes_all;
            let value = match cell.text() {
                text if is_literal && self.unescapes => Datum::Text(write::unescaped(text)),
                text if !is_literal && self.dialect.spelling.is_null(&text) => Datum::Null,
                text => Datum::Text(text),
            };
            // A delimiter at the end of each line makes no column.
            if let Some(name) = names.next().filter(|name| !name.is_made_up || value != Datum::Null) {
                fields.push((name.text.as_str().into(), value));
            }
        })?;
        Ok(Datum::Record(fields))
    }
}

impl Parse for Reader {
    fn study(&mut self, text: &str) {
        if self.known(text).is_none()
            && let Ok(Some(head)) = self.dialect.head(text)
        {
            self.dialect.spelling.follow_delimiter(head.delimiter);
            // With no line end, it may be the start of a longer header.
            let start = &text[..head.length];
            self.known = start.ends_with(['\n', '\r']).then(|| (start.to_owned(), head));
        }
    }

    fn parse<'a>(&'a self, text: &'a str, rows: &mut Vec<Datum<'a>>) -> Result<(), Malformed> {
        if let Some(head) = self.known(text) {
            return self.rows(head, text, rows);
        }
        let Some(head) = self.dialect.head(text)? else { return Ok(()) };
        let mut borrowed = Vec::new();
        self.rows(&head, text, &mut borrowed)?;
        rows.extend(borrowed.into_iter().map(owned));
        Ok(())
    }

    fn spelling(&self) -> &Spelling {
        &self.dialect.spelling
    }
}
