//! Finding a record's start in SPE's output, which has no mark to find it by.

use super::{Packet, next};
use crate::packet::Token;

/// Two bytes of header and eight of payload.
const LONGEST_PACKET: u32 = 10;
/// Records that repeat may keep a false reading alive for ever.
const LONGEST_SEARCH: usize = 4096;

/// The offset of the first record that is sure to be whole, in `trace` that was cut anywhere.
///
/// A packet starts in one of the first few bytes. Read from each of them, the packets soon fall
/// into step, and from there on they are the true ones. If they do not, all is kept.
pub fn first_record(trace: &[u8]) -> usize {
    // Bit N says that a packet may start N bytes ahead.
    let mut starts: u32 = (1 << LONGEST_PACKET) - 1;
    for at in 0..trace.len() {
        if at == LONGEST_SEARCH {
            return 0;
        }
        if starts & 1 != 0 {
            let rest = &trace[at..];
            let (token, size) = next(rest).unwrap_or((Token::Truncated, rest.len()));
            if starts == 1 && matches!(token, Token::Packet(Packet::End | Packet::Timestamp(_))) {
                return at + size;
            }
            starts |= 1 << size;
        }
        starts >>= 1;
    }
    trace.len()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const END: u8 = 0x01;
    const TIMESTAMP: u8 = 0x71;

    /// An address, an extended counter, a kind, and an end. The payloads look like headers.
    fn record(number: u8) -> Vec<u8> {
        let address = [0xb0, END, TIMESTAMP, number, 0xb0, END, 0, 0, 0x80];
        let end: &[u8] = match number % 2 {
            0 => &[END, 0, 0],
            _ => &[TIMESTAMP, number, END, TIMESTAMP, 0, 0, 0, 0, 0],
        };
        [&address[..], &[0x20, 0x98, END, number, 0x49, END], end].concat()
    }

    #[test]
    fn wherever_the_cut_is_a_record_soon_after_it_is_found() {
        let (mut trace, mut ends) = (Vec::new(), Vec::new());
        for number in 0..=255 {
            trace.extend(record(number));
            ends.push(trace.len() - if number % 2 == 0 { 2 } else { 0 });
        }
        for cut in 0..=trace.len() {
            let skipped = first_record(&trace[cut..]);
            assert!(ends.contains(&(cut + skipped)), "{cut}");
            // Nothing is skipped but what some reading of the bytes leaves in doubt.
            let readings = (cut..cut + LONGEST_PACKET as usize).map(|at| record_ends(&trace, at));
            let certain = readings.reduce(|a, b| &a & &b).unwrap();
            assert_eq!(
                cut + skipped,
                certain.first().map_or(trace.len(), |it| it.1),
                "{cut}"
            );
        }
    }

    /// The start and the end of each packet that ends a record, if a packet starts at `at`.
    fn record_ends(trace: &[u8], mut at: usize) -> BTreeSet<(usize, usize)> {
        let mut ends = BTreeSet::new();
        while let Some((token, size)) = trace.get(at..).and_then(next).filter(|_| ends.len() < 64) {
            if matches!(token, Token::Packet(Packet::End | Packet::Timestamp(_))) {
                ends.insert((at, at + size));
            }
            at += size;
        }
        ends
    }

    #[test]
    fn trace_that_reads_in_several_ways_is_kept() {
        assert_eq!(first_record(&[TIMESTAMP; 9000]), 0);
    }
}
