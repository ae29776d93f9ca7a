//! Cuts Intel PT into packets.

use super::{Packet, Type};
use crate::packet::{Cursor, Token};

pub const PSB: [u8; 16] = 0x8202_8202_8202_8202_8202_8202_8202_8202_u128.to_le_bytes();
/// The first byte of the packets whose second one tells what they are.
const ESCAPE: u8 = 0x02;
/// Skipped bytes are listed this many at a time.
const MOST_SKIPPED: usize = 8;

/// What the first byte tells: the type, and the size of the payload.
const fn shape(header: u8) -> Option<(Type, u8)> {
    const ADDRESS_SIZES: [Option<u8>; 8] = [
        Some(0),
        Some(2),
        Some(4),
        Some(6),
        Some(6),
        None,
        Some(8),
        None,
    ];
    let kind = match header {
        0 => return Some((Type::Pad, 0)),
        ESCAPE => return None,
        0x19 => return Some((Type::Tsc, 7)),
        0x59 => return Some((Type::Mtc, 1)),
        0x99 => return Some((Type::Mode, 1)),
        _ if header & 1 == 0 => return Some((Type::Tnt, 0)),
        _ if header & 0x1f == 0x0d => Type::Tip,
        _ if header & 0x1f == 0x11 => Type::TipPge,
        _ if header & 0x1f == 0x01 => Type::TipPgd,
        _ if header & 0x1f == 0x1d => Type::Fup,
        _ => return None,
    };
    match ADDRESS_SIZES[header as usize >> 5] {
        Some(size) => Some((kind, size)),
        None => None,
    }
}

/// [`shape`] for each byte, apart, as each packet has to wait for the size of the one before.
struct Shapes {
    /// With the header, or 0.
    sizes: [u8; 256],
    kinds: [Type; 256],
    masks: [u64; 256],
    /// The payload that the header itself has.
    values: [u8; 256],
    /// From the word after the header to the next one.
    shifts: [u8; 256],
}

static SHAPES: Shapes = {
    let mut shapes = Shapes {
        sizes: [0; 256],
        kinds: [Type::Pad; 256],
        masks: [0; 256],
        values: [0; 256],
        shifts: [0; 256],
    };
    let mut header = 0;
    while header < 256 {
        if header & 7 == 3 {
            (shapes.sizes[header], shapes.kinds[header]) = (1, Type::Cyc);
            shapes.values[header] = header as u8 >> 3;
        } else if let Some((kind, size @ 0..8)) = shape(header as u8) {
            shapes.shifts[header] = 8 * size;
            shapes.sizes[header] = 1 + size;
            shapes.kinds[header] = kind;
            shapes.masks[header] = (1 << (8 * size)) - 1;
        }
        header += 1;
    }
    shapes
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lexer {
    #[default]
    Fresh,
    Skipping,
    Aligned,
    /// Among PEBS items of this size, whose headers are those of a `TNT` elsewhere.
    InBlock(u8),
}

impl Lexer {
    /// One of the commonest packets and its size, without a branch on which it is. It knows
    /// nothing of blocks or of lost alignment.
    #[inline(always)]
    pub fn common(bytes: &[u8]) -> Option<(Packet, usize)> {
        Lexer::common_after(*bytes.first()?, bytes).map(|(packet, size, _)| (packet, size))
    }

    /// The same, given the first byte. It also gives the byte after the packet.
    #[inline(always)]
    fn common_after(header: u8, bytes: &[u8]) -> Option<(Packet, usize, u8)> {
        let [_, word @ ..] = *bytes.first_chunk::<9>()?;
        let (at, word) = (usize::from(header), u64::from_le_bytes(word));
        let packet = Packet {
            kind: SHAPES.kinds[at],
            payload: word & SHAPES.masks[at] | u64::from(SHAPES.values[at]),
            header,
        };
        let size = SHAPES.sizes[at];
        (size != 0).then_some((packet, size.into(), (word >> SHAPES.shifts[at]) as u8))
    }

    /// As [`next`](Self::next), but `header` is the first byte, and becomes that of the next token.
    /// So no packet has to wait for that to be loaded.
    #[inline(always)]
    pub fn next_in_row(&mut self, bytes: &[u8], header: &mut u8) -> Option<(Token<Packet>, usize)> {
        if *self == Lexer::Aligned
            && let Some((packet, size, next)) = Lexer::common_after(*header, bytes)
        {
            *header = next;
            return Some((Token::Packet(packet), size));
        }
        let (token, size) = self.next_of_any_kind(bytes)?;
        *header = bytes.get(size).copied().unwrap_or(0);
        Some((token, size))
    }

    /// The token that `bytes` starts with, and its size.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8]) -> Option<(Token<Packet>, usize)> {
        if *self == Lexer::Aligned
            && let Some((packet, size)) = Lexer::common(bytes)
        {
            return Some((Token::Packet(packet), size));
        }
        self.next_of_any_kind(bytes)
    }

    #[inline(never)]
    fn next_of_any_kind(&mut self, bytes: &[u8]) -> Option<(Token<Packet>, usize)> {
        let item_size = match *self {
            Lexer::Fresh | Lexer::Skipping => return self.search(bytes),
            Lexer::Aligned => None,
            Lexer::InBlock(size) => Some(size),
        };
        let mut cursor = Cursor::new(bytes);
        let token = parse(&mut cursor, item_size)?;
        *self = match token {
            Token::Packet(packet) if packet.kind == Type::Bbp => {
                Lexer::InBlock(if packet.payload & 0x80 == 0 { 8 } else { 4 })
            }
            Token::Packet(packet) if may_be_in_block(packet.kind) => *self,
            Token::Packet(_) | Token::Sync => Lexer::Aligned,
            // The rest of its bytes may start a `PSB`.
            _ => {
                *self = Lexer::Fresh;
                return Some((token, 1));
            }
        };
        Some((token, cursor.used()))
    }

    /// What the bytes left at the end of the trace are.
    pub fn leftover(&mut self) -> Token<Packet> {
        match self {
            Lexer::Fresh | Lexer::Skipping => self.skip(),
            _ => Token::Truncated,
        }
    }

    fn skip(&mut self) -> Token<Packet> {
        match std::mem::replace(self, Lexer::Skipping) {
            Lexer::Skipping => Token::MoreSkipped,
            _ => Token::Skipped,
        }
    }

    fn search(&mut self, bytes: &[u8]) -> Option<(Token<Packet>, usize)> {
        // The payload before a `PSB` may look like its start, but nothing after it like its end.
        if PSB.starts_with(&bytes[..bytes.len().min(PSB.len())]) && bytes.get(2..18)? != PSB {
            *self = Lexer::Aligned;
            return Some((Token::Sync, PSB.len()));
        }
        let mut size = 1;
        while size < MOST_SKIPPED && *bytes.get(size)? != ESCAPE {
            size += 1;
        }
        Some((self.skip(), size))
    }
}

fn may_be_in_block(kind: Type) -> bool {
    use Type::*;
    matches!(
        kind,
        Bip | Pad | Tsc | Tma | Mtc | Cyc | Cbr | Fup | Mnt | Exstop | Pwre | Pwrx
    )
}

fn parse(cursor: &mut Cursor, item_size: Option<u8>) -> Option<Token<Packet>> {
    const TRIG: u8 = 0xd9;
    let header = cursor.byte()?;
    let (kind, size) = match (header, item_size, shape(header)) {
        (_, Some(size), _) if header & 7 == 4 => (Type::Bip, size),
        (_, _, Some(shape)) => shape,
        (ESCAPE, ..) => return parse_escaped(cursor),
        (TRIG, ..) => (Type::Trig, if cursor.peek()? & 0x40 == 0 { 2 } else { 4 }),
        _ if header & 3 == 3 => return parse_cycles(cursor, header),
        _ => return Some(Token::Lost),
    };
    with_payload(cursor, kind, header, size)
}

fn with_payload(cursor: &mut Cursor, kind: Type, header: u8, size: u8) -> Option<Token<Packet>> {
    Some(Token::Packet(Packet {
        payload: cursor.number(size.into())?,
        kind,
        header,
    }))
}

fn parse_escaped(cursor: &mut Cursor) -> Option<Token<Packet>> {
    let mut header = cursor.byte()?;
    let (kind, size) = match header {
        0x82 => {
            for &expected in &PSB[2..] {
                if cursor.byte()? != expected {
                    return Some(Token::Lost);
                }
            }
            return Some(Token::Sync);
        }
        0x23 => (Type::PsbEnd, 0),
        0xa3 => (Type::LongTnt, 6),
        0x43 => (Type::Pip, 6),
        0xf3 => (Type::Ovf, 0),
        0x03 => (Type::Cbr, 2),
        0x83 => (Type::Stop, 0),
        0x73 => (Type::Tma, 5),
        0xc8 => (Type::Vmcs, 5),
        0xc3 if cursor.byte()? == 0x88 => (Type::Mnt, 8),
        0x12 | 0x92 => (Type::Ptw, 4),
        0x32 | 0xb2 => (Type::Ptw, 8),
        0x62 | 0xe2 => (Type::Exstop, 0),
        0xc2 => (Type::Mwait, 8),
        0x22 => (Type::Pwre, 2),
        0xa2 => (Type::Pwrx, 5),
        0x63 => (Type::Bbp, 1),
        0x33 | 0xb3 => (Type::Bep, 0),
        0x13 => (Type::Cfe, 2),
        0x53 => {
            header = cursor.byte()?;
            (Type::Evd, 8)
        }
        _ => return Some(Token::Lost),
    };
    with_payload(cursor, kind, header, size)
}

fn parse_cycles(cursor: &mut Cursor, header: u8) -> Option<Token<Packet>> {
    let (mut payload, mut shift, mut goes_on) = (u64::from(header >> 3), 5, header & 4 != 0);
    while goes_on {
        if shift >= u64::BITS {
            return Some(Token::Lost);
        }
        let byte = cursor.byte()?;
        payload |= u64::from(byte >> 1) << shift;
        (shift, goes_on) = (shift + 7, byte & 1 != 0);
    }
    Some(Token::Packet(Packet {
        kind: Type::Cyc,
        header,
        payload,
    }))
}
