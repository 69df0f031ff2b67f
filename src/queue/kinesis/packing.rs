//! Aggregated records, as the Kinesis Producer Library makes them: a magic number, a Protobuf message, and its MD5.
//!
//! A part's tags are its message's headers. They hold only text, so what is binary has a tag of logwake's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message as _;

use crate::change::{Headers, Message};
use crate::format::Malformed;
use crate::queue::batches::key_of;
use crate::queue::carrier::Content;
use crate::queue::carrier::ID;

const MAGIC: [u8; 4] = [0xf3, 0x89, 0x9a, 0xc2];
const DIGEST_BYTES: usize = 16;
/// The most that a record takes besides its parts and its key: those two, and a field's number and length for each.
pub const FRAME_BYTES: usize = MAGIC.len() + DIGEST_BYTES + 8;
const BINARY_KEY: &str = "logwake.key.base64";
/// Comes before the name of a header whose value is in base64.
const BINARY_HEADER: &str = "logwake.base64.";

/// Its parts are decoded one at a time, as small ones take far more memory than they do bytes.
#[derive(Clone, PartialEq, prost::Message)]
struct Aggregate {
    #[prost(string, repeated, tag = "1")]
    partition_keys: Vec<String>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    parts: Vec<Bytes>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct UserRecord {
    #[prost(uint64, required, tag = "1")]
    partition_key_index: u64,
    #[prost(bytes = "vec", required, tag = "3")]
    data: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    tags: Vec<Tag>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Tag {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, optional, tag = "2")]
    value: Option<String>,
}

/// The key needs no tag if it is the partition key.
pub fn part(message: &Message, id: Option<&str>, partition_key: &str) -> Bytes {
    let tag = |key: &str, value: &str| Tag { key: key.to_owned(), value: Some(value.to_owned()) };
    let mut tags = Vec::new();
    if let Some(key) = message.key.as_deref().filter(|_| message.key != key_of(partition_key)) {
        tags.push(match str::from_utf8(key) {
            Ok(text) => tag(Headers::KEY, text),
            Err(_) => tag(BINARY_KEY, &BASE64_STANDARD.encode(key)),
        });
    }
    tags.extend(id.map(|id| tag(ID, id)));
    tags.extend(message.value.is_none().then(|| tag(Headers::NULL, "true")));
    tags.extend(message.headers.iter().map(|(name, value)| {
        let is_own = [Headers::KEY, Headers::NULL, ID, BINARY_KEY].contains(&name) || name.starts_with(BINARY_HEADER);
        match str::from_utf8(value) {
            Ok(text) if !is_own => tag(name, text),
            _ => tag(&format!("{BINARY_HEADER}{name}"), &BASE64_STANDARD.encode(value)),
        }
    }));
    UserRecord { partition_key_index: 0, data: message.value.clone().unwrap_or_default(), tags }.encode_to_vec().into()
}

pub fn pack(partition_key: &str, parts: Vec<Bytes>) -> Vec<u8> {
    let body = Aggregate { partition_keys: vec![partition_key.to_owned()], parts }.encode_to_vec();
    [&MAGIC, body.as_slice(), Md5::digest(&body).as_slice()].concat()
}

pub struct Part {
    /// Nothing for a whole record.
    pub number: Option<usize>,
    pub content: Content,
    pub id: Option<String>,
}

/// Data that has the magic number and another digest is a plain record, as it is to AWS's own readers.
pub fn unpack(data: Bytes, partition_key: Option<String>) -> Box<dyn Iterator<Item = Part> + Send> {
    let framed = data.strip_prefix(&MAGIC).and_then(|rest| rest.split_last_chunk::<DIGEST_BYTES>());
    let body = framed.filter(|(body, digest)| Md5::digest(body).as_slice() == *digest).map(|(body, _)| body);
    let whole = || Message { key: partition_key.as_deref().and_then(key_of), ..bare(&data) };
    let content = match body.map(|body| Aggregate::decode(data.slice_ref(body))) {
        None => Content::Message(whole()),
        Some(Err(_)) => Content::Unreadable(whole(), malformed()),
        Some(Ok(Aggregate { partition_keys, parts })) => {
            return Box::new(parts.into_iter().enumerate().map(move |(number, part)| {
                let (content, id) = match read_part(&part, &partition_keys) {
                    Some((message, id)) => (Content::Message(message), id),
                    None => (Content::Unreadable(bare(&part), malformed()), None),
                };
                Part { number: Some(number), content, id }
            }));
        }
    };
    Box::new(std::iter::once(Part { number: None, content, id: None }))
}

fn read_part(part: &[u8], partition_keys: &[String]) -> Option<(Message, Option<String>)> {
    let record = UserRecord::decode(part).ok()?;
    let key = key_of(partition_keys.get(usize::try_from(record.partition_key_index).ok()?)?);
    let (mut message, mut id) = (Message { key, value: Some(record.data), ..Message::default() }, None);
    for Tag { key: name, value } in record.tags {
        let value = value.unwrap_or_default();
        match name.as_str() {
            Headers::KEY => message.key = Some(value.into_bytes()),
            BINARY_KEY => message.key = Some(BASE64_STANDARD.decode(value).ok()?),
            Headers::NULL => message.value = None,
            ID => id = Some(value),
            name => match name.strip_prefix(BINARY_HEADER) {
                Some(name) => message.headers.push(name, &BASE64_STANDARD.decode(value).ok()?),
                None => message.headers.push(name, value.as_bytes()),
            },
        }
    }
    Some((message, id))
}

fn bare(data: &[u8]) -> Message {
    Message { value: Some(data.to_vec()), ..Message::default() }
}

fn malformed() -> Malformed {
    "it has the magic number and the digest of an aggregated record, but not the content of one".into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(data: Vec<u8>) -> Vec<Content> {
        unpack(data.into(), Some("outer".into())).map(|part| part.content).collect()
    }

    #[test]
    fn any_message_is_read_as_it_was_packed() {
        let parts = [None, Some(&b""[..]), Some(b"k"), Some(b"\0\xff"), Some(b"logwake.changes")];
        for (key, value) in parts.iter().flat_map(|key| parts.map(|value| (*key, value))) {
            let mut sent = Message { key: key.map(Vec::from), value: value.map(Vec::from), ..Message::default() };
            for name in ["a", "a", "", Headers::NULL, BINARY_KEY, "logwake.base64.a"] {
                sent.headers.push(name, value.unwrap_or_default());
            }
            let partition_key = if key == Some(b"k") { "k" } else { "logwake.changes" };
            let part = part(&sent, Some("id"), partition_key);
            let record = pack(partition_key, vec![part.clone()]);
            assert!(record.len() <= part.len() + partition_key.len() + FRAME_BYTES);
            let Some(Part { content: Content::Message(got), id, .. }) = unpack(record.into(), None).next() else {
                panic!("it is unreadable")
            };
            assert_eq!((&got.key, &got.value, id.as_deref()), (&sent.key, &sent.value, Some("id")));
            assert!(got.headers.iter().eq(sent.headers.iter()));
        }
    }

    #[test]
    fn a_damaged_record_is_never_dropped() {
        let sound = part(&Message::default(), None, "k");
        let stray = UserRecord { partition_key_index: u64::MAX, ..UserRecord::default() }.encode_to_vec();
        let mut record = pack("k", vec![Bytes::from_static(b"\xff"), stray.into(), sound]);
        let found = contents(record.clone());
        assert!(matches!(found[..], [Content::Unreadable(..), Content::Unreadable(..), Content::Message(_)]));

        record[6] ^= 1;
        let found = contents(record.clone());
        assert!(matches!(&found[..], [Content::Message(message)] if message.value == Some(record)));

        let found = contents([&MAGIC, &b"\xff"[..], Md5::digest(b"\xff").as_slice()].concat());
        assert!(matches!(found[..], [Content::Unreadable(..)]));
    }
}
