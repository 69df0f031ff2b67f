//! The binary log's events, read from the server and parsed. Nothing here knows the chosen tables.

mod event;
mod feed;
mod rows;
mod statement;
mod table_map;

pub use event::{Event, Query};
pub use feed::{Feed, Request};
pub use rows::{Action, Cell, Rows};
pub use statement::{ANSI_QUOTES, Meaning, Name};
pub use table_map::{LoggedColumn, Storage, TableMap};
