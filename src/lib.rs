//! logwake: copies a live database and keeps the copy equal. ARCHITECTURE.md is the map.
//!
//! A [`Pipeline`] hands each change or message of any source to an async function, with retries and in each key's order.
//! docs/library.md has an example. What is hidden here is for the binary, the benchmarks and the fuzzers, and no release keeps it.

#![deny(unsafe_code)]

mod change;
mod cli;
mod client;
mod config;
mod error;
mod format;
mod library;
mod pipeline;
#[cfg(any(test, feature = "probes"))]
#[doc(hidden)]
pub mod probes;
mod queue;
mod serve;
mod source;
mod sql;
mod target;
mod verify;

#[doc(hidden)]
pub use cli::main;
pub use library::{Ending, Error, Failure, Message, Pipeline};
