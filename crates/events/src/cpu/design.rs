//! What one kind of core can count, as Linux's driver for it has it.
//!
//! A set of counters is a bit mask: general counters from bit 0, fixed ones from bit 32, and the
//! fields of Intel's top-down register from bit 48.

pub const FIRST_FIXED: u32 = 32;
pub const FIRST_METRIC: u32 = 48;
pub const GENERAL: u64 = (1 << FIRST_FIXED) - 1;
/// Fixed counters 4 to 6, which count top-down slots on Skymont and later small cores.
pub(super) const TOPDOWN_COUNTERS: u64 = 0b111 << (FIRST_FIXED + 4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Intel,
    Amd,
    Arm,
}

/// The counters of the events whose `config & mask` lies in `first..=last`.
#[derive(Debug)]
pub struct Limit {
    pub mask: u64,
    pub first: u64,
    pub last: u64,
    pub counters: u64,
}

impl Limit {
    /// The counters of the first limit that applies.
    pub fn find(limits: &[Self], config: u64) -> Option<u64> {
        let applies = |limit: &&Self| (limit.first..=limit.last).contains(&(config & limit.mask));
        limits.iter().find(applies).map(|limit| limit.counters)
    }
}

/// A register that holds the `config1` of an event, for all the counters of a core.
#[derive(Debug)]
pub struct Register {
    /// The event number and unit mask that use it.
    pub event: u16,
    pub address: u16,
    /// The bits that it accepts.
    pub valid: u64,
}

/// Which events Intel's precise sampling takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pebs {
    Absent,
    /// Those with a precise limit.
    Some,
    All,
}

/// Where an event with `ppp` may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finest {
    Nowhere,
    /// Wherever `pp` may.
    Anywhere,
    /// Instructions have the first set of counters. Others keep those of theirs in the second.
    Only(u64, u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub vendor: Vendor,
    /// Every counter that it has.
    pub counters: u64,
    pub limits: &'static [Limit],
    /// These come first for a precise event.
    pub precise_limits: &'static [Limit],
    pub registers: &'static [Register],
    /// The event that stands behind each generic cache event.
    pub caches: &'static [(u32, u32)],
    pub pebs: Pebs,
    pub finest: Finest,
    /// What the kernel samples in place of precise cycles, below `ppp` and at it.
    pub precise_cycles: [u64; 2],
    pub reference_cycles: u64,
    /// Whether the data source of a load needs `mem-loads-aux` in its group.
    pub needs_loads_aux: bool,
    /// The files that sysfs would have for its PMU.
    pub files: &'static [&'static [(&'static str, &'static str)]],
}

pub(super) const fn counters(general: u32, fixed: u32) -> u64 {
    ((1 << general) - 1) | ((1 << fixed) - 1) << FIRST_FIXED
}

impl Design {
    /// CPUID's number of fixed counters stops at the first gap, so those beyond the gap stay.
    pub fn with_counters(self, general: u32, fixed: u32) -> Self {
        Self {
            counters: counters(general, fixed) | self.counters & TOPDOWN_COUNTERS,
            ..self
        }
    }
}
