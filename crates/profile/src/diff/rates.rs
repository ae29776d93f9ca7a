//! How fast each event occurs in its busy moments, which bounds what a pause in sampling missed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::pipeline::Observed;

/// A float without these low bits keeps its exponent and three bits, so rates are an eighth apart.
const DROPPED_BITS: u32 = 49;
/// The share of events that may have occurred faster than the peak. Late interrupts bunch samples.
const OUTLIERS: f64 = 0.05;

#[derive(Default)]
pub(super) struct Rates {
    /// The time of the last sample in this batch, by event and thread.
    latest: FxHashMap<(usize, u32), u64>,
    /// By event and rate: how many events occurred at that rate.
    counts: FxHashMap<(usize, u64), u64>,
}

impl Rates {
    pub fn add(&mut self, observed: &Observed<'_>) {
        let Observed { event, period, .. } = *observed;
        if let Some(time) = observed.sample.time
            && let Some(before) = self.latest.insert((event, observed.task.tid), time)
            && time > before
        {
            let rate = period as f64 / (time - before) as f64;
            let count = self
                .counts
                .entry((event, rate.to_bits() >> DROPPED_BITS))
                .or_default();
            *count = count.saturating_add(period);
        }
    }

    /// The result must not depend on which worker gets the next batch.
    pub fn end_batch(&mut self) {
        self.latest.clear();
    }

    pub fn merge(&mut self, other: &Self) {
        for (&key, &more) in &other.counts {
            let count = self.counts.entry(key).or_default();
            *count = count.saturating_add(more);
        }
    }

    /// In events a nanosecond, on one thread. `None` without two samples that have times.
    pub fn peak(&self, event: usize) -> Option<f64> {
        let own = self.counts.iter().filter(|(key, _)| key.0 == event);
        let counts: BTreeMap<u64, f64> = own.map(|(key, &count)| (key.1, count as f64)).collect();
        let mut allowed = OUTLIERS * counts.values().sum::<f64>();
        let (rate, _) = counts.into_iter().rfind(|(_, count)| {
            allowed -= count;
            allowed < 0.0
        })?;
        Some(f64::from_bits((rate + 1) << DROPPED_BITS))
    }
}
