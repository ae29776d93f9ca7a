//! Where and when a run of steps took place.

use corescope_perfdata::auxtrace::Failure;
use corescope_perfdata::{CpuMode, Sample};
use rustc_hash::FxHashMap;

use super::call_stack::{Activation, Function, Witness};
use super::calls::{TracedCall, TracedCalls};
use super::history::NO_ID;
use super::memory::Memory;
use super::step::Run;
use crate::frame::Frame;

const MOST_KNOWN_FUNCTIONS: usize = 1 << 18;

/// By epoch and address.
pub(super) type Functions = FxHashMap<(usize, u64), Option<Function>>;

#[derive(Clone, Copy)]
pub(super) enum Times {
    None,
    /// A time that was measured, by which the whole run had ended.
    Measured(u64),
    /// Spread over the run's time, but no earlier than this.
    Estimated(u64),
    /// The number of instructions so far stands in for the time.
    Instructions,
}

pub(super) struct Scene<'r> {
    pub run: &'r Run,
    pub cpu: u32,
    pub memory: Memory<'r>,
    pub times: Times,
    pub steps_done: usize,
    /// Of all sources.
    pub instructions: u64,
    pub functions: &'r mut Functions,
    /// With the times that they are wanted for.
    pub calls: Option<(&'r mut TracedCalls, &'r std::ops::Range<u64>)>,
}

impl Scene<'_> {
    #[inline]
    pub fn time(&self) -> Option<u64> {
        match self.times {
            Times::None => None,
            Times::Measured(time) => Some(time),
            Times::Estimated(floor) => {
                let Run { during, steps, .. } = self.run;
                let share = self.steps_done as f64 / *steps as f64;
                let elapsed = (during.end - during.start) as f64 * share;
                Some(floor.max(during.start.saturating_add(elapsed as u64)))
            }
            // To a timeline, 0 is no time.
            Times::Instructions => Some(self.instructions + 1),
        }
    }

    #[inline]
    pub fn sample<'s>(&self, ip: u64, mode: CpuMode, period: u64, raw: &'s [u8]) -> Sample<'s> {
        let mut sample = Sample::default();
        (sample.misc, sample.ip, sample.time) = (mode as u16, Some(ip), self.time());
        (sample.task, sample.cpu) = (
            Some((self.run.owner.pid, self.run.owner.tid)),
            Some(self.cpu),
        );
        (sample.period, sample.raw) = (Some(period), Some(raw));
        sample
    }

    pub fn failure<'s>(&self, code: u32, address: Option<u64>, message: &'s str) -> Failure<'s> {
        let known = |id: u32| Some(id).filter(|id| *id != NO_ID);
        let mut failure = Failure::default();
        (failure.code, failure.ip, failure.time) = (code, address.unwrap_or(0), self.time());
        (failure.pid, failure.tid) = (known(self.run.owner.pid), known(self.run.owner.tid));
        (failure.cpu, failure.message) = (known(self.cpu), message.as_bytes());
        failure
    }
}

impl Witness for Scene<'_> {
    #[inline]
    fn function_at(&mut self, address: u64) -> Option<Function> {
        if self.functions.len() > MOST_KNOWN_FUNCTIONS {
            self.functions.clear();
        }
        let memory = self.memory;
        let find = || {
            let frame = memory.frame(address);
            let symbol = memory.dsos.symbol(frame)?;
            let start = address.wrapping_sub(frame.offset.wrapping_sub(symbol.start));
            Some(Function {
                addresses: start
                    ..start
                        .saturating_add(symbol.size)
                        .max(address.saturating_add(1)),
                start: Frame {
                    offset: symbol.start,
                    ..frame
                },
            })
        };
        let known = self.functions.entry((self.run.owner.epoch, address));
        known.or_insert_with(find).clone()
    }

    #[inline]
    fn now(&self) -> u64 {
        self.calls.as_ref().and_then(|_| self.time()).unwrap_or(0)
    }

    #[inline]
    fn tick(&mut self) -> u64 {
        self.calls.as_mut().map_or(0, |(calls, _)| calls.tick())
    }

    #[inline]
    fn ended(&mut self, activation: &Activation, is_seen: bool) {
        let (start, end) = (activation.since, self.now());
        if let (Some((calls, window)), Some(function)) = (&mut self.calls, &activation.function)
            && start < window.end
            && end >= window.start
        {
            let ended = calls.tick();
            calls.add(TracedCall {
                duration: end.saturating_sub(start),
                began: activation.began,
                ended,
                pid: self.run.owner.pid,
                tid: self.run.owner.tid,
                stack: self.run.owner.stack_on(self.cpu),
                function: function.start,
                is_finished: is_seen,
                start,
            });
        }
    }
}
