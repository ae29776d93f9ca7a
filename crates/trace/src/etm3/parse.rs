//! The packets that ETMv3 and PTM encode alike.

use super::Settings;
use super::address::{Address, Suffix};
use super::packet::{Branch, Content, Mode, Packet, Reason, Start};
use crate::bits::{bit, field};
use crate::packet::{Cursor, Grammar, Token, after_zero};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    pub(super) settings: Settings,
    pub(super) address: Address,
    time: u64,
}

impl Grammar for Parser {
    type Packet = Packet;

    const SYNC_ZEROS: usize = 5;

    fn parse(&mut self, cursor: &mut Cursor) -> Option<Token<Packet>> {
        let header = cursor.byte()?;
        if header == 0 {
            // More zeros than five are allowed.
            return after_zero::<Self>(cursor).map(|token| match token {
                Token::Lost => Token::Packet(Content::Other("padding").into()),
                Token::Bad => Token::Lost,
                other => other,
            });
        }
        let mut next = self.clone();
        let packet = match self.settings.is_ptm {
            true => next.ptm_packet(header, cursor)?,
            false => next.etm_packet(header, cursor)?,
        };
        *self = next;
        Some(packet.map_or(Token::Lost, Token::Packet))
    }
}

/// The outer `None` asks for more bytes, and the inner one rejects the header.
pub type Parsed<T> = Option<Option<T>>;

impl Parser {
    pub fn new(settings: Settings) -> Parser {
        Parser {
            settings,
            address: Address::default(),
            time: 0,
        }
    }

    pub(super) fn common(&mut self, header: u8, cursor: &mut Cursor) -> Parsed<Content> {
        Some(Some(match header {
            _ if bit(header, 0) => Content::Branch(self.branch(header, cursor)?),
            0x0c => Content::Other("trigger"),
            0x3c => Content::Vmid(cursor.byte()?),
            0x42 | 0x46 => Content::Timestamp(self.timestamp(cursor)?),
            0x66 => Content::Other("ignore"),
            0x6e => return Some(self.context_id(cursor)?.map(Content::ContextId)),
            0x76 => Content::ExceptionReturn,
            _ => return Some(None),
        }))
    }

    pub(super) fn context_id(&self, cursor: &mut Cursor) -> Option<Option<u32>> {
        let size = self.settings.context_id_size;
        cursor
            .number(size)
            .map(|id| (size > 0).then_some(id as u32))
    }

    /// An I-sync from its address and its information byte.
    pub(super) fn start(&mut self, word: u32, info: u8, context_id: Option<u32>) -> Start {
        self.address = Address::whole(word, !self.settings.is_ptm && bit(info, 4), bit(info, 2));
        let reason = match field(info, 5, 2) {
            0 => Reason::Periodic,
            2 => Reason::Overflow,
            _ => Reason::TraceOn,
        };
        let mode = Mode {
            is_secure: !bit(info, 3),
            is_hypervisor: bit(info, 1),
        };
        Start {
            reason,
            address: self.address,
            in_progress: None,
            mode,
            context_id,
        }
    }

    fn timestamp(&mut self, cursor: &mut Cursor) -> Option<u64> {
        self.time = cursor.low_bits(self.time, self.settings.timestamp_bits)?;
        let from_gray = |code: u64| {
            [1, 2, 4, 8, 16, 32]
                .iter()
                .fold(code, |value, shift| value ^ value >> shift)
        };
        Some(if self.settings.has_gray_timestamps {
            from_gray(self.time)
        } else {
            self.time
        })
    }

    fn branch(&mut self, header: u8, cursor: &mut Cursor) -> Option<Branch> {
        let (target, suffix) =
            self.address
                .update(header, cursor, self.settings.has_short_exceptions)?;
        let mut branch = Branch {
            target,
            exception: None,
            cancels: false,
            mode: None,
        };
        match suffix {
            Suffix::None => {}
            Suffix::More => self.exception_bytes(&mut branch, cursor)?,
            Suffix::Exception { kind, cancels } => {
                (branch.exception, branch.cancels) =
                    (Some(old_exception_number(kind, target)), cancels);
            }
        }
        self.address = branch.target;
        Some(branch)
    }

    fn exception_bytes(&self, branch: &mut Branch, cursor: &mut Cursor) -> Option<()> {
        let first = cursor.byte()?;
        let (mut number, mut is_hypervisor, mut byte) = (field(first, 1, 4), false, first);
        for _ in 0..if self.settings.is_ptm { 1 } else { 2 } {
            if bit(byte, 7) {
                byte = cursor.byte()?;
                // The other kind of byte tells where an interrupted instruction resumes.
                if !bit(byte, 6) {
                    number |= field(byte, 0, 5) << 4;
                    is_hypervisor = bit(byte, 5);
                }
            }
        }
        *branch = Branch {
            target: branch.target.with_alternative(bit(first, 6)),
            exception: (number != 0).then_some(number as u16),
            cancels: !self.settings.is_ptm && bit(first, 5),
            mode: Some(Mode {
                is_secure: !bit(first, 0),
                is_hypervisor,
            }),
        };
        Some(())
    }
}

/// The number that later versions give the same exception. Kind 0 leaves it to the vector.
fn old_exception_number(kind: u32, vector: Address) -> u16 {
    const RESET: u16 = 8;
    const GENERIC: u16 = 13;
    match kind {
        0 => RESET + field(vector.value, 2, 3) as u16,
        1 => 14,
        4 => 5,
        5 => 15,
        6 => 4,
        7 => 1,
        _ => GENERIC,
    }
}
