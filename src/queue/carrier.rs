//! What any queue must supply to carry messages, whether or not it can be read from an offset.
//!
//! An inbox numbers its deliveries from 0, in the order that it gives them. It lets go of one only in `acknowledge`,
//! which is called only for those that are durable at the target.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::transport::Start;
use crate::change::{Message, Outgoing, Place, Position};
use crate::error::{Findings, Result};
use crate::format::Malformed;
use crate::format::plain::Codec;
use crate::pipeline::Origin;

/// No message may be larger.
pub const MOST_MESSAGE_BYTES: usize = 64 << 20;
/// The header or attribute that holds a message's stable id, where the queue has no field for one.
pub const ID: &str = "logwake.id";
/// The lane whose mark lists the files that were read, and is no message's place. No file's address is like it.
pub const LEDGER: &str = "files read";

/// A connection to the queues or topics that a URL names.
#[async_trait]
pub trait Carrier: Send + Sync {
    /// Names the server and the queues. It holds no secret, and is the same after a restart of either side.
    fn identity(&self) -> String;
    /// Whether it reads on from a pipeline whose URL named other topics too, or fewer.
    fn continues(&self, _earlier: &Origin) -> bool {
        false
    }
    /// All the queues or topics that the login can see, whatever the URL names.
    async fn list(&self) -> Result<Vec<Listed>>;
    /// What stands in the way of reading, or of writing. Changes nothing.
    async fn review(&self, role: Role) -> Result<Findings>;
    /// The format of its messages, where its review has found that out.
    fn codec(&self) -> Option<Codec> {
        None
    }
    fn resumption(&self) -> Resumption;
    /// Why a key's messages may be read in another order than they were written in, if they may.
    fn disorder(&self) -> Option<String>;
    async fn inbox(&self, opening: Opening) -> Result<Box<dyn Inbox>>;
    async fn sender(&self, cargo: Cargo) -> Result<Box<dyn Sender>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Target,
}

pub struct Listed {
    pub name: String,
    /// For people, such as `3 partitions` or `FIFO, 12 messages`.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumption {
    /// It goes on from the marks.
    Seeks,
    /// It gives again what wasn't acknowledged. It has no marks, and no start to choose.
    Redelivers,
}

/// By each lane's name, the position of its last delivery that is durable.
pub type Marks = BTreeMap<String, Position>;

#[derive(Clone)]
pub struct Opening {
    /// Nothing at a pipeline's first start. Later, a lane with no mark is read from its beginning.
    pub marks: Option<Marks>,
    /// For the first start. By default, the earliest message.
    pub start: Option<Start>,
    pub purpose: Purpose,
    /// This inbox is number `reader` of `readers`, which together give each message once. There is one for a merge.
    pub reader: usize,
    pub readers: usize,
    /// Under which other tools may be shown how far it is.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// No order is needed.
    Append,
    /// Each key's messages must come in order, so no other consumer may take some of them.
    Merge,
    /// This many are looked at, and none is acknowledged.
    Peek(usize),
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub place: Place,
    /// When it was published, in milliseconds since 1970.
    pub time: Option<i64>,
    /// What its sender, or else its queue, calls it. A redelivery has the same.
    pub id: Option<String>,
    pub content: Content,
}

impl Delivery {
    pub fn message(&self) -> Option<&Message> {
        match &self.content {
            Content::Message(message) | Content::Unreadable(message, _) => Some(message),
            Content::Mark | Content::End => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    Message(Message),
    /// As much as could be had of one, for a dead letter.
    Unreadable(Message, Malformed),
    /// No message: the lane has got this far. An inbox that seeks gives one for each start that isn't a beginning.
    Mark,
    /// No message: the lane's mark is no longer needed.
    End,
}

/// It has a task to itself. Of what it has fetched and not yet given, it holds about 32 MiB at most.
#[async_trait]
pub trait Inbox: Send {
    /// Gives about a megabyte at most, as soon as there is anything, and nothing after the wait, which may be 10 ms.
    ///
    /// A lost connection is a passing error, and a gap needs a person.
    async fn receive(&mut self, wait: Duration) -> Result<Vec<Delivery>>;
    /// Whether it has given all that the queue held at its opening. One that can't tell says whether the queue has
    /// nothing more to give. It is asked after each `receive` of a run that should end; after one that gave something,
    /// it must answer at once.
    async fn is_drained(&mut self) -> Result<bool>;
    /// Takes how many of its deliveries are durable by now, counted from its first. Returns once that has been sent.
    async fn acknowledge(&mut self, count: u64) -> Result<()>;
    /// Returns once its acknowledgements have arrived, and the queue has the other deliveries back.
    async fn close(&mut self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    Plain,
    /// They can't be applied without their keys, their headers and their order.
    Changes,
}

/// Keeps each key's order, where the queue can. After a failure it is only closed. No later message of that key has
/// got through by then, but for change events, whose readers find the hole by their labels.
#[async_trait]
pub trait Sender: Send {
    /// Comes before a topic's first message, and makes the topic if it is missing and can be made. Nothing stands for
    /// the URL's. A name that the queue forbids is the inner error, since a message may have chosen it.
    async fn open(&mut self, topic: Option<&Arc<str>>) -> Result<Result<(), Malformed>>;
    /// Why the queue would never take this, with the setting to change. It quotes nothing of the message.
    fn refusal(&self, outgoing: &Outgoing) -> Option<Malformed>;
    /// May return before they are confirmed, and waits while too many bytes are not.
    async fn send(&mut self, messages: Vec<Outgoing>) -> Result<()>;
    /// Returns once the queue has confirmed, as durable, every message that was sent.
    async fn flush(&mut self) -> Result<()>;
    async fn close(&mut self);
}

/// Also finds what the opening asks for that the queue can't give.
pub async fn review_source(carrier: &dyn Carrier, opening: &Opening) -> Result<Findings> {
    let mut findings = carrier.review(Role::Source).await?;
    if let Some(reason) = carrier.disorder().filter(|_| opening.purpose == Purpose::Merge) {
        findings.problem(
            format!("{reason}, so a merge could leave a row with old values"),
            "use a queue that keeps each key's order, or append its messages, as with --format json",
        );
    }
    if carrier.resumption() == Resumption::Redelivers
        && opening.start.as_ref().is_some_and(|start| *start != Start::Earliest)
    {
        findings
            .problem("this queue gives all that it holds, so there is no start to choose", "leave source.start unset");
    }
    Ok(findings)
}
