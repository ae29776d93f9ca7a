//! The packet layer: one source's bytes cut into packets, without any code.

mod atoms;
mod cursor;
mod lexer;
mod stream;

use std::fmt;

pub(crate) use atoms::Atoms;
pub(crate) use cursor::Cursor;
pub(crate) use lexer::{Grammar, Lexer, Tally, Token, after_zero};
pub(crate) use stream::{LONGEST_PACKET, Stream};

use crate::config::Settings;
use crate::{Config, etm3, etm4, pt, spe};

/// Cuts the bytes of one source into packets.
///
/// Each byte belongs to one packet. A stretch without a synchronisation point is one skipped
/// packet, which comes in parts of about 8 bytes: see [`Packet::is_continuation`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packets {
    config: Config,
    stream: Stream,
    lexer: AnyLexer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum AnyLexer {
    Etm4(Lexer<etm4::Parser>),
    Etm3(Lexer<etm3::Parser>),
    Pt(pt::Lexer),
    Spe,
}

/// One packet. It displays as its name and its fields, in words that may change.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    offset: u64,
    bytes: &'a [u8],
    token: Token<Body>,
}

#[derive(Clone, Copy, Debug)]
enum Body {
    Etm4(etm4::Packet),
    Etm3(etm3::Packet),
    Pt(pt::Packet),
    Spe(spe::Packet),
}

impl Packets {
    /// A reader that waits for the first synchronisation point.
    pub fn new(config: &Config) -> Packets {
        Packets::starting_at(config, 0)
    }

    /// The same, for bytes whose offsets start at `offset`.
    pub fn starting_at(config: &Config, offset: u64) -> Packets {
        let lexer = match Settings::of(config) {
            Settings::Etm4(settings) => AnyLexer::Etm4(Lexer::new(etm4::Parser::new(settings))),
            Settings::Etm3(settings) => AnyLexer::Etm3(Lexer::new(etm3::Parser::new(settings))),
            Settings::Pt(_) => AnyLexer::Pt(pt::Lexer::default()),
            Settings::Spe => AnyLexer::Spe,
        };
        Packets {
            config: *config,
            stream: Stream::at(offset),
            lexer,
        }
    }

    /// Reads the next bytes, which may be cut anywhere.
    pub fn feed(&mut self, bytes: &[u8], mut found: impl FnMut(Packet)) {
        let found = &mut found;
        (self.stream).feed(bytes, LONGEST_PACKET, |bytes, start| {
            match &mut self.lexer {
                AnyLexer::Etm4(lexer) => cut(bytes, start, |it| lexer.next(it), Body::Etm4, found),
                AnyLexer::Etm3(lexer) => cut(bytes, start, |it| lexer.next(it), Body::Etm3, found),
                AnyLexer::Pt(lexer) => {
                    let mut header = bytes.first().copied().unwrap_or(0);
                    cut(
                        bytes,
                        start,
                        |it| lexer.next_in_row(it, &mut header),
                        Body::Pt,
                        found,
                    )
                }
                AnyLexer::Spe => cut(bytes, start, spe::next, Body::Spe, found),
            }
        });
    }

    /// Gives any bytes that are left as one last packet, and resets.
    pub fn finish(&mut self, mut found: impl FnMut(Packet)) {
        if let Some((bytes, offset)) = self.stream.rest() {
            let token = match &mut self.lexer {
                AnyLexer::Etm4(lexer) => lexer.leftover().map(Body::Etm4),
                AnyLexer::Etm3(lexer) => lexer.leftover().map(Body::Etm3),
                AnyLexer::Pt(lexer) => lexer.leftover().map(Body::Pt),
                AnyLexer::Spe => Token::Truncated,
            };
            found(Packet {
                offset,
                bytes,
                token,
            });
        }
        self.reset();
    }

    /// Says that the next bytes do not continue the last. Offsets keep counting.
    pub fn reset(&mut self) {
        *self = Packets::starting_at(&self.config, self.stream.end());
    }
}

/// Gives the number of bytes that were whole packets.
#[inline(always)]
fn cut<P>(
    bytes: &[u8],
    start: u64,
    mut next: impl FnMut(&[u8]) -> Option<(Token<P>, usize)>,
    body: impl Fn(P) -> Body,
    found: &mut impl FnMut(Packet),
) -> usize {
    let mut rest = bytes;
    while let Some((token, size)) = next(rest) {
        found(Packet {
            offset: start + (bytes.len() - rest.len()) as u64,
            bytes: &rest[..size],
            token: token.map(&body),
        });
        rest = &rest[size..];
    }
    bytes.len() - rest.len()
}

impl<'a> Packet<'a> {
    /// Where it starts, among all the bytes that were fed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[doc(hidden)]
    #[inline]
    pub fn of_pt(&self) -> Option<pt::Packet> {
        match self.token {
            Token::Packet(Body::Pt(packet)) => Some(packet),
            _ => None,
        }
    }

    /// Whether it is a synchronisation point.
    pub fn is_sync(&self) -> bool {
        matches!(self.token, Token::Sync)
    }

    /// Whether it only holds bytes that were skipped in search of a synchronisation point.
    pub fn is_skipped(&self) -> bool {
        matches!(self.token, Token::Skipped | Token::MoreSkipped)
    }

    /// Whether it is no packet of its own, but more of the skipped bytes before it.
    pub fn is_continuation(&self) -> bool {
        matches!(self.token, Token::MoreSkipped)
    }

    /// Whether its bytes break the protocol, or end too early.
    pub fn is_bad(&self) -> bool {
        matches!(
            self.token,
            Token::LateSync | Token::Bad | Token::Lost | Token::Truncated
        )
    }
}

impl fmt::Display for Packet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.token {
            Token::Packet(Body::Etm4(packet)) => packet.fmt(f),
            Token::Packet(Body::Etm3(packet)) => packet.fmt(f),
            Token::Packet(Body::Pt(packet)) => packet.fmt(f),
            Token::Packet(Body::Spe(packet)) => packet.fmt(f),
            Token::Sync => f.write_str("sync"),
            Token::Skipped | Token::MoreSkipped => f.write_str("skipped"),
            Token::LateSync | Token::Bad | Token::Lost => f.write_str("bad"),
            Token::Truncated => f.write_str("truncated"),
        }
    }
}

/// The offsets in one source's bytes at which decoding can start, in order. SPE marks none.
pub fn sync_points<'a>(config: &Config, bytes: &'a [u8]) -> impl Iterator<Item = usize> + use<'a> {
    const LONGEST: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, lexer::SYNC_END];
    let after_zeros = |zeros: usize| &LONGEST[LONGEST.len() - 1 - zeros..];
    let pattern: Option<&[u8]> = match Settings::of(config) {
        Settings::Etm4(_) => Some(after_zeros(etm4::Parser::SYNC_ZEROS)),
        Settings::Etm3(_) => Some(after_zeros(etm3::Parser::SYNC_ZEROS)),
        Settings::Pt(_) => Some(&pt::PSB),
        Settings::Spe => None,
    };
    (pattern.into_iter()).flat_map(move |pattern| memchr::memmem::find_iter(bytes, pattern))
}

/// Shows a field that a packet may lack.
pub(crate) fn labelled(
    f: &mut fmt::Formatter,
    label: &str,
    value: Option<impl fmt::Display>,
) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, " {label} {value}"))
}
