//! What one interval says of one target.

use corescope::{CacheEvent, CacheReading};

use crate::target::Target;

#[derive(Clone, Debug)]
pub struct Line {
    pub target: Target,
    pub name: String,
    /// `None` for the sum over all caches.
    pub domain: Option<u32>,
    /// For each of [`CacheEvent::ALL`].
    pub readings: Vec<CacheReading>,
    /// The size of the caches that it is about.
    pub capacity: Option<u64>,
    /// Of the whole target. `None` without counters, or if it did not run.
    pub ipc: Option<f64>,
    /// Its occupancy in the latest intervals, this one last.
    pub history: Vec<Option<u64>>,
}

impl Line {
    pub fn reading(&self, event: CacheEvent) -> CacheReading {
        self.readings[event as usize]
    }

    /// Its occupancy, in percent of the capacity.
    pub fn share(&self) -> Option<f64> {
        let bytes = self.reading(CacheEvent::Occupancy).value()?.bytes();
        Some(100.0 * bytes as f64 / self.capacity.filter(|size| *size > 0)? as f64)
    }
}
