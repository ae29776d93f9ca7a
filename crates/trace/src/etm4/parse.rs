//! The encoding of ETMv4 and ETE packets.

use super::Settings;
use super::address::{Form, History};
use super::atoms::{FIRST_ATOM_HEADER, atoms_of};
use super::packet::{ExceptionAddress, Packet};
use crate::bits::{bit, field};
use crate::packet::{Atoms, Cursor, Grammar, Token, after_zero};
use crate::{Context, Event, Security, Transaction};

const IGNORE: u8 = 0x70;
const PE_RESET: u16 = 0;
pub const TRANSACTION_FAILURE: u16 = 0x18;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    settings: Settings,
    pub addresses: History,
    time: u64,
    cycle_threshold: u32,
}

impl Grammar for Parser {
    type Packet = Packet;

    const SYNC_ZEROS: usize = 11;

    fn parse(&mut self, cursor: &mut Cursor) -> Option<Token<Packet>> {
        let Settings {
            is_ete,
            is_m_profile,
            ..
        } = self.settings;
        let header = cursor.byte()?;
        let packet = match header {
            0x00 => return self.extension(cursor),
            0x01 => self.trace_info(cursor)?,
            0x02 | 0x03 => self.timestamp(header, cursor)?,
            0x04 => Packet::TraceOn,
            0x05 if is_m_profile => Packet::FunctionReturn,
            0x06 => self.exception(cursor)?,
            0x07 if !is_ete => Packet::Event(Event::ExceptionReturn),
            0x09 if is_ete => {
                let exception_level = cursor.byte()? & 3;
                Packet::Event(Event::Instrumentation {
                    exception_level,
                    value: cursor.number(8)?,
                })
            }
            0x0a if is_ete => Packet::Event(Event::Transaction(Transaction::Start)),
            0x0b if is_ete => Packet::Event(Event::Transaction(Transaction::Commit)),
            0x0c..=0x1f => self.cycle_count(header, cursor)?,
            0x20..=0x2c if self.settings.traces_data => Packet::Other("data synchronisation"),
            0x2d => Packet::Commit(cursor.varying()?),
            0x2e..=0x3f => cancel(header, cursor)?,
            0x40..=0x6f if self.settings.traces_conditions => return condition(header, cursor),
            IGNORE => Packet::Other("ignore"),
            0x71..=0x7f => Packet::Event(Event::Signals(header & 0xf)),
            0x80 => Packet::Other("same context"),
            0x81 => Packet::Context(self.context(cursor)?),
            0x82 | 0x83 | 0x85 | 0x86 => {
                let size = if header < 0x85 { 4 } else { 8 };
                let address = self.addresses.read(
                    Form::Long {
                        is_thumb: matches!(header, 0x83 | 0x86),
                        size,
                    },
                    cursor,
                )?;
                let context = self.context(cursor)?;
                Packet::AddressAndContext(self.addresses.remember(address), context)
            }
            0x88 => Packet::Event(Event::TimestampMarker),
            0x90..=0x9f => {
                let Some(form) = Form::of(header) else {
                    return Some(Token::Bad);
                };
                Packet::Address(self.addresses.remember(self.addresses.read(form, cursor)?))
            }
            0xa0..=0xaf if self.settings.has_q_elements => return self.q(header, cursor),
            0xb0..=0xb2 | 0xb4..=0xb9 if is_ete => {
                let is_thumb = bit(header, 0);
                let form = match header {
                    0xb0..=0xb2 => Form::Repeat(header & 3),
                    0xb4 | 0xb5 => Form::Short { is_thumb },
                    _ => Form::Long {
                        is_thumb,
                        size: if header < 0xb8 { 4 } else { 8 },
                    },
                };
                Packet::Source(self.addresses.remember(self.addresses.read(form, cursor)?))
            }
            FIRST_ATOM_HEADER.. => Packet::Atoms(atoms_of(header)),
            _ => return Some(Token::Bad),
        };
        Some(Token::Packet(packet))
    }
}

impl Parser {
    pub fn new(settings: Settings) -> Parser {
        Parser {
            settings,
            addresses: History::default(),
            time: 0,
            cycle_threshold: 0,
        }
    }

    fn extension(&self, cursor: &mut Cursor) -> Option<Token<Packet>> {
        let packet = match cursor.peek()? {
            0x03 => Packet::Discard,
            0x05 => Packet::Overflow,
            0x07 if self.settings.is_m_profile => Packet::Other("branch future flush"),
            _ => return after_zero::<Self>(cursor),
        };
        cursor.byte().map(|_| Token::Packet(packet))
    }

    fn trace_info(&mut self, cursor: &mut Cursor) -> Option<Packet> {
        let present = cursor.varying()?;
        let mut sections = [0; 5];
        for (index, section) in (0..).zip(&mut sections) {
            if bit(present, index) {
                *section = cursor.varying()?;
            }
        }
        let [_options, _key, speculation, cycle_threshold, _commit_window] = sections;
        *self = Parser {
            cycle_threshold,
            ..Parser::new(self.settings)
        };
        Some(Packet::TraceInfo {
            speculation,
            cycle_threshold,
        })
    }

    fn timestamp(&mut self, header: u8, cursor: &mut Cursor) -> Option<Packet> {
        let time = cursor.low_bits(self.time, 64)?;
        let cycles = if bit(header, 0) {
            Some(cursor.low_bits(0, 20)? as u32)
        } else {
            None
        };
        self.time = time;
        Some(Packet::Timestamp { time, cycles })
    }

    fn exception(&self, cursor: &mut Cursor) -> Option<Packet> {
        let first = cursor.byte()?;
        let high = if bit(first, 7) {
            field(cursor.byte()?, 0, 5)
        } else {
            0
        };
        let number = (high << 5 | field(first, 1, 5)) as u16;
        let may_lack_address =
            self.settings.is_ete && matches!(number, PE_RESET | TRANSACTION_FAILURE);
        let address = if may_lack_address && cursor.peek()? == IGNORE {
            cursor.byte()?;
            ExceptionAddress::Unknown
        } else {
            match (bit(first, 6), bit(first, 0)) {
                (false, false) => ExceptionAddress::Unknown,
                (true, false) => ExceptionAddress::ReturnAndTarget,
                (_, true) => ExceptionAddress::Return,
            }
        };
        Some(Packet::Exception { number, address })
    }

    fn cycle_count(&self, header: u8, cursor: &mut Cursor) -> Option<Packet> {
        let commits = self.settings.cycle_counts_commit;
        let (commit, excess) = match header {
            0x0c | 0x0d => {
                let byte = cursor.byte()?;
                let commit = match bit(header, 0) {
                    true => self
                        .settings
                        .deepest_speculation
                        .saturating_add(field(byte, 4, 4))
                        .saturating_sub(15),
                    false => field(byte, 4, 4) + 1,
                };
                (commit, Some(field(byte, 0, 4)))
            }
            0x0e | 0x0f => {
                let commit = if commits { cursor.varying()? } else { 0 };
                (
                    commit,
                    if bit(header, 0) {
                        None
                    } else {
                        Some(cursor.low_bits(0, 20)? as u32)
                    },
                )
            }
            _ => (field(header, 2, 2) + 1, Some(field(header, 0, 2))),
        };
        Some(Packet::Cycles {
            cycles: excess.map(|excess| excess.saturating_add(self.cycle_threshold)),
            commit: if commits { commit } else { 0 },
        })
    }

    fn context(&self, cursor: &mut Cursor) -> Option<Context> {
        let info = cursor.byte()?;
        let mut id = |is_present: bool, size: usize| match is_present && size > 0 {
            true => cursor.number(size).map(|id| Some(id as u32)),
            false => Some(None),
        };
        let vmid = id(bit(info, 6), self.settings.vmid_size)?;
        let context_id = id(bit(info, 7), self.settings.context_id_size)?;
        let security = match (self.settings.is_ete && bit(info, 3), bit(info, 5)) {
            (false, false) => Security::Secure,
            (false, true) => Security::NonSecure,
            (true, false) => Security::Root,
            (true, true) => Security::Realm,
        };
        Some(Context {
            exception_level: Some(info & 3),
            security,
            is_64_bit: bit(info, 4),
            context_id,
            vmid,
        })
    }

    fn q(&mut self, header: u8, cursor: &mut Cursor) -> Option<Token<Packet>> {
        let packet = match (header, Form::of(header)) {
            (0xac, _) => Packet::Q {
                count: Some(cursor.varying()?),
                next: None,
            },
            (0xaf, _) => Packet::Q {
                count: None,
                next: None,
            },
            (..0xac, Some(form)) => {
                let next = self.addresses.read(form, cursor)?;
                let count = Some(cursor.varying()?);
                Packet::Q {
                    count,
                    next: Some(self.addresses.remember(next)),
                }
            }
            _ => return Some(Token::Bad),
        };
        Some(Token::Packet(packet))
    }
}

fn cancel(header: u8, cursor: &mut Cursor) -> Option<Packet> {
    let listed = [
        Atoms::NONE,
        Atoms::taken(1),
        Atoms::taken(2),
        Atoms::one(false),
    ];
    let (atoms, count, mispredicts) = match header {
        0x2e | 0x2f => (Atoms::NONE, cursor.varying()?, bit(header, 0)),
        0x30..=0x37 => (listed[usize::from(header & 3)], field(header, 2, 1), true),
        _ => (
            listed[usize::from(header & 1)],
            field(header, 1, 2) + 2,
            true,
        ),
    };
    Some(Packet::Cancel {
        atoms,
        count,
        mispredicts,
    })
}

/// The outcomes of conditional instructions other than branches. They leave the path as it is.
fn condition(header: u8, cursor: &mut Cursor) -> Option<Token<Packet>> {
    let (bytes, numbers) = match header {
        0x40..=0x46 | 0x48..=0x4a | 0x4c..=0x4e => (0, 0),
        0x50..=0x5f | 0x6d => (1, 0),
        0x68..=0x6b => (0, 2),
        0x6c | 0x6e | 0x6f => (0, 1),
        _ => return Some(Token::Bad),
    };
    cursor.number(bytes)?;
    for _ in 0..numbers {
        cursor.low_bits(0, 39)?;
    }
    Some(Token::Packet(Packet::Other("condition")))
}
