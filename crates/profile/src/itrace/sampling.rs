//! Picks the instructions that become samples.

use corescope_trace::{Isa, Range};
use rustc_hash::FxHashMap;

use super::Moment;
use super::call_stack::Origin;
use super::flags::{BranchFlags as F, Traced};
use super::flow::{Flow, is_taken};
use super::step::Step;

const MOST_KNOWN_SIZES: usize = 1 << 14;

/// How far apart samples are.
#[derive(Clone, Copy, Debug)]
pub(super) enum Period {
    Instructions(u64),
    /// Between timestamps, an instruction is taken to last one tick of the trace's clock.
    Time {
        nanoseconds: u64,
        ticks: u64,
    },
}

#[derive(Default)]
pub(super) struct Sampler {
    /// Since the last sample.
    instructions: u64,
    /// How many there will be at the next.
    due: u64,
    /// With a period of time: that of the last run, and that of the next sample.
    now: Moment,
    next: Moment,
    /// That of so many instructions from an address, in an epoch.
    sizes: FxHashMap<(usize, u64, u64, Isa), u64>,
}

impl Sampler {
    pub fn start_run(&mut self, period: Option<Period>, now: Moment) {
        self.due = match period {
            None => u64::MAX,
            Some(Period::Instructions(period)) => period,
            Some(Period::Time { .. }) if self.due != 0 && self.now == now => self.due,
            Some(Period::Time { nanoseconds, ticks }) => {
                // Counting instructions may have run ahead of the clock.
                (self.now, self.next) = (now, self.next.min(now.saturating_add(nanoseconds)));
                let wait = u128::from(self.next.saturating_sub(now)) * u128::from(ticks);
                let wait = (wait / u128::from(nanoseconds)) as u64;
                self.instructions.saturating_add(wait.max(1))
            }
        };
    }

    /// Gives the instructions that the sample stands for, if one is due.
    fn take(&mut self, period: Option<Period>) -> Option<u64> {
        let weight = self.due;
        self.instructions = self.instructions.checked_sub(weight)?;
        if let Some(Period::Time { nanoseconds, ticks }) = period {
            // A stall may have passed over several periods.
            let late = self.now.saturating_sub(self.next) / nanoseconds;
            let periods = nanoseconds.saturating_mul(late.saturating_add(1));
            (self.next, self.due) = (self.next.saturating_add(periods), ticks);
        }
        Some(weight)
    }
}

impl Flow<'_, '_> {
    /// Passes over the ranges before the next sample. The first of `steps` has been played.
    #[inline(never)]
    pub fn skim(&mut self, steps: &[Step]) {
        let room = self.progress.sampler.due - self.progress.sampler.instructions;
        let (mut passed, mut instructions) = (0, 0);
        while let Some(Step::Range(range)) = steps.get(passed + 1)
            && instructions + u64::from(range.instructions) < room
        {
            (passed, instructions) = (passed + 1, instructions + u64::from(range.instructions));
        }
        if let Some(most) = self.plan.options.last_branches {
            // Finding the oldest one that counts pays only in a long row.
            let (mut first, mut taken) = (if passed > 4 * most { passed } else { 0 }, 0);
            while first > 0 && taken < most {
                let start = first.saturating_sub(most - taken);
                let is_taken = |step: &&Step| matches!(step, Step::Range(it) if is_taken(it));
                (taken, first) = (
                    taken + steps[start..first].iter().filter(is_taken).count(),
                    start,
                );
            }
            let branch = |pair: &[Step]| match pair {
                [Step::Range(from), Step::Range(to)] => (is_taken(from), from.last(), to.start),
                _ => (false, 0, 0),
            };
            let branches = steps[first..=passed].windows(2).map(branch);
            (self.last_branches).extend(branches, most, self.outlet.endian());
        }
        if let Step::Range(range) = &steps[passed] {
            self.remember(range);
        }
        self.progress.sampler.instructions += instructions;
        self.scene.instructions += instructions;
        self.scene.steps_done += passed;
    }

    #[inline]
    pub fn count(&mut self, range: Range) {
        let sampler = &mut self.progress.sampler;
        sampler.instructions += u64::from(range.instructions);
        if sampler.instructions >= sampler.due {
            self.sample_range(range);
        }
        self.scene.instructions += u64::from(range.instructions);
    }

    #[inline(never)]
    fn sample_range(&mut self, range: Range) {
        let (mut address, mut index) = (range.start, 0);
        while let Some(period) = self.progress.sampler.take(self.plan.period) {
            let after = self.progress.sampler.instructions;
            let wanted = u64::from(range.instructions) - 1 - after;
            address = match after {
                0 if range.last_size != 0 => range.last(),
                _ => self.advance(address, wanted - index, range.isa),
            };
            index = wanted;
            let last = (self.progress.last).filter(|it| it.address == address && it.is_taken);
            let flags = last.map_or(F::empty(), |it| it.flags);
            self.sample_instruction(address, Some(range.isa), flags, period);
        }
    }

    fn advance(&mut self, address: u64, instructions: u64, isa: Isa) -> u64 {
        if matches!(isa, Isa::A64 | Isa::A32) || instructions == 0 {
            return address.wrapping_add(4 * instructions);
        }
        let (memory, known) = (self.scene.memory, &mut self.progress.sampler.sizes);
        if known.len() >= MOST_KNOWN_SIZES {
            known.clear();
        }
        let measure = || {
            let code = memory.code(address).unwrap_or_default();
            let after = |size: usize, _| Some(size + isa.instruction_size(&code[size..])?);
            (0..instructions).try_fold(0, after).unwrap_or(0) as u64
        };
        let key = (self.scene.run.owner.epoch, address, instructions, isa);
        address.wrapping_add(*known.entry(key).or_insert_with(measure))
    }

    /// As in perf, a break in CoreSight's trace does not take the last branches with it.
    pub fn sample_remainder(&mut self) {
        if let Some(last) = self.progress.last
            && self.unit.is_coresight()
            && self.plan.options.last_branches.is_some()
            && let period @ 1.. = std::mem::take(&mut self.progress.sampler.instructions)
        {
            self.sample_instruction(last.address, last.isa, F::empty(), period);
        }
    }

    pub fn sample_instruction(&mut self, address: u64, isa: Option<Isa>, flags: F, period: u64) {
        if let Some(event) = self.plan.events.instructions {
            self.sample_with_history(event, address, isa, flags, period);
        }
    }

    pub fn sample_transaction(&mut self, flags: F) {
        if let Some((event, last)) = self.plan.events.transactions.zip(self.progress.last) {
            self.sample_with_history(event, last.address, None, flags, 1);
        }
    }

    fn sample_with_history(
        &mut self,
        event: usize,
        address: u64,
        isa: Option<Isa>,
        flags: F,
        period: u64,
    ) {
        let (memory, options, depth) = (self.scene.memory, &self.plan.options, self.depth() as u16);
        let traced = Traced { flags, isa, depth }.encode();
        let mut sample = (self.scene).sample(address, memory.mode(address), period, &traced);
        if options.last_branches.is_some() {
            sample.branches = Some(self.last_branches.get(self.outlet.endian()));
        }
        if let Some((stack, most)) = self.stack.as_ref().zip(options.stack_depth) {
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

    /// With SPE, which has picked the instructions already: whether this one is kept, and its weight.
    pub fn count_operation(&mut self) -> Option<u64> {
        self.progress.sampler.instructions += 1;
        self.progress.sampler.take(self.plan.period)
    }
}
