//! The packets that only PTM has, or encodes its own way.

use super::address::Suffix;
use super::packet::{Content, Packet, Reason};
use super::parse::{Parsed, Parser};
use crate::bits::{bit, field};
use crate::packet::{Atoms, Cursor};

impl Parser {
    pub(super) fn ptm_packet(&mut self, header: u8, cursor: &mut Cursor) -> Parsed<Packet> {
        let is_atom = header & 0x81 == 0x80;
        Some(Some(match header {
            _ if is_atom && self.settings.is_cycle_accurate => Packet {
                content: Content::Atoms(Atoms::one(!bit(header, 1))),
                cycles: Some(cycle_count(header, cursor)?),
            },
            _ if is_atom => Content::Atoms(atoms(header)).into(),
            0x08 => {
                let (word, info) = (cursor.number(4)? as u32, cursor.byte()?);
                let mut start = self.start(word, info, None);
                let cycles = self.cycles_if(start.reason != Reason::Periodic, cursor)?;
                start.context_id = self.context_id(cursor)?;
                Packet {
                    content: Content::Start(start),
                    cycles,
                }
            }
            0x72 => {
                let (address, suffix) = self.address.update(cursor.byte()?, cursor, true)?;
                self.address = match suffix {
                    Suffix::More => address.with_alternative(bit(cursor.byte()?, 6)),
                    _ => address,
                };
                Content::Waypoint(self.address).into()
            }
            _ => {
                let Some(content) = self.common(header, cursor)? else {
                    return Some(None);
                };
                let is_timed = matches!(content, Content::Branch(_) | Content::Timestamp(_));
                Packet {
                    content,
                    cycles: self.cycles_if(is_timed, cursor)?,
                }
            }
        }))
    }

    fn cycles_if(&self, is_timed: bool, cursor: &mut Cursor) -> Option<Option<u32>> {
        match is_timed && self.settings.is_cycle_accurate {
            true => cycle_count(cursor.byte()?, cursor).map(Some),
            false => Some(None),
        }
    }
}

fn cycle_count(first: u8, cursor: &mut Cursor) -> Option<u32> {
    let high = if bit(first, 6) {
        cursor.low_bits(0, 28)? as u32
    } else {
        0
    };
    Some(high << 4 | field(first, 2, 4))
}

/// The highest set bit marks where the atoms start. The oldest is on top, and 0 means taken.
fn atoms(header: u8) -> Atoms {
    let marked = field(header, 1, 6);
    let count = (marked | 2).ilog2();
    Atoms::new((!marked.reverse_bits() >> (32 - count)).into(), count)
}
