//! Just enough of each instruction set to follow a program: lengths and branches.

pub(crate) mod a32;
pub(crate) mod a64;
pub(crate) mod t32;
mod x86;

use crate::Kind;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// 64-bit Arm.
    A64,
    /// 32-bit Arm.
    A32,
    /// Thumb.
    T32,
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86_32,
    /// 16-bit x86.
    X86_16,
}

impl Isa {
    /// The size of the instruction that `code` starts with, or `None` if `code` is too short
    /// to hold it or is no instruction.
    pub fn instruction_size(self, code: &[u8]) -> Option<usize> {
        let size = match self {
            Isa::A64 | Isa::A32 => 4,
            Isa::T32 => t32::size(u16::from_le_bytes(*code.first_chunk()?)).into(),
            _ => x86::classify(self.bits(), code)?.size.into(),
        };
        (1..=code.len()).contains(&size).then_some(size)
    }

    /// The width of its addresses.
    pub fn bits(self) -> u32 {
        match self {
            Isa::A64 | Isa::X86_64 => 64,
            Isa::A32 | Isa::T32 | Isa::X86_32 => 32,
            Isa::X86_16 => 16,
        }
    }
}

/// An address, and the instruction set of the code there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub address: u64,
    pub isa: Isa,
}

/// An instruction, as far as trace cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Instruction {
    pub size: u8,
    pub kind: Kind,
    pub conditional: bool,
    /// Whether a direct branch goes from A32 to T32 or back.
    pub switches_isa: bool,
    /// Whether it changes x86's code segment. Such calls and returns bypass the return stack.
    pub is_far: bool,
    /// From the instruction's address to the target of a direct branch.
    pub displacement: i32,
    pub emitter: Option<Emitter>,
}

/// The x86 instructions that cause a packet of Intel PT without being branches. Each is one bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Emitter {
    /// `PTW`.
    Ptwrite = 1,
    /// `PIP`, or `TIP.PGD` if the new address space is not traced.
    MovToCr3 = 2,
    /// `VMCS`.
    Vmptrld = 4,
}

/// Which instructions, besides branches and `ISB`, have an atom of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Waypoints {
    pub waits: bool,
    pub data_barriers: bool,
    pub transaction_starts: bool,
    /// As in ETMv3, where each instruction has one.
    pub all: bool,
}

impl Instruction {
    const fn of(kind: Kind) -> Instruction {
        Instruction {
            size: 4,
            kind,
            conditional: false,
            switches_isa: false,
            is_far: false,
            displacement: 0,
            emitter: None,
        }
    }

    pub const PLAIN: Instruction = Instruction::of(Kind::Plain);
    pub const INVALID: Instruction = Instruction {
        size: 0,
        ..Instruction::PLAIN
    };

    /// An instruction that has an atom only under some settings.
    fn optional(kind: Kind, is_waypoint: bool) -> Instruction {
        Instruction::of(if is_waypoint { kind } else { Kind::Plain })
    }

    fn direct(kind: Kind, displacement: i32) -> Instruction {
        Instruction {
            displacement,
            ..Instruction::of(kind)
        }
    }

    fn conditional(self) -> Instruction {
        Instruction {
            conditional: true,
            ..self
        }
    }

    fn switching_isa(self) -> Instruction {
        Instruction {
            switches_isa: true,
            ..self
        }
    }

    /// The instruction that `code`, which lies at `address`, starts with.
    #[inline(always)]
    pub fn read(isa: Isa, code: &[u8], address: u64, waypoints: Waypoints) -> Option<Instruction> {
        let word = || code.first_chunk().map(|bytes| u32::from_le_bytes(*bytes));
        Some(match isa {
            Isa::A64 => a64::classify(word()?, waypoints),
            Isa::A32 => a32::classify(word()?, waypoints),
            Isa::T32 => {
                let first = u16::from_le_bytes(*code.first_chunk()?);
                match t32::size(first) {
                    2 => t32::classify_narrow(first, waypoints),
                    _ => t32::classify_wide(word()?.rotate_left(16), address, waypoints),
                }
            }
            _ => x86::classify(isa.bits(), code)?,
        })
    }
}
