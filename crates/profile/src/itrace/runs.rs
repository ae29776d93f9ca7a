//! Gathers what a decoder finds into runs of steps, and dates them.
//!
//! A timestamp of CoreSight bounds the steps before it, and one of Intel PT those after it.

use std::collections::VecDeque;

use corescope_trace::{
    Code, Context, Event, Gap, GapCause, Kind, Power, Range, Sink, Space, Transaction,
};

use super::flags::BranchFlags;
use super::fragments::Fragment;
use super::gaps::Doubts;
use super::step::{Key, Note, Run, Step, Stretch};
use super::tracker::{GUEST, Tracker};
use super::{Moment, Purpose};

/// How many steps may wait for what comes after them to bound their time.
const MOST_UNDATED: usize = 1 << 19;
/// What perf takes an instruction to cost, where it estimates a time.
const CYCLES_PER_INSTRUCTION: u64 = 2;

pub(super) struct Runs<'a> {
    pub tracker: Tracker<'a>,
    /// Those of the runs, and after them those of the run that is open.
    steps: Vec<Step>,
    notes: Vec<Note>,
    /// How many of each have been handed on.
    taken: (usize, usize),
    runs: VecDeque<Run>,
    /// How many of `runs` have their times.
    dated: usize,
    /// It has the steps from `closed` on, and does not count them yet.
    open: Run,
    closed: usize,
    /// Whether the buffer has had a range of user space.
    has_user_code: bool,
    has_told_of_guest: bool,
    pub doubts: Doubts,
    stamp: Stamp,
    /// Where the kernel changes threads, once that code has been read.
    switch: Option<u64>,
}

/// The last timestamp of Intel PT.
#[derive(Default)]
struct Stamp {
    counter: u64,
    /// Since its packet.
    instructions: u64,
    /// The core's clock over the bus's, or 0.
    ratio: u8,
    /// Whether the path has been in user space ever since it was last turned on.
    is_in_user_space: bool,
}

impl<'a> Runs<'a> {
    pub fn new(tracker: Tracker<'a>) -> Self {
        Self {
            steps: Vec::new(),
            notes: Vec::new(),
            taken: (0, 0),
            runs: VecDeque::new(),
            dated: 0,
            closed: 0,
            open: Run {
                key: (0, 0),
                during: 0..0,
                owner: tracker.owner,
                steps: 0,
                notes: 0,
            },
            has_user_code: false,
            has_told_of_guest: false,
            doubts: Doubts::default(),
            stamp: Stamp::default(),
            switch: None,
            tracker,
        }
    }

    /// That of the next run, if one is ready.
    pub fn next_key(&self) -> Option<Key> {
        (self.dated > 0).then(|| self.runs[0].key)
    }

    /// Hands on the next run and those before `bound` that follow it. Says whether any was ready.
    pub fn hand_on(&mut self, source: usize, bound: Option<Key>, stretch: &mut Stretch) -> bool {
        let is_early = |(at, run): &(usize, &Run)| *at == 0 || bound.is_none_or(|it| run.key < it);
        let count = self
            .runs
            .range(..self.dated)
            .enumerate()
            .take_while(is_early)
            .count();
        let (steps, notes) = self.taken;
        for run in self.runs.drain(..count) {
            self.taken = (self.taken.0 + run.steps, self.taken.1 + run.notes);
            stretch.runs.push((source, run));
        }
        self.dated -= count;
        stretch
            .notes
            .extend_from_slice(&self.notes[notes..self.taken.1]);
        if stretch.steps.is_empty() && count > 0 && (steps, self.taken.0) == (0, self.steps.len()) {
            std::mem::swap(&mut stretch.steps, &mut self.steps);
            (self.taken.0, self.closed) = (0, 0);
        } else {
            stretch
                .steps
                .extend_from_slice(&self.steps[steps..self.taken.0]);
        }
        count > 0
    }

    /// Drops what has been handed on.
    pub fn tidy(&mut self) {
        let (steps, notes) = std::mem::take(&mut self.taken);
        self.steps.drain(..steps);
        self.closed -= steps;
        self.notes.drain(..notes);
    }

    pub fn begin(&mut self, fragment: &Fragment) {
        self.tracker.begin(fragment);
        self.has_user_code = false;
        self.open.during = self.tracker.now..self.tracker.now;
        self.follow_owner();
    }

    fn follow_owner(&mut self) {
        if self.open.owner != self.tracker.owner {
            self.close_run();
            self.open.owner = self.tracker.owner;
        }
    }

    #[inline]
    fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    fn note(&mut self, offset: u64, event: Event) {
        self.push(Step::Note);
        self.notes.push((offset, event));
        self.open.notes += 1;
    }

    fn close_run(&mut self) {
        self.open.steps = self.steps.len() - self.closed;
        if self.open.steps > 0 {
            self.runs.push_back(self.open.clone());
            (self.closed, self.open.notes) = (self.steps.len(), 0);
        }
    }

    /// Dates the steps so far: they get the moment `latest`, and are thought to end at `end`.
    fn date(&mut self, latest: Moment, end: Moment) {
        self.close_run();
        let start = self.open.during.end;
        let length = end.saturating_sub(start);
        let total: usize = self.runs.range(self.dated..).map(|run| run.steps).sum();
        let (epochs, mut done) = (&self.tracker.plan.survey.history.epochs, 0);
        let after = |done: usize| match done {
            0 => start,
            _ if done == total => start + length,
            _ => start + (u128::from(length) * done as u128 / total as u128) as u64,
        };
        for run in self.runs.range_mut(self.dated..) {
            // Whoever reads an injected file finds the mappings by the time.
            run.key.0 = latest.min(epochs[run.owner.epoch].end);
            run.during = after(done)..after(done + run.steps);
            done += run.steps;
        }
        let mut bound = latest;
        for run in self.runs.range_mut(self.dated..).rev() {
            bound = bound.min(run.key.0);
            run.key.0 = bound;
        }
        (self.dated, self.open.during.end) = (self.runs.len(), start + length);
    }

    /// After a stride of a fragment that has so many more.
    pub fn pause(&mut self, strides: u64) {
        let Tracker {
            plan, now, limit, ..
        } = self.tracker;
        let is_waiting_of_use = !self.tracker.keeps_own_time() || plan.purpose == Purpose::Timeline;
        let may_wait = is_waiting_of_use && self.steps.len() <= MOST_UNDATED;
        match self.tracker.conversion.is_some() {
            true if may_wait => {}
            true => self.date(now, now),
            // A later run may turn out to be from before an `exec`, and then so are these.
            false if may_wait && plan.survey.history.has_turn(now..limit) => {}
            false => {
                let start = self.open.during.end;
                self.date(limit, start + limit.saturating_sub(start) / strides);
            }
        }
    }

    pub fn end(&mut self, fragment: &Fragment, is_last: bool) {
        if fragment.is_incomplete() {
            self.push(Step::Loss);
        }
        self.push(if is_last { Step::End } else { Step::Break });
        self.leave_buffer();
    }

    /// The rest of the trace was written at a later time.
    pub fn leave_buffer(&mut self) {
        let Tracker { now, limit, .. } = self.tracker;
        if self.tracker.keeps_own_time() {
            return self.date(now, now);
        }
        if self.has_user_code {
            let is_precise = self.tracker.conversion.is_some();
            self.doubts.of_code += u64::from(self.tracker.is_code_in_doubt());
            self.doubts.of_threads += u64::from(!is_precise && self.tracker.is_thread_in_doubt());
        }
        self.date(limit, limit);
    }

    fn timestamp_of_coresight(&mut self, counter: u64) {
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
    fn timestamp_of_pt(&mut self, counter: u64, before: Moment) {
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
    fn estimate_time(&mut self) {
        let (stamp, before) = (&self.stamp, self.tracker.now);
        let cycles = stamp.instructions.saturating_mul(CYCLES_PER_INSTRUCTION);
        let ticks = match (self.tracker.plan.nominal_ratio(), stamp.ratio) {
            (0, _) | (_, 0) => cycles,
            (nominal, ratio) => cycles.saturating_mul(nominal.into()) / u64::from(ratio),
        };
        if stamp.counter != 0 {
            self.tracker.advance(stamp.counter.saturating_add(ticks));
        }
        if self.tracker.now != before {
            self.date(before, self.tracker.now);
        }
    }

    #[cold]
    fn switch_threads(&mut self, address: u64) {
        if !self.tracker.shows_switches {
            self.estimate_time();
        }
        // The branch that leads here is still the old thread's.
        self.push(Step::Reached(address));
        self.tracker.switch_threads();
        self.follow_owner();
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

impl Code for Runs<'_> {
    fn space(&mut self, context: &Context) -> Space {
        self.tracker.space(context)
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        let code = (space != GUEST).then(|| self.tracker.code(address))??;
        let may_be_switch = self.switch.is_none() && self.tracker.is_in_kernel;
        if may_be_switch && self.tracker.is_switch(address) {
            self.switch = Some(address);
        }
        self.follow_owner();
        Some(code)
    }
}

impl Sink for Runs<'_> {
    #[inline]
    fn range(&mut self, range: Range) {
        if self.switch == Some(range.start) {
            self.switch_threads(range.start);
        }
        self.has_user_code |= range.start < self.tracker.plan.kernel_start;
        self.stamp.instructions += u64::from(range.instructions);
        self.push(Step::Range(range));
    }

    fn event(&mut self, offset: u64, event: Event) {
        let (before, unit) = (self.tracker.now, &self.tracker.source.unit);
        self.tracker.observe(&event);
        match event {
            Event::PageTable { is_guest, .. } => self.has_told_of_guest &= is_guest,
            Event::Reached(_) if self.tracker.is_in_guest && !self.has_told_of_guest => {
                self.has_told_of_guest = true;
                self.push(Step::Guest);
            }
            // The host's names would be wrong for any of it.
            _ if self.tracker.is_in_guest => {}
            Event::Timestamp(counter) if unit.is_pt() => self.timestamp_of_pt(counter, before),
            Event::Timestamp(counter) => self.timestamp_of_coresight(counter),
            Event::TraceOn => {
                self.stamp.is_in_user_space = false;
                self.push(Step::Break);
            }
            Event::TraceOff { next, .. } => self.push(Step::Off(next)),
            Event::Reached(address) => {
                let is_user = !self.tracker.is_in_kernel;
                if !std::mem::replace(&mut self.stamp.is_in_user_space, is_user) && is_user {
                    self.estimate_time();
                }
                self.follow_owner();
                self.push(Step::Reached(address));
            }
            Event::Exception {
                number,
                return_address,
                ..
            } => self.push(Step::Exception {
                flags: unit.exception(number),
                resume: return_address,
            }),
            Event::Interrupt { address, .. } => self.push(Step::Exception {
                flags: BranchFlags::FAULT | BranchFlags::ASYNC,
                resume: Some(address),
            }),
            Event::ExceptionReturn => self.push(Step::ExceptionReturn),
            Event::Transaction(step) => {
                self.push(Step::Transaction(step));
                if step == Transaction::Failure && unit.is_pt() {
                    let flags = BranchFlags::BRANCH | BranchFlags::ABORT;
                    self.push(Step::Exception {
                        flags,
                        resume: None,
                    });
                }
            }
            Event::UnknownPath { .. } => self.push(Step::Unknown),
            Event::Operation(_) => {
                self.follow_owner();
                self.has_user_code = true;
                self.note(offset, event);
                if self.tracker.keeps_own_time() {
                    self.open.during.end = self.tracker.now;
                    self.date(self.tracker.now, self.tracker.now);
                }
            }
            Event::Sync
            | Event::Gap(Gap {
                cause: GapCause::Overflow,
                ..
            }) => {
                self.stamp.instructions = 0;
                self.note(offset, event);
            }
            Event::Power(power) => {
                if let Power::Frequency { ratio, .. } = power {
                    self.stamp.ratio = ratio;
                }
                self.note(offset, event);
            }
            Event::Gap(_) | Event::Skipped(_) | Event::Ptwrite { .. } => self.note(offset, event),
            Event::PebsField { .. } | Event::PebsEnd => self.note(offset, event),
            _ => {}
        }
        self.follow_owner();
    }
}
