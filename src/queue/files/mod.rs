//! Files in any store, standard input, or a command's output, as plain messages: one for each row.

mod command;
pub mod extension;
mod inbox;
mod inflate;
mod layout;
mod ledger;
mod listing;
mod rounds;
mod rows;
mod split;
mod stored;
mod streamed;
#[cfg(test)]
mod tests;

use std::io;

pub use self::command::Command;
pub use self::layout::Layout;
pub use self::listing::{Location, Tables};
pub use self::stored::{Formats, StoreDial, StoreOptions};
pub use self::streamed::{Stream, Streamed};
use super::Start;
use super::carrier::Opening;
use crate::error::{Error, Result};

fn check_start(opening: &Opening) -> Result<()> {
    match opening.start {
        None | Some(Start::Earliest) => Ok(()),
        Some(_) => Err(Error::usage("a file is read from its beginning", "leave source.start unset")),
    }
}

fn no_target() -> Error {
    Error::unexpected("a source of files was asked to take messages")
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::stop(format!("can't read {name}: {error}"), "name a file, a folder or a pattern such as 'in/*.csv'")
}
