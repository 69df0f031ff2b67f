//! Rows as lines of JSON, CSV, XML or fixed-length text, spelled as plain messages are.

use std::sync::Arc;

use super::Shape;
use crate::change::fold::Columns;
use crate::change::{Column, Declared, Kind};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::plain::loose::Charset;
use crate::format::plain::{Choice, Codec, Datum, Encode, Fields, rows};
use crate::sql::keeping::UNCHANGED;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Json,
    Csv,
    /// The settings name its columns, so it has no header.
    BareCsv,
    Xml,
    Fixed {
        has_null_word: bool,
    },
}

pub struct Lines {
    shape: Arc<Shape>,
    style: Style,
    /// It writes UTF-8.
    encoder: Box<dyn Encode>,
    charset: Charset,
}

impl Lines {
    pub fn new(shape: &Arc<Shape>, codec: &Codec) -> Result<Self> {
        let (mut in_utf8, table) = (codec.of_pieces(), &shape.written);
        let style = match &mut in_utf8.choice {
            Choice::Csv(config) if config.columns.is_some() => Style::BareCsv,
            Choice::Csv(config) => {
                config.columns = Some(table.columns.iter().map(|column| column.name.clone()).collect());
                Style::Csv
            }
            Choice::Xml(_) => Style::Xml,
            Choice::Fixed(_) => Style::Fixed {
                has_null_word: codec.text.nulls.iter().flatten().next().is_some_and(|word| !word.is_empty()),
            },
            _ => Style::Json,
        };
        let writer = in_utf8.writer(false).map_err(|_| {
            let reason = "it has too many columns for CSV, or two whose names differ only in letter case";
            shape.unfit(reason.into(), "rename one with a transform, or choose another target.format")
        })?;
        let encoder = writer.plan(&table.name.name, &rows::type_of(table)).map_err(|reason| refusal(shape, reason))?;
        let lines = Self { shape: shape.clone(), style, encoder, charset: Charset::new(&codec.text)? };
        // Finds a column that the settings have no place for.
        let named = table.columns.iter().filter(|column| column.name != UNCHANGED);
        lines.line(named.map(|column| (column.name.as_str().into(), Datum::Int(0))).collect(), &mut Vec::new())?;
        Ok(lines)
    }

    /// Nothing unless it is CSV that names its own columns.
    pub fn header(&self, out: &mut Vec<u8>) -> Result<()> {
        let names = self.shape.written.columns.iter().map(|column| column.name.as_str());
        if self.style == Style::Csv {
            self.line(names.map(|name| (name.into(), Datum::text(name))).collect(), out)?;
        }
        Ok(())
    }

    /// What a file has before its first row.
    pub fn opening(&self, out: &mut Vec<u8>) -> Result<()> {
        let name = self.charset.name().map_or("UTF-8", |name| if name.starts_with("UTF-16") { "UTF-16" } else { name });
        let declaration = format!("<?xml version=\"1.0\" encoding=\"{name}\"?>\n<rows>\n");
        let text = if self.style == Style::Xml { declaration.as_str() } else { "" };
        self.charset.encode(text, out).map_err(|reason| refusal(&self.shape, reason))?;
        self.header(out)
    }

    pub fn closing(&self, out: &mut Vec<u8>) -> Result<()> {
        let text = if self.style == Style::Xml { "</rows>\n" } else { "" };
        self.go_on(text, out).map_err(|reason| refusal(&self.shape, reason))
    }

    pub fn print(&self, rows: &Columns, out: &mut Vec<u8>) -> Result<()> {
        self.shape.each_record(rows, |mut fields| {
            match self.style {
                Style::Json => fields.iter_mut().for_each(|field| self.keep_json(&mut field.1)),
                Style::Fixed { has_null_word } => self.check_padding(&fields, has_null_word)?,
                _ => {}
            }
            // The settings need name that column only where it has a value.
            if matches!(self.style, Style::BareCsv | Style::Fixed { .. }) {
                fields.pop_if(|(name, value)| name == UNCHANGED && *value == Datum::Null);
            }
            self.line(fields, out)
        })
    }

    /// A database's JSON is a string, which keeps its spaces and tells `null` from NULL. A message's stays nested.
    fn keep_json(&self, value: &mut Datum<'_>) {
        match value {
            Datum::Typed(Kind::Json, json) if !self.shape.source.name.schema.is_empty() => {
                *value = Datum::Text(std::mem::take(json));
            }
            Datum::Typed(Kind::Json, json) if json.contains(['\r', '\n']) => {
                *json = json.replace(['\r', '\n'], " ").into();
            }
            _ => {}
        }
    }

    /// Refuses text that a reader couldn't tell from its padding.
    fn check_padding(&self, fields: &Fields<'_>, has_null_word: bool) -> Result<()> {
        for (Column { name, declared, .. }, (_, value)) in self.shape.written.columns.iter().zip(fields) {
            let is_padded = matches!(declared.base(), Declared::Postgres(of) if of.starts_with("character("));
            let text = match value {
                Datum::Text(text) if is_padded => text.trim_end_matches(' '),
                Datum::Text(text) | Datum::Typed(_, text) => text,
                Datum::Bytes(bytes) if bytes.is_empty() => "",
                _ => continue,
            };
            let (what, remedy) = match text {
                "" if !has_null_word => ("an empty value, which would read as NULL", "set target.text.nulls to a word"),
                _ if text.trim_matches([' ', '\0']) != text => {
                    ("text that starts or ends with a space, which would read as padding", "trim it with a transform")
                }
                _ => continue,
            };
            let reason = Malformed(format!("its column {name} has {what}"));
            return Err(self.shape.unfit(reason, format!("{remedy}, or choose another target.format")));
        }
        Ok(())
    }

    fn line(&self, fields: Fields<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (start, record) = (out.len(), Datum::Record(fields));
        self.encoder.encode(&record, None, out).map_err(|reason| refusal(&self.shape, reason))?;
        if !matches!(self.style, Style::Csv | Style::BareCsv) {
            out.push(b'\n');
        }
        if self.charset.name().is_none() {
            return Ok(());
        }
        let line = out.split_off(start);
        self.go_on(&String::from_utf8_lossy(&line), out).map_err(|Malformed(reason)| {
            let is_foreign = |value: &Datum<'_>| {
                matches!(value, Datum::Text(text) | Datum::Typed(_, text) if self.go_on(text, &mut Vec::new()).is_err())
            };
            let column = record.parts().zip(&self.shape.written.columns).find(|(value, _)| is_foreign(value));
            let place = column.map_or("a column's name".to_owned(), |(_, column)| format!("column {}", column.name));
            refusal(&self.shape, Malformed(format!("{place}: {reason}")))
        })
    }

    /// Encodes text that is not a file's first, and so has no byte-order mark.
    fn go_on(&self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let start = out.len();
        self.charset.encode("", out)?;
        let mark = out.drain(start..).len();
        self.charset.encode(text, out)?;
        out.drain(start..start + mark);
        Ok(())
    }
}

/// The writers of text name the setting in their reason.
fn refusal(shape: &Shape, reason: Malformed) -> Error {
    shape.unfit(reason, "change that setting, or change the column with a transform; nothing was lost")
}
