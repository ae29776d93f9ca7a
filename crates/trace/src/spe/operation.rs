//! One operation that SPE sampled.

use std::fmt;

use crate::packet::labelled;

/// What the core noted of one operation. The unit's settings decide which fields it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// The address of its instruction.
    pub address: u64,
    /// The exception level that it ran at.
    pub exception_level: u8,
    /// What it is.
    pub kind: OperationKind,
    /// What befell it: the bits of `PMSEVFR_EL1`, of which the constants here name some.
    pub events: u64,
    /// Where a branch went.
    pub target: Option<u64>,
    /// The virtual address of its data, without a tag.
    pub data_address: Option<u64>,
    /// The physical one.
    pub physical_address: Option<u64>,
    /// Where a load found its data, as the core's maker numbers the places.
    pub data_source: Option<u16>,
    /// The cycles from its dispatch to its completion.
    pub total_latency: Option<u16>,
    /// Of those, the cycles until it was issued.
    pub issue_latency: Option<u16>,
    /// The cycles that translating the address took.
    pub translation_latency: Option<u16>,
    /// The context ID. Linux keeps the thread's ID there.
    pub context_id: Option<u32>,
    /// The value of the generic timer.
    pub timestamp: Option<u64>,
}

/// What an [`Operation`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum OperationKind {
    #[default]
    Other,
    Load,
    Store,
    Branch,
}

#[allow(missing_docs)]
impl Operation {
    pub const EXCEPTION: u64 = 1 << 0;
    pub const RETIRED: u64 = 1 << 1;
    pub const L1D_ACCESS: u64 = 1 << 2;
    pub const L1D_REFILL: u64 = 1 << 3;
    pub const TLB_ACCESS: u64 = 1 << 4;
    pub const TLB_WALK: u64 = 1 << 5;
    pub const NOT_TAKEN: u64 = 1 << 6;
    pub const MISPREDICTED: u64 = 1 << 7;
    pub const LLC_ACCESS: u64 = 1 << 8;
    pub const LLC_MISS: u64 = 1 << 9;
    pub const REMOTE_ACCESS: u64 = 1 << 10;
    pub const MISALIGNED: u64 = 1 << 11;
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.kind {
            OperationKind::Other => "operation",
            OperationKind::Load => "load",
            OperationKind::Store => "store",
            OperationKind::Branch => "branch",
        };
        let (address, level, events) = (self.address, self.exception_level, self.events);
        write!(f, "{kind} at {address:#x} EL{level} events {events:#x}")?;
        let hex = |value: Option<u64>| value.map(|it| format!("{it:#x}"));
        labelled(f, "target", hex(self.target))?;
        labelled(f, "virtual", hex(self.data_address))?;
        labelled(f, "physical", hex(self.physical_address))?;
        labelled(f, "source", self.data_source)?;
        labelled(f, "latency", self.total_latency)?;
        labelled(f, "issue", self.issue_latency)?;
        labelled(f, "translation", self.translation_latency)?;
        labelled(f, "context-id", hex(self.context_id.map(u64::from)))?;
        labelled(f, "timestamp", self.timestamp)
    }
}
