//! The events that the kernel offers through resctrl, and not through `perf_event_open`.

use std::fmt;

/// What cache monitoring measures, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CacheEvent {
    /// `llc_occupancy`: how much of the last-level cache is held. A level.
    Occupancy,
    /// `mbm_total_bytes`: traffic between that cache and all memory.
    TotalTraffic,
    /// `mbm_local_bytes`: the part of it that goes to the cache's own NUMA node.
    LocalTraffic,
}

impl CacheEvent {
    /// Every event.
    pub const ALL: &[Self] = &[Self::Occupancy, Self::TotalTraffic, Self::LocalTraffic];

    /// The kernel's name, which `-e` takes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Occupancy => "llc_occupancy",
            Self::TotalTraffic => "mbm_total_bytes",
            Self::LocalTraffic => "mbm_local_bytes",
        }
    }

    pub(crate) fn named(typed: &str) -> Option<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|event| event.name().eq_ignore_ascii_case(typed))
    }

    /// Whether it is a level at one moment, and not a sum over time.
    pub const fn is_level(self) -> bool {
        matches!(self, Self::Occupancy)
    }
}

impl fmt::Display for CacheEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
