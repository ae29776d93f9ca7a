//! The text of `/tmp/perf-PID.map`: `START SIZE NAME`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Symbol, hex_field, trimmed_lines};

/// The names that a JIT compiler gave to its code. Where it reused memory, the last one holds.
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
        let mut map = JitMap {
            pieces: BTreeMap::new(),
            names: Vec::new(),
        };
        for line in trimmed_lines(text) {
            if let Some((start, rest)) = hex_field(line)
                && let Some((size @ 1.., name)) = hex_field(rest)
                && let Some(end) = start.checked_add(size)
            {
                map.insert(start..end, name);
            }
        }
        map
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
