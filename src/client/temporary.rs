//! Temporary files, for what is too large for memory. Each failure of one names its folder.

use std::fmt::Display;
use std::fs::File;

use crate::error::{Error, Fault, Result};

/// It has no name, so no crash leaves it behind.
pub fn file() -> Result<File> {
    tempfile::tempfile().map_err(unusable)
}

pub fn unusable(error: impl Display) -> Error {
    Error::stop(
        format!("can't use a temporary file in {}: {error}", std::env::temp_dir().display()),
        "make room there, or set TMPDIR to a folder that logwake may write",
    )
}

/// For a file that the next session makes again, by when there may be room.
pub fn unusable_now(error: impl Display) -> Error {
    unusable(error).with_fault(Fault::Passing)
}
