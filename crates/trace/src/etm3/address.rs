//! The compressed addresses of ETMv3 and PTM.

use std::fmt;

use crate::Isa;
use crate::bits::{bit, field};
use crate::isa::Place;
use crate::packet::Cursor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Arm,
    Thumb,
    ThumbEe,
    Jazelle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub value: u32,
    pub state: State,
}

/// What the last byte of an address says besides.
pub enum Suffix {
    None,
    /// Bytes about an exception or the core's state follow.
    More,
    /// The exception of ETMv3.0 and 3.1, packed into the fifth byte.
    Exception {
        kind: u32,
        cancels: bool,
    },
}

impl Address {
    /// The full address of a synchronisation packet, whose low bit means Thumb.
    pub fn whole(word: u32, is_jazelle: bool, is_alternative: bool) -> Address {
        let state = if bit(word, 0) {
            State::Thumb
        } else {
            State::Arm
        };
        match is_jazelle {
            true => Address {
                value: word,
                state: State::Jazelle,
            },
            false => Address {
                value: word & !1,
                state,
            }
            .with_alternative(is_alternative),
        }
    }

    /// Applies the bit that tells ThumbEE from Thumb.
    pub fn with_alternative(self, is_alternative: bool) -> Address {
        let state = match self.state {
            State::Thumb | State::ThumbEe if is_alternative => State::ThumbEe,
            State::ThumbEe => State::Thumb,
            other => other,
        };
        Address { state, ..self }
    }

    /// Reads new low bits for this address: one to five bytes, of which `first` is read already.
    pub fn update(
        self,
        first: u8,
        cursor: &mut Cursor,
        has_short_exceptions: bool,
    ) -> Option<(Address, Suffix)> {
        let (mut low, mut width, mut byte) = (field(first, 1, 6), 6, first);
        let (mut state, mut suffix) = (self.state, Suffix::None);
        while bit(byte, 7) && width < 27 {
            byte = cursor.byte()?;
            let is_flagged = has_short_exceptions && !bit(byte, 7);
            let count = if is_flagged { 6 } else { 7 };
            low |= field(byte, 0, count) << width;
            width += count;
            if is_flagged && bit(byte, 6) {
                suffix = Suffix::More;
            }
        }
        if bit(byte, 7) {
            byte = cursor.byte()?;
            (low, width) = (low | field(byte, 0, 5) << width, 32);
            state = match byte & 0xb0 {
                0x10 if state == State::ThumbEe => State::ThumbEe,
                0x10 => State::Thumb,
                0x20 | 0x30 => State::Jazelle,
                _ => State::Arm,
            };
            if bit(byte, 7) {
                suffix = Suffix::Exception {
                    kind: field(byte, 3, 3),
                    cancels: bit(byte, 6),
                };
            } else if bit(byte, 6) {
                suffix = Suffix::More;
            }
        }
        let shift = match state {
            State::Arm => 2,
            State::Thumb | State::ThumbEe => 1,
            State::Jazelle => 0,
        };
        let kept = u32::MAX.unbounded_shl(width + shift);
        Some((
            Address {
                value: self.value & kept | low << shift,
                state,
            },
            suffix,
        ))
    }

    /// `None` for the instruction sets that are not decoded.
    pub fn place(self) -> Option<Place> {
        let isa = match self.state {
            State::Arm => Isa::A32,
            State::Thumb => Isa::T32,
            State::ThumbEe | State::Jazelle => return None,
        };
        Some(Place {
            address: self.value.into(),
            isa,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.state {
            State::Arm => "",
            State::Thumb => " thumb",
            State::ThumbEe => " thumbee",
            State::Jazelle => " jazelle",
        };
        write!(f, "{:#x}{state}", self.value)
    }
}
