//! The packets of SPE. They need no synchronisation, as a buffer starts with a record.

use std::fmt;

use crate::packet::{Cursor, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Pad,
    End,
    /// It also ends the record.
    Timestamp(u64),
    Events(u64),
    DataSource(u64),
    Context {
        index: u8,
        id: u32,
    },
    Operation {
        class: u8,
        subclass: u8,
    },
    Address {
        index: u8,
        payload: u64,
    },
    Counter {
        index: u8,
        value: u16,
    },
}

/// The token that `bytes` starts with, and its size.
#[inline]
pub fn next(bytes: &[u8]) -> Option<(Token<Packet>, usize)> {
    let mut cursor = Cursor::new(bytes);
    Some(match parse(&mut cursor)? {
        Some(packet) => (Token::Packet(packet), cursor.used()),
        None => (Token::Bad, 1),
    })
}

#[inline]
fn parse(cursor: &mut Cursor) -> Option<Option<Packet>> {
    let first = cursor.byte()?;
    let is_extended = first & 0xfc == 0x20;
    let (header, high_index) = match is_extended {
        true => (cursor.byte()?, (first & 3) << 3),
        false => (first, 0),
    };
    let mut payload = || cursor.number(1 << (header >> 4 & 3));
    let index = high_index | header & 7;
    Some(Some(match header {
        // After an extended header, the first version of SPE had this for alignment.
        0x00 => Packet::Pad,
        0xb0..=0xb7 => Packet::Address {
            index,
            payload: payload()?,
        },
        0x98..=0x9f => Packet::Counter {
            index,
            value: payload()? as u16,
        },
        _ if is_extended => return Some(None),
        0x01 => Packet::End,
        0x71 => Packet::Timestamp(payload()?),
        0x42 | 0x52 | 0x62 | 0x72 => Packet::Events(payload()?),
        0x43 | 0x53 | 0x63 | 0x73 => Packet::DataSource(payload()?),
        0x64..=0x67 => Packet::Context {
            index: header & 3,
            id: payload()? as u32,
        },
        0x48..=0x4b => Packet::Operation {
            class: header & 3,
            subclass: payload()? as u8,
        },
        _ => return Some(None),
    }))
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const ADDRESSES: [&str; 5] = ["pc", "target", "virtual", "physical", "previous-target"];
        const COUNTERS: [&str; 3] = ["total", "issue", "translation"];
        const CLASSES: [&str; 4] = ["other", "memory", "branch", "reserved"];
        let name = |names: &[&str], index: u8| {
            (names.get(usize::from(index))).map_or_else(|| index.to_string(), |it| it.to_string())
        };
        match *self {
            Packet::Pad => f.write_str("pad"),
            Packet::End => f.write_str("end"),
            Packet::Timestamp(time) => write!(f, "timestamp {time}"),
            Packet::Events(bits) => write!(f, "events {bits:#x}"),
            Packet::DataSource(source) => write!(f, "source {source}"),
            Packet::Context { index, id } => write!(f, "context EL{} {id:#x}", index + 1),
            Packet::Operation { class, subclass } => {
                write!(f, "operation {} {subclass:#x}", name(&CLASSES, class))
            }
            Packet::Address { index, payload } => {
                write!(f, "address {} {payload:#x}", name(&ADDRESSES, index))
            }
            Packet::Counter { index, value } => {
                write!(f, "latency {} {value}", name(&COUNTERS, index))
            }
        }
    }
}
