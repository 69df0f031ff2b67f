//! Turns the records that an `Encoder` wrote back into the rows that it was given.
//!
//! The table is known, so Avro needs no registry, and nothing past a record's rows is read but its time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cell::Cell;
use super::converter::Unwrapper;
use super::headers::{Additions, Role, VERSION};
use super::row::{Room, Row, Slot};
use super::{Form, encoder, envelope};
use crate::change::{Kind, Op, TableSchema, Version};
use crate::format::datum::{Datum, Fields};
use crate::format::json;
use crate::format::shape::{Base, Shape};
use crate::format::{Malformed, Message, avro};

const FOREIGN: &str = "it doesn't have the columns that the control topic gives its table";

pub struct Restorer {
    table: Arc<TableSchema>,
    forms: Vec<(Form, Kind)>,
    row: Shape,
    unwrapper: Unwrapper,
    /// The source block as far as its time, if that is wanted.
    source: Option<Shape>,
}

impl Restorer {
    pub fn new(table: Arc<TableSchema>, wants_times: bool) -> Self {
        let (forms, members): (Vec<_>, Vec<_>) =
            encoder::plan(&table).map(|(form, member)| ((form.clone(), form.kind()), member)).unzip();
        Self {
            table,
            forms,
            row: Shape::from(Base::Struct(members.into())).optional(),
            unwrapper: Unwrapper::default(),
            source: wants_times.then(|| Shape::of(envelope::source_head())),
        }
    }

    /// Hands over each of the record's rows, once all are known to be whole.
    pub fn restore(
        &mut self,
        role: Role,
        message: &Message,
        mut take: impl FnMut(Op, Version, i64, Row<'_>),
    ) -> Result<(), Malformed> {
        let is_bag = self.table.key.is_empty();
        let (old_op, new_op) = match role {
            Role::Truncate | Role::Tombstone => return Ok(()),
            Role::Read => (None, Some(Op::Read)),
            Role::Insert => (None, Some(Op::Insert)),
            Role::Update => (is_bag.then_some(Op::Before), Some(Op::Update)),
            Role::Delete => (Some(Op::Delete), None),
            Role::MovedFrom => (Some(Op::Before), None),
            Role::MovedTo => (None, Some(Op::Update)),
        };
        let version = message.headers.get(VERSION).and_then(|text| Version::parse(str::from_utf8(text).ok()?));
        let (version, additions) = (version.ok_or("it has no version")?, Additions::read(&message.headers)?);
        let value = message.value.as_deref().unwrap_or_default();
        let (before, after, time) = if avro::schema_id(value).is_some() {
            let mut reader = avro::Reader(&value[avro::HEAD_BYTES..]);
            let mut image = || {
                reader.datum(&self.row, 0).map(|row| if let Datum::Record(fields) = row { fields } else { Vec::new() })
            };
            let (before, after) = (image()?, image()?);
            let source = self.source.as_ref().map(|shape| reader.datum(shape, 0)).transpose()?;
            (before, after, source.and_then(|source| source.field("ts_us").as_int()))
        } else {
            let payload = json::utf8(&value[self.unwrapper.payload(value)?.0])?;
            let (before, rest) = json::leading_fields(payload.strip_prefix("{\"before\":").ok_or(FOREIGN)?)?;
            let (after, rest) = json::leading_fields(rest.strip_prefix(",\"after\":").ok_or(FOREIGN)?)?;

            let before = match before.filter(|_| old_op.is_some()) {
                Some(image) => image.read(0)?,
                None => Vec::new(),
            };
            let source = match self.source {
                Some(_) => json::leading_fields(rest.strip_prefix(",\"source\":").ok_or(FOREIGN)?)?.0,
                None => None,
            };
            let time = source.and_then(|source| source.get("ts_us")?.parse().ok());
            (before, after.map(|image| image.read(0)).transpose()?.unwrap_or_default(), time)
        };
        let is_matched = |index| is_bag || self.table.key.contains(&index);
        let old = old_op
            .map(|_| self.read(&before, &additions.exact.before, &[], Room::of(message), is_matched))
            .transpose()?;
        let new = new_op
            .map(|_| self.read(&after, &additions.exact.after, &additions.unchanged, Room::of(message), |_| true))
            .transpose()?;
        old_op
            .zip(old)
            .into_iter()
            .chain(new_op.zip(new))
            .for_each(|(op, row)| take(op, version, time.unwrap_or(0), row));
        Ok(())
    }

    fn read<'a>(
        &self,
        fields: &'a Fields<'_>,
        exact: &BTreeMap<String, String>,
        unchanged: &[String],
        mut room: Room,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Row<'a>, Malformed> {
        if fields.len() != self.forms.len() {
            return Err(FOREIGN.into());
        }
        let mut slots = Vec::with_capacity(fields.len());
        for (index, ((name, datum), (column, (form, kind)))) in
            fields.iter().zip(self.table.columns.iter().zip(&self.forms)).enumerate()
        {
            let mut cell = |cell| room.take(cell, column);
            slots.push(match exact.get(&column.name) {
                _ if *name != column.name => return Err(FOREIGN.into()),
                _ if !is_wanted(index) => Slot::Null,
                _ if unchanged.contains(&column.name) => Slot::Unchanged,
                Some(text) => cell(Cell::parse(text, &column.kind))?,
                None if matches!(datum, Datum::Null) => Slot::Null,
                None => cell(form.read(datum).and_then(|read| read.convert(kind, &column.kind)))?,
            });
        }
        Ok(Row(slots))
    }
}
