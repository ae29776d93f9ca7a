//! Which steps a timestamp dates.
//!
//! One of CoreSight bounds the steps before it, and one of Intel PT those after it.

use corescope_trace::{Kind, Range};

use super::Runs;
use crate::itrace::Moment;
use crate::itrace::step::Step;
use crate::itrace::tracker::Tracker;

/// What perf takes an instruction to cost, where it estimates a time.
const CYCLES_PER_INSTRUCTION: u64 = 2;

/// The last timestamp of Intel PT.
#[derive(Default)]
pub(super) struct Stamp {
    counter: u64,
    /// Since its packet.
    pub instructions: u64,
    /// The core's clock over the bus's, or 0.
    pub ratio: u8,
    /// Whether the path has been in user space ever since it was last turned on.
    pub is_in_user_space: bool,
}

impl Runs<'_> {
    pub(super) fn timestamp_of_coresight(&mut self, counter: u64) {
        let Tracker { plan, now, .. } = self.tracker;
        if self.tracker.conversion.is_some() {
            self.date(now, now);
        } else if !plan.options.ignores_timestamps && plan.sources.len() > 1 {
            // It still tells the order of the CPUs that share a buffer.
            self.close_run();
            self.open.key.1 = counter;
        }
    }

    /// The steps so far took place at `before`, but for an instruction that the new time is that of.
    pub(super) fn timestamp_of_pt(&mut self, counter: u64, before: Moment) {
        self.stamp.counter = counter;
        self.stamp.instructions = since_last_packet(&self.steps, self.switch);
        if self.tracker.now == before {
            return;
        }
        let is_sampled = self.tracker.plan.events.instructions.is_some();
        let last = self.steps[self.closed..].last_mut().filter(|_| is_sampled);
        let moved = last.and_then(split_off_last);
        self.date(before, self.tracker.now);
        self.follow_owner();
        moved
            .into_iter()
            .for_each(|range| self.push(Step::Range(range)));
    }

    /// As in perf, the time is estimated at the first context switch and where user space is entered.
    /// What the kernel recorded until then must not seem to lie ahead, however long ago the last timestamp was.
    pub(super) fn estimate_time(&mut self) {
        let (stamp, before) = (&self.stamp, self.tracker.now);
        let ticks = self.estimated_ticks(stamp.instructions);
        if stamp.counter != 0 {
            self.tracker.advance(stamp.counter.saturating_add(ticks));
        }
        if self.tracker.now != before {
            self.date(before, self.tracker.now);
        }
    }

    fn estimated_ticks(&self, instructions: u64) -> u64 {
        let cycles = instructions.saturating_mul(CYCLES_PER_INSTRUCTION);
        match (self.tracker.plan.nominal_ratio(), self.stamp.ratio) {
            (0, _) | (_, 0) => cycles,
            (nominal, ratio) => cycles.saturating_mul(nominal.into()) / u64::from(ratio),
        }
    }

    /// No timestamp follows the last steps of Intel PT, and yet a timeline needs their calls to take time.
    pub(super) fn date_last_steps(&mut self) {
        let (now, unit) = (self.tracker.now, &self.tracker.source.unit);
        let Some(clock) = self.tracker.conversion.filter(|_| unit.is_pt()) else {
            return;
        };
        self.close_run();
        let undated: usize = self.runs.range(self.dated..).map(|run| run.steps).sum();
        let instructions = self
            .steps
            .iter()
            .rev()
            .take(undated)
            .map(|step| match step {
                Step::Range(range) => u64::from(range.instructions),
                _ => 0,
            });
        let ticks = self.estimated_ticks(instructions.sum());
        let duration = clock.time_at(ticks).wrapping_sub(clock.time_at(0));
        self.date(now, now.saturating_add(duration));
    }
}

/// The instructions at the end of `steps` that only the latest packet proves.
fn since_last_packet(steps: &[Step], switch: Option<u64>) -> u64 {
    let steps = match steps {
        [earlier @ .., Step::Reached(_)] => earlier,
        _ => steps,
    };
    let size = |(back, step): (usize, &Step)| match step {
        Step::Range(it) if back == 0 || !(it.conditional || it.kind.is_indirect()) => {
            Some(u64::from(it.instructions))
        }
        Step::Reached(address) if Some(*address) == switch => Some(0),
        _ => None,
    };
    steps.iter().rev().enumerate().map_while(size).sum()
}

/// Takes the last instruction out of a step that is a range.
fn split_off_last(step: &mut Step) -> Option<Range> {
    let Step::Range(head) = step else {
        return None;
    };
    let mut last = *head;
    (last.start, last.instructions) = (head.last(), 1);
    (head.end, head.instructions) = (last.start, head.instructions - 1);
    // The size of the instruction before is not known, and only that of a branch matters.
    (head.kind, head.conditional, head.last_size) = (Kind::Plain, false, 0);
    if head.instructions == 0 {
        *step = Step::Reached(last.start);
    }
    Some(last)
}
