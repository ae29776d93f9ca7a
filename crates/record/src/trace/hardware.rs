//! What differs between kinds of tracing hardware.

use corescope_perfdata::Attr;
use corescope_perfdata::auxtrace::{Clock, Info};
use rustix::io::Errno;

use super::filter::Filter;

/// What the rest of the recording needs from the trace.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// It must say which thread ran, as a ring is a CPU's.
    pub threads: bool,
    /// It must be placed among records with times.
    pub times: bool,
}

/// Whose trace a ring holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Thread,
    TargetOnCpu,
    AllOnCpu,
}

/// How the trace is recorded.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub pmu_type: u32,
    pub config: u64,
    pub scope: Scope,
    /// The most that one holds, if snapshots are taken.
    pub snapshot_size: Option<usize>,
    /// As the kernel gets it.
    pub filter: &'a [u8],
    pub clock: Option<Clock>,
}

/// How a kind's rings are read.
#[derive(Clone, Copy)]
pub(super) struct RingTraits {
    /// While it overwrites, its head is a place in the ring instead of a count of bytes.
    pub head_wraps: bool,
    /// Its timestamps lack the top byte of the TSC, so each buffer must bring that along.
    pub needs_tsc: bool,
    /// Where decoding can start in trace that was cut anywhere, if a decoder cannot tell.
    pub first_whole: Option<fn(&[u8]) -> usize>,
    /// The end of a sentence that says that its ring was full.
    pub advice_on_loss: &'static str,
}

/// One kind of tracing hardware, on the CPUs that will be traced. Errors are for the user.
pub(super) trait Hardware: Send + Sync {
    /// The event's `config`, with the defaults and what `needs` calls for in those bits that are
    /// not `given`.
    fn configure(&self, config: u64, given: u64, needs: Needs) -> Result<u64, String>;

    fn has_timestamps(&self, config: u64) -> bool;

    fn check_filters(&self, filters: &[Filter]) -> Result<(), String>;

    /// What a decoder must know.
    fn describe(&self, setup: Setup<'_>) -> Info;

    /// The period that it can keep which is nearest to `wanted`, if it samples.
    fn period(&self, _wanted: Option<u64>) -> Option<u64> {
        None
    }

    /// Sets what it needs in the attr besides the config and the period.
    fn complete(&self, _attr: &mut Attr, _ring_size: usize) {}

    fn ring_traits(&self) -> RingTraits;

    /// What will be missing when such a recording is decoded.
    fn cautions(&self, _setup: Setup<'_>) -> Vec<String> {
        Vec::new()
    }

    /// What its driver may mean when it refuses to open the event.
    fn cause_of_refusal(&self, _config: u64, _errno: Errno) -> Option<&'static str> {
        None
    }

    /// What else the kernel may mean when it says that there is no memory for a ring.
    fn other_cause_of_no_memory(&self) -> Option<&'static str> {
        None
    }
}

/// For hardware whose threads are told apart by the times of context switches. `term` turns its
/// timestamps on.
pub(super) fn timing_caution(setup: Setup<'_>, has_timestamps: bool, term: &str) -> Option<String> {
    let (cause, remedy) = match (has_timestamps, setup.clock) {
        _ if setup.scope == Scope::Thread => return None,
        (false, _) => (
            "the trace has no timestamps",
            format!("give the term {term}=1, or add"),
        ),
        (true, None) => (
            "the kernel does not relate the trace's clock to its own",
            String::from("add"),
        ),
        (true, Some(_)) => return None,
    };
    Some(format!(
        "{cause}, so the threads that share a CPU may be confused; {remedy} --per-thread"
    ))
}
