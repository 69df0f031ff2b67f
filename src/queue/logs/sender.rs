//! Writes plain messages to topics, which it makes if they are missing.

use std::sync::Arc;

use async_trait::async_trait;
use hashbrown::HashMap;

use super::Logs;
use crate::change::{Headers, Outgoing};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::queue::carrier::{ID, Sender};
use crate::queue::subscriber::is_internal;
use crate::queue::transport::{LONGEST_TOPIC, Limits, NewTopic, Producer, RECORD_OVERHEAD, is_legal};

pub struct LogSender {
    logs: Logs,
    topics: HashMap<String, Limits>,
    producer: Option<Box<dyn Producer>>,
}

impl LogSender {
    pub(super) fn new(logs: Logs) -> Self {
        Self { logs, topics: HashMap::new(), producer: None }
    }
}

fn name<'a>(logs: &'a Logs, topic: Option<&'a Arc<str>>) -> &'a str {
    topic.map_or(&logs.options.new_topic.name, |topic| topic)
}

#[async_trait]
impl Sender for LogSender {
    async fn open(&mut self, topic: Option<&Arc<str>>) -> Result<Result<(), Malformed>> {
        let (broker, name) = (self.logs.broker.clone(), name(&self.logs, topic).to_owned());
        if name.len() > LONGEST_TOPIC
            || !name.chars().all(is_legal)
            || name.trim_matches('.').is_empty()
            || is_internal(&name)
        {
            return Ok(Err(
                "its topic's name is reserved, or is not up to 249 letters, digits, '.', '_' and '-'".into()
            ));
        }
        if !broker.topics().await?.contains_key(&name) {
            if let Some(reason) = broker.lacks_administration() {
                return Ok(Err(Malformed(format!("its topic doesn't exist, and {reason}"))));
            }
            broker.create(&[NewTopic { name: name.clone(), ..self.logs.options.new_topic.clone() }]).await?;
        }
        let limits = broker.limits(std::slice::from_ref(&name)).await?;
        let limits = *limits.first().ok_or_else(|| Error::unexpected("a topic has no limits"))?;
        // A producer's batches are sized for the topics that it was made for.
        if self.topics.values().all(|known| known.record_bytes != limits.record_bytes) {
            self.flush().await?;
            let all: Vec<_> = self.topics.values().copied().chain([limits]).collect();
            self.producer = Some(broker.producer(None, &all).await?);
        }
        self.topics.insert(name, limits);
        Ok(Ok(()))
    }

    fn refusal(&self, Outgoing { topic, message, id, .. }: &Outgoing) -> Option<Malformed> {
        let limits = self.topics.get(name(&self.logs, topic.as_ref()))?;
        let size = message.size() + id.as_ref().map_or(0, String::len) + RECORD_OVERHEAD;
        if size > limits.record_bytes {
            let most = limits.record_bytes;
            return Some(Malformed(format!(
                "it is {size} bytes, and its topic takes {most}, which on Kafka is max.message.bytes"
            )));
        }
        (limits.is_compacted && message.key.is_none())
            .then(|| "its topic is compacted, and it has no key; target.key gives it one".into())
    }

    async fn send(&mut self, messages: Vec<Outgoing>) -> Result<()> {
        let producer = self.producer.as_mut().ok_or_else(|| Error::unexpected("no topic was opened"))?;
        for Outgoing { topic, mut message, id, .. } in messages {
            if let Some(id) = id.filter(|id| message.headers.get(Headers::MESSAGE_ID) != Some(id.as_bytes())) {
                message.headers.push(ID, id.as_bytes());
            }
            producer.send(name(&self.logs, topic.as_ref()), None, &message)?;
            if producer.is_full() {
                producer.make_room().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        match &mut self.producer {
            Some(producer) => producer.flush().await.map(drop),
            None => Ok(()),
        }
    }

    async fn close(&mut self) {
        if let Some(mut producer) = self.producer.take() {
            let _ = producer.abort().await;
        }
    }
}
