//! From one source's steps to branches and sampled instructions.

use corescope_perfdata::{ChainBuilder, CpuMode, Sample};
use corescope_trace::{Gap, GapCause, Isa, Range, Transaction};

use super::call_stack::{CallStack, Origin};
use super::coresight::{is_svc, size_of_svc};
use super::events::{Outlet, Synthesised};
use super::flags::{BranchFlags as F, Traced};
use super::gaps::{Gaps, Hole};
use super::lane::Step;
use super::last_branches::LastBranches;
use super::options::ItraceOptions;
use super::scene::Scene;

/// The last instruction that ran.
#[derive(Clone, Copy)]
struct Last {
    address: u64,
    /// The address after it; after an exception, where that returns to.
    next: u64,
    isa: Isa,
    flags: F,
    /// Whether control left it for a place that the next range tells.
    is_taken: bool,
    is_indirect: bool,
}

/// What one source's runs leave for its next.
#[derive(Default)]
pub(super) struct Progress {
    /// `None` where the trace has a break.
    last: Option<Last>,
    /// Since the last sample.
    instructions: u64,
    last_branches: LastBranches,
    in_transaction: bool,
}

pub(super) struct Flow<'r, 'a> {
    pub options: &'r ItraceOptions,
    pub events: Synthesised,
    pub progress: &'r mut Progress,
    /// `None` if nothing that was asked for depends on it.
    pub stack: Option<&'r mut CallStack>,
    pub scene: Scene<'r>,
    pub outlet: &'r mut Outlet<'a>,
    pub chains: &'r mut ChainBuilder,
    pub gaps: &'r mut Gaps,
}

#[inline]
fn is_taken(range: &Range) -> bool {
    range.taken & range.kind.is_branch()
}

impl Flow<'_, '_> {
    pub fn play(&mut self, steps: &[Step]) {
        let follows_branches = self.stack.is_some() || self.events.branches.is_some();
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

    /// Passes over the ranges before the next sample. The first of `steps` has been played.
    fn skim(&mut self, steps: &[Step]) {
        let room = self.options.period.unwrap_or(u64::MAX) - self.progress.instructions;
        let (mut passed, mut instructions) = (0, 0);
        while let Some(Step::Range(range)) = steps.get(passed + 1)
            && instructions + u64::from(range.instructions) < room
        {
            (passed, instructions) = (passed + 1, instructions + u64::from(range.instructions));
        }
        if let Some(most) = self.options.last_branches {
            let (mut first, mut taken) = (passed, 0);
            while first > 0 && taken < most {
                first -= 1;
                taken += usize::from(matches!(&steps[first], Step::Range(it) if is_taken(it)));
            }
            let endian = self.outlet.endian();
            for pair in steps[first..=passed].windows(2) {
                if let [Step::Range(from), Step::Range(to)] = pair {
                    (self.progress.last_branches).push_if(
                        is_taken(from),
                        from.last(),
                        to.start,
                        most,
                        endian,
                    );
                }
            }
        }
        if let Step::Range(range) = &steps[passed] {
            self.remember(range);
        }
        self.progress.instructions += instructions;
        self.scene.instructions += instructions;
        self.scene.steps_done += passed;
    }

    #[inline]
    fn remember(&mut self, range: &Range) {
        let mut flags = F::of(range);
        flags.set(F::IN_TRANSACTION, self.progress.in_transaction);
        self.progress.last = Some(Last {
            address: range.last(),
            next: range.end,
            isa: range.isa,
            is_taken: is_taken(range),
            is_indirect: range.kind.is_indirect(),
            flags,
        });
    }

    #[inline]
    fn range(&mut self, range: Range) {
        match self.progress.last {
            Some(last) if last.is_taken => self.branch(last, Some(range.start), range.isa),
            Some(_) => {}
            None => self.begin(range.start),
        }
        self.remember(&range);
        self.progress.instructions += u64::from(range.instructions);
        if let Some(period) = self.options.period
            && self.progress.instructions >= period
        {
            self.sample_range(range, period);
        }
        self.scene.instructions += u64::from(range.instructions);
    }

    #[inline(never)]
    fn event(&mut self, step: Step) {
        match step {
            Step::Exception { flags, resume } => self.exception(flags, resume),
            Step::ExceptionReturn => {
                if let Some(last) = &mut self.progress.last {
                    (last.flags, last.is_taken) = (F::FAULT_RETURN, true);
                }
            }
            Step::Transaction(step) => self.progress.in_transaction = step == Transaction::Start,
            Step::Break => self.stop(),
            Step::Gap(Gap { cause, address, .. }, offset) => {
                let is_of_code = cause == GapCause::MissingCode;
                self.gap(Hole::Decoding(cause), address, Some(offset), is_of_code);
            }
            Step::Loss => self.gap(Hole::Lost, None, None, false),
            Step::Unknown => self.gap(Hole::Untraced, None, None, false),
            Step::End => self.sample_remainder(),
            Step::Range(_) => {}
        }
    }

    fn begin(&mut self, address: u64) {
        if let Some(stack) = &mut self.stack {
            stack.resume(address, &mut self.scene);
        }
        let mode = self.scene.memory.mode(address);
        self.sample_branch(0, address, mode, F::BRANCH | F::TRACE_BEGIN, None, 0);
    }

    /// Gives the depth of the stack before the branch.
    #[inline]
    fn follow(&mut self, from: Last, target: Option<u64>) -> usize {
        let Some(stack) = &mut self.stack else {
            return 0;
        };
        let (depth, flags, scene) = (stack.depth(), from.flags, &mut self.scene);
        match target {
            _ if !from.is_taken => {}
            _ if flags.contains(F::CALL) => match flags.is_exception() {
                true => stack.call(Origin::Exception(from.next), target, scene),
                false => stack.call(Origin::Call(from.next), target, scene),
            },
            Some(to) if flags.contains(F::FAULT_RETURN) => stack.return_from_exception(to, scene),
            Some(to) if flags.contains(F::RETURN) => stack.return_to(to, scene),
            Some(to) => stack.jump(to, from.is_indirect, scene),
            None => {}
        }
        depth
    }

    /// `isa` is that at the target, which is `None` where the trace stops.
    #[inline]
    fn branch(&mut self, from: Last, target: Option<u64>, isa: Isa) {
        let (mut flags, depth_before) = (from.flags, self.follow(from, target));
        if let Some((to, most)) = target.zip(self.options.last_branches) {
            let endian = self.outlet.endian();
            self.progress
                .last_branches
                .push_if(true, from.address, to, most, endian);
        }
        if self.events.branches.is_some() {
            match target {
                None => flags |= F::BRANCH | F::TRACE_END,
                Some(to) if flags == F::FAULT_RETURN && self.follows_svc(to, isa) => {
                    flags = F::SYSTEM_RETURN;
                }
                Some(_) => {}
            }
            let mode = self.scene.memory.mode(from.address);
            let (to, isa) = (target.unwrap_or(0), Some(from.isa));
            self.sample_branch(from.address, to, mode, flags, isa, depth_before);
        }
    }

    fn follows_svc(&self, address: u64, isa: Isa) -> bool {
        let code = self
            .scene
            .memory
            .code(address.wrapping_sub(size_of_svc(isa)));
        code.is_some_and(|code| is_svc(isa, code))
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
            if !self.options.all_branches {
                let (mode, isa) = (self.scene.memory.mode(last.address), Some(last.isa));
                self.sample_branch(last.address, target, mode, last.flags, isa, depth_before);
            }
        }
        last.next = resume.unwrap_or(last.next);
        (last.flags, last.is_taken) = (flags, true);
        self.progress.last = Some(last);
    }

    fn stop(&mut self) {
        self.sample_remainder();
        if let Some(last) = self.progress.last.take() {
            self.branch(last, None, last.isa);
            if let Some(stack) = &mut self.stack {
                stack.stop((!last.is_taken).then_some(last.next));
            }
        }
        self.progress.last_branches.clear();
    }

    /// `is_reached` says that control is known to have come to `address`.
    fn gap(&mut self, hole: Hole, address: Option<u64>, offset: Option<u64>, is_reached: bool) {
        match (self.progress.last, address) {
            (Some(last), Some(target)) if last.is_taken && is_reached => {
                self.branch(last, Some(target), last.isa);
                self.sample_remainder();
                self.progress.last = None;
                self.progress.last_branches.clear();
            }
            _ => self.stop(),
        }
        if let Some(stack) = &mut self.stack {
            stack.stop(None);
        }
        let dso = address.map(|address| self.scene.memory.frame(address).dso);
        self.gaps.count(hole, dso);
        if self.options.errors {
            let message = hole.message(offset);
            self.outlet
                .error(self.scene.failure(hole.code(), address, &message));
        }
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
        let Some(event) = self.events.branches else {
            return;
        };
        let ItraceOptions {
            all_branches,
            calls,
            returns,
            ..
        } = *self.options;
        let is_wanted = all_branches
            || calls && flags.intersects(F::CALL | F::ASYNC | F::TRACE_END)
            || returns && flags.intersects(F::RETURN | F::TRACE_BEGIN);
        if is_wanted {
            let depth = self.stack.as_ref().map_or(0, |stack| stack.depth());
            let depth = if flags.contains(F::RETURN) {
                depth_before
            } else {
                depth
            } as u16;
            let traced = Traced { flags, isa, depth }.encode();
            let mut sample = self.scene.sample(from, mode, 1, &traced);
            sample.addr = Some(to);
            self.outlet.sample(event, &mut sample);
        }
    }

    #[inline(never)]
    fn sample_range(&mut self, range: Range, period: u64) {
        let (mut address, mut index) = (range.start, 0);
        while self.progress.instructions >= period {
            self.progress.instructions -= period;
            let wanted = u64::from(range.instructions) - 1 - self.progress.instructions;
            address = self.advance(address, wanted - index, range.isa);
            index = wanted;
            let last = self
                .progress
                .last
                .filter(|it| it.address == address && it.is_taken);
            let flags = last.map_or(F::empty(), |it| it.flags);
            self.sample_instruction(address, range.isa, flags, period);
        }
    }

    fn advance(&self, address: u64, instructions: u64, isa: Isa) -> u64 {
        if matches!(isa, Isa::A64 | Isa::A32) {
            return address.wrapping_add(4 * instructions);
        }
        let code = self.scene.memory.code(address).unwrap_or_default();
        let after = |size: usize, _| Some(size + isa.instruction_size(&code[size..])?);
        let size = (0..instructions).try_fold(0, after);
        address.wrapping_add(size.unwrap_or(0) as u64)
    }

    /// As in perf, a break does not take the last branches with it.
    fn sample_remainder(&mut self) {
        if let Some(last) = self.progress.last
            && self.options.last_branches.is_some()
            && let period @ 1.. = std::mem::take(&mut self.progress.instructions)
        {
            self.sample_instruction(last.address, last.isa, F::empty(), period);
        }
    }

    fn sample_instruction(&mut self, address: u64, isa: Isa, flags: F, period: u64) {
        let Some(event) = self.events.instructions else {
            return;
        };
        let (memory, endian) = (self.scene.memory, self.outlet.endian());
        let depth = self.stack.as_ref().map_or(0, |stack| stack.depth()) as u16;
        let traced = Traced {
            flags,
            isa: Some(isa),
            depth,
        }
        .encode();
        let mut sample: Sample<'_> =
            self.scene
                .sample(address, memory.mode(address), period, &traced);
        if self.options.last_branches.is_some() {
            sample.branches = Some(self.progress.last_branches.get(endian));
        }
        if let Some((stack, most)) = self.stack.as_ref().zip(self.options.stack_depth) {
            let callers = stack.return_addresses().map(|origin| match origin {
                Origin::Call(address) => (address, false),
                Origin::Exception(address) => (address, true),
                Origin::Unseen => (0, false),
            });
            let frames = [(address, true)].into_iter().chain(callers).take(most);
            let frames =
                frames.map(|(address, is_exact)| (memory.mode(address), address, is_exact));
            sample.chain = Some(self.chains.of_frames(frames));
        }
        self.outlet.sample(event, &mut sample);
    }
}
