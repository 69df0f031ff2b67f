//! Connections that both sources and targets need.

pub mod http;
pub mod mysql;
#[cfg(any(feature = "eventhubs", feature = "kafka"))]
pub mod oauth;
pub mod postgres;
pub mod pulse;
pub mod registry;
pub mod tls;
mod url;
