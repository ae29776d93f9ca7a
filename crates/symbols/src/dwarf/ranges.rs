//! Values by address range, where ranges may overlap.

use std::ops::Range;

pub(super) struct RangeMap<T> {
    /// By start.
    entries: Vec<Entry<T>>,
}

struct Entry<T> {
    range: Range<u64>,
    /// The furthest end among the entries up to this one.
    reach: u64,
    value: T,
}

impl<T> RangeMap<T> {
    pub fn new(mut ranges: Vec<(Range<u64>, T)>) -> RangeMap<T> {
        ranges.retain(|(range, _)| !range.is_empty());
        // Among equals, the one given first is found first.
        ranges.reverse();
        ranges.sort_by_key(|(range, _)| range.start);
        let mut reach = 0;
        let entries = ranges.into_iter().map(|(range, value)| {
            reach = range.end.max(reach);
            Entry {
                range,
                reach,
                value,
            }
        });
        RangeMap {
            entries: entries.collect(),
        }
    }

    /// The values whose range holds `address`, the latest start first.
    pub fn find(&self, address: u64) -> impl Iterator<Item = &T> {
        let end = self
            .entries
            .partition_point(|entry| entry.range.start <= address);
        let reaching = self.entries[..end]
            .iter()
            .rev()
            .take_while(move |it| it.reach > address);
        reaching
            .filter(move |entry| entry.range.end > address)
            .map(|entry| &entry.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|entry| &entry.value)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.entries.iter().map(|entry| entry.range.clone())
    }
}
