//! From one source's steps to branches.

use corescope_perfdata::{ChainBuilder, CpuMode};
use corescope_trace::{Event, Gap, GapCause, Isa, Range, Transaction};

use super::Plan;
use super::call_stack::{CallStack, Origin};
use super::coresight::{is_svc, size_of_svc};
use super::flags::{BranchFlags as F, Traced};
use super::gaps::{Gaps, Hole};
use super::last_branches::LastBranches;
use super::options::ItraceOptions;
use super::outlet::Outlet;
use super::pebs::PebsRecord;
use super::sampling::Sampler;
use super::scene::Scene;
use super::step::{Note, Step};
use super::unit::TraceUnit;

/// The last instruction that ran, or one that was reached since.
#[derive(Clone, Copy)]
pub(super) struct Last {
    pub address: u64,
    /// The address after it; after an exception, where that returns to.
    next: u64,
    /// `None` if it has not run.
    pub isa: Option<Isa>,
    pub flags: F,
    /// Whether control left it for a place that the next range tells.
    pub is_taken: bool,
    is_indirect: bool,
}

/// What one source's runs leave for its next.
#[derive(Default)]
pub(super) struct Progress {
    /// `None` where the trace has a break.
    pub last: Option<Last>,
    /// The address of the next note's event, if the path was not traced there.
    pub off_path: Option<u64>,
    pub sampler: Sampler,
    pub pebs: PebsRecord,
    in_transaction: bool,
}

pub(super) struct Flow<'r, 'a> {
    pub plan: &'r Plan,
    pub unit: &'r TraceUnit,
    pub progress: &'r mut Progress,
    pub notes: std::slice::Iter<'r, Note>,
    /// `None` if nothing that was asked for depends on it.
    pub stack: Option<&'r mut CallStack>,
    pub last_branches: &'r mut LastBranches,
    pub scene: Scene<'r>,
    pub outlet: &'r mut Outlet<'a>,
    pub chains: &'r mut ChainBuilder,
    pub gaps: &'r mut Gaps,
}

#[inline]
pub(super) fn is_taken(range: &Range) -> bool {
    range.taken & range.kind.is_branch()
}

impl Flow<'_, '_> {
    pub fn play(&mut self, steps: &[Step]) {
        let follows_branches = self.stack.is_some() || self.plan.events.branches.is_some();
        self.progress
            .sampler
            .start_run(self.plan.period, self.scene.run.key.0);
        while let Some(step) = steps.get(self.scene.steps_done) {
            match *step {
                Step::Range(range) => {
                    self.range(range);
                    if !follows_branches {
                        self.skim(&steps[self.scene.steps_done..]);
                    }
                }
                other => self.event(other),
            }
            self.scene.steps_done += 1;
        }
    }

    #[inline]
    fn transaction_flag(&self) -> F {
        match self.progress.in_transaction {
            true => F::IN_TRANSACTION,
            false => F::empty(),
        }
    }

    #[inline]
    pub fn remember(&mut self, range: &Range) {
        self.progress.last = Some(Last {
            address: range.last(),
            next: range.end,
            isa: Some(range.isa),
            is_taken: is_taken(range),
            is_indirect: range.kind.is_indirect(),
            flags: F::of(range) | self.transaction_flag(),
        });
    }

    #[inline]
    fn arrive(&mut self, address: u64, isa: Option<Isa>) {
        match self.progress.last {
            Some(last) if last.is_taken => self.branch(last, address, isa),
            Some(_) => {}
            None => self.begin(address),
        }
    }

    #[inline]
    fn range(&mut self, range: Range) {
        self.arrive(range.start, Some(range.isa));
        self.remember(&range);
        self.count(range);
    }

    fn reach(&mut self, address: u64) {
        self.arrive(address, None);
        self.progress.last = Some(Last {
            address,
            next: address,
            isa: None,
            flags: F::empty(),
            is_taken: false,
            is_indirect: true,
        });
        if self.plan.options.haste == 1 {
            self.sample_instruction(address, None, F::empty(), 1);
        }
    }

    #[inline(never)]
    fn event(&mut self, step: Step) {
        match step {
            Step::Reached(address) => self.reach(address),
            Step::Exception { flags, resume } => self.exception(flags, resume),
            Step::ExceptionReturn => {
                if let Some(last) = &mut self.progress.last {
                    (last.flags, last.is_taken) = (F::FAULT_RETURN, true);
                }
            }
            Step::Transaction(step) => {
                self.progress.in_transaction = step == Transaction::Start;
                self.sample_transaction(match step {
                    Transaction::Failure => F::BRANCH | F::ABORT,
                    _ => self.transaction_flag(),
                });
            }
            Step::Break => self.break_off(),
            Step::Off(target) => self.stop(target),
            Step::Note => match self.notes.next() {
                Some(&(offset, Event::Gap(Gap { cause, address, .. }))) => {
                    // Intel PT reports the address that it has reached, unless no instruction starts there.
                    let is_of_code = cause == GapCause::MissingCode
                        || cause == GapCause::WrongCode && self.unit.is_pt();
                    self.gap(Hole::Decoding(cause), address, Some(offset), is_of_code);
                }
                Some((offset, event)) => self.note(*offset, event),
                None => {}
            },
            Step::Loss => self.gap(Hole::Lost, None, None, false),
            Step::Unknown => self.gap(Hole::Untraced, None, None, false),
            Step::Guest => self.gap(Hole::Guest, None, None, false),
            Step::End(next) => self.end(next),
            Step::Range(_) => {}
        }
    }

    fn begin(&mut self, address: u64) {
        if let Some(stack) = &mut self.stack {
            stack.resume(address, &mut self.scene);
        }
        if self.unit.is_pt() {
            self.remember_branch(0, address);
        }
        let (mode, flags) = (self.scene.memory.mode(address), F::BRANCH | F::TRACE_BEGIN);
        self.sample_branch(0, address, mode, flags | self.transaction_flag(), None, 0);
    }

    #[inline]
    fn remember_branch(&mut self, from: u64, to: u64) {
        if let Some(most) = self.plan.options.last_branches {
            (self.last_branches).push(from, to, most, self.outlet.endian());
        }
    }

    /// Gives the depth of the stack before the branch.
    #[inline]
    fn follow(&mut self, from: Last, target: Option<u64>) -> usize {
        let Some(stack) = &mut self.stack else {
            return 0;
        };
        let (depth, flags, scene) = (stack.depth(), from.flags, &mut self.scene);
        match (target, flags.contains(F::CALL), flags.is_exception()) {
            _ if !from.is_taken => {}
            (_, true, true) => stack.call(Origin::Exception(from.next), target, scene),
            // A call of the next instruction only fetches its address.
            (_, true, _) if target != Some(from.next) => {
                stack.call(Origin::Call(from.next), target, scene)
            }
            (Some(to), _, true) => stack.return_from_exception(to, scene),
            (Some(to), ..) if flags.contains(F::RETURN) => stack.return_to(to, scene),
            (Some(to), ..) => stack.jump(to, from.is_indirect, scene),
            (None, ..) => {}
        }
        depth
    }

    /// `isa` is that at the target.
    #[inline]
    fn branch(&mut self, from: Last, to: u64, isa: Option<Isa>) {
        let (mut flags, depth_before) = (from.flags, self.follow(from, Some(to)));
        self.remember_branch(from.address, to);
        if self.plan.events.branches.is_some() {
            if flags == F::FAULT_RETURN && self.follows_svc(to, isa) {
                flags = F::SYSTEM_RETURN;
            }
            let mode = self.scene.memory.mode(from.address);
            self.sample_branch(from.address, to, mode, flags, from.isa, depth_before);
        }
    }

    fn follows_svc(&self, address: u64, isa: Option<Isa>) -> bool {
        let code = |isa| {
            self.scene
                .memory
                .code(address.wrapping_sub(size_of_svc(isa)))
        };
        isa.is_some_and(|isa| code(isa).is_some_and(|code| is_svc(isa, code)))
    }

    fn exception(&mut self, mut flags: F, resume: Option<u64>) {
        let Some(mut last) = self.progress.last else {
            return;
        };
        if flags == F::SYSTEM_CALL && !self.follows_svc(resume.unwrap_or(last.next), last.isa) {
            flags = F::FAULT;
        }
        // It came before the first instruction at a branch's target. perf lists the two as one
        // branch, but a list of calls or returns must not lose the first.
        if let Some(target) = resume.filter(|_| last.is_taken) {
            let depth_before = self.follow(last, Some(target));
            if !self.plan.options.all_branches {
                let mode = self.scene.memory.mode(last.address);
                self.sample_branch(
                    last.address,
                    target,
                    mode,
                    last.flags,
                    last.isa,
                    depth_before,
                );
            }
        }
        last.next = resume.unwrap_or(last.next);
        (last.flags, last.is_taken) = (flags, true);
        self.progress.last = Some(last);
    }

    /// Tracing stops, on the way to `target` if that is known.
    fn stop(&mut self, target: Option<u64>) {
        self.sample_remainder();
        let Some(last) = self.progress.last.take() else {
            return self.forget_branches();
        };
        let depth_before = self.follow(last, target);
        if let Some(stack) = &mut self.stack {
            stack.stop((!last.is_taken).then_some(last.next));
        }
        // Without the code, the instruction that stopped it is not known.
        if last.is_taken || last.isa.is_some() {
            let is_async = self.unit.is_pt() && last.flags.contains(F::ASYNC);
            let flags = if is_async { F::ASYNC } else { last.flags } | F::BRANCH | F::TRACE_END;
            let (mode, to) = (self.scene.memory.mode(last.address), target.unwrap_or(0));
            self.sample_branch(last.address, to, mode, flags, last.isa, depth_before);
            self.remember_branch(last.address, to);
        }
        if !self.unit.is_pt() {
            self.forget_branches();
        }
    }

    /// No range follows to tell the target of a last branch, so `next` has to.
    fn end(&mut self, next: Option<u64>) {
        self.sample_remainder();
        let Some(last) = self.progress.last.filter(|it| it.is_taken) else {
            return;
        };
        // Until its handler's address comes, the decoder has the one that an exception returns to.
        let is_exception = last.flags.is_exception() && last.flags.contains(F::CALL);
        match next.filter(|_| !is_exception) {
            Some(target) => self.branch(last, target, last.isa),
            None => self.stop(None),
        }
        self.progress.last = None;
    }

    /// Intel PT says where it is turned off, so any other break in it is no branch of its own.
    fn break_off(&mut self) {
        if !self.unit.is_pt() || self.progress.last.is_some_and(|it| it.is_taken) {
            self.stop(None);
            self.forget_branches();
        } else if self.progress.last.take().is_some() {
            self.forget_branches();
        }
    }

    fn forget_branches(&mut self) {
        self.last_branches.clear();
    }

    /// `is_reached` says that control is known to have come to `address`.
    fn gap(&mut self, hole: Hole, address: Option<u64>, offset: Option<u64>, is_reached: bool) {
        match (self.progress.last, address) {
            (Some(last), Some(target)) if last.is_taken && is_reached => {
                self.branch(last, target, last.isa);
                self.sample_remainder();
                self.progress.last = None;
            }
            _ => self.break_off(),
        }
        self.forget_branches();
        if !hole.is_of_the_path() {
            self.progress.pebs = PebsRecord::default();
        }
        self.progress.in_transaction &= hole != Hole::Decoding(GapCause::Overflow);
        if let Some(stack) = &mut self.stack {
            stack.stop(None);
        }
        let dso = address.map(|address| self.scene.memory.frame(address).dso);
        self.gaps.count(hole, dso);
        if self.plan.options.errors {
            let message = hole.message(offset);
            (self.outlet).error(self.scene.failure(hole.code(), address, &message));
        }
    }

    pub fn depth(&self) -> usize {
        self.stack.as_ref().map_or(0, |stack| stack.depth())
    }

    #[inline]
    fn sample_branch(
        &mut self,
        from: u64,
        to: u64,
        mode: CpuMode,
        flags: F,
        isa: Option<Isa>,
        depth_before: usize,
    ) {
        let Some(event) = self.plan.events.branches else {
            return;
        };
        let ItraceOptions {
            all_branches,
            calls,
            returns,
            ..
        } = self.plan.options;
        let is_wanted = all_branches
            || calls && flags.intersects(F::CALL | F::ASYNC | F::TRACE_END)
            || returns && flags.intersects(F::RETURN | F::TRACE_BEGIN);
        if is_wanted {
            let depth = match flags.contains(F::RETURN) {
                true => depth_before,
                false => self.depth(),
            } as u16;
            let traced = Traced { flags, isa, depth }.encode();
            let mut sample = self.scene.sample(from, mode, 1, &traced);
            sample.addr = Some(to);
            self.outlet.sample(event, &mut sample);
        }
    }
}
