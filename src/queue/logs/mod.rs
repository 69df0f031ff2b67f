//! Kafka and Event Hubs as carriers of plain messages, over `transport`.

mod inbox;
mod sender;

use std::sync::Arc;

use async_trait::async_trait;

use self::inbox::LogInbox;
use self::sender::LogSender;
use super::carrier::{Cargo, Carrier, Inbox, Listed, Opening, Resumption, Role, Sender};
use super::subscriber::{TopicPatterns, is_internal};
use super::transport::{Broker, Dial, NewTopic};
use crate::error::{Findings, Result};
use crate::pipeline::Origin;

pub struct LogOptions {
    pub dial: Box<dyn Dial<dyn Broker>>,
    pub topics: TopicPatterns,
    /// The URL's, with what a missing topic is made with. Its name may be empty.
    pub new_topic: NewTopic,
}

pub struct LogDial(pub Arc<LogOptions>);

#[async_trait]
impl Dial<dyn Carrier> for LogDial {
    fn address(&self) -> String {
        format!("{}/{}", self.0.dial.address(), self.0.topics)
    }

    fn is_endless(&self) -> bool {
        true
    }

    async fn dial(&self) -> Result<Arc<dyn Carrier>> {
        Ok(Arc::new(Logs { broker: self.0.dial.dial().await?, options: self.0.clone() }))
    }
}

#[derive(Clone)]
struct Logs {
    options: Arc<LogOptions>,
    broker: Arc<dyn Broker>,
}

#[async_trait]
impl Carrier for Logs {
    fn identity(&self) -> String {
        format!("{}/{}", self.broker.identity(), self.options.topics)
    }

    fn continues(&self, Origin { identity, address }: &Origin) -> bool {
        let topics = address.rsplit_once('/').and_then(|(_, topics)| TopicPatterns::new(topics).ok());
        identity.rsplit_once('/').is_some_and(|(server, _)| server == self.broker.identity())
            && topics.is_some_and(|topics| topics.overlaps(&self.options.topics))
    }

    async fn list(&self) -> Result<Vec<Listed>> {
        let listed =
            |(name, count)| Listed { name, detail: format!("{count} partition{}", if count == 1 { "" } else { "s" }) };
        Ok(self.broker.topics().await?.into_iter().filter(|(name, _)| !is_internal(name)).map(listed).collect())
    }

    async fn review(&self, role: Role) -> Result<Findings> {
        let (topics, name, mut findings) =
            (self.broker.topics().await?, &self.options.new_topic.name, Findings::default());
        match (role, self.broker.lacks_administration()) {
            (Role::Source, _) => findings.warnings = self.options.topics.absent(&topics),
            (Role::Target, Some(reason)) if !name.is_empty() && !topics.contains_key(name) => {
                findings.problem(format!("{reason}, and {name} doesn't exist"), "create it");
            }
            (Role::Target, _) => {}
        }
        Ok(findings)
    }

    fn resumption(&self) -> Resumption {
        Resumption::Seeks
    }

    fn disorder(&self) -> Option<String> {
        None
    }

    async fn inbox(&self, opening: Opening) -> Result<Box<dyn Inbox>> {
        Ok(Box::new(LogInbox::open(self.clone(), opening).await?))
    }

    async fn sender(&self, _: Cargo) -> Result<Box<dyn Sender>> {
        Ok(Box::new(LogSender::new(self.clone())))
    }
}
