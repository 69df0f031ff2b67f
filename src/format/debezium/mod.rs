//! Debezium's change events, written and read.
//!
//! A column's `Form` says how its values are spelled. A value that its form can't carry exactly is
//! repeated as text in a header, so records that logwake wrote always read back as they were.

mod cell;
mod column;
mod converter;
mod encoder;
mod envelope;
mod form;
mod glance;
pub mod headers;
mod placeholder;
mod read;
mod restorer;
mod row;
mod time;
mod write;

pub use encoder::{Encoder, KeyHead, Naming, Rows, Syntax};
pub use form::Form;
pub use glance::{Action, Decoder, Glance, LogPlace};
pub use placeholder::Placeholder;
pub(super) use read::plain as plain_digits;
pub(super) use read::{MOST_DECIMAL_BYTES, scaled, unscaled};
pub use restorer::Restorer;
pub use row::{Field, MOST_COLUMNS, Row, RowReader};
