//! A place in code, independent of the process that had it mapped.

use std::hash::{Hash, Hasher};

use corescope_perfdata::CpuMode;

use crate::dso::DsoId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub dso: DsoId,
    /// The offset in the file; for code that has no file of its own, the address.
    pub offset: u64,
    pub mode: CpuMode,
    /// Whether `offset` lies just past a call instead of inside an instruction.
    pub is_return: bool,
}

impl Frame {
    /// The root of every stack that was cut.
    pub const TRUNCATED: Self = Self {
        dso: DsoId::TRUNCATED,
        offset: 0,
        mode: CpuMode::User,
        is_return: false,
    };

    /// Takes what was counted after the last sample.
    pub const REMAINDER: Self = Self {
        dso: DsoId::REMAINDER,
        ..Self::TRUNCATED
    };

    /// Stands inside a stack for callers that the kernel's frame-pointer chain passed over.
    pub const SKIPPED: Self = Self {
        dso: DsoId::SKIPPED,
        ..Self::TRUNCATED
    };

    /// Whether it is no code, and has its DSO's name.
    pub fn is_a_label(self) -> bool {
        [DsoId::TRUNCATED, DsoId::REMAINDER, DsoId::SKIPPED].contains(&self.dso)
    }

    /// An offset inside the instruction that this frame stands for.
    pub fn instruction_offset(self) -> u64 {
        self.offset.saturating_sub(self.is_return.into())
    }
}

impl Hash for Frame {
    /// One word, as frames are hashed for every sample.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.offset ^ (self.dso.index() as u64) << 40);
    }
}
