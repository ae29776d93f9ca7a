//! The calls of a trace with their times, for a timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::frame::Frame;
use crate::names::NameId;

/// A second of trace has a hundred million calls. The longest are kept, and so their callers too.
const MOST_CALLS: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TracedCall {
    /// First, as calls are compared by it.
    pub duration: u64,
    /// The ticks at which it ended and began. Unlike its times, they tell exactly which calls it lies in.
    pub ended: u64,
    pub began: u64,
    pub start: u64,
    pub pid: u32,
    pub tid: u32,
    /// Tells apart the stacks of a task that is on many CPUs at once.
    pub stack: u32,
    pub function: Frame,
    /// Whether its end was seen.
    pub is_finished: bool,
}

#[derive(Default)]
pub(crate) struct TracedCalls {
    longest: BinaryHeap<Reverse<TracedCall>>,
    seen: u64,
    ticks: u64,
    /// The last name of each traced thread, by its process and ID.
    pub(crate) threads: Vec<((u32, u32), NameId)>,
}

impl TracedCalls {
    /// Counts the beginnings and ends of calls.
    #[inline]
    pub(super) fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    #[inline]
    pub(super) fn add(&mut self, call: TracedCall) {
        self.seen += 1;
        if self.longest.len() < MOST_CALLS {
            self.longest.push(Reverse(call));
        } else if let Some(mut shortest) = self.longest.peek_mut().filter(|it| it.0 < call) {
            shortest.0 = call;
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TracedCall> {
        self.longest.iter().map(|it| &it.0)
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.seen > MOST_CALLS as u64).then(|| {
            format!(
                "the timeline has the longest {MOST_CALLS} of {} calls; --time shows all of a shorter stretch",
                self.seen
            )
        })
    }
}
