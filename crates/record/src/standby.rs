//! Shortening stacks, instead of losing samples, while the recorder waits for a CPU.
//!
//! Stack copies fill a ring within milliseconds, and among a thousand runnable threads the
//! recorder waits for hundreds. A standby is a second event of the same kind with short copies,
//! whose ring lasts many times longer. Its samples fill the gaps in its lead's. It has the same
//! frequency, because each thread starts a whole period: a lower one would miss short threads.
//!
//! A clock's standby shares the timer's interrupts, and always runs. That of `cycles` costs
//! interrupts and a counter, so it runs only when a gap is likely.

use std::collections::VecDeque;
use std::time::Duration;

use corescope_perfdata::{Attr, AttrFlags, Endian, Record, Registers, Sample, SampleType, Words};

use crate::attrs::host_arch;
use crate::backlog::SHORT_COPY;

const COPY: u32 = 128;
/// A ring that fills sooner than this is lost to an ordinary delay.
const SAFE_DURATION: Duration = Duration::from_millis(50);
/// perf's ring lasts about as long.
const ENOUGH_DURATION: Duration = Duration::from_millis(1500);
/// This many of a standby's samples in a row, with none of its lead's, can only lie in a gap.
const SAMPLES_THAT_PROVE_A_GAP: usize = 4;
const HARDWARE_CYCLES: u32 = 0;

/// The standby for `lead`, which has been opened, if it needs one and can have one.
pub(crate) fn attr_for(lead: &Attr, stores_registers: bool) -> Option<Attr> {
    use {AttrFlags as F, SampleType as S};
    // Any general counter takes cycles, but other events might compete with their own standby.
    let is_cycles = lead.kind == Attr::TYPE_HARDWARE
        && lead.config as u32 == HARDWARE_CYCLES
        && cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    let is_plain = lead.precise_ip() == 0
        && lead.flags & (F::FREQ | F::EXCLUSIVE) == F::FREQ
        && !lead.sample_type.intersects(S::READ | S::BRANCH_STACK);
    let is_bulky = lead.sample_stack_user as usize > 4 * SHORT_COPY && lead.sample_period >= 100;
    ((lead.is_clock() || is_cycles) && is_plain && is_bulky).then(|| {
        let mut attr = lead.clone();
        attr.flags -= F::PINNED;
        attr.sample_stack_user = COPY;
        if let Some(arch) = host_arch().filter(|_| !stores_registers) {
            attr.sample_regs_user = arch.frame_register_mask();
        }
        attr
    })
}

/// About how many seconds of one busy CPU's samples fill a ring.
pub(crate) fn capacity(attr: &Attr, ring_size: usize) -> f64 {
    const USUAL_FIELDS_AND_CHAIN: u32 = 128;
    let sample =
        USUAL_FIELDS_AND_CHAIN + 8 * attr.sample_regs_user.count_ones() + attr.sample_stack_user;
    ring_size as f64 / f64::from(sample) / attr.sample_period as f64
}

pub(crate) fn is_short_lived(lead: &Attr, ring_size: usize) -> bool {
    capacity(lead, ring_size) < SAFE_DURATION.as_secs_f64()
}

pub(crate) fn ring_size(standby: &Attr, lead_ring_size: usize) -> usize {
    // A smaller ring than the lead's leaves room for both in what any user may lock for a CPU.
    let largest = match lead_ring_size {
        ..=0x4_0000 => lead_ring_size / 2,
        _ => lead_ring_size.min(2 << 20),
    };
    let enough = (ENOUGH_DURATION.as_secs_f64() / capacity(standby, 1)) as usize;
    enough.next_power_of_two().min(largest).max(64 << 10)
}

/// Among `rivals` runnable threads on its CPU, the drain waits that many times as long as its last
/// round took, and the standbys' rings must outlast the wait. So it takes only one of their
/// samples in this many, and none of the leads' if that is more than 1. `unread` has the seconds
/// of samples in all the leads' rings and in all the standbys'.
pub(crate) fn thinning_step(unread: [f64; 2], frequency: u64, rivals: f64, capacity: f64) -> u64 {
    const SECONDS_OF_WORK_PER_SAMPLE: [f64; 2] = [5e-6, 1e-6];
    const SAFETY_FACTOR: f64 = 4.0;
    let [lead, standby] = [0, 1].map(|it| unread[it] * SECONDS_OF_WORK_PER_SAMPLE[it]);
    let wait = (lead + standby) * frequency as f64 * rivals;
    ((SAFETY_FACTOR * wait / capacity).ceil() as u64)
        .min(64)
        .next_power_of_two()
}

/// A standby's sample in the form of its lead's. The registers that it lacks are 0.
pub(crate) fn encode_as_lead(
    record: &[u8],
    step: u64,
    [lead, standby]: [&Attr; 2],
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut sample = Sample::parse(Record::at(record, Endian::NATIVE)?, standby)?;
    let (mask, mut values) = (lead.sample_regs_user, [[0; 8]; 64]);
    for (number, value) in sample.user_registers.iter().flat_map(Registers::iter) {
        values[(mask & ((1 << number) - 1)).count_ones() as usize] = value.to_ne_bytes();
    }
    let values = Words::new(
        values[..mask.count_ones() as usize].as_flattened(),
        Endian::NATIVE,
    );
    sample.user_registers = (sample.user_registers).map(|it| Registers::new(it.abi, mask, values));
    sample.period = sample.period.map(|period| period.saturating_mul(step));
    sample.encode(lead, Endian::NATIVE, out).then_some(())
}

/// Decides which of a standby's samples on one CPU lie in gaps of its lead's.
pub(crate) struct GapFiller {
    /// Half of the time between two of the lead's samples, each of which stands for the time
    /// around it.
    margin: u64,
    /// The standby's undecided samples, with their times and thinning steps, and how many are
    /// from an earlier round.
    waiting: VecDeque<(u64, u64, Vec<u8>)>,
    overdue: usize,
    spare_buffers: Vec<Vec<u8>>,
    /// Since when the standby is known to run.
    running_since: Option<u64>,
    last_lead: u64,
    is_in_gap: bool,
    /// The samples that the stand-ins have made up for, less those stand-ins.
    thinned: i64,
    lost: u64,
}

impl GapFiller {
    pub fn new(lead_frequency: u64, is_running: bool) -> Self {
        Self {
            margin: 500_000_000 / lead_frequency.max(1),
            waiting: VecDeque::new(),
            overdue: 0,
            spare_buffers: Vec::new(),
            running_since: is_running.then_some(0),
            last_lead: 0,
            is_in_gap: false,
            thinned: 0,
            lost: 0,
        }
    }

    /// In each round, the standby's ring comes first.
    pub fn standby_sample(&mut self, time: u64, step: u64, record: &[u8]) {
        self.running_since.get_or_insert(time);
        let mut copy = self.spare_buffers.pop().unwrap_or_default();
        record.clone_into(&mut copy);
        self.waiting.push_back((time, step, copy));
    }

    pub fn standby_lost(&mut self, count: u64) {
        self.thinned -= count as i64;
        self.lost += count;
    }

    /// Whether the standby has run since the lead's last sample.
    pub fn was_running(&self) -> bool {
        self.running_since.is_some_and(|it| it <= self.last_lead)
    }

    /// A ring tells of a loss just before its next record.
    pub fn lead_lost(&mut self, count: u64) {
        self.is_in_gap = true;
        match self.was_running() {
            true => self.thinned += count as i64,
            false => self.lost += count,
        }
    }

    /// Gives `stand_in` the samples that fill the gap before this one, if there is a gap.
    pub fn lead_sample(&mut self, time: u64, stand_in: impl FnMut(&[u8], u64)) {
        self.decide_until(time, stand_in);
        (self.last_lead, self.is_in_gap) = (time, false);
    }

    /// Gives `stand_in` the samples of a gap that has not ended. Returns the numbers of samples
    /// that were thinned and lost since the last round.
    pub fn end_round(&mut self, stand_in: impl FnMut(&[u8], u64)) -> (u64, u64) {
        self.is_in_gap |= self.waiting.len() >= SAMPLES_THAT_PROVE_A_GAP;
        if self.is_in_gap {
            self.decide_until(u64::MAX, stand_in);
        }
        // Records that wait for more than a round could no longer be put in order.
        self.waiting.drain(..self.overdue);
        self.overdue = self.waiting.len();
        let thinned = self.thinned.max(0);
        self.thinned -= thinned;
        (thinned as u64, std::mem::take(&mut self.lost))
    }

    fn decide_until(&mut self, end: u64, mut stand_in: impl FnMut(&[u8], u64)) {
        let gap = self.last_lead + self.margin..end.saturating_sub(self.margin);
        // A gap that began before the standby did counts as lost, and is left whole.
        let is_filled = self.is_in_gap && self.was_running();
        while let Some((time, step, record)) = self.waiting.pop_front_if(|it| it.0 <= end) {
            if is_filled && gap.contains(&time) {
                self.thinned -= 1;
                stand_in(&record, step);
            }
            self.overdue = self.overdue.saturating_sub(1);
            self.spare_buffers.push(record);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INTERVAL: u64 = 250_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// Each round is a number of ticks, of which the lead's ring has room for the first few.
        #[test]
        fn every_tick_is_weighed_once(
            rounds in prop::collection::vec(1..400_u64, 1..30),
            room in 4..100_u64,
            phase in 0..INTERVAL,
        ) {
            let mut filler = GapFiller::new(4000, true);
            let (mut now, mut untold, mut gaps) = (1, 0, 0);
            let (mut leads, mut stand_ins, mut thinned) = (0, 0, 0);
            for length in rounds.into_iter().chain([1]) {
                let times = now * INTERVAL..(now + length) * INTERVAL;
                let first = times.start + phase;
                for time in (first..times.end).step_by(INTERVAL as usize) {
                    filler.standby_sample(time, 1, &[]);
                }
                if untold > 0 {
                    filler.lead_lost(untold);
                    gaps += 1;
                }
                for tick in now..now + length.min(room) {
                    filler.lead_sample(tick * INTERVAL, |_, _| stand_ins += 1);
                    leads += 1;
                }
                (now, untold) = (now + length, length.saturating_sub(room));
                let (more, lost) = filler.end_round(|_, _| stand_ins += 1);
                prop_assert_eq!(lost, 0);
                thinned += more;
            }
            let ticks = now - 1;
            prop_assert!(u64::abs_diff(leads + stand_ins, ticks) <= gaps);
            prop_assert!(thinned <= gaps);
        }
    }

    #[test]
    fn a_gap_from_before_the_standby_ran_is_lost() {
        let mut filler = GapFiller::new(4000, false);
        filler.lead_sample(INTERVAL, |_, _| unreachable!());
        (10..20).for_each(|tick| filler.standby_sample(4 * tick * INTERVAL, 1, &[]));
        filler.lead_lost(78);
        filler.lead_sample(80 * INTERVAL, |_, _| unreachable!());
        assert_eq!(filler.end_round(|_, _| unreachable!()), (0, 78));
    }
}
