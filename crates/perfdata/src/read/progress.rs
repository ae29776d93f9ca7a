//! How far a pass over the records has come, for another thread to show.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// It moves once for each window of the input, so keeping it costs nothing.
#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    /// As they are stored, so before any decompression.
    pub fn bytes_read(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}
