//! The most recent branches, kept in the form that a sample has them in.

use corescope_perfdata::{Branches, Endian, Words};

/// A source, a target and flags.
const ENTRY: usize = 24;
/// How many entries are added between two moves.
const SLACK: usize = 512;

#[inline]
pub(super) fn bytes_of(word: u64, endian: Endian) -> [u8; 8] {
    match endian {
        Endian::Little => word.to_le_bytes(),
        Endian::Big => word.to_be_bytes(),
    }
}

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
        self.extend([(true, from, to)].into_iter(), most, endian);
    }

    /// Takes whether each was taken, its source and its target, the oldest first.
    #[inline]
    pub fn extend(
        &mut self,
        mut branches: impl ExactSizeIterator<Item = (bool, u64, u64)>,
        most: usize,
        endian: Endian,
    ) {
        while branches.len() > 0 {
            if self.newest < branches.len().min(SLACK) {
                self.entries.resize(most + SLACK, [0; ENTRY]);
                self.entries
                    .copy_within(self.newest..self.newest + most, SLACK);
                self.newest = SLACK;
            }
            let (entries, mut newest) = (&mut self.entries[..], self.newest);
            // The condition is too hard to predict to branch on it.
            for (is_taken, from, to) in branches.by_ref().take(SLACK) {
                // The flags stay empty: trace does not tell whether a branch was predicted.
                entries[newest - 1][..8].copy_from_slice(&bytes_of(from, endian));
                entries[newest - 1][8..16].copy_from_slice(&bytes_of(to, endian));
                newest -= usize::from(is_taken);
            }
            (self.count, self.newest) = (most.min(self.count + self.newest - newest), newest);
        }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    pub fn get(&self, endian: Endian) -> Branches<'_> {
        let entries = self.entries[self.newest..][..self.count].as_flattened();
        Branches::new(Words::new(entries, endian))
    }
}
