//! Finds the packet boundaries, which a run of zeros and `0x80` gives in each Arm protocol.

use super::Cursor;

pub const SYNC_END: u8 = 0x80;
/// Skipped bytes are listed this many at a time.
const MOST_SKIPPED: usize = 8;

/// The packets of one protocol.
pub trait Grammar {
    type Packet;

    /// How many zeros a synchronisation packet has.
    const SYNC_ZEROS: usize;

    /// Changes nothing unless the packet is complete.
    fn parse(&mut self, cursor: &mut Cursor) -> Option<Token<Self::Packet>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<P> {
    Packet(P),
    Sync,
    /// Bytes before a synchronisation packet.
    Skipped,
    /// More of the same.
    MoreSkipped,
    /// The end of a synchronisation packet whose start was taken for part of another.
    LateSync,
    /// Not a packet, though the next byte may start one.
    Bad,
    /// Not a packet, and the boundaries are lost.
    Lost,
    /// The start of a packet, at the end of the trace.
    Truncated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lexer<G> {
    pub grammar: G,
    is_aligned: bool,
    is_skipping: bool,
}

impl<G: Grammar> Lexer<G> {
    pub fn new(grammar: G) -> Self {
        Lexer {
            grammar,
            is_aligned: false,
            is_skipping: false,
        }
    }

    /// The token that `bytes` starts with, and its size.
    #[inline]
    pub fn next(&mut self, bytes: &[u8]) -> Option<(Token<G::Packet>, usize)> {
        if !self.is_aligned {
            return self.search(bytes);
        }
        let mut cursor = Cursor::new(bytes);
        let token = self.grammar.parse(&mut cursor)?;
        self.is_aligned = !matches!(token, Token::Lost);
        Some((token, cursor.used()))
    }

    /// What the bytes left at the end of the trace are.
    pub fn leftover(&mut self) -> Token<G::Packet> {
        if self.is_aligned {
            Token::Truncated
        } else {
            self.skip()
        }
    }

    fn skip(&mut self) -> Token<G::Packet> {
        match std::mem::replace(&mut self.is_skipping, true) {
            true => Token::MoreSkipped,
            false => Token::Skipped,
        }
    }

    fn search(&mut self, bytes: &[u8]) -> Option<(Token<G::Packet>, usize)> {
        let is_zero = |byte: &&u8| **byte == 0;
        let zeros = bytes
            .iter()
            .take(G::SYNC_ZEROS + MOST_SKIPPED)
            .take_while(is_zero)
            .count();
        let after_zeros = *bytes.get(zeros)?;
        if zeros > G::SYNC_ZEROS {
            return Some((self.skip(), zeros - G::SYNC_ZEROS));
        }
        if zeros == G::SYNC_ZEROS && after_zeros == SYNC_END {
            (self.is_aligned, self.is_skipping) = (true, false);
            return Some((Token::Sync, zeros + 1));
        }
        let mut size = zeros + 1;
        while size < MOST_SKIPPED && *bytes.get(size)? != 0 {
            size += 1;
        }
        Some((self.skip(), size))
    }
}

/// The rest of a packet whose header was zero.
pub fn after_zero<G: Grammar>(cursor: &mut Cursor) -> Option<Token<G::Packet>> {
    let mut ahead = cursor.clone();
    for zeros in 1..=G::SYNC_ZEROS {
        let token = match ahead.byte()? {
            0 => continue,
            SYNC_END if zeros == G::SYNC_ZEROS => Token::Sync,
            SYNC_END => Token::LateSync,
            _ => Token::Bad,
        };
        *cursor = ahead;
        return Some(token);
    }
    // Padding. Its last zeros may still be those of a synchronisation packet.
    Some(Token::Lost)
}

impl<P> Token<P> {
    pub fn map<Q>(self, convert: impl FnOnce(P) -> Q) -> Token<Q> {
        match self {
            Token::Packet(packet) => Token::Packet(convert(packet)),
            Token::Sync => Token::Sync,
            Token::Skipped => Token::Skipped,
            Token::MoreSkipped => Token::MoreSkipped,
            Token::LateSync => Token::LateSync,
            Token::Bad => Token::Bad,
            Token::Lost => Token::Lost,
            Token::Truncated => Token::Truncated,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub packets: u64,
    pub continuations: u64,
}

impl Tally {
    pub fn add<P>(&mut self, token: &Token<P>) {
        match token {
            Token::MoreSkipped => self.continuations += 1,
            _ => self.packets += 1,
        }
    }
}
