//! The finished instances of each region, added up.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Counted, Regions};
use crate::names::{NameId, Names};

/// What the calls of a region that no other of its name encloses add up to.
#[derive(Clone, Debug, Default)]
pub struct Total {
    pub calls: u64,
    pub time: u64,
    /// For each event.
    pub counts: Vec<u64>,
}

pub struct RegionSummary {
    pub name: Arc<str>,
    /// The IDs of the process and the thread.
    pub thread: Option<(u32, u32)>,
    /// With nested regions, but each moment once where a region is nested in itself.
    pub time: u64,
    pub self_time: u64,
    /// Of the calls that have counts.
    pub counted: Total,
    pub scaled_calls: u64,
    pub uncounted_calls: u64,
    /// Of each call, shortest first. There is at least one.
    durations: Vec<u64>,
}

impl RegionSummary {
    pub fn calls(&self) -> u64 {
        self.durations.len() as u64
    }

    /// The shortest duration that this share of the calls did not exceed.
    pub fn percentile(&self, percent: usize) -> u64 {
        self.durations[(self.durations.len() * percent).div_ceil(100).max(1) - 1]
    }

    pub fn count(&self, event: usize) -> Counted {
        match (self.counted.calls, self.scaled_calls) {
            (0, _) => Counted::NotCounted,
            (_, 0) => Counted::Measured(self.counted.counts[event]),
            _ => Counted::Scaled(self.counted.counts[event]),
        }
    }

    fn add(&mut self, regions: &Regions, instance: usize) {
        let region = &regions.instances[instance];
        self.durations.push(region.duration());
        self.self_time = self.self_time.saturating_add(region.self_time);
        if region.is_recursive {
            return;
        }
        self.time = self.time.saturating_add(region.duration());
        match regions.count(instance, 0) {
            Counted::NotCounted => {
                return self.uncounted_calls += u64::from(!regions.events.is_empty());
            }
            Counted::Scaled(_) => self.scaled_calls += 1,
            Counted::Measured(_) => {}
        }
        self.counted.calls += 1;
        self.counted.time = self.counted.time.saturating_add(region.duration());
        for (event, total) in self.counted.counts.iter_mut().enumerate() {
            *total = total.saturating_add(regions.count(instance, event).value().unwrap_or(0));
        }
    }
}

impl Regions {
    /// By name, and perhaps by thread too; the longest first.
    pub fn summaries(&self, names: &Names, by_thread: bool) -> Vec<RegionSummary> {
        let mut by_key: FxHashMap<(NameId, Option<(u32, u32)>), RegionSummary> =
            FxHashMap::default();
        for (instance, region) in self
            .instances
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_finished)
        {
            let thread = by_thread.then_some((region.pid, region.tid));
            let new = || RegionSummary {
                name: Arc::clone(&names[region.name]),
                thread,
                time: 0,
                self_time: 0,
                counted: Total {
                    counts: vec![0; self.events.len()],
                    ..Total::default()
                },
                scaled_calls: 0,
                uncounted_calls: 0,
                durations: Vec::new(),
            };
            by_key
                .entry((region.name, thread))
                .or_insert_with(new)
                .add(self, instance);
        }
        let mut summaries: Vec<_> = by_key.into_values().collect();
        summaries
            .iter_mut()
            .for_each(|summary| summary.durations.sort_unstable());
        summaries.sort_by_cached_key(|it| (Reverse(it.time), Arc::clone(&it.name), it.thread));
        summaries
    }
}
