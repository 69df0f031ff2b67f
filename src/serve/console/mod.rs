//! The console's files.

/// Each one's path, content type and text.
pub const ASSETS: &[(&str, &str, &str)] = &[("/", "text/html; charset=utf-8", include_str!("index.html"))];
