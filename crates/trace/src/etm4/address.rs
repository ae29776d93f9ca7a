//! The addresses of ETMv4 and ETE, which are compressed against the latest three.

use std::fmt;
use std::hint::select_unpredictable;

use crate::Isa;
use crate::bits::bit;
use crate::isa::Place;
use crate::packet::Cursor;

/// An address, and which of the two instruction sets of its context it lies in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub value: u64,
    pub is_thumb: bool,
}

impl Address {
    #[inline]
    pub fn place(self, is_64_bit: bool) -> Place {
        match (is_64_bit, self.is_thumb) {
            (true, _) => Place {
                address: self.value,
                isa: Isa::A64,
            },
            (false, true) => Place {
                address: self.value & 0xffff_ffff,
                isa: Isa::T32,
            },
            (false, false) => Place {
                address: self.value & 0xffff_ffff,
                isa: Isa::A32,
            },
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:#x}{}",
            self.value,
            if self.is_thumb { " thumb" } else { "" }
        )
    }
}

#[derive(Clone, Copy)]
pub enum Form {
    Repeat(u8),
    Short { is_thumb: bool },
    Long { is_thumb: bool, size: usize },
}

impl Form {
    /// The form that the low half of an address or Q header names.
    pub fn of(header: u8) -> Option<Form> {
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// The latest first.
    values: [u64; 3],
    /// One bit for each.
    thumb: u8,
}

impl History {
    fn get(&self, index: u8) -> Address {
        Address {
            value: self.values[usize::from(index)],
            is_thumb: bit(self.thumb, index.into()),
        }
    }

    #[inline]
    pub fn remember(&mut self, address: Address) -> Address {
        self.values = [address.value, self.values[0], self.values[1]];
        self.thumb = (self.thumb << 1 | u8::from(address.is_thumb)) & 0b111;
        address
    }

    pub fn read(&self, form: Form, cursor: &mut Cursor) -> Option<Address> {
        let (is_thumb, low, width) = match form {
            Form::Repeat(index) => return Some(self.get(index)),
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
                let raw = cursor.number(size)?;
                let low = match is_thumb {
                    true => raw & !0xff | (raw & 0x7f) << 1,
                    false => raw & !0xffff | (raw & 0x7f00) << 1 | (raw & 0x7f) << 2,
                };
                (is_thumb, low, size * 8)
            }
        };
        let kept = !(u64::MAX >> (64 - width));
        Some(Address {
            value: self.values[0] & kept | low,
            is_thumb,
        })
    }

    /// Reads and remembers the address packet that `window` starts with, if it has one of the
    /// usual forms, and gives its size. They come in random order, so none has its own branch.
    #[inline(always)]
    pub fn read_usual(&mut self, window: [u8; 5]) -> Option<(Address, usize)> {
        const USUAL: u16 = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 0x5 | 1 << 0xa;
        let [header, payload @ ..] = window;
        if header >> 4 != 9 || !bit(USUAL, u32::from(header & 0xf)) {
            return None;
        }
        let raw = u64::from(u32::from_le_bytes(payload));
        let (short, has_two) = ((raw & 0x7f) << 2 | (raw & 0xff00) << 1, raw >> 7 & 1);
        let (low, mask, size) = select_unpredictable(
            header == 0x95,
            (short, 0x1ff | (has_two * 0x1fe00), 2 + has_two as usize),
            (raw & !0xffff | short & 0xffff, 0xffff_ffff, 5),
        );
        let repeats = header < 0x95;
        let base = self.get(select_unpredictable(repeats, header & 3, 0).min(2));
        let (mask, size) = select_unpredictable(repeats, (0, 1), (mask, size));
        let address = Address {
            value: base.value & !mask | low & mask,
            is_thumb: base.is_thumb & repeats,
        };
        Some((self.remember(address), size))
    }
}
