//! The text of `/tmp/perf-PID.map`: `START SIZE NAME`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{JitCode, Symbol, hex_field, trimmed_lines};

/// The names that a JIT compiler gave to its code. Where it reused memory, the last one holds.
#[derive(Default)]
pub struct JitMap {
    /// Disjoint, by where they begin.
    pieces: BTreeMap<u64, Piece>,
    names: Vec<u8>,
}

/// What later code has left of a symbol.
#[derive(Clone)]
struct Piece {
    end: u64,
    symbol: Range<u64>,
    name: Range<usize>,
}

impl JitMap {
    /// Lines that are not entries are skipped.
    pub fn parse(text: &[u8]) -> JitMap {
        let mut map = JitMap::default();
        entries(text).for_each(|(addresses, name)| map.insert(addresses, name));
        map
    }

    /// Reads a map that was seen to grow. `growth` gives each earlier size, and a time at which the
    /// map still had it. An entry that reuses memory comes apart, with the time from which it holds.
    pub fn parse_growing(text: &[u8], growth: &[(usize, u64)]) -> (JitMap, Vec<JitCode>) {
        let start_of_line = |size: usize| {
            let before = &text[..size.min(text.len())];
            memchr::memrchr(b'\n', before).map_or(0, |at| at + 1)
        };
        let (mut map, mut taken, mut reused) = (JitMap::default(), JitMap::default(), Vec::new());
        let (mut start, mut time) = (0, 0);
        let ends = growth
            .iter()
            .map(|&(size, time)| (start_of_line(size), time));
        for (end, next_time) in ends.chain([(text.len(), 0)]) {
            let mut fresh = Vec::new();
            for (addresses, name) in entries(text.get(start..end).unwrap_or_default()) {
                if taken.overlaps(&addresses) {
                    taken.insert(addresses.clone(), b"");
                    let name = Some(name.into());
                    reused.push(JitCode {
                        time,
                        addresses,
                        name,
                    });
                } else {
                    map.insert(addresses.clone(), name);
                    fresh.push(addresses);
                }
            }
            if end < text.len() {
                fresh.into_iter().for_each(|it| taken.insert(it, b""));
            }
            (start, time) = (end.max(start), next_time.max(time));
        }
        (map, reused)
    }

    fn overlaps(&self, addresses: &Range<u64>) -> bool {
        let last = self.pieces.range(..addresses.end).next_back();
        last.is_some_and(|(_, piece)| piece.end > addresses.start)
    }

    fn insert(&mut self, symbol: Range<u64>, name: &[u8]) {
        while let Some((&begin, old)) = self.pieces.range(..symbol.end).next_back()
            && old.end > symbol.start
        {
            let old = old.clone();
            self.pieces.remove(&begin);
            if old.end > symbol.end {
                self.pieces.insert(symbol.end, old.clone());
            }
            if begin < symbol.start {
                self.pieces.insert(
                    begin,
                    Piece {
                        end: symbol.start,
                        ..old
                    },
                );
            }
        }
        let at = self.names.len();
        self.names.extend_from_slice(name);
        self.pieces.insert(
            symbol.start,
            Piece {
                end: symbol.end,
                symbol,
                name: at..self.names.len(),
            },
        );
    }

    pub fn symbol(&self, address: u64) -> Option<Symbol<'_>> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        (address < piece.end).then(|| Symbol {
            is_label: false,
            start: piece.symbol.start,
            size: piece.symbol.end - piece.symbol.start,
            raw_name: &self.names[piece.name.clone()],
        })
    }
}

fn entries(text: &[u8]) -> impl Iterator<Item = (Range<u64>, &[u8])> {
    trimmed_lines(text).filter_map(|line| {
        let (start, rest) = hex_field(line)?;
        let (size, name) = hex_field(rest).filter(|(size, _)| *size > 0)?;
        Some((start..start.checked_add(size)?, name))
    })
}
