//! Connects to Postgres the way libpq does.

pub mod cell;
mod connect;
mod counters;
mod errors;
mod files;
pub mod numeric;
mod params;

pub use connect::{Attempt, Identity, Socket, connect, identify, query_text};
pub use counters::counters;
pub use errors::{classify, server_error};
pub use params::Params;

/// Pinned on every connection, so that a value's text doesn't depend on how a role or database is set up.
pub const SESSION_SETTINGS: &str = "SET DateStyle = 'ISO, YMD'; SET IntervalStyle = iso_8601; SET TimeZone = 'UTC'; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; SET xmloption = content; \
    SET array_nulls = on; SET standard_conforming_strings = on; SET quote_all_identifiers = off; \
    SET row_security = off; SET jit = off; SET default_transaction_isolation = 'read committed'; \
    SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name IN ('statement_timeout', \
    'lock_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')";
