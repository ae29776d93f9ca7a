//! What a synthesised sample says beyond the fields of a perf.data.

use corescope_perfdata::Sample;
use corescope_trace::{Isa, Kind, Range};

bitflags::bitflags! {
    /// What a branch is. The bits are in the order of perf's letters for them, `bcrosyiABExg`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct BranchFlags: u16 {
        const BRANCH = 1 << 0;
        const CALL = 1 << 1;
        const RETURN = 1 << 2;
        const CONDITIONAL = 1 << 3;
        const SYSTEM = 1 << 4;
        const ASYNC = 1 << 5;
        const INTERRUPT = 1 << 6;
        const ABORT = 1 << 7;
        const TRACE_BEGIN = 1 << 8;
        const TRACE_END = 1 << 9;
        const IN_TRANSACTION = 1 << 10;
        const GUEST_ENTRY = 1 << 11;
    }
}

use BranchFlags as F;

impl BranchFlags {
    pub const SYSTEM_CALL: Self = F::BRANCH.union(F::CALL).union(F::SYSTEM);
    pub const SYSTEM_RETURN: Self = F::BRANCH.union(F::RETURN).union(F::SYSTEM);
    pub const FAULT: Self = F::BRANCH.union(F::CALL).union(F::INTERRUPT);
    pub const FAULT_RETURN: Self = F::BRANCH.union(F::RETURN).union(F::INTERRUPT);

    /// Those of a range's last instruction, whether or not it was taken.
    #[inline]
    pub(super) fn of(range: &Range) -> Self {
        match range.kind {
            Kind::Jump | Kind::IndirectJump if range.conditional => F::BRANCH | F::CONDITIONAL,
            Kind::Jump | Kind::IndirectJump => F::BRANCH,
            Kind::Call | Kind::IndirectCall => F::BRANCH | F::CALL,
            Kind::Return => F::BRANCH | F::RETURN,
            Kind::ExceptionReturn => F::FAULT_RETURN,
            Kind::SystemCall => F::SYSTEM_CALL,
            Kind::SystemReturn => F::SYSTEM_RETURN,
            Kind::Trap => F::FAULT,
            Kind::GuestEntry => F::BRANCH | F::CALL | F::GUEST_ENTRY,
            _ => F::empty(),
        }
    }

    pub(super) fn is_exception(self) -> bool {
        self.intersects(F::SYSTEM | F::INTERRUPT)
    }
}

const ISAS: [Isa; 6] = [
    Isa::A64,
    Isa::A32,
    Isa::T32,
    Isa::X86_64,
    Isa::X86_32,
    Isa::X86_16,
];

/// Travels in a sample's raw field, and is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traced {
    pub flags: BranchFlags,
    /// Of the instruction at the sample's address, if it ran.
    pub isa: Option<Isa>,
    /// How many calls are open. A call and its return count that call.
    pub depth: u16,
}

impl Traced {
    /// With the field's own size, a whole number of words.
    pub(super) fn encode(self) -> [u8; 4] {
        let isa = ISAS.iter().position(|it| Some(*it) == self.isa);
        let bits = self.flags.bits() | isa.map_or(0, |at| at as u16 + 1) << 13;
        (u32::from(bits) | u32::from(self.depth) << 16).to_le_bytes()
    }

    #[inline]
    pub(super) fn decode(sample: &Sample<'_>) -> Option<Self> {
        let word = u32::from_le_bytes(*sample.raw?.first_chunk()?);
        let isa = usize::from(word as u16 >> 13).checked_sub(1);
        Some(Self {
            flags: F::from_bits_truncate(word as u16),
            isa: isa.and_then(|at| ISAS.get(at)).copied(),
            depth: (word >> 16) as u16,
        })
    }
}
