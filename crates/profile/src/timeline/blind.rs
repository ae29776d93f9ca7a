//! The stretches of time in which records were lost.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::chronicle::{Change, Moment};

/// In order, and apart from each other.
#[derive(Default)]
pub(super) struct BlindSpots(pub Vec<Range<u64>>);

impl BlindSpots {
    /// `moments` are in order. The kernel tells of a loss once the ring has room again, so it may
    /// have begun right after that CPU's record before.
    pub fn between(moments: &[Moment]) -> Self {
        let mut last_heard = FxHashMap::default();
        let mut spots: Vec<Range<u64>> = Vec::new();
        for moment in moments {
            let before = last_heard.insert(moment.cpu, moment.time);
            if let Change::Lost(_) = moment.change {
                let mut start = before.unwrap_or(moments[0].time);
                while let Some(earlier) = spots.pop_if(|earlier| earlier.end >= start) {
                    start = start.min(earlier.start);
                }
                spots.push(start..moment.time);
            }
        }
        Self(spots)
    }

    pub fn overlap(&self, time: Range<u64>) -> bool {
        let next = self.0.partition_point(|spot| spot.end <= time.start);
        self.0.get(next).is_some_and(|spot| spot.start < time.end)
    }
}
