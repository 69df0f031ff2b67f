//! logwake: copies a live database and keeps the copy equal. ARCHITECTURE.md is the map.
//!
//! This library has no API. It exists so that the benchmarks and the fuzzers can share the binary's code.

#![deny(unsafe_code)]

mod change;
mod cli;
mod client;
mod config;
mod error;
mod format;
mod pipeline;
#[cfg(any(test, feature = "probes"))]
#[doc(hidden)]
pub mod probes;
mod queue;
mod source;
mod sql;
mod target;
mod verify;

#[doc(hidden)]
pub use cli::main;
