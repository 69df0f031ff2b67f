//! Writes values of one shape, with all that they have in common spelled beforehand.

use super::datum::Datum;
use super::shape::{Base, Shape};
use super::{avro, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Json,
    Avro,
}

#[derive(Clone)]
pub enum Part<'a> {
    Fixed(Datum<'a>),
    /// Is given with each value.
    Open,
    /// One for each of its fields.
    Struct(Vec<Part<'a>>),
}

pub struct Template {
    notation: Notation,
    /// Each open part, after the bytes that come before it.
    steps: Vec<(Vec<u8>, Shape)>,
    end: Vec<u8>,
}

impl Template {
    pub fn new(notation: Notation, shape: &Shape, part: &Part<'_>) -> Self {
        let mut template = Self { notation, steps: Vec::new(), end: Vec::new() };
        template.add(shape, part);
        template
    }

    fn add(&mut self, shape: &Shape, part: &Part<'_>) {
        match (part, &shape.base) {
            (Part::Fixed(datum), _) => self.notation.write(datum, shape, &mut self.end),
            (Part::Struct(parts), Base::Struct(members)) => {
                let is_json = self.notation == Notation::Json;
                if is_json {
                    self.end.push(b'{')
                } else {
                    avro::write_branch(shape, false, &mut self.end)
                }
                for (index, ((name, member), part)) in members.iter().zip(parts).enumerate() {
                    if is_json {
                        self.end.extend((index > 0).then_some(b','));
                        json::label(name, &mut self.end);
                    }
                    self.add(member, part);
                }
                self.end.extend(is_json.then_some(b'}'));
            }
            _ => self.steps.push((std::mem::take(&mut self.end), shape.clone())),
        }
    }

    /// Takes the open parts in their order.
    pub fn write<'d, 'a: 'd>(&self, open: impl IntoIterator<Item = &'d Datum<'a>>, out: &mut Vec<u8>) {
        let mut open = open.into_iter();
        for (lead, shape) in &self.steps {
            out.extend_from_slice(lead);
            self.notation.write(open.next().expect("each open part is given"), shape, out);
        }
        debug_assert!(open.next().is_none());
        out.extend_from_slice(&self.end);
    }
}

impl Notation {
    pub fn write(self, datum: &Datum<'_>, shape: &Shape, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write(datum, Some(shape), out),
            Self::Avro => avro::write(datum, shape, out),
        }
    }
}
