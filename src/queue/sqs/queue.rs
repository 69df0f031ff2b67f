//! One queue, and the calls that logwake makes to it.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, Message,
    MessageSystemAttributeName, QueueAttributeName, SendMessageBatchRequestEntry,
};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::change::read_tree;
use crate::client::aws::calls::{Failure, ask, ask_for_each};
use crate::error::{Error, Result};

pub const BATCH_ENTRIES: usize = 10;
/// What every queue took before the limit was raised.
pub const OLD_MOST_BYTES: usize = 256 << 10;
/// A poll that is given up may still take messages, and hide them. So it is short enough to be waited for.
pub const POLL_WAIT: Duration = Duration::from_secs(1);
const LONGEST_NAME: usize = 80;
const CALLS_AT_ONCE: usize = 16;
/// The message is gone, or is visible again and has another handle or will get one.
const STALE_HANDLE: [&str; 3] = ["receipthandleisinvalid", "messagenotinflight", "invalidparametervalue"];

pub fn is_fifo(name: &str) -> bool {
    name.ends_with(".fifo")
}

pub fn is_name(name: &str) -> bool {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    !stem.is_empty() && name.len() <= LONGEST_NAME && stem.bytes().all(is_legal)
}

pub struct Queue {
    client: Client,
    url: String,
    pub name: String,
    pub arn: String,
    pub most_bytes: usize,
    /// After which its redrive policy moves a message away.
    pub most_receives: Option<u64>,
}

/// Both are estimates, and may lag.
pub struct Counts {
    pub visible: usize,
    pub hidden: usize,
}

impl Queue {
    pub async fn look_up(client: &Client, name: &str) -> Result<Option<Self>> {
        let url = match ask(|| client.get_queue_url().queue_name(name).send()).await {
            Err(failure) if is_missing(&failure) => return Ok(None),
            answer => answer?.queue_url.ok_or_else(|| Error::stop("it gave no queue's URL", "check endpoint"))?,
        };
        let mut found = attributes(client, &url).await?;
        let policy = found.get(&QueueAttributeName::RedrivePolicy).and_then(|text| read_tree(text).ok());
        // It is a number, or a string of one.
        let most_receives =
            policy.and_then(|policy: Value| policy.get("maxReceiveCount")?.to_string().trim_matches('"').parse().ok());
        Ok(Some(Self {
            client: client.clone(),
            name: name.to_owned(),
            arn: found.remove(&QueueAttributeName::QueueArn).unwrap_or_else(|| url.clone()),
            url,
            most_bytes: number(&found, &QueueAttributeName::MaximumMessageSize).unwrap_or(OLD_MOST_BYTES),
            most_receives,
        }))
    }

    pub async fn find(client: &Client, name: &str) -> Result<Self> {
        Self::look_up(client, name).await?.ok_or_else(|| missing(name))
    }

    pub fn is_fifo(&self) -> bool {
        is_fifo(&self.name)
    }

    pub async fn counts(&self) -> Result<Counts> {
        counts(&self.client, &self.url).await.map_err(|failure| self.blame(failure))
    }

    pub async fn receive(&self, most: usize, visibility: Duration) -> Result<Vec<Message>> {
        let request = (self.client.receive_message().queue_url(&self.url))
            .max_number_of_messages(most.min(BATCH_ENTRIES) as i32)
            .wait_time_seconds(POLL_WAIT.as_secs() as i32)
            .visibility_timeout(visibility.as_secs() as i32)
            .message_attribute_names("All")
            .message_system_attribute_names(MessageSystemAttributeName::SentTimestamp)
            .message_system_attribute_names(MessageSystemAttributeName::MessageGroupId)
            // With this, a retry gets the messages of a reply that was lost.
            .set_receive_request_attempt_id(self.is_fifo().then(random_id));
        let answer = ask(|| request.clone().send()).await.map_err(|failure| self.blame(failure))?;
        Ok(answer.messages.unwrap_or_default())
    }

    /// Each entry's id is set here.
    pub async fn send(&self, entries: Vec<SendMessageBatchRequestEntry>) -> Result<()> {
        let call = |mut entries: Vec<SendMessageBatchRequestEntry>| async move {
            entries.iter_mut().enumerate().for_each(|(index, entry)| entry.id = index.to_string());
            let (count, request) = (entries.len(), self.client.send_message_batch().queue_url(&self.url));
            let answer = request.set_entries(Some(entries)).send().await?;
            Ok(outcomes(count, answer.successful.iter().map(|entry| entry.id()), &answer.failed, &[]))
        };
        ask_for_each(entries, call).await.map_err(|failure| self.blame(failure))
    }

    pub async fn delete(&self, handles: Vec<String>) -> Result<()> {
        let call = |handles: Vec<String>| async move {
            let entries = numbered(handles, |id, handle| {
                DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(handle).build().ok()
            });
            let (count, request) = (entries.len(), self.client.delete_message_batch().queue_url(&self.url));
            let answer = request.set_entries(Some(entries)).send().await?;
            Ok(outcomes(count, answer.successful.iter().map(|entry| entry.id()), &answer.failed, &STALE_HANDLE))
        };
        // A message that outlived a later one of its group would come back alone, after a crash.
        self.in_batches(handles, if self.is_fifo() { 1 } else { CALLS_AT_ONCE }, |batch| ask_for_each(batch, call))
            .await
    }

    /// The time counts from now.
    pub async fn hide(&self, handles: Vec<String>, time: Duration) -> Result<()> {
        let call = |handles: Vec<String>| async move {
            let entries = numbered(handles, |id, handle| {
                let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id).receipt_handle(handle);
                entry.visibility_timeout(time.as_secs() as i32).build().ok()
            });
            let (count, request) = (entries.len(), self.client.change_message_visibility_batch().queue_url(&self.url));
            let answer = request.set_entries(Some(entries)).send().await?;
            Ok(outcomes(count, answer.successful.iter().map(|entry| entry.id()), &answer.failed, &STALE_HANDLE))
        };
        self.in_batches(handles, CALLS_AT_ONCE, |batch| ask_for_each(batch, call)).await
    }

    async fn in_batches<F>(&self, handles: Vec<String>, at_once: usize, call: impl Fn(Vec<String>) -> F) -> Result<()>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        let batches: Vec<Vec<String>> = handles.chunks(BATCH_ENTRIES).map(<[_]>::to_vec).collect();
        let calls = futures::stream::iter(batches).map(call).buffer_unordered(at_once);
        calls.try_collect().await.map_err(|failure| self.blame(failure))
    }

    fn blame(&self, failure: Failure) -> Error {
        if is_missing(&failure) {
            return missing(&self.name);
        }
        Error::from(failure).context(format_args!("the queue {}", self.name))
    }
}

pub async fn counts(client: &Client, url: &str) -> Result<Counts, Failure> {
    let found = attributes(client, url).await?;
    let count = |name| number(&found, &name).unwrap_or_default();
    Ok(Counts {
        visible: count(QueueAttributeName::ApproximateNumberOfMessages),
        hidden: count(QueueAttributeName::ApproximateNumberOfMessagesNotVisible),
    })
}

pub fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn is_missing(failure: &Failure) -> bool {
    failure.is("nonexistentqueue") || failure.is("queuedoesnotexist")
}

fn missing(name: &str) -> Error {
    Error::stop(
        format!("the queue {name} doesn't exist"),
        "create it, as logwake creates none, or check its name's letter case, the region and the login's account",
    )
}

async fn attributes(client: &Client, url: &str) -> Result<HashMap<QueueAttributeName, String>, Failure> {
    let request = client.get_queue_attributes().queue_url(url).attribute_names(QueueAttributeName::All);
    Ok(ask(|| request.clone().send()).await?.attributes.unwrap_or_default())
}

fn number(attributes: &HashMap<QueueAttributeName, String>, name: &QueueAttributeName) -> Option<usize> {
    attributes.get(name)?.parse().ok()
}

/// An entry fails to build only if it lacks one of those two.
fn numbered<T>(handles: Vec<String>, entry: impl Fn(String, String) -> Option<T>) -> Vec<T> {
    handles.into_iter().enumerate().filter_map(|(index, handle)| entry(index.to_string(), handle)).collect()
}

/// An entry that the answer leaves out has failed.
fn outcomes<'a>(
    count: usize,
    successful: impl Iterator<Item = &'a str> + Clone,
    failed: &[BatchResultErrorEntry],
    harmless: &[&str],
) -> Vec<Result<(), Failure>> {
    let outcome = |id: String| match failed.iter().find(|entry| entry.id == id) {
        Some(entry) => match Failure::of_entry(&entry.code) {
            failure if harmless.iter().any(|code| failure.is(code)) => Ok(()),
            failure if entry.sender_fault => Err(failure),
            failure => Err(failure.into_passing()),
        },
        None if successful.clone().any(|stored| stored == id) => Ok(()),
        None => Err(Failure::of_entry("nothing for an entry").into_passing()),
    };
    (0..count).map(|index| outcome(index.to_string())).collect()
}
