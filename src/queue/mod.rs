//! Queues as sources and targets. All that they share is written once, over `transport` and `carrier`.

#![cfg_attr(not(feature = "kafka"), allow(dead_code, unused_imports))]

#[cfg(feature = "amqp")]
pub mod amqp;
#[cfg(any(feature = "amqp", feature = "rabbitmq"))]
mod amqp_kin;
#[cfg(any(feature = "amqp", feature = "eventhubs"))]
mod amqp_thread;
#[cfg(any(feature = "kinesis", feature = "sqs"))]
mod batches;
pub mod carrier;
mod control;
pub mod dead_letters;
#[cfg(feature = "eventhubs")]
pub mod eventhubs;
pub mod file;
pub mod files;
pub mod forwarder;
mod glance;
mod input;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "kinesis")]
pub mod kinesis;
mod lanes;
pub mod letter_box;
pub mod logs;
pub mod packer;
pub mod peek;
pub mod publisher;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
pub mod spool;
#[cfg(feature = "sqs")]
pub mod sqs;
pub mod subscriber;
mod transport;
mod tray;
pub mod unpacker;

pub use transport::{Broker, Dial, NewTopic, Queue, Start, is_legal};
pub use tray::{Repeats, Shelf};
