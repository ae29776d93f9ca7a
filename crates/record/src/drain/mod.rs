//! Emptying the rings, with as little work as can be.

mod twins;

use corescope_perfdata::{
    AttrFlags, Endian, Events, Record, RecordType, Sample, SampleId, SampleType, Side,
};

use crate::backlog::{MISC_SHORTENED, Pressure, Round, SHORT_COPY};
use crate::losses::encode_lost;
use crate::pins::Pins;
use crate::priority::Crowd;
use crate::rings::Rings;

pub(crate) struct Drain<'a> {
    pub events: &'a Events,
    pub pins: Pins,
    /// By event, the lost samples that the kernel's own totals will not tell.
    pub dropped: Vec<u64>,
    /// The sum of the `LOST` records that have been passed on.
    pub told_loss: u64,
    pub shortened: u64,
    /// Whether the kernel has paused a sampler, whose count then misses that time.
    pub was_throttled: bool,
    pub crowd: Crowd,
    /// Whether a ring with a standby has been half full, and whether one has lost samples.
    pub came_late: bool,
    pub came_too_late: bool,
    /// In this round.
    thinned: u64,
    chance: Chance,
    stand_in: Vec<u8>,
    pressure: Pressure,
    round: Round,
}

impl<'a> Drain<'a> {
    pub fn new(events: &'a Events) -> Self {
        let dropped = vec![0; events.len()];
        Self {
            events,
            pins: Pins::new(),
            dropped,
            told_loss: 0,
            shortened: 0,
            was_throttled: false,
            crowd: Crowd::new(),
            came_late: false,
            came_too_late: false,
            thinned: 0,
            chance: Chance(1),
            stand_in: Vec::new(),
            pressure: Pressure::Low,
            round: Round::default(),
        }
    }

    pub fn round(&mut self, rings: &mut Rings, pressure: Pressure) -> Round {
        self.pressure = pressure;
        let dropped_before: u64 = self.dropped.iter().sum();
        // The tracker's rings are last, and the most urgent.
        for ring in rings.single.iter_mut().rev() {
            ring.drain(|record| self.take(record, false));
        }
        if let Some(trace) = &mut rings.trace {
            trace.drain_records(|record| self.take(record, false));
        }
        rings
            .paired
            .iter_mut()
            .for_each(|rings| self.take_paired(rings));
        let step = self.thinning_step(rings);
        for pair in &mut rings.with_standby {
            self.take_with_standby(pair, step);
        }
        if self.thinned > 0 {
            let (first, count) = (&self.events[0], std::mem::take(&mut self.thinned));
            let id = first.ids.first().copied().unwrap_or(0);
            let records = &mut self.round.records;
            Side::Thinned { id, count }.encode(
                &SampleId::default(),
                &first.attr,
                Endian::NATIVE,
                records,
            );
        }
        // A recording that is killed later still tells of this loss.
        let count = self.dropped.iter().sum::<u64>() - dropped_before;
        if count > 0 {
            self.told_loss += count;
            encode_lost(&self.events[0], count, &mut self.round.records);
        }
        let size = self.round.records.len();
        self.round.records.shrink_to(2 * size);
        std::mem::replace(
            &mut self.round,
            Round {
                records: Vec::with_capacity(size),
                ..Round::default()
            },
        )
    }

    fn take(&mut self, record: Record<'_>, is_short: bool) {
        let event = self.events.index_of(record).unwrap_or(0);
        match record.kind {
            RecordType::SAMPLE if self.pressure == Pressure::DropSamples => {
                return self.dropped[event] += 1;
            }
            RecordType::SAMPLE if self.compact(record, event, is_short).is_some() => return,
            RecordType::MMAP2 => {
                if let Some(Side::Mmap(mmap)) = Side::parse(record) {
                    self.round
                        .files
                        .extend(self.pins.pin(&mmap, self.events.time_of(record, event)));
                }
            }
            RecordType::FORK | RecordType::EXIT | RecordType::COMM => match Side::parse(record) {
                Some(Side::Fork(fork)) => {
                    self.crowd.threads += 1;
                    if fork.pid != fork.parent_pid {
                        self.pins.jit_processes.fork(fork.parent_pid);
                    }
                }
                Some(Side::Exit(exit)) => {
                    self.crowd.threads -= 1;
                    self.pins.jit_processes.end_thread(exit.pid, exit.tid);
                }
                Some(Side::Comm(comm)) if comm.exec => {
                    let time = self.events.time_of(record, event);
                    self.pins.jit_processes.exec(comm.pid, time);
                }
                _ => {}
            },
            RecordType::THROTTLE => self.was_throttled = true,
            RecordType::LOST => {
                if let Some(Side::Lost { count, .. }) = Side::parse(record) {
                    self.told_loss += count;
                }
            }
            _ => {}
        }
        self.round.records.extend_from_slice(record.bytes);
    }

    /// Copies a sample without the unused part of its stack copy, which is mostly all but a little.
    fn compact(&mut self, record: Record<'_>, event: usize, is_short: bool) -> Option<()> {
        let attr = Some(&self.events[event].attr)
            .filter(|attr| attr.sample_type.contains(SampleType::STACK_USER))?;
        // Samples of a fixed period may be wanted one by one, and counts in samples add up anyway.
        let may_thin =
            attr.flags.contains(AttrFlags::FREQ) && !attr.sample_type.contains(SampleType::READ);
        let mut sample = Sample::parse(record, attr)?;
        if let (Pressure::ThinSamples(step), true) = (self.pressure, may_thin) {
            if !self.chance.keeps(step) {
                self.thinned += 1;
                return Some(());
            }
            sample.period = sample.period.map(|period| period.saturating_mul(step));
        }
        let copy = sample.user_stack.unwrap_or_default();
        if is_short || self.pressure != Pressure::Low && copy.len() > SHORT_COPY {
            sample.user_stack = Some(&copy[..copy.len().min(SHORT_COPY)]);
            sample.misc |= MISC_SHORTENED;
            self.shortened += 1;
        }
        sample
            .encode(attr, Endian::NATIVE, &mut self.round.records)
            .then_some(())
    }
}

/// Thins samples by chance, as every other one could be in step with a loop or with the CPUs.
struct Chance(u64);

impl Chance {
    /// Is true once in `step` times, which is a power of two.
    fn keeps(&mut self, step: u64) -> bool {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 40) & (step - 1) == 0
    }
}
