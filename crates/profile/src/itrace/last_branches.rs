//! The most recent branches, kept in the form that a sample has them in.

use corescope_perfdata::{Branches, Endian, Words};

/// A source, a target and flags.
const ENTRY: usize = 24;
/// How many entries are added between two moves.
const SLACK: usize = 512;

/// Fills from the end, so that the newest come first without being copied.
#[derive(Default)]
pub(super) struct LastBranches {
    entries: Vec<[u8; ENTRY]>,
    newest: usize,
    count: usize,
}

impl LastBranches {
    #[inline]
    pub fn push(&mut self, from: u64, to: u64, most: usize, endian: Endian) {
        if self.newest == 0 {
            self.entries.resize(most + SLACK, [0; ENTRY]);
            self.entries.copy_within(..most, SLACK);
            self.newest = SLACK;
        }
        self.newest -= 1;
        let bytes = |word: u64| match endian {
            Endian::Little => word.to_le_bytes(),
            Endian::Big => word.to_be_bytes(),
        };
        // The flags stay empty: trace does not tell whether a branch was predicted.
        let entry = &mut self.entries[self.newest];
        entry[..8].copy_from_slice(&bytes(from));
        entry[8..16].copy_from_slice(&bytes(to));
        self.count = most.min(self.count + 1);
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    pub fn get(&self, endian: Endian) -> Branches<'_> {
        let entries = self.entries[self.newest..][..self.count].as_flattened();
        Branches::new(Words::new(entries, endian))
    }
}
