//! Whether an event is running, and how many overflows it has left. The kernel tells neither, but
//! for an event that it steps in software both follow from the count.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Budget {
    running: AtomicBool,
    /// Whether the event has ever stopped at its limit.
    ran_out: AtomicBool,
    period: AtomicU64,
    /// The count at which the current period began.
    origin: AtomicU64,
    /// Overflows left at `origin`. 0 means no limit.
    left: AtomicU64,
}

impl Budget {
    pub fn start(&self, running: bool, period: u64) {
        self.set_running(running);
        self.ran_out.store(false, Relaxed);
        self.left.store(0, Relaxed);
        self.restart_period(0, period);
    }

    pub fn restart_period(&self, count: u64, period: u64) {
        self.origin.store(count, Relaxed);
        self.period.store(period, Relaxed);
    }

    /// Accounts for the overflows up to `count`.
    pub fn settle(&self, count: u64) {
        let (origin, period) = (self.origin.load(Relaxed), self.period.load(Relaxed));
        let overflows = count
            .saturating_sub(origin)
            .checked_div(period)
            .unwrap_or(0);
        self.origin.store(origin + overflows * period, Relaxed);
        let left = self.left.load(Relaxed);
        self.left.store(left.saturating_sub(overflows), Relaxed);
        if (1..=overflows).contains(&left) {
            self.set_running(false);
            self.ran_out.store(true, Relaxed);
        }
    }

    pub fn grant(&self, overflows: u64) {
        self.left.fetch_add(overflows, Relaxed);
    }

    pub fn set_running(&self, running: bool) {
        self.running.store(running, Relaxed);
    }

    pub fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    pub fn is_limited(&self) -> bool {
        self.left.load(Relaxed) != 0
    }

    pub fn ran_out(&self) -> bool {
        self.ran_out.load(Relaxed)
    }
}
