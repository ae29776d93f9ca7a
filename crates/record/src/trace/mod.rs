//! Recording hardware trace.
//!
//! The rings, the filters' syntax and snapshots are the same for all hardware. What differs is
//! behind [`Hardware`].

mod coresight;
mod filter;
mod filter_symbols;
mod options;
mod plan;
mod rings;

use corescope_perfdata::auxtrace::Info;

pub use options::{RingSizes, Snapshots, TraceOptions};
pub(crate) use plan::TracePlan;
pub(crate) use rings::{Piece, TraceRings};

/// What the rest of the recording needs from the trace.
#[derive(Clone, Copy)]
struct Needs {
    /// It must say which thread ran, as a ring is a CPU's.
    threads: bool,
    /// It must be placed among records with times.
    times: bool,
}

/// One kind of tracing hardware, on the CPUs that will be traced. Errors are for the user.
trait Hardware {
    /// The event's `config`, with what `needs` calls for in those bits that are not `given`.
    fn configure(&self, config: u64, given: u64, needs: Needs) -> Result<u64, String>;

    fn has_timestamps(&self, config: u64) -> bool;

    fn check_filters(&self, filters: &[filter::Filter]) -> Result<(), String>;

    /// What a decoder must know.
    fn describe(&self, pmu_type: u32, config: u64, is_snapshot: bool) -> Info;

    /// What else the kernel may mean when it says that there is no memory for a ring.
    fn other_cause_of_no_memory(&self) -> Option<&'static str>;
}
