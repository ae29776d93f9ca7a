//! A recording and its binaries in one file: a tar archive, compressed with zstd.
//!
//! Its members are the version marker, the files of the recording, and those of a
//! [`Bundle`](corescope_symbols::Bundle).
//!
//! This crate is internal to corescope, and may change in any release.

mod error;
mod input;
mod pack;
mod parts;
mod unpack;

pub use error::Error;
pub use input::{Input, Stored};
pub use pack::{Packed, pack};
pub use parts::is_part_of;

/// The first member. It holds [`VERSION`], which changes only if older releases would misread.
const MARKER: &str = "corescope-archive";
const VERSION: &str = "1\n";
/// The threads of `perf record --threads` add `.0`, `.1` and so on.
const RECORDING: &str = "recording/data";

const MAX_MEMBERS: usize = 200_000;
const MAX_BYTES: u64 = 256 << 30;
