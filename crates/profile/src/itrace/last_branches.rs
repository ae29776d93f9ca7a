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
    /// The condition is too hard to predict to branch on it.
    #[inline]
    pub fn push_if(&mut self, is_taken: bool, from: u64, to: u64, most: usize, endian: Endian) {
        if self.newest == 0 {
            self.entries.resize(most + SLACK, [0; ENTRY]);
            self.entries.copy_within(..most, SLACK);
            self.newest = SLACK;
        }
        let bytes = |word: u64| match endian {
            Endian::Little => word.to_le_bytes(),
            Endian::Big => word.to_be_bytes(),
        };
        // The flags stay empty: trace does not tell whether a branch was predicted.
        let entry = &mut self.entries[self.newest - 1];
        entry[..8].copy_from_slice(&bytes(from));
        entry[8..16].copy_from_slice(&bytes(to));
        self.newest -= usize::from(is_taken);
        self.count = most.min(self.count + usize::from(is_taken));
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    pub fn get(&self, endian: Endian) -> Branches<'_> {
        let entries = self.entries[self.newest..][..self.count].as_flattened();
        Branches::new(Words::new(entries, endian))
    }
}
