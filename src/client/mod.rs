//! Connections, programs and files that both sources and targets need.

#[cfg_attr(not(feature = "warehouses"), allow(dead_code))]
pub mod address;
#[cfg(any(feature = "kafka", feature = "kinesis", feature = "sqs", feature = "stores", feature = "warehouses"))]
pub mod aws;
#[cfg(feature = "warehouses")]
pub mod bucket;
#[cfg(any(feature = "sheets", feature = "warehouses"))]
pub mod google;
pub mod http;
#[cfg(any(feature = "sheets", feature = "warehouses"))]
pub mod jwt;
pub mod mysql;
#[cfg(any(feature = "eventhubs", feature = "kafka", feature = "sheets", feature = "stores", feature = "warehouses"))]
pub mod oauth;
#[cfg(any(feature = "stores", feature = "warehouses"))]
pub mod operator;
pub mod postgres;
pub mod program;
pub mod pulse;
pub mod registry;
#[cfg(any(feature = "sheets", feature = "stores", feature = "warehouses"))]
pub mod rest;
pub mod store;
pub mod temporary;
pub mod tls;
pub mod url;
