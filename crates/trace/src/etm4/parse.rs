//! The encoding of ETMv4 and ETE packets.

use super::Settings;
use super::packet::{Address, ExceptionAddress, Packet};
use crate::bits::{bit, field};
use crate::packet::{Atoms, Cursor, Grammar, Token, after_zero};
use crate::{Context, Event, Security, Transaction};

/// Each header from here up is a whole packet of atoms.
pub const FIRST_ATOM_HEADER: u8 = 0xc0;
pub const MOST_ATOMS_IN_PACKET: u32 = 24;
const IGNORE: u8 = 0x70;
const PE_RESET: u16 = 0;
pub const TRANSACTION_FAILURE: u16 = 0x18;

static ATOMS: [Atoms; 64] = {
    let mut table = [Atoms::NONE; 64];
    let mut index = 0;
    while index < table.len() {
        let header = FIRST_ATOM_HEADER as u64 + index as u64;
        table[index] = match header {
            0xf6 | 0xf7 => Atoms::new(header, 1),
            0xd8..=0xdb => Atoms::new(header, 2),
            0xf8..=0xff => Atoms::new(header, 3),
            0xdc => Atoms::new(0b1110, 4),
            0xdd => Atoms::new(0b0000, 4),
            0xde => Atoms::new(0b1010, 4),
            0xdf => Atoms::new(0b0101, 4),
            0xd5 => Atoms::new(0b00000, 5),
            0xd6 => Atoms::new(0b01010, 5),
            0xd7 => Atoms::new(0b10101, 5),
            0xf5 => Atoms::new(0b11110, 5),
            _ => Atoms::taken((header & 0x1f) as u32 + 3).then(Atoms::one(header & 0x20 == 0)),
        };
        index += 1;
    }
    table
};

/// The atoms of a header from [`FIRST_ATOM_HEADER`] up.
#[inline]
pub fn atoms_of(header: u8) -> Atoms {
    ATOMS[usize::from(header & 0x3f)]
}

/// The ways in which an address is compressed against the latest three.
#[derive(Clone, Copy)]
enum Form {
    Repeat(u8),
    Short { is_thumb: bool },
    Long { is_thumb: bool, size: usize },
}

impl Form {
    /// The form that the low half of an address or Q header names.
    #[inline]
    fn of(header: u8) -> Option<Form> {
        Some(match header & 0xf {
            index @ 0..=2 => Form::Repeat(index),
            code @ (0x5 | 0x6) => Form::Short {
                is_thumb: code == 0x6,
            },
            code @ (0xa | 0xb) => Form::Long {
                is_thumb: code == 0xb,
                size: 4,
            },
            code @ (0xd | 0xe) => Form::Long {
                is_thumb: code == 0xe,
                size: 8,
            },
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    settings: Settings,
    /// The latest first.
    addresses: [Address; 3],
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
                let address = self.address(
                    Form::Long {
                        is_thumb: matches!(header, 0x83 | 0x86),
                        size,
                    },
                    cursor,
                )?;
                let context = self.context(cursor)?;
                Packet::AddressAndContext(self.remember(address), context)
            }
            0x88 => Packet::Event(Event::TimestampMarker),
            0x90..=0x9f => {
                let Some(form) = Form::of(header) else {
                    return Some(Token::Bad);
                };
                Packet::Address(self.remember(self.address(form, cursor)?))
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
                Packet::Source(self.remember(self.address(form, cursor)?))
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
            addresses: Default::default(),
            time: 0,
            cycle_threshold: 0,
        }
    }

    /// The plain address packet that `bytes` starts with, if it does, and its size.
    #[inline]
    pub fn plain_address(&mut self, bytes: &[u8]) -> Option<(Address, usize)> {
        let mut cursor = Cursor::new(bytes);
        let header = cursor.byte().filter(|header| header >> 4 == 9)?;
        let address = self.address(Form::of(header)?, &mut cursor)?;
        Some((self.remember(address), cursor.used()))
    }

    #[inline]
    fn address(&self, form: Form, cursor: &mut Cursor) -> Option<Address> {
        let (is_thumb, low, width) = match form {
            Form::Repeat(index) => return Some(self.addresses[usize::from(index)]),
            Form::Short { is_thumb } => {
                let (first, shift) = (cursor.byte()?, if is_thumb { 1 } else { 2 });
                let (high, width) = if bit(first, 7) {
                    (cursor.byte()?, 15)
                } else {
                    (0, 7)
                };
                (
                    is_thumb,
                    (u64::from(high) << 7 | u64::from(first & 0x7f)) << shift,
                    width + shift,
                )
            }
            Form::Long { is_thumb, size } => {
                let raw = if size == 4 {
                    cursor.number(4)?
                } else {
                    cursor.number(8)?
                };
                let low = match is_thumb {
                    true => raw & !0xff | (raw & 0x7f) << 1,
                    false => raw & !0xffff | (raw & 0x7f00) << 1 | (raw & 0x7f) << 2,
                };
                (is_thumb, low, size * 8)
            }
        };
        let kept = !(u64::MAX >> (64 - width));
        Some(Address {
            value: self.addresses[0].value & kept | low,
            is_thumb,
        })
    }

    #[inline]
    fn remember(&mut self, address: Address) -> Address {
        self.addresses = [address, self.addresses[0], self.addresses[1]];
        address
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
                let next = self.address(form, cursor)?;
                let count = Some(cursor.varying()?);
                Packet::Q {
                    count,
                    next: Some(self.remember(next)),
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
