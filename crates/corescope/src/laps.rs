//! Counting the bytes written to a ring whose head only says where in it the writer is.

/// Enough to hold timestamps, which tell one lap of a loop's trace from the next.
const WITNESS_SIZE: usize = 64 << 10;

/// Tells that the writer has come full circle by the change in what it wrote last.
pub(crate) struct Laps {
    /// The bytes before the head, at the last look.
    witness: Vec<u8>,
    ring_size: u64,
    total: u64,
}

impl Laps {
    /// For a ring of zeros, whose size is a power of two.
    pub fn new(ring_size: usize) -> Self {
        Self {
            witness: vec![0; ring_size.min(WITNESS_SIZE)],
            ring_size: ring_size as u64,
            total: 0,
        }
    }

    /// The bytes written so far, where any number of whole laps between two looks counts as one.
    /// `before(end, length)` reads the ring.
    pub fn total(&mut self, head: u64, before: impl Fn(u64, usize) -> Vec<u8>) -> u64 {
        let advance = head.wrapping_sub(self.total) % self.ring_size;
        let spared = self.witness.len().min((self.ring_size - advance) as usize);
        let has_lapped = !self.witness.ends_with(&before(self.total, spared));
        self.total += advance + if has_lapped { self.ring_size } else { 0 };
        self.witness = before(self.total, self.witness.len());
        self.total
    }
}
