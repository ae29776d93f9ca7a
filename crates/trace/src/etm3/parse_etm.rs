//! The packets that only ETMv3 has, or encodes its own way.

use super::packet::{Content, Packet};
use super::parse::{Parsed, Parser};
use crate::bits::{bit, field};
use crate::packet::{Atoms, Cursor};

impl Parser {
    pub(super) fn etm_packet(&mut self, header: u8, cursor: &mut Cursor) -> Parsed<Packet> {
        Some(match header {
            _ if header & 0x81 == 0x80 => self.p_header(header),
            0x04 => Some(Packet {
                content: Content::Atoms(Atoms::NONE),
                cycles: Some(cursor.varying()?),
            }),
            0x08 => Some(self.instruction_sync(cursor)?.into()),
            0x70 => {
                let cycles = Some(cursor.varying()?);
                Some(Packet {
                    content: self.instruction_sync(cursor)?,
                    cycles,
                })
            }
            0x7e => Some(Content::Other("exception entry").into()),
            _ => match self.common(header, cursor)? {
                None if self.settings.traces_data => self.data(header, cursor)?.map(Packet::from),
                content => content.map(Packet::from),
            },
        })
    }

    fn p_header(&self, header: u8) -> Option<Packet> {
        let is_timed = self.settings.is_cycle_accurate;
        let not_taken = Atoms::new(0, field(header, 6, 1));
        let atom = |index| Atoms::one(!bit(header, index));
        let (atoms, cycles) = match header {
            _ if header & 0xf3 == 0x82 => (atom(3).then(atom(2)), 1),
            _ if !is_timed && !bit(header, 1) => {
                (Atoms::taken(field(header, 2, 4)).then(not_taken), 0)
            }
            _ if !is_timed => return None,
            0x80 => (Atoms::NONE, 1),
            0x92 | 0x96 => (atom(2), 0),
            _ if bit(header, 1) => return None,
            _ if bit(header, 5) => (Atoms::taken(field(header, 6, 1)), field(header, 2, 3) + 1),
            _ => {
                let atoms = Atoms::taken(field(header, 2, 3)).then(not_taken);
                (atoms, atoms.count)
            }
        };
        Some(Packet {
            content: Content::Atoms(atoms),
            cycles: (is_timed && cycles > 0).then_some(cycles),
        })
    }

    fn instruction_sync(&mut self, cursor: &mut Cursor) -> Option<Content> {
        let (context_id, info) = (self.context_id(cursor)?, cursor.byte()?);
        let word = if self.settings.traces_only_data {
            0
        } else {
            cursor.number(4)? as u32
        };
        let mut start = self.start(word, info, context_id);
        if bit(info, 7) && !self.settings.traces_only_data {
            (self.address, _) =
                self.address
                    .update(cursor.byte()?, cursor, self.settings.has_short_exceptions)?;
            (start.in_progress, start.address) = (Some(start.address), self.address);
        }
        Some(Content::Start(start))
    }

    /// Steps over a packet of data trace.
    fn data(&self, header: u8, cursor: &mut Cursor) -> Parsed<Content> {
        let value_size = [0, 1, 2, 4][field(header, 2, 2) as usize];
        let (name, has_address, value_size) = match header {
            0x50 => ("store failed", false, 0),
            0x62 => ("data suppressed", false, 0),
            0x6a | 0x7a => ("data without value", bit(header, 4), 0),
            _ if header & 0xd3 == 0x02 => ("data", bit(header, 5), value_size),
            _ if header & 0xd3 == 0x50 => ("data placeholder", bit(header, 5), 0),
            _ if header & 0x93 == 0x00 => ("late data", false, value_size),
            _ => return Some(None),
        };
        if has_address && self.settings.traces_data_addresses {
            cursor.varying()?;
        }
        cursor.number(value_size)?;
        Some(Some(Content::Other(name)))
    }
}
