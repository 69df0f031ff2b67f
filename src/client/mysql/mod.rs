//! Connections to MySQL and MariaDB.

mod connect;
mod counters;
mod errors;
mod grants;
mod params;

pub use connect::{Flavor, Identity, connect, execute, identify, query_text, query_value};
pub use counters::counters;
pub use errors::{classify, server_code};
pub use grants::{Grants, backquoted};
pub use params::Params;
