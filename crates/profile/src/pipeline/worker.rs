//! The part of an analysis that runs in parallel: decode, unwind, consume.

use corescope_perfdata::auxtrace::TraceRecord;
use corescope_perfdata::{Attr, AttrFlags, Record, RecordType, Sample, SampleId, SampleType, Side};

use super::batch::{Batch, Item};
use super::quality::Tally;
use super::sums::{Sum, Sums};
use super::{Consumer, Observed, Scope};
use crate::frame::Frame;
use crate::machine::Task;
use crate::profile::Weight;
use crate::recording::Recording;
use crate::stack::StackWalker;

pub(super) struct Worker<'a, C> {
    recording: &'a Recording,
    scope: &'a Scope,
    walker: StackWalker<'a>,
    /// `None` if each sample has to be looked at.
    sums: Option<Sums>,
    pub tally: Tally,
    pub consumer: C,
}

impl<'a, C: Consumer> Worker<'a, C> {
    pub fn new(recording: &'a Recording, scope: &'a Scope, consumer: C) -> Self {
        let walker = StackWalker::new(&recording.dsos, recording.arch, &recording.header);
        let is_plain = |event: usize| {
            let has_counters = recording.header.events[event]
                .attr
                .sample_type
                .contains(SampleType::READ);
            !(has_counters || scope.stacks && recording.has_stacks(event))
        };
        let takes_all = scope.times.is_none() && scope.cpus.is_none() && !scope.side_records;
        let adds_up = consumer.takes_sums()
            && takes_all
            && !scope.by_weight
            && (0..recording.header.events.len()).all(is_plain);
        Self {
            recording,
            scope,
            walker,
            sums: adds_up.then(Sums::default),
            tally: Tally::default(),
            consumer,
        }
    }

    pub fn hand_on_sums(&mut self) {
        let (Some(sums), sample) = (&mut self.sums, &Sample::default()) else {
            return;
        };
        sums.drain(
            |Sum {
                 event,
                 task,
                 mode,
                 ip,
                 weight: Weight { samples, period },
             }| {
                let leaf = task.frame(mode, ip, false, false);
                self.tally.count_leaves(leaf, samples);
                self.consumer.sample(&Observed {
                    event: self.recording.counted_as(event),
                    period,
                    samples,
                    sample,
                    task,
                    leaf,
                    stack: None,
                });
            },
        );
    }

    pub fn process(&mut self, batch: &Batch) {
        if let Some(sums) = &mut self.sums {
            sums.add(
                batch,
                &self.recording.header.events,
                self.recording.header.endian,
            );
            if sums.is_full() {
                self.hand_on_sums();
            }
            return;
        }
        let same_record = |a: &Item, b: &Item| (a.chunk, a.offset) == (b.chunk, b.offset);
        for items in batch.items.chunk_by(same_record) {
            let Item {
                chunk,
                offset,
                task,
                ..
            } = items[0];
            let bytes = &batch.chunks[chunk as usize][offset as usize..];
            if let Some(record) = Record::at(bytes, self.recording.header.endian) {
                self.record(record, items, &batch.tasks[task as usize]);
            }
        }
    }

    #[inline]
    fn in_scope(&self, time: Option<u64>, cpu: Option<u32>) -> bool {
        let Scope { times, cpus, .. } = self.scope;
        times
            .as_ref()
            .zip(time)
            .is_none_or(|(times, time)| times.contains(time))
            && cpus
                .as_ref()
                .zip(cpu)
                .is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }

    #[inline]
    fn record(&mut self, record: Record<'_>, items: &[Item], task: &Task) -> Option<()> {
        let layout = usize::from(items[0].layout);
        let attr = &self.recording.header.events[layout].attr;
        if record.kind != RecordType::SAMPLE {
            if let Some(TraceRecord::Failure(failure)) = TraceRecord::parse(record) {
                self.in_scope(failure.time, failure.cpu).then_some(())?;
                self.consumer.trace_failure(&failure, task);
                return Some(());
            }
            let id = SampleId::parse(record, attr).filter(|id| {
                self.consumer.takes_every_side_record() || self.in_scope(id.time, id.cpu)
            })?;
            self.consumer.side(&Side::parse(record)?, &id, task);
            return Some(());
        }
        let sample = &Sample::parse(record, attr)?;
        self.in_scope(sample.time, sample.cpu).then_some(())?;
        let leaf = match sample.is_remainder() {
            true => Frame::REMAINDER,
            false => task.frame(sample.mode(), sample.ip.unwrap_or(0), false, false),
        };
        let stack = (self.scope.stacks && self.recording.has_stacks(layout)).then(|| {
            self.walker.walk(sample, attr, task, leaf);
            &self.walker.stack
        });
        if leaf != Frame::REMAINDER {
            self.tally.count(leaf, stack);
        }
        // As in perf, an access without a latency weighs 1.
        let weight = self
            .scope
            .by_weight
            .then(|| sample.cost(attr).unwrap_or(0).max(1));
        for item in items {
            let period = weight
                .filter(|_| item.event == item.layout)
                .or(item.delta.map(u64::from))
                .unwrap_or_else(|| true_period(attr, sample.period));
            self.consumer.sample(&Observed {
                event: self.recording.counted_as(item.event.into()),
                period,
                samples: 1,
                sample,
                task,
                leaf,
                stack,
            });
        }
        Some(())
    }
}

/// How many events a sample stands for, given the period that it states.
#[inline]
pub(super) fn true_period(attr: &Attr, stated: Option<u64>) -> u64 {
    match stated {
        Some(period) if period >= Attr::SHORTEST_CLOCK_PERIOD => period,
        _ if attr.outruns_its_clock() => Attr::SHORTEST_CLOCK_PERIOD,
        Some(period) => period,
        None if attr.flags.contains(AttrFlags::FREQ) => 1,
        None => attr.sample_period.max(1),
    }
}
