//! The crate against real toolchains, kernels and other tools.

mod architectures;
mod damage;
mod disassembly;
mod disassembly_x86;
mod emulator;
mod finding;
mod jit;
mod kernel;
mod lines;
mod names;
mod objdump_spelling;
mod snapshot;
mod stepping;
mod support;
