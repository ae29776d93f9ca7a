//! Limits on what the recorder holds for others: descriptors, and copies in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone)]
pub(crate) struct Budget {
    limit: u64,
    used: Arc<AtomicU64>,
}

/// A part of a budget, which gets it back when this is dropped.
pub(crate) struct Share {
    amount: u64,
    used: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            used: Arc::default(),
        }
    }

    pub fn take(&self, amount: u64) -> Option<Share> {
        let before = self.used.fetch_add(amount, Ordering::Relaxed);
        let used = Arc::clone(&self.used);
        Some(Share { amount, used }).filter(|_| before + amount <= self.limit)
    }

    pub fn is_mostly_used(&self) -> bool {
        self.used.load(Ordering::Relaxed) > self.limit / 2
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.amount, Ordering::Relaxed);
    }
}
