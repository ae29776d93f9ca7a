//! Atoms: one bit for each waypoint that the core passed, set if it was taken.

use std::fmt;

/// Up to 63 atoms, the oldest in the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Atoms {
    pub bits: u64,
    pub count: u32,
}

impl Atoms {
    pub const NONE: Atoms = Atoms::new(0, 0);

    pub const fn new(bits: u64, count: u32) -> Atoms {
        Atoms {
            bits: bits & ((1 << count) - 1),
            count,
        }
    }

    pub const fn one(taken: bool) -> Atoms {
        Atoms::new(taken as u64, 1)
    }

    pub const fn taken(count: u32) -> Atoms {
        Atoms::new(u64::MAX, count)
    }

    pub const fn then(self, later: Atoms) -> Atoms {
        Atoms {
            bits: self.bits | later.bits << self.count,
            count: self.count + later.count,
        }
    }

    /// The oldest `count`, and the others.
    pub fn split(self, count: u32) -> (Atoms, Atoms) {
        (
            Atoms::new(self.bits, count),
            Atoms::new(self.bits >> count, self.count - count),
        )
    }

    pub fn iter(self) -> impl Iterator<Item = bool> {
        (0..self.count).map(move |index| self.bits >> index & 1 == 1)
    }
}

impl fmt::Display for Atoms {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter()
            .try_for_each(|taken| f.write_str(if taken { "E" } else { "N" }))
    }
}
