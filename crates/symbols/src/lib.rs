//! Binaries for profilers: finding them, names, lines, inlining and unwinding.
//!
//! Positions in a [`Binary`] are file offsets: `address - map.start + map.pgoff`.
//!
//! This crate is internal to corescope, and may change in any release.

mod arch;
mod binary;
mod disassemble;
mod dwarf;
mod elf;
mod find;
mod identity;
mod kernel;
mod names;
mod source;
mod unwind;

pub use arch::Arch;
pub use binary::Binary;
pub use disassemble::{Disassembler, Instruction, Isa};
pub use dwarf::SourceFrame;
pub use elf::CodeMapping;
pub use find::{
    Bundle, Cache, CacheUsage, Clues, Hold, JitRequest, LiveProcess, MappedFile, Missing, Reason,
    Request, SearchPaths,
};
pub use identity::{BuildId, Identity};
pub use kernel::{Kernel, KernelRequest, running_kernel_build_id};
pub use names::{JitCode, JitDump, JitMap, Symbol, SymbolList, demangle};
pub use unwind::{AddressSpace, Code, Located, Registers, StackEnd, Unwinder, UserState};
