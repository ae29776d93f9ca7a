//! What a decoded source is made of, on its way to become samples.

use std::ops;

use corescope_trace::{Event, Range, Transaction};

use super::Moment;
use super::flags::BranchFlags;
use super::tracker::Owner;

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Range(Range),
    /// Control came to this address, whose instruction has not run yet.
    Reached(u64),
    Exception {
        flags: BranchFlags,
        resume: Option<u64>,
    },
    ExceptionReturn,
    Transaction(Transaction),
    /// The next range does not follow from the last.
    Break,
    /// The same, as tracing was turned off on the way to this address.
    Off(Option<u64>),
    /// The next [`Note`] belongs here.
    Note,
    /// The recording lacks trace here.
    Loss,
    /// Instructions ran by a path that the trace leaves out.
    Unknown,
    /// A virtual machine ran.
    Guest,
    /// The source has no more trace. The last range led to this address.
    End(Option<u64>),
}

/// An event that would make every step larger, with its offset among the source's bytes.
pub(super) type Note = (u64, Event);

/// Runs are merged in this order: by moment, and then by the trace's own clock.
pub(super) type Key = (Moment, u64);

/// Steps of one thread, with no timestamp among them.
#[derive(Clone, Debug)]
pub(super) struct Run {
    /// Its samples get this moment.
    pub key: Key,
    /// The best guess at when they began and ended.
    pub during: ops::Range<Moment>,
    pub owner: Owner,
    pub steps: usize,
    pub notes: usize,
}

/// Runs, in order.
#[derive(Default)]
pub(super) struct Stretch {
    /// Each with its source.
    pub runs: Vec<(usize, Run)>,
    pub steps: Vec<Step>,
    pub notes: Vec<Note>,
}
