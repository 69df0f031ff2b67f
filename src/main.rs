//! logwake: copies a live database and keeps the copy equal. ARCHITECTURE.md is the map.

#![deny(unsafe_code)]

mod change;
mod cli;
mod client;
mod config;
mod error;
mod format;
mod pipeline;
mod queue;
mod source;
mod sql;
mod target;
mod verify;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
