//! The recorder: drain the kernel's buffers, unwind and write.
//!
//! Three threads share the work, so that nothing slow stands between a ring and its reader. The
//! caller's thread drains the rings and holds mapped files open. A second orders the records,
//! unwinds and writes. A third copies sampled binaries to the cache.

mod also_count;
mod archive;
mod attrs;
mod backlog;
mod budget;
mod build_ids;
mod cache;
mod clock;
mod code;
mod departures;
mod describe;
mod drain;
mod error;
mod events;
mod fitting;
mod group_totals;
mod headers;
mod jit_copies;
mod jit_process;
mod lineup;
mod losses;
mod memory;
mod options;
mod output;
mod pins;
mod priority;
mod recorder;
mod regions;
mod rings;
mod shelf;
mod sizing;
mod snapshot;
mod sources;
mod standby;
mod trace;
mod transcribe;
mod understudy;
mod whereabouts;

pub use clock::Clock;
pub use error::Error;
pub use memory::Accesses;
pub use options::{BranchFilter, CallGraph, Options, Rate, Regions, Stacks};
pub use output::create as create_output;
pub use recorder::{Ending, Recorder, Summary};
pub use trace::{RingSizes, Snapshots, TraceOptions};
