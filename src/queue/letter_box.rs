//! A topic for copies of the rows that a target has rejected.

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::transport::{Broker, Dial, NewTopic, Producer};
use crate::error::Result;
use crate::format::Message;
use crate::pipeline::LetterBox;

pub struct LetterTopic {
    dial: Box<dyn Dial<dyn Broker>>,
    topic: String,
    producer: Mutex<Option<Box<dyn Producer>>>,
}

impl LetterTopic {
    pub fn new(dial: Box<dyn Dial<dyn Broker>>, topic: String) -> Self {
        Self { dial, topic, producer: Mutex::default() }
    }

    async fn open(&self) -> Result<Box<dyn Producer>> {
        let broker = self.dial.dial().await?;
        if !broker.topics().await?.contains_key(&self.topic) {
            broker
                .create(&[NewTopic { name: self.topic.clone(), partitions: Some(1), properties: Default::default() }])
                .await?;
        }
        broker.producer(None, &broker.limits(std::slice::from_ref(&self.topic)).await?).await
    }
}

#[async_trait]
impl LetterBox for LetterTopic {
    async fn post(&self, letters: &[String]) -> Result<()> {
        let mut kept = self.producer.lock().await;
        // One that has failed lets no later record through, so it isn't put back.
        let mut producer = match kept.take() {
            Some(producer) => producer,
            None => self.open().await?,
        };
        for letter in letters {
            producer.send(
                &self.topic,
                Some(0),
                &Message { value: Some(letter.clone().into_bytes()), ..Message::default() },
            )?;
            if producer.is_full() {
                producer.make_room().await?;
            }
        }
        producer.flush().await?;
        *kept = Some(producer);
        Ok(())
    }
}
