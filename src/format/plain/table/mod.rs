//! A table, as far as its messages have shown it: a column for each field, with nested names joined by `_`.
//!
//! A column is never removed, renamed or narrowed, so every row that was stored stays a row of the table.

mod cell;
mod cells;
mod fields;
#[cfg(test)]
mod tests;
mod wishes;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::cell::{kind_of, write_text};
pub use self::cells::{Cells, Head, Misfit};
use self::fields::Node;
pub use self::wishes::Wishes;
use super::{Datum, MOST_FIELDS, Type};
use crate::change::{Column, Declared, Kind, Lineage, TableName, TableSchema};
use crate::format::Malformed;

/// The field of a message that is no record.
pub const VALUE: &str = "value";
const HEAD: [(&str, Kind); 3] = [("topic", Kind::Text), ("key", Kind::Text), ("timestamp", Kind::TimestampTz)];
/// Within what every target takes, with room for a number.
const LONGEST_NAME: usize = 58;

/// What a checkpoint holds of a table.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub topic: String,
    fields: Vec<Field>,
    /// The names of its key's columns.
    pub key: Vec<String>,
    /// How many times its columns have changed.
    pub turns: u32,
    /// Some message has given it a row.
    pub has_rows: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Field {
    /// Empty for the columns that every message has.
    path: Vec<String>,
    name: String,
    /// Nothing while it has only been null.
    kind: Option<Kind>,
    /// The most digits that its exact numbers have had before their point.
    whole: u8,
    is_chosen: bool,
    /// Its schema says that it is a map, or a record of any fields.
    is_map: bool,
    /// No message has had it, so its path is not known yet.
    is_awaited: bool,
    /// A hidden column that a list or a record in it could hold.
    #[serde(skip)]
    hidden_part: Option<String>,
}

pub struct Table {
    pub outline: Outline,
    wishes: Wishes,
    root: Node,
    /// The declared types that it has learned.
    declared: Vec<Arc<Type>>,
}

impl Table {
    pub fn new(topic: &str, wishes: Wishes) -> Self {
        let head = HEAD.into_iter().filter(|_| wishes.has_head);
        let field = |(name, kind): (&str, Kind)| Field {
            name: name.to_owned(),
            kind: Some(kind),
            is_chosen: true,
            ..Field::default()
        };
        let outline = Outline {
            topic: topic.to_owned(),
            fields: head.map(field).collect(),
            key: Vec::new(),
            turns: 0,
            has_rows: false,
        };
        Self { outline, wishes, root: Node::default(), declared: Vec::new() }
    }

    /// Fails if the wishes are not those that it was made with, and it can't follow them.
    pub fn resume(mut outline: Outline, wishes: Wishes) -> Result<Self, Malformed> {
        let mut root = Node::default();
        for (index, field) in outline.fields.iter_mut().enumerate().filter(|(_, field)| !field.path.is_empty()) {
            let chosen = wishes.types.get(&field.name.to_lowercase());
            let is_textual = |kind: &Kind| chosen == Some(&Kind::Text) && *kind != Kind::Bytes;
            if let Some((kind, chosen)) =
                field.kind.as_ref().zip(chosen).filter(|(kind, chosen)| !kind.widens_to(chosen) && !is_textual(kind))
            {
                let (now, wanted) = (Declared::plain(kind), Declared::plain(chosen));
                return Err(Malformed(format!(
                    "its column {} is {now}, which source.types can't make {wanted}",
                    field.name
                )));
            }
            (field.kind, field.is_chosen) = (chosen.cloned().or(field.kind.take()), chosen.is_some());
            if !field.is_awaited {
                field.hidden_part = wishes.check_hidden(&field.path, &field.name)?;
                root.insert(&field.path, index, wishes.spelling.is_some());
            }
        }
        let mut table = Self { outline, wishes, root, declared: Vec::new() };
        table.add_awaited();
        if table.wanted_key()? != table.outline.key {
            let key = crate::sql::list(&table.outline.key);
            return Err(Malformed(if key.is_empty() {
                "it is appended to, and now has a key".to_owned()
            } else {
                format!("it is merged on {key}, and now has another key, or none")
            }));
        }
        Ok(table)
    }

    pub fn schema(&self) -> Arc<TableSchema> {
        let Outline { topic, fields, key, turns, .. } = &self.outline;
        let column = |field: &Field| {
            let kind = field.kind.clone().unwrap_or(Kind::Text);
            Column { name: field.name.clone(), declared: Declared::plain(&kind), kind }
        };
        Arc::new(TableSchema {
            name: TableName::new("", topic),
            columns: fields.iter().map(column).collect(),
            key: key.iter().filter_map(|name| fields.iter().position(|field| field.name == *name)).collect(),
            lineage: Lineage { turns: *turns, ..Lineage::default() },
        })
    }

    /// Adds and widens columns until the rows fit. Changes nothing if it fails.
    pub fn learn(
        &mut self,
        head: &Head<'_>,
        rows: &[Datum<'_>],
        declared: Option<&Arc<Type>>,
    ) -> Result<(), Malformed> {
        let mut cells = Cells::default();
        match self.fit(head, rows, declared, &mut cells) {
            _ if rows.is_empty() => return Ok(()),
            Ok(()) => return Ok(()),
            Err(Misfit::Malformed(reason)) => return Err(reason),
            Err(Misfit::Unlearned) => {}
        }
        let mut next = Self {
            outline: self.outline.clone(),
            wishes: self.wishes.clone(),
            root: self.root.clone(),
            declared: self.declared.clone(),
        };
        if let Some(declared) = declared.filter(|declared| !next.knows(declared)) {
            next.learn_type(&mut Vec::new(), declared)?;
            next.declared.push(declared.clone());
        }
        rows.iter().try_for_each(|row| next.learn_value(&mut Vec::new(), row))?;
        next.add_awaited();
        (next.outline.key, next.outline.has_rows) = (next.wanted_key()?, true);
        match next.fit(head, rows, declared, &mut cells) {
            Ok(()) if !next.outline.fields.is_empty() => *self = next,
            Err(Misfit::Malformed(reason)) => return Err(reason),
            Ok(()) | Err(Misfit::Unlearned) => return Err("it has no field that a table could hold".into()),
        }
        Ok(())
    }

    fn add_awaited(&mut self) {
        for name in &self.wishes.awaited {
            if self.outline.fields.iter().all(|field| field.name.to_lowercase() != name.to_lowercase()) {
                let (path, kind) = (vec![name.clone()], self.wishes.types.get(&name.to_lowercase()).cloned());
                self.outline.fields.push(Field {
                    path,
                    name: name.clone(),
                    kind,
                    is_chosen: true,
                    is_awaited: true,
                    ..Field::default()
                });
            }
        }
    }

    fn knows(&self, declared: &Arc<Type>) -> bool {
        self.declared.iter().rev().any(|known| Arc::ptr_eq(known, declared) || known == declared)
    }

    /// A field goes before the message's own column of that name.
    fn wanted_key(&self) -> Result<Vec<String>, Malformed> {
        let find = |wanted: &String| {
            let fields = || self.outline.fields.iter();
            let found = fields()
                .find(|field| field.path.join(".") == *wanted)
                .or_else(|| fields().find(|field| field.name.eq_ignore_ascii_case(wanted)));
            let found = found.filter(|field| field.kind.is_some()).map(|field| field.name.clone());
            found.ok_or_else(|| Malformed(format!("it has no value for {wanted}, which source.keys names")))
        };
        match self.wishes.key.as_deref() {
            None => Ok(Vec::new()),
            Some([]) if self.wishes.has_head => Ok(vec![HEAD[1].0.to_owned()]),
            Some([]) => Err("a merge needs a key, which source.keys names".into()),
            Some(names) => names.iter().map(find).collect(),
        }
    }

    fn learn_type(&mut self, path: &mut Vec<String>, declared: &Type) -> Result<(), Malformed> {
        let kind = match declared {
            Type::Record(members) if self.is_open(path) => {
                return members
                    .iter()
                    .try_for_each(|(name, member)| within(path, name, |path| self.learn_type(path, member)));
            }
            Type::Unknown => return Ok(()),
            Type::Scalar(kind) => kind.clone(),
            Type::List(_) | Type::Map(_) | Type::Record(_) => Kind::Json,
        };
        let index = self.field(path)?;
        let field = &mut self.outline.fields[index];
        if field.kind.is_none() {
            (field.is_map, field.kind) = (kind == Kind::Json && !matches!(declared, Type::List(_)), Some(kind));
        }
        Ok(())
    }

    fn learn_value(&mut self, path: &mut Vec<String>, datum: &Datum<'_>) -> Result<(), Malformed> {
        let is_loose = self.wishes.spelling.is_some();
        match datum {
            Datum::Record(fields) if self.is_open(path) && (path.is_empty() || !fields.is_empty()) => {
                return fields
                    .iter()
                    .try_for_each(|(name, value)| within(path, name, |path| self.learn_value(path, value)));
            }
            _ if !path.is_empty() && is_void(datum) && self.root.find(path, is_loose).is_some() => return Ok(()),
            _ => {}
        }
        let index = self.field(path)?;
        let (field, spelling) = (&mut self.outline.fields[index], self.wishes.spelling.as_ref());
        match field.put(datum, spelling, &mut Vec::new()) {
            Err(Misfit::Unlearned) if !is_void(datum) => {}
            Err(Misfit::Malformed(reason)) => return Err(reason),
            Ok(()) | Err(Misfit::Unlearned) => return Ok(()),
        }
        let guessed = field.guess(datum, spelling)?;
        let (value, is_key) = (guessed.as_ref().unwrap_or(datum), self.outline.key.contains(&field.name));
        field.kind = Some(match &field.kind {
            None => kind_of(value),
            Some(kind) => cell::widened(kind, field.whole, is_key, value)
                .filter(|_| !field.is_chosen)
                .ok_or_else(|| field.refusal())?,
        });
        field.put(datum, spelling, &mut Vec::new()).map_err(|misfit| match misfit {
            Misfit::Malformed(reason) => reason,
            Misfit::Unlearned => field.refusal(),
        })
    }

    /// Whether a record here is spread over columns, and not kept whole.
    fn is_open(&self, path: &[String]) -> bool {
        let known = self.root.find(path, self.wishes.spelling.is_some());
        let is_whole = match known.and_then(|node| node.column) {
            Some(index) => self.outline.fields[index].is_whole(),
            None => matches!(self.wishes.types.get(&path.join("_").to_lowercase()), Some(Kind::Json | Kind::Text)),
        };
        path.is_empty() || !is_whole
    }

    /// Adds it if it is new.
    fn field(&mut self, path: &[String]) -> Result<usize, Malformed> {
        let (path, is_loose) =
            (if path.is_empty() { &[VALUE.to_owned()][..] } else { path }, self.wishes.spelling.is_some());
        if let Some(index) = self.root.find(path, is_loose).and_then(|node| node.column) {
            return Ok(index);
        }
        let fields = &mut self.outline.fields;
        if fields.len() >= MOST_FIELDS {
            let remedy = "--set source.types.TABLE.COLUMN=json keeps a nested record in one";
            return Err(Malformed(format!("its table would have more than {MOST_FIELDS} columns; {remedy}")));
        }
        let joined = path.join("_").to_lowercase();
        let index = fields
            .iter()
            .position(|field| field.is_awaited && field.name.to_lowercase() == joined)
            .unwrap_or_else(|| {
                let name = free_name(path, fields);
                let kind = self.wishes.types.get(&name.to_lowercase()).cloned();
                fields.push(Field { name, is_chosen: kind.is_some(), kind, ..Field::default() });
                fields.len() - 1
            });
        let field = &mut fields[index];
        (field.path, field.is_awaited, field.hidden_part) =
            (path.to_vec(), false, self.wishes.check_hidden(path, &field.name)?);
        self.root.insert(path, index, is_loose);
        Ok(index)
    }
}

fn within<T>(path: &mut Vec<String>, name: &str, act: impl FnOnce(&mut Vec<String>) -> T) -> T {
    path.push(name.to_owned());
    let result = act(path);
    path.pop();
    result
}

/// Whether it has no value to store.
fn is_void(datum: &Datum<'_>) -> bool {
    matches!(datum, Datum::Null) || matches!(datum, Datum::Record(fields) if fields.is_empty())
}

/// Some targets ignore the case of a name, and some the blanks at its end.
fn free_name(path: &[String], taken: &[Field]) -> String {
    let joined = path.join("_").replace(char::is_control, "_");
    let stem = match joined[..joined.floor_char_boundary(LONGEST_NAME)].trim_end() {
        "" => "_",
        own if own.to_ascii_lowercase().starts_with("_logwake") => &own[1..],
        stem => stem,
    };
    let folded: hashbrown::HashSet<_> = taken.iter().map(|field| field.name.to_lowercase()).collect();
    let mut names = (1..).map(|count| if count == 1 { stem.to_owned() } else { format!("{stem}_{count}") });
    names.find(|name| !folded.contains(&name.to_lowercase())).unwrap_or_default()
}
