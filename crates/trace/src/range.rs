//! Instructions that ran one after another.

use crate::Isa;

/// Consecutive instructions. Only the last can be a branch that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Range {
    /// The address of the first instruction.
    pub start: u64,
    /// The address after the last instruction.
    pub end: u64,
    /// How many instructions there are: one or more.
    pub instructions: u32,
    /// Their instruction set.
    pub isa: Isa,
    /// The size of the last instruction, in bytes.
    pub last_size: u8,
    /// What the last instruction is.
    pub kind: Kind,
    /// Whether the last instruction is a branch whose encoding holds a condition.
    pub conditional: bool,
    /// Whether the last instruction passed its condition. For a branch, that it was taken.
    pub taken: bool,
}

impl Range {
    /// The address of the last instruction.
    pub fn last(&self) -> u64 {
        self.end.wrapping_sub(self.last_size.into())
    }
}

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Nothing. Such an instruction ends a range when an exception follows it, for example.
    Plain,
    /// A branch to an address that the instruction holds.
    Jump,
    /// A jump that saves a return address.
    Call,
    /// A branch to a computed address.
    IndirectJump,
    /// An indirect jump that saves a return address.
    IndirectCall,
    /// A return from a function.
    Return,
    /// A return from an exception.
    ExceptionReturn,
    /// A barrier that the protocol reports, such as `ISB`.
    Barrier,
    /// A wait for an interrupt or an event.
    Wait,
    /// The start of a transaction.
    TransactionStart,
    /// x86's `syscall` or `sysenter`. Arm's trace has an exception instead.
    SystemCall,
    /// `sysret` or `sysexit`.
    SystemReturn,
    /// A software interrupt.
    Trap,
    /// The entry into a virtual machine.
    GuestEntry,
}

impl Kind {
    /// Whether the instruction, when taken, goes somewhere other than the next one.
    pub fn is_branch(self) -> bool {
        matches!(self, Kind::Jump | Kind::Call) || self.is_indirect()
    }

    /// Whether it is a branch whose target only the trace can tell.
    pub fn is_indirect(self) -> bool {
        use Kind::*;
        matches!(self, IndirectJump | IndirectCall | Return | ExceptionReturn)
            || matches!(self, SystemCall | SystemReturn | Trap | GuestEntry)
    }

    /// Whether it is a branch that saves a return address.
    pub fn is_call(self) -> bool {
        matches!(self, Kind::Call | Kind::IndirectCall)
    }
}
