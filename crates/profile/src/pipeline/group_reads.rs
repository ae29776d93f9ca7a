//! Samples that carry running totals become one period for each counter.

use std::num::NonZeroU64;

use corescope_perfdata::{Attr, AttrFlags, Counter};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct GroupReads {
    totals: FxHashMap<(u64, u32), u64>,
}

impl GroupReads {
    /// How far the counter with this `id` has moved since it was last sampled, if at all.
    pub fn delta(
        &mut self,
        id: u64,
        counter: Counter,
        attr: &Attr,
        tid: u32,
    ) -> Option<NonZeroU64> {
        // An inherited event reports each thread's own total under one ID.
        let thread = if attr.flags.contains(AttrFlags::INHERIT) {
            tid
        } else {
            0
        };
        let before = self.totals.insert((id, thread), counter.value).unwrap_or(0);
        // A total that fell belongs to a new thread with a reused ID.
        NonZeroU64::new(counter.value.checked_sub(before).unwrap_or(counter.value))
    }
}
