//! Change events through a queue. Publishing and subscribing are each written once, over `transport`.

#![cfg_attr(not(feature = "kafka"), allow(dead_code, unused_imports))]

mod control;
pub mod dead_letters;
#[cfg(feature = "eventhubs")]
pub mod eventhubs;
pub mod file;
#[cfg(feature = "kafka")]
pub mod kafka;
mod lanes;
pub mod letter_box;
pub mod publisher;
pub mod subscriber;
mod transport;

pub use transport::{Broker, Dial, Queue};
