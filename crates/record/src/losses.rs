//! The closing account of what did not reach the file.

use corescope_perfdata::{Endian, Event, RunTimes, SampleId, Side};

use crate::events::{OpenEvent, OpenEvents};

pub(crate) struct Losses {
    /// By event.
    samples: Vec<u64>,
    run_times: Vec<Option<RunTimes>>,
    mappings_and_tasks: u64,
    switches: u64,
}

impl Losses {
    /// Asks the stopped events. `dropped` is what their totals leave out.
    pub fn count(events: &OpenEvents, dropped: &[u64]) -> Self {
        let lost = |event: &OpenEvent| event.lost(None);
        let mut samples = dropped.to_vec();
        // What a lead lost has been made up for, or is among the dropped.
        if !events.has_twins() {
            for (total, event) in samples.iter_mut().zip(&events.samplers) {
                *total += lost(event);
            }
        }
        Self {
            samples,
            run_times: (events.samplers.iter().map(|it| events.run_times(it))).collect(),
            mappings_and_tasks: lost(&events.tracker),
            switches: events.switches.as_ref().map_or(0, lost),
        }
    }

    pub fn total(&self) -> u64 {
        self.samples.iter().sum::<u64>() + self.mappings_and_tasks + self.switches
    }

    /// Adds each event's total of samples, as perf does: a ring tells of a loss only once it has
    /// room. `told` is the sum of the `LOST` records so far, which alone can tell of other records.
    pub fn encode(&self, events: &[Event], told: u64, out: &mut Vec<u8>) {
        let count = self.total().saturating_sub(told);
        if count > 0 && self.mappings_and_tasks + self.switches > 0 {
            encode_lost(&events[0], count, out);
        }
        for (event, &total) in events.iter().zip(&self.samples).filter(|it| *it.1 > 0) {
            let mut id = SampleId::default();
            id.id = event.ids.first().copied();
            Side::LostSamples(total).encode(&id, &event.attr, Endian::NATIVE, out);
        }
        for (event, times) in events.iter().zip(&self.run_times) {
            times.inspect(|times| times.encode(event, Endian::NATIVE, out));
        }
    }

    pub fn warning(&self) -> Option<String> {
        (self.mappings_and_tasks > 0).then(|| {
            format!(
                "{} records of mappings and tasks were lost, so some samples may have wrong names or none",
                self.mappings_and_tasks
            )
        })
    }
}

/// A record like that of a full ring.
pub(crate) fn encode_lost(first: &Event, count: u64, out: &mut Vec<u8>) {
    let id = first.ids.first().copied().unwrap_or(0);
    Side::Lost { id, count }.encode(&SampleId::default(), &first.attr, Endian::NATIVE, out);
}
