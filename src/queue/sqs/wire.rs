//! A message as a body and attributes. SQS takes only some text, nothing empty, and ten attributes with plain names.
//!
//! What it has no place for goes into attributes of logwake's own, so that any message is read as it was written.

use std::collections::HashMap;

use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::MessageAttributeValue;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::change::{Headers, Message};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::queue::carrier::Content;
use crate::queue::carrier::ID;

/// Says that the body is `base64`, or stands for an `empty` one.
const ENCODING: &str = "logwake.encoding";
/// The headers that are no attributes: a JSON array of pairs, each a name and a value in base64.
const MORE: &str = "logwake.headers";
const OWN: [&str; 5] = [Headers::KEY, Headers::NULL, ID, ENCODING, MORE];
const EMPTY_TYPE: &str = "String.empty";
const FILLER: &str = "-";
const MOST_ATTRIBUTES: usize = 10;
const LONGEST_NAME: usize = 256;

pub type Attributes = HashMap<String, MessageAttributeValue>;

pub struct Written {
    pub body: String,
    pub attributes: Attributes,
}

impl Written {
    /// As SQS counts it.
    pub fn size(&self) -> usize {
        let size = |(name, value): (&String, &MessageAttributeValue)| {
            name.len() + value.data_type.len() + bytes_of(value).len().max(FILLER.len())
        };
        self.body.len() + self.attributes.iter().map(size).sum::<usize>()
    }
}

pub fn write(message: &Message, id: Option<&str>) -> Result<Written> {
    let mut own: Vec<(&str, &[u8])> = Vec::new();
    own.extend(message.key.as_deref().map(|key| (Headers::KEY, key)));
    own.extend(id.map(|id| (ID, id.as_bytes())));
    let (body, mark) = match message.value.as_deref() {
        None => (FILLER.to_owned(), Some((Headers::NULL, "true"))),
        Some([]) => (FILLER.to_owned(), Some((ENCODING, "empty"))),
        Some(value) => match text(value) {
            Some(text) => (text.to_owned(), None),
            None => (BASE64_STANDARD.encode(value), Some((ENCODING, "base64"))),
        },
    };
    own.extend(mark.map(|(name, value)| (name, value.as_bytes())));

    let mut uses: HashMap<&str, usize> = HashMap::new();
    message.headers.iter().for_each(|(name, _)| *uses.entry(name).or_default() += 1);
    let (mut plain, mut more): (Vec<_>, Vec<_>) =
        message.headers.iter().partition(|(name, _)| is_name(name) && uses.get(name) == Some(&1));
    let room = MOST_ATTRIBUTES - own.len();
    if !more.is_empty() || plain.len() > room {
        more.extend(plain.drain(plain.len().min(room - 1)..));
    }
    let more: Vec<_> = more.into_iter().map(|(name, value)| (name, BASE64_STANDARD.encode(value))).collect();
    let packed = serde_json::to_vec(&more).map_err(Error::unexpected)?;
    own.extend((!more.is_empty()).then_some((MORE, packed.as_slice())));

    let attributes = own.into_iter().chain(plain).map(|(name, value)| Ok((name.to_owned(), attribute(value)?)));
    Ok(Written { body, attributes: attributes.collect::<Result<_>>()? })
}

/// Gives the sender's id too. The key is for a message that has no attribute for one.
pub fn read(written: Written, key: Option<Vec<u8>>) -> (Content, Option<String>) {
    let Written { body, attributes } = written;
    let own = |name: &str| attributes.get(name).map(bytes_of);
    let mut message = Message { key: own(Headers::KEY).map(<[u8]>::to_vec).or(key), ..Message::default() };
    let mut plain: Vec<_> = attributes.iter().filter(|(name, _)| !OWN.contains(&name.as_str())).collect();
    plain.sort_unstable_by_key(|(name, _)| *name);
    plain.into_iter().for_each(|(name, value)| message.headers.push(name, bytes_of(value)));

    let mut fault = None;
    if own(MORE).is_some_and(|packed| unpack(packed, &mut message.headers).is_none()) {
        fault = Some(format!("its attribute {MORE} is no list of names and values in base64"));
    }
    message.value = match own(ENCODING) {
        _ if own(Headers::NULL).is_some() => None,
        None => Some(body.into_bytes()),
        Some(b"empty") => Some(Vec::new()),
        Some(encoding) => {
            let decoded = BASE64_STANDARD.decode(&body).ok().filter(|_| encoding == b"base64");
            Some(decoded.unwrap_or_else(|| {
                fault = Some(format!("its body is not as its attribute {ENCODING} says"));
                body.into_bytes()
            }))
        }
    };
    let id = own(ID).and_then(|id| str::from_utf8(id).ok()).map(str::to_owned);
    match fault {
        None => (Content::Message(message), id),
        Some(fault) => (Content::Unreadable(message, Malformed(fault)), id),
    }
}

fn unpack(packed: &[u8], headers: &mut Headers) -> Option<()> {
    for (name, value) in serde_json::from_slice::<Vec<(String, String)>>(packed).ok()? {
        headers.push(&name, &BASE64_STANDARD.decode(value).ok()?);
    }
    Some(())
}

/// If it has only XML's characters.
fn text(bytes: &[u8]) -> Option<&str> {
    let is_forbidden =
        |letter| matches!(letter, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    str::from_utf8(bytes).ok().filter(|text| !text.contains(is_forbidden))
}

fn is_name(name: &str) -> bool {
    let starts = |prefix: &str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.len() <= LONGEST_NAME
        && name.split('.').all(|part| !part.is_empty() && part.bytes().all(is_legal))
        && !starts("aws.")
        && !starts("amazon.")
        && !OWN.contains(&name)
}

fn attribute(value: &[u8]) -> Result<MessageAttributeValue> {
    let attribute = MessageAttributeValue::builder();
    let attribute = match text(value) {
        Some("") => attribute.data_type(EMPTY_TYPE).string_value(FILLER),
        Some(text) => attribute.data_type("String").string_value(text),
        None => attribute.data_type("Binary").binary_value(Blob::new(value)),
    };
    attribute.build().map_err(Error::unexpected)
}

fn bytes_of(attribute: &MessageAttributeValue) -> &[u8] {
    match (&attribute.string_value, &attribute.binary_value) {
        (Some(text), _) if attribute.data_type == EMPTY_TYPE && text == FILLER => &[],
        (Some(text), _) => text.as_bytes(),
        (None, binary) => binary.as_ref().map_or(&[], AsRef::as_ref),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(headers: &Headers) -> Vec<(&str, &[u8])> {
        let mut pairs: Vec<_> = headers.iter().collect();
        pairs.sort_by_key(|(name, _)| *name);
        pairs
    }

    #[test]
    fn any_message_is_read_as_it_was_written() {
        let odd: [(&str, &[u8]); 8] = [
            ("twice", b"2"),
            ("twice", b"1"),
            ("", b"x"),
            ("a b\u{ffff}", b"\0"),
            ("AWS.x", b"x"),
            ("a..b", b""),
            (Headers::NULL, b"x"),
            (MORE, b"x"),
        ];
        let parts = [None, Some(&b""[..]), Some(b"-"), Some(b"\0\xff"), Some("é\u{fffe}".as_bytes())];
        for (count, odd) in (0..13).flat_map(|count| [(count, &odd[..0]), (count, &odd[..])]) {
            for (key, value) in parts.iter().flat_map(|key| parts.map(|value| (*key, value))) {
                let mut sent = Message { key: key.map(Vec::from), value: value.map(Vec::from), ..Message::default() };
                (0..count).for_each(|index| sent.headers.push(&format!("h{index}"), value.unwrap_or_default()));
                odd.iter().for_each(|(name, value)| sent.headers.push(name, value));

                let written = write(&sent, Some("id\0")).unwrap();
                assert!(text(written.body.as_bytes()).is_some_and(|body| !body.is_empty()));
                assert!(written.attributes.len() <= MOST_ATTRIBUTES);
                assert!(written.attributes.keys().all(|name| is_name(name) || OWN.contains(&name.as_str())));
                let (Content::Message(got), id) = read(written, None) else { panic!("it is unreadable") };
                assert_eq!((&got.key, &got.value, id.as_deref()), (&sent.key, &sent.value, Some("id\0")));
                assert_eq!(sorted(&got.headers), sorted(&sent.headers));
            }
        }
    }

    #[test]
    fn a_false_mark_makes_a_message_unreadable_and_keeps_its_body() {
        for (name, value) in [(ENCODING, "base64"), (ENCODING, "gzip"), (MORE, "{")] {
            let attributes = Attributes::from([(name.to_owned(), attribute(value.as_bytes()).unwrap())]);
            let (content, _) = read(Written { body: "?".into(), attributes }, None);
            let Content::Unreadable(message, why) = content else { panic!("it was read") };
            assert!(why.0.contains(name) && message.value.as_deref() == Some(b"?"));
        }
    }
}
