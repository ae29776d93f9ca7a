//! Emptying the rings, with as little work as can be.

use corescope::internal::Ring;
use corescope_perfdata::{Endian, Events, Record, RecordType, Sample, SampleId, SampleType, Side};

use crate::backlog::{MISC_SHORTENED, Pressure, Round, SHORT_COPY};
use crate::pins::Pins;

pub(crate) struct Drain<'a> {
    events: &'a Events,
    pub pins: Pins,
    /// Samples that the writer had no room for, by event.
    pub dropped: Vec<u64>,
    pub shortened: u64,
    last_size: usize,
}

impl<'a> Drain<'a> {
    pub fn new(events: &'a Events) -> Self {
        Self {
            events,
            pins: Pins::default(),
            dropped: vec![0; events.len()],
            shortened: 0,
            last_size: 0,
        }
    }

    pub fn round(&mut self, rings: &mut [Ring], pressure: Pressure) -> Round {
        let mut round = Round {
            records: Vec::with_capacity(self.last_size),
            files: Vec::new(),
        };
        let dropped_before: u64 = self.dropped.iter().sum();
        // The tracker's rings are last, and the most urgent.
        for ring in rings.iter_mut().rev() {
            ring.drain(|record| self.take(record, pressure, &mut round));
        }
        // A recording that is killed later still tells of this loss.
        let count = self.dropped.iter().sum::<u64>() - dropped_before;
        if count > 0 {
            let first = &self.events[0];
            let lost = Side::Lost {
                id: first.ids.first().copied().unwrap_or(0),
                count,
            };
            lost.encode(
                &SampleId::default(),
                &first.attr,
                Endian::NATIVE,
                &mut round.records,
            );
        }
        self.last_size = round.records.len();
        round.records.shrink_to(2 * self.last_size);
        round
    }

    fn take(&mut self, record: Record<'_>, pressure: Pressure, round: &mut Round) {
        let event = self.events.index_of(record).unwrap_or(0);
        match record.kind {
            RecordType::SAMPLE if pressure == Pressure::DropSamples => {
                return self.dropped[event] += 1;
            }
            RecordType::SAMPLE
                if self
                    .compact(record, event, pressure, &mut round.records)
                    .is_some() =>
            {
                return;
            }
            RecordType::MMAP2 => {
                if let Some(Side::Mmap(mmap)) = Side::parse(record) {
                    round
                        .files
                        .extend(self.pins.pin(&mmap, self.events.time_of(record, event)));
                }
            }
            _ => {}
        }
        round.records.extend_from_slice(record.bytes);
    }

    /// Copies a sample without the unused part of its stack copy, which is mostly all but a little.
    fn compact(
        &mut self,
        record: Record<'_>,
        event: usize,
        pressure: Pressure,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let attr = Some(&self.events[event].attr)
            .filter(|attr| attr.sample_type.contains(SampleType::STACK_USER))?;
        let mut sample = Sample::parse(record, attr)?;
        if let Some(copy) = sample
            .user_stack
            .filter(|copy| pressure != Pressure::Low && copy.len() > SHORT_COPY)
        {
            sample.user_stack = Some(&copy[..SHORT_COPY]);
            sample.misc |= MISC_SHORTENED;
            self.shortened += 1;
        }
        sample.encode(attr, Endian::NATIVE, out).then_some(())
    }
}
