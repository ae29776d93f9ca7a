//! Group reads in the form that every perf understands.
//!
//! An inherited event reports each thread's own total under one ID. Before 6.12, perf subtracts
//! by ID alone, so the totals are rewritten as those of all threads together.

use corescope_perfdata::{Attr, Counters, Endian};
use corescope_profile::GroupReads;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct GroupTotals {
    by_thread: GroupReads,
    by_id: FxHashMap<u64, u64>,
    field: Vec<u8>,
}

impl GroupTotals {
    pub fn merge(&mut self, counters: Counters<'_>, attr: &Attr, tid: u32) -> Option<Counters<'_>> {
        self.field.clear();
        self.field
            .extend(counters.words().iter().flat_map(u64::to_ne_bytes));
        for counter in counters.iter() {
            let id = counter.id?;
            let total = self.by_id.entry(id).or_default();
            *total += self
                .by_thread
                .delta(id, counter, attr, tid)
                .map_or(0, u64::from);
            self.field[8 * counter.position..][..8].copy_from_slice(&total.to_ne_bytes());
        }
        Counters::parse(&self.field, attr.read_format, Endian::NATIVE)
    }
}
