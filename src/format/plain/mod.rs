//! Plain messages as rows, and rows as plain messages, in any format.

pub mod avro;
mod bounds;
mod choice;
pub mod csv;
pub mod envelope;
mod exact;
pub mod fixed;
pub mod json;
pub mod json_schema;
pub mod loose;
pub mod protobuf;
mod raw;
pub mod rows;
pub mod table;
mod types;
pub mod xml;

use std::sync::Arc;

pub use self::choice::{Choice, Codec};
pub use self::types::{Members, Type};
use super::Malformed;
pub use super::datum::{Datum, Fields};
pub use crate::change::Registered;

/// The most fields that a row may have, nested ones included.
pub const MOST_FIELDS: usize = 1000;

pub trait Decode: Send + Sync {
    /// Comes before `decode`, until it gives nothing. Gives the id of a schema that it needs from the registry.
    fn prepare(&mut self, _bytes: &[u8]) -> Result<Option<u32>, Malformed> {
        Ok(None)
    }
    /// Takes the schema that `prepare` asked for.
    fn add_schema(&mut self, _id: u32, _schema: &Registered) -> Result<(), Malformed> {
        Ok(())
    }
    /// Adds the message's rows, of which most have one. Gives their type, if a schema says it, as the same `Arc` each time.
    fn decode<'a>(&'a self, bytes: &'a [u8], rows: &mut Vec<Datum<'a>>) -> Result<Option<&'a Arc<Type>>, Malformed>;
    /// For a format that has only text: how to tell what each `Datum::Text` stands for.
    fn spelling(&self) -> Option<&loose::Spelling> {
        None
    }
}

/// A format that messages are written in.
pub trait Writer: Send + Sync {
    /// Whether `plan` makes use of its type. If so, it is called again for a row that has another.
    fn needs_type(&self) -> bool;
    /// Takes the rows' type, and the name of their table or topic. Both may have names that the format forbids.
    fn plan(&self, name: &str, rows: &Type) -> Result<Box<dyn Encode>, Malformed>;
    /// As `plan`, for a type that values have shown. What is unknown in it has only been null.
    fn plan_inferred(&self, name: &str, rows: &Type) -> Result<Box<dyn Encode>, Malformed> {
        self.plan(name, rows)
    }
}

pub trait Encode: Send + Sync {
    /// The schema whose id `encode` takes, unless the messages name none.
    fn to_register(&self) -> Option<&Registered> {
        None
    }
    /// Appends one message. A value that would change, or a field that would be left out, is an error.
    fn encode(&self, row: &Datum<'_>, id: Option<u32>, out: &mut Vec<u8>) -> Result<(), Malformed>;
}
