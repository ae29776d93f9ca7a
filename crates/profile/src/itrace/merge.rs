//! Plays the runs of all sources, up to each of the file's own records.

use std::ops::Range;

use corescope_perfdata::ChainBuilder;
use crossbeam_channel::Sender;
use rustc_hash::FxHashMap;

use super::call_stack::CallStack;
use super::calls::TracedCalls;
use super::flow::{Flow, Progress};
use super::gaps::Gaps;
use super::last_branches::LastBranches;
use super::outlet::Outlet;
use super::scene::{Functions, Scene, Times};
use super::step::{Run, Stretch};
use super::{Moment, Plan, Purpose};
use crate::dso::Dsos;
use crate::error::Error;
use crate::names::Names;

/// What follows a thread from one CPU to the next.
struct Thread {
    stack: CallStack,
    /// With Intel PT. CoreSight's end with each break, and so are its source's.
    last_branches: LastBranches,
    /// Its latest run, on which CPU that was, and when it ended.
    run: Run,
    cpu: u32,
    time: u64,
}

pub(super) struct Merger<'a> {
    plan: &'a Plan,
    dsos: &'a Dsos,
    stretches: &'a mut dyn Iterator<Item = Result<Stretch, Error>>,
    spares: Sender<Stretch>,
    /// The one that is being played, and how many of its runs, steps and notes have been.
    stretch: Stretch,
    played: (usize, usize, usize),
    /// For each source.
    progress: Vec<(Progress, LastBranches)>,
    /// By ID, and for the idle task by CPU too.
    threads: FxHashMap<(u32, u32), Thread>,
    follows_calls: bool,
    functions: Functions,
    chains: ChainBuilder,
    instructions: u64,
    /// No record that has been handed on is later.
    floor: Moment,
    window: Range<u64>,
    pub outlet: Outlet<'a>,
    pub gaps: Gaps,
    pub calls: TracedCalls,
}

impl<'a> Merger<'a> {
    /// Calls outside `window` are not kept.
    pub fn new(
        plan: &'a Plan,
        dsos: &'a Dsos,
        stretches: &'a mut dyn Iterator<Item = Result<Stretch, Error>>,
        spares: Sender<Stretch>,
        outlet: Outlet<'a>,
        window: Range<u64>,
    ) -> Self {
        Self {
            stretch: Stretch::default(),
            played: (0, 0, 0),
            progress: plan.sources.iter().map(|_| Default::default()).collect(),
            threads: FxHashMap::default(),
            follows_calls: plan.follows_calls(),
            functions: Functions::default(),
            chains: ChainBuilder::new(outlet.endian()),
            instructions: 0,
            floor: 0,
            gaps: Gaps::default(),
            calls: TracedCalls::default(),
            plan,
            dsos,
            stretches,
            spares,
            window,
            outlet,
        }
    }

    /// Makes samples of all that happened by `moment`.
    #[inline]
    pub fn run_until(&mut self, moment: Moment) -> Result<(), Error> {
        loop {
            match self.stretch.runs.get(self.played.0).cloned() {
                Some((_, run)) if run.key.0 > moment => break,
                Some((at, run)) => {
                    self.play(at, &run);
                    self.outlet.check()?;
                }
                None => match self.stretches.next() {
                    Some(stretch) => {
                        // Nobody takes them once all is decoded.
                        let _ = self
                            .spares
                            .send(std::mem::replace(&mut self.stretch, stretch?));
                        self.played = (0, 0, 0);
                    }
                    None => break,
                },
            }
        }
        self.floor = moment;
        Ok(())
    }

    fn play(&mut self, at: usize, run: &Run) {
        let (plan, (progress, last_branches)) = (self.plan, &mut self.progress[at]);
        let unit = &plan.sources[at].unit;
        let (epochs, cpu) = (&plan.survey.history.epochs, unit.cpu);
        let thread = self.threads.entry((run.owner.tid, run.owner.stack_on(cpu)));
        let thread = thread.or_insert_with(|| Thread {
            stack: CallStack::default(),
            last_branches: LastBranches::default(),
            run: run.clone(),
            time: 0,
            cpu,
        });
        self.floor = self.floor.max(run.key.0);
        let is_timeline = plan.purpose == Purpose::Timeline;
        let mut scene = Scene {
            memory: plan.memory(self.dsos, run.owner.epoch),
            times: match (is_timeline, plan.survey.is_timed) {
                (true, true) => Times::Estimated(thread.time),
                (true, false) => Times::Instructions,
                (false, true) => Times::Measured(self.floor),
                (false, false) => Times::None,
            },
            steps_done: 0,
            instructions: self.instructions,
            functions: &mut self.functions,
            calls: is_timeline.then_some((&mut self.calls, &self.window)),
            run,
            cpu,
        };
        if epochs[thread.run.owner.epoch].program != epochs[run.owner.epoch].program {
            thread.stack.clear(&mut scene);
        }
        self.outlet.move_to(&epochs[run.owner.epoch].user);
        let mut flow = Flow {
            notes: self.stretch.notes[self.played.2..][..run.notes].iter(),
            last_branches: match unit.is_pt() {
                true => &mut thread.last_branches,
                false => last_branches,
            },
            stack: self.follows_calls.then_some(&mut thread.stack),
            outlet: &mut self.outlet,
            chains: &mut self.chains,
            gaps: &mut self.gaps,
            plan,
            unit,
            progress,
            scene,
        };
        let steps = &self.stretch.steps[self.played.1..][..run.steps];
        flow.play(steps);
        self.played = (
            self.played.0 + 1,
            self.played.1 + run.steps,
            self.played.2 + run.notes,
        );
        self.instructions = flow.scene.instructions;
        thread.time = flow.scene.time().unwrap_or(0);
        (thread.run, thread.cpu) = (run.clone(), cpu);
    }

    /// Ends the calls that are still open.
    pub fn finish(&mut self, names: &Names) {
        let mut threads = Vec::from_iter(self.threads.drain());
        threads.sort_by_key(|(id, _)| *id);
        for (_, mut thread) in threads {
            let Thread {
                stack,
                run,
                cpu,
                time,
                ..
            } = &mut thread;
            let name = self.plan.survey.history.name_of(run.owner.tid, names);
            self.calls
                .threads
                .push(((run.owner.pid, run.owner.tid), name));
            let is_timeline = self.plan.purpose == Purpose::Timeline;
            stack.clear(&mut Scene {
                memory: self.plan.memory(self.dsos, run.owner.epoch),
                times: Times::Measured(*time),
                steps_done: 0,
                instructions: 0,
                functions: &mut self.functions,
                calls: is_timeline.then_some((&mut self.calls, &self.window)),
                cpu: *cpu,
                run,
            });
        }
    }
}
