//! Gathers what a decoder finds into runs of steps, and dates them.

mod sink;
mod timestamps;

use std::collections::VecDeque;

use corescope_trace::Event;

use super::fragments::Fragment;
use super::gaps::Doubts;
use super::sources::{Ending, Loss};
use super::step::{Key, Note, Run, Step, Stretch};
use super::tracker::Tracker;
use super::{Moment, Purpose};
use timestamps::Stamp;

/// How many steps may wait for what comes after them to bound their time.
const MOST_UNDATED: usize = 1 << 19;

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

    /// `next` is where the last range led.
    pub fn end(&mut self, Ending { loss, is_last }: Ending, next: Option<u64>) {
        if loss == Some(Loss::Unwritten) {
            self.push(Step::Loss);
        }
        self.push(if is_last {
            Step::End(next)
        } else {
            Step::Break
        });
        self.date_last_steps();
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
}
