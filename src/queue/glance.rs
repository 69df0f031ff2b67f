//! Takes a first look at one of Debezium's records.

use crate::client::registry::Registry;
use crate::error::{Error, Result};
use crate::format::debezium::{Decoder, Glance};
use crate::format::{Malformed, Message};

/// Fetches the schemas that the message needs. The outer error is the registry's, and the inner one the message's.
pub async fn glance(
    decoder: &mut Decoder,
    registry: Option<&Registry>,
    topic: &str,
    message: &Message,
) -> Result<Result<Glance, Malformed>> {
    while let Some(id) = decoder.missing_schema(message) {
        let registry = registry.ok_or_else(|| {
            Error::stop(
                format!("topic {topic} holds Avro, whose schemas are in a registry"),
                "set that end's registry.url",
            )
        })?;
        let Some(schema) = registry.schema(id).await? else { break };
        if let Err(reason) = decoder.add_schema(id, &schema) {
            return Ok(Err(reason));
        }
    }
    Ok(decoder.glance(topic, message))
}
