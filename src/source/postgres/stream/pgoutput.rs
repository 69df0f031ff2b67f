//! The messages of `pgoutput`, protocol version 1.
//!
//! That version sends a transaction only once it has committed, so nothing here is ever taken back,
//! and the server does the spilling.

use crate::change::BadValue;
use crate::client::postgres::cell::{Cell, Cursor};
use crate::source::postgres::Lsn;

#[derive(Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Keepalive {
        sent_up_to: Lsn,
        time: i64,
        wants_reply: bool,
    },
    Begin {
        commit: Lsn,
        transaction: u32,
        committed_at: i64,
        sent_at: i64,
    },
    Commit {
        end: Lsn,
    },
    Relation(Relation<'a>),
    Change {
        at: Lsn,
        relation: u32,
        change: Change<'a>,
    },
    Truncate {
        at: Lsn,
        relations: Vec<u32>,
    },
    /// Says nothing about any row.
    Aside,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Relation<'a> {
    pub oid: u32,
    pub has_full_identity: bool,
    pub columns: Vec<RelationColumn<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RelationColumn<'a> {
    pub is_identity: bool,
    pub name: &'a str,
    pub type_oid: u32,
    pub modifier: i32,
}

/// An insert has no `old`, and a delete no `new`. An update has `old` only if it says something.
#[derive(Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub is_update: bool,
    pub old: Option<Old<'a>>,
    pub new: Option<Vec<Cell<'a>>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Old<'a> {
    /// Otherwise only the identity's cells are values.
    pub is_whole: bool,
    pub cells: Vec<Cell<'a>>,
}

/// Takes the body of a CopyData frame.
pub fn parse(frame: &[u8]) -> Result<Message<'_>, BadValue> {
    let mut input = Cursor(frame);
    let (at, _end) = match input.u8()? {
        b'k' => {
            return Ok(Message::Keepalive {
                sent_up_to: Lsn(input.u64()?),
                time: input.u64()? as i64,
                wants_reply: input.u8()? != 0,
            });
        }
        b'w' => (Lsn(input.u64()?), input.u64()?),
        _ => return Err(BadValue),
    };
    let sent_at = input.u64()? as i64;
    let message = match input.u8()? {
        b'B' => Message::Begin {
            commit: Lsn(input.u64()?),
            committed_at: input.u64()? as i64,
            transaction: input.u32()?,
            sent_at,
        },
        b'C' => {
            let (_flags, _start, end, _time) = (input.u8()?, input.u64()?, input.u64()?, input.u64()?);
            Message::Commit { end: Lsn(end) }
        }
        b'R' => Message::Relation(relation(&mut input)?),
        action @ (b'I' | b'U' | b'D') => {
            Message::Change { at, relation: input.u32()?, change: change(action, &mut input)? }
        }
        b'T' => {
            let (count, _options) = (input.u32()?, input.u8()?);
            Message::Truncate { at, relations: (0..count).map(|_| input.u32()).collect::<Result<_, _>>()? }
        }
        // An origin, a type's name, and a stream abort that some servers send though no stream was asked for.
        b'O' | b'Y' | b'A' => return Ok(Message::Aside),
        _ => return Err(BadValue),
    };
    if input.0.is_empty() { Ok(message) } else { Err(BadValue) }
}

fn relation<'a>(input: &mut Cursor<'a>) -> Result<Relation<'a>, BadValue> {
    let (oid, _schema, _name, identity) = (input.u32()?, input.text()?, input.text()?, input.u8()?);
    let columns = (0..input.u16()?).map(|_| {
        Ok(RelationColumn {
            is_identity: input.u8()? & 1 == 1,
            name: input.text()?,
            type_oid: input.u32()?,
            modifier: input.u32()? as i32,
        })
    });
    Ok(Relation { oid, has_full_identity: identity == b'f', columns: columns.collect::<Result<_, _>>()? })
}

fn change<'a>(action: u8, input: &mut Cursor<'a>) -> Result<Change<'a>, BadValue> {
    let mut old = None;
    if let Some(&marker @ (b'K' | b'O')) = input.0.first() {
        input.u8()?;
        old = Some(Old { is_whole: marker == b'O', cells: tuple(input)? });
    }
    let new = match (action, &old) {
        (b'D', Some(_)) => None,
        (b'I', None) | (b'U', _) if input.u8()? == b'N' => Some(tuple(input)?),
        _ => return Err(BadValue),
    };
    Ok(Change { is_update: action == b'U', old, new })
}

fn tuple<'a>(input: &mut Cursor<'a>) -> Result<Vec<Cell<'a>>, BadValue> {
    let count = usize::from(input.u16()?);
    let mut cells = Vec::with_capacity(count.min(input.0.len()));
    for _ in 0..count {
        cells.push(match input.u8()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            form @ (b't' | b'b') => {
                let length = input.u32()? as usize;
                if form == b't' { Cell::Text(input.bytes(length)?) } else { Cell::Binary(input.bytes(length)?) }
            }
            _ => return Err(BadValue),
        });
    }
    Ok(cells)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(body: &[u8]) -> Vec<u8> {
        [b"w".as_slice(), &[0; 24], body].concat()
    }

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02b\0\0\0\x01\x02u";

    #[test]
    fn an_update_keeps_null_apart_from_unchanged() {
        let old = Old { is_whole: false, cells: vec![Cell::Text(b"1"), Cell::Null] };
        let change = Change { is_update: true, old: Some(old), new: Some(vec![Cell::Binary(&[2]), Cell::Unchanged]) };
        assert_eq!(parse(&data(UPDATE)), Ok(Message::Change { at: Lsn(0), relation: 7, change }));
    }

    #[test]
    fn a_message_that_is_cut_short_or_runs_on_is_refused() {
        let whole = data(UPDATE);
        for length in 0..whole.len() {
            assert_eq!(parse(&whole[..length]), Err(BadValue), "{length}");
        }
        assert_eq!(parse(&[whole.as_slice(), b"x"].concat()), Err(BadValue));
        assert_eq!(parse(&data(b"T\xff\xff\xff\xff\0")), Err(BadValue));
    }

    #[test]
    fn a_stray_stream_abort_is_passed_over_and_other_unknown_messages_are_not() {
        assert_eq!(parse(&data(b"A\0\0\0\x01\0\0\0\x01")), Ok(Message::Aside));
        for tag in [b"S", b"c", b"P", b"M", b"?"] {
            assert_eq!(parse(&data(tag)), Err(BadValue));
        }
    }
}
