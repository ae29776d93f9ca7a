//! Emptying the rings, with as little work as can be.

use corescope_perfdata::{
    Attr, AttrFlags, Endian, Events, Record, RecordType, Sample, SampleId, SampleType, Side,
};

use crate::backlog::{MISC_SHORTENED, Pressure, Round, SHORT_COPY};
use crate::losses::encode_lost;
use crate::pins::Pins;
use crate::priority::Crowd;
use crate::rings::{PairedRings, Rings, RingsWithStandby};
use crate::standby;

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
        let step = self.thinning_step(&rings.with_standby);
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

    fn take_paired(
        &mut self,
        PairedRings {
            lead,
            understudy,
            pairing,
            told_loss,
            total_loss,
            ..
        }: &mut PairedRings,
    ) {
        lead.drain(|record| match Side::parse(record) {
            Some(Side::Lost { count, .. }) => pairing.lead_lost(count),
            _ if record.kind == RecordType::SAMPLE && !pairing.lead_sample() => {}
            _ => self.take(record, false),
        });
        understudy.drain(|record| match Side::parse(record) {
            Some(Side::Lost { count, .. }) => {
                *told_loss += count;
                pairing.understudy_lost(count);
            }
            _ if record.kind == RecordType::SAMPLE => pairing.understudy_sample(record.bytes),
            _ => {}
        });
        if let Some(total) = total_loss.take() {
            pairing.close(total.saturating_sub(*told_loss));
        }
        let lost = pairing.settle(|bytes| self.take_stand_in(bytes));
        self.dropped[0] += lost;
    }

    fn thinning_step(&mut self, rings: &[RingsWithStandby]) -> u64 {
        // While no lead's ring is full, the standbys' samples are not needed.
        let Some(late) = rings.iter().find(|it| it.lead.fullness() > 0.75) else {
            return 1;
        };
        let fullness = rings.iter().map(|it| it.standby.fullness()).sum();
        let frequency = self.events[late.event].attr.sample_period;
        standby::thinning_step(fullness, frequency, self.crowd.rivals())
    }

    fn take_with_standby(&mut self, rings: &mut RingsWithStandby, step: u64) {
        let RingsWithStandby {
            event,
            filler,
            told_losses: [lead_loss, standby_loss],
            ..
        } = rings;
        let (events, event) = (self.events, *event);
        let time_of = |record: Record<'_>| events.time_of(record, event).unwrap_or(0);
        self.came_late |= rings.lead.fullness() > 0.5;
        rings.standby.drain(|record| {
            if record.kind != RecordType::SAMPLE {
                if let Some(Side::Lost { count, .. }) = Side::parse(record) {
                    *standby_loss += count;
                    filler.standby_lost(count);
                }
            } else if step == 1 {
                filler.standby_sample(time_of(record), |out| out.extend_from_slice(record.bytes));
            } else if let Some(sample) = self.chance.thin(record, &events[event].attr, step) {
                filler.standby_sample(time_of(record), |out| {
                    let _ = sample.encode(&events[event].attr, Endian::NATIVE, out);
                });
            }
        });
        rings.lead.drain(|record| {
            if record.kind == RecordType::SAMPLE && step > 1 && filler.was_running() {
                // Its copy of the stack would take more time than all the rest.
                return filler.lead_lost(1);
            } else if record.kind == RecordType::SAMPLE {
                filler.lead_sample(time_of(record), |bytes| self.take_stand_in(bytes));
            } else if let Some(Side::Lost { count, .. }) = Side::parse(record) {
                *lead_loss += count;
                return filler.lead_lost(count);
            }
            self.take(record, false);
        });
        if let Some([of_lead, of_standby]) = rings.total_losses.take() {
            if of_lead > *lead_loss {
                filler.lead_lost(of_lead - *lead_loss);
            }
            filler.standby_lost(of_standby.saturating_sub(*standby_loss));
        }
        self.came_too_late |= *lead_loss > 0;
        let (thinned, lost) = filler.end_round(|bytes| self.take_stand_in(bytes));
        self.thinned += thinned;
        self.dropped[event] += lost;
    }

    fn take_stand_in(&mut self, bytes: &[u8]) {
        if let Some(record) = Record::at(bytes, Endian::NATIVE) {
            self.take(record, true);
        }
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
            RecordType::FORK => self.crowd.threads += 1,
            RecordType::EXIT | RecordType::COMM => match Side::parse(record) {
                Some(Side::Exit(exit)) => {
                    self.crowd.threads -= 1;
                    self.pins.jit_processes.end_thread(exit.pid);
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
        let mut sample = match self.pressure {
            Pressure::ThinSamples(step) if may_thin => match self.chance.thin(record, attr, step) {
                Some(sample) => sample,
                None => {
                    self.thinned += 1;
                    return Some(());
                }
            },
            _ => Sample::parse(record, attr)?,
        };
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
    /// Keeps one sample in `step`, a power of two, and gives it the period of them all.
    fn thin<'a>(&mut self, record: Record<'a>, attr: &Attr, step: u64) -> Option<Sample<'a>> {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        ((self.0 >> 40) & (step - 1) == 0).then_some(())?;
        let mut sample = Sample::parse(record, attr)?;
        sample.period = sample.period.map(|period| period.saturating_mul(step));
        Some(sample)
    }
}
